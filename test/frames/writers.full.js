// With more than two workers, threads write the archives. One worker, for which the main thread does, gives the bytes to expect.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { clips, frames } from '../../dist/src/index.js';
import { BYTES, folderOf } from '../clips/fixtures.js';
import { hashTree, list, newFolder } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { keysFor, tarOf } from '../helpers/tars.js';

const videos = (count) => Object.fromEntries(keysFor('v', count).map((name) => [`${name}.mp4`, BYTES]));
const shardsIn = (folder) => Object.entries(hashTree(folder)).filter(([name]) => /^\d+\.tar$/.test(name));

test('shards, their index and the report are those of one worker', async () => {
  const inputs = [folderOf({ ...videos(35), 'v0003.txt': 'a caption', 'v0020.mp4': 'no video' })];
  const made = [];
  for (const workers of [1, 3]) {
    const out = newFolder();
    const options = { count: 3, clipSeconds: 1, videosPerShard: 18, index: true, onError: 'skip', workers };
    const report = await clips({ inputs, output: join(out, '%d.tar'), ...options });
    const { ok, clips: count, bytes, skipped } = report;
    made.push([
      ok,
      count,
      bytes,
      skipped,
      shardsIn(out),
      readFileSync(join(out, 'shardindex.json'), 'utf8').match(/"md5sum".*/g),
    ]);
  }
  assert.deepEqual(made[1], made[0]);
  assert.deepEqual(made[0].slice(0, 2), [true, 68]);
});

test("a stream's shard that fails after its thread began is not published, and the others are", async () => {
  const out = newFolder();
  const tar = join(newFolder(), 'in.tar');
  const members = Object.entries({ ...videos(40), 'v0017.mp4': 'no video' });
  writeFileSync(tar, await tarOf(members));
  const options = { output: join(out, '%d.tar'), count: 1, videosPerShard: 19, workers: 3 };
  const { ok, failures } = await frames({ inputs: [`pipe:cat ${tar}`], ...options });
  assert.deepEqual([ok, failures.map(({ source }) => source)], [false, ['shard 0']]);
  assert.deepEqual(list(out), ['.%d.tar.job', '1.tar', '2.tar']);
  assert.equal((await samplesIn(join(out, '1.tar'))).size, 19);
});

test('an abort leaves nothing of an archive that a thread was writing', async () => {
  const [out, stop] = [newFolder(), new AbortController()];
  const onProgress = ({ done }) => done === 33 && stop.abort(new Error('enough'));
  const options = { output: join(out, 'a.tar'), count: 1, workers: 3, signal: stop.signal, onProgress };
  await assert.rejects(frames({ inputs: [folderOf(videos(60))], ...options }), /enough/);
  assert.deepEqual(list(out), []);
});
