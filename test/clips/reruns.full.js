// Reruns that need a bucket or a release.
import assert from 'node:assert/strict';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { clips, frames } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { needsMinio, startMinio } from '../helpers/minio.js';
import { list, newFolder } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { testEachRelease } from '../release/versions.js';
import { BYTES, folderOf } from './fixtures.js';

const OTHER = readFileSync(makeClip(join(newFolder(), 'other.mp4'), '-vf negate'));
const keptOf = ({ kept = [] }) => kept.map(({ source }) => basename(source));
const videos = (...names) => Object.fromEntries(names.map((name) => [`v/${name}.mp4`, BYTES]));

async function imagesIn(shards) {
  const samples = (await Promise.all(shards.map((shard) => samplesIn(shard)))).flatMap((own) => [...own.values()]);
  return samples.map((sample) => [sample.json.video, sample.jpg ?? sample['000.jpg']]);
}

test('a rerun to a bucket decodes an added and a changed video, and keeps a gone one', needsMinio, async (t) => {
  const minio = await startMinio();
  t.after(() => minio.stop());
  process.env.AWS_ENDPOINT_URL = minio.endpoint;
  const bucket = await minio.newBucket();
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
