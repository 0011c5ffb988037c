import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { markStreamed } from '../../dist/src/extract/captions/empty-captions.js';
import { clips } from '../../dist/src/index.js';
import { samplesIn } from '../helpers/samples.js';
import { BYTES, folderOf, run } from './fixtures.js';

const captionsOf = (samples) =>
  Object.fromEntries([...samples.values()].map(({ json, txt }) => [json.video, txt?.toString()]));

test('a video gets the caption of its own stem, or an empty one, from a folder, a tar and a stream', async () => {
  const files = { 'a.1.mp4': BYTES, 'a.2.mp4': BYTES, 'a.2.txt': 'two', 'a.mp4': BYTES, 'a.txt': 'own' };
  const folder = folderOf(files);
  const tar = join(folderOf({}), 'v.tar');
  execFileSync('tar', ['cf', tar, '-C', folder, ...Object.keys(files)]);
  for (const input of [folder, tar, `pipe:cat ${tar}`]) {
    const { samples, report } = await run({ inputs: [input], count: 1 });
    assert.deepEqual(captionsOf(samples), { 'a.1': '', 'a.2': 'two', a: 'own' }, input);
    assert.equal(report.emptyCaptions, 1);
  }
});

test('kept shards get txt with the first caption, and lose it with the last', async () => {
  const root = folderOf({ 'v/a.mp4': BYTES, 'v/b.mp4': BYTES });
  const options = { inputs: [join(root, 'v')], output: join(root, '%d.tar'), count: 1, videosPerShard: 1, workers: 1 };
  const first = async () => captionsOf(await samplesIn(join(root, '0.tar')));
  await clips(options);
  rmSync(join(root, 'v/a.mp4'));
  writeFileSync(join(root, 'v/b.txt'), 'dog');
  const { decodedFrames, emptyCaptions } = await clips(options);
  assert.deepEqual([await first(), decodedFrames, emptyCaptions], [{ a: '' }, 0, 1]);
  const again = await clips(options);
  assert.deepEqual([again.items.alreadyDone, again.emptyCaptions], [2, 1]);
  rmSync(join(root, 'v/b.txt'));
  await clips(options);
  assert.deepEqual(await first(), { a: undefined });
});

test("a stream's first caption is refused once samples have gone without", async () => {
  async function marksAfter(bare) {
    const videos = [...Array(bare).fill({ source: 'bare' }), { source: 'late', sidecars: { txt: {} } }];
    const marks = [];
    for await (const { video } of markStreamed(
      videos.map((video) => ({ video })),
      [],
    ))
      marks.push(video.getsEmptyCaption);
    return marks;
  }
  assert.deepEqual(await marksAfter(99), Array(100).fill(true));
  await assert.rejects(marksAfter(100), /late has the stream's first caption/);
});
