// Reruns that need a bucket or a release.
import assert from 'node:assert/strict';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { after, test } from 'node:test';
import { clips, frames } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { needsMinio, startMinio } from '../helpers/minio.js';
import { list, newFolder } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { membersIn } from '../helpers/tars.js';
import * as mix from '../mix/project.js';
import { testEachRelease } from '../release/versions.js';
import { BYTES, folderOf } from './fixtures.js';

const OTHER = readFileSync(makeClip(join(newFolder(), 'other.mp4'), '-vf negate'));
const keptOf = ({ kept = [] }) => kept.map(({ source }) => basename(source));
const videos = (...names) => Object.fromEntries(names.map((name) => [`v/${name}.mp4`, BYTES]));

async function imagesIn(shards) {
  const samples = (await Promise.all(shards.map((shard) => samplesIn(shard)))).flatMap((own) => [...own.values()]);
  return samples.map((sample) => [sample.json.video, sample.jpg ?? sample['000.jpg']]);
}

let starting;
after(async () => (await starting)?.stop());

async function newBucket() {
  const minio = await (starting ??= startMinio());
  process.env.AWS_ENDPOINT_URL = minio.endpoint;
  return minio.newBucket();
}

test('a rerun to a bucket decodes an added and a changed video, and keeps a gone one', needsMinio, async () => {
  const bucket = await newBucket();
  const root = folderOf({ ...videos(...'abc'), 'm.csv': 'video\nv/a.mp4\nv/b.mp4\nv/c.mp4\n' });
  const common = (name) => ({ output: `${bucket.url}/${name}`, logsDir: join(root, name[0]), count: 1, workers: 1 });
  const inputs = [join(root, 'v')];
  const runAll = async () => [
    await frames({ ...common('shards/%d.tar'), inputs, videosPerShard: 3 }),
    await clips({ ...common('listed/%d.tar'), manifest: join(root, 'm.csv'), videosPerShard: 3 }),
    await frames({ ...common('folders'), inputs }),
  ];
  const stored = async (prefix) =>
    Promise.all((await bucket.keys(prefix)).filter((key) => /\.(tar|jpg)$/.test(key)).map(bucket.get));
  const images = async () => [
    (await imagesIn(await stored('shards/'))).map(([, image]) => image),
    (await imagesIn(await stored('listed/'))).map(([, image]) => image),
    await stored('folders/'),
  ];
  await runAll();
  const before = await images();
  await bucket.put('folders/b/labels.txt', 'mine');
  rmSync(join(root, 'v/a.mp4'));
  for (const name of 'bd') writeFileSync(join(root, `v/${name}.mp4`), OTHER);
  writeFileSync(join(root, 'm.csv'), 'video\nv/d.mp4\nv/b.mp4\nv/c.mp4\n');
  for (const report of await runAll())
    assert.deepEqual([report.ok, report.frames, keptOf(report)], [true, 2, ['a.mp4']]);
  for (const [i, now] of (await images()).entries()) {
    const [[old], changed] = [before[i], now[3]];
    assert.notDeepEqual(changed, old);
    assert.deepEqual(now, [old, changed, old, changed]);
  }
  assert.equal(String(await bucket.get('folders/b/labels.txt')), 'mine');
});

test("a thread copies gone videos out of a bucket's large shard", needsMinio, async () => {
  const bucket = await newBucket();
  const root = folderOf({ 'a.mp4': BYTES, 'b.mp4': BYTES, 'a.txt': 'x'.repeat(9 << 20), 'b.txt': 'old' });
  const options = { inputs: [root], output: `${bucket.url}/%d.tar`, logsDir: newFolder(), count: 2, carry: true };
  const run = async (workers) => {
    const { ok, frames: made } = await frames({ ...options, workers });
    return [ok, made, await membersIn(await bucket.get('0.tar'))];
  };
  const [, , before] = await run(1);
  rmSync(join(root, 'a.mp4'));
  writeFileSync(join(root, 'b.txt'), 'newer');
  const edited = before.map(([name, data]) => [name, /^b.*txt$/.test(name) ? Buffer.from('newer') : data]);
  assert.equal(before.length, 12);
  assert.deepEqual(await run(3), [true, 0, edited]);
});

test('a shuffle in a bucket takes the gone video from the shards', needsMinio, async () => {
  const [bucket, logsDir, copy] = [await newBucket(), newFolder(), newFolder()];
  const { input, options } = mix.project({ output: `${bucket.url}/out/%03d.tar`, logsDir });
  await mix.done(frames(options));
  writeFileSync(join(input, 'd.mp4'), mix.video(8));
  const expected = await mix.throughCat(frames, { ...mix.QUICK, inputs: [input] }, mix.SHUFFLE);
  rmSync(join(input, 'a.mp4'));
  assert.equal((await mix.done(frames(options))).sourceFrames, 8);
  for (const key of await bucket.keys()) writeFileSync(join(copy, basename(key)), await bucket.get(key));
  assert.deepEqual([mix.contentOf(mix.shardsIn(copy)), mix.shelvedBytes(logsDir)], [expected, 0]);
});

testEachRelease('half-done shards of frames go on with an added, a mended and a gone video', async (release) => {
  const cwd = folderOf({ ...videos(...'bcd'), 'v/e.mp4': '' });
  const options = {
    inputs: [join(cwd, 'v')],
    output: join(cwd, 'out/%d.tar'),
    count: 1,
    videosPerShard: 2,
    workers: 1,
  };
  assert.equal((await (await import(release.library)).frames(options)).ok, false);
  const shards = () =>
    list(join(cwd, 'out'))
      .filter((name) => name.endsWith('.tar'))
      .map((name) => join(cwd, 'out', name));
  const [, kept] = await imagesIn(shards());
  rmSync(join(cwd, 'v/c.mp4'));
  for (const name of 'abe') writeFileSync(join(cwd, `v/${name}.mp4`), OTHER);
  const report = await frames(options);
  assert.deepEqual([report.ok, report.frames, keptOf(report)], [true, 4, ['c.mp4']]);
  const now = await imagesIn(shards());
  const [old, changed] = [kept[1], now.at(-1)[1]];
  assert.notDeepEqual(changed, old);
  assert.deepEqual(now, [['b', changed], kept, ['d', old], ['e', changed], ['a', changed]]);
});
