import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { markStreamed } from '../../dist/src/extract/captions/empty-captions.js';
import { clips, frames } from '../../dist/src/index.js';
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

test('a run fails if only some of the streams that fill their own shards have captions', async (t) => {
  const root = folderOf({ 'a.mp4': BYTES, 'a.txt': 'dog', 'b.mp4': BYTES });
  const members = { '/0.tar': ['a.mp4', 'a.txt'], '/1.tar': ['b.mp4'] };
  const server = createServer(({ url }, response) =>
    response.end(execFileSync('tar', ['c', '-C', root, ...members[url]])),
  );
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  t.after(() => server.close().closeAllConnections());
  const inputs = Object.keys(members).map((name) => `http://127.0.0.1:${server.address().port}${name}`);
  for (const [command, more] of [
    [clips, { count: 1 }],
    [frames, { carry: true, every: 1000 }],
  ]) {
    const output = join(folderOf({}), '%d.tar');
    const { ok, failures } = await command({ ...more, inputs, output, workers: 1 });
    assert.equal(ok, false);
    assert.match(failures[0].cause, /have no txt at all/);
  }
});
