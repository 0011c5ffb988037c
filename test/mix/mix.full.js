// `frames` and `clips` with `-s all`, `--seed` and `--max-size`, for each kind of input, output and run.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { clips, frames, retry, verify } from '../../dist/src/index.js';
import { folderOf } from '../clips/fixtures.js';
import { needsMinio, startMinio, startRelay } from '../helpers/minio.js';
import { hashTree, list, newFolder, succeed } from '../helpers/run.js';
import { serve, tarOf } from '../helpers/tars.js';
import { edit } from '../shots/edited.js';
import {
  contentOf,
  done,
  mixedByCat,
  namesFor,
  namesIn,
  project,
  QUICK,
  shardsIn,
  shelvedBytes,
  SHUFFLE,
  threeVideos,
  throughCat,
  video,
  videosIn,
} from './project.js';

test('the command gives what a real pipe gives, to shards and to stdout, and prints the seed that it draws', async () => {
  const cwd = newFolder();
  const input = threeVideos();
  const run = (line, options) => succeed(line.split(' '), { cwd, ...options });
  const { stderr } = await run(`frames ${input} -s all -o own/%d.tar.gz --videos-per-shard 1 --workers 1`);
  const [, seed] = /shuffling with --seed (\d+)/.exec(stderr);
  assert.match(stderr, /The output has 12 samples in 1 shard\./);
  const { bytes } = await run(`frames ${input} -o - --workers 1`);
  await run(`cat - -s all --seed ${seed} -o piped.tar`, { input: bytes });
  fs.writeFileSync(join(cwd, 'one.tar'), (await run(`frames ${input} -s all --seed ${seed} -o - --workers 1`)).bytes);
  const piped = contentOf([join(cwd, 'piped.tar')]);
  assert.deepEqual([contentOf(shardsIn(join(cwd, 'own'))), contentOf([join(cwd, 'one.tar')])], [piped, piped]);
  const same = { ...QUICK, inputs: [input], output: join(cwd, 'own/%d.tar.gz'), videosPerShard: 1, shuffle: 'all' };
  assert.equal((await done(frames({ ...same, seed: Number(seed) }))).sourceFrames, 0);
});

test('--max-size alone keeps the order, also when a video is added', async () => {
  const { input, out, options } = project({ shuffle: undefined, seed: undefined, videosPerShard: undefined });
  await done(frames(options));
  fs.writeFileSync(join(input, 'd.mp4'), video(8));
  const { sourceFrames, seed, shards } = await done(frames(options));
  assert.deepEqual([sourceFrames, seed, shards.length > 2], [8, null, true]);
  assert.deepEqual(namesIn(shardsIn(out)), namesFor({ a: 12, b: 16, c: 20, d: 8 }));
});

test('each split of a manifest is shuffled as its own pipe would be, and retry adds a split', async () => {
  const rows = (videos, split, starts) =>
    [...videos].flatMap((name) => starts.map((at) => `${name}.mp4,${at},${split}\n`)).join('');
  const [root, out] = [threeVideos(), newFolder()];
  const manifest = join(root, 'm.csv');
  fs.writeFileSync(manifest, `video,start,split\n${rows('ca', 'train', [0, 0.1])}${rows('ab', 'val', [0.2, 0.3])}`);
  const cutting = { ...QUICK, manifest, format: 'mp4', audio: 'none' };
  const output = join(out, '{split}/%d.tar');
  await done(clips({ ...cutting, output, videosPerShard: 1, maxSize: 20_000, ...SHUFFLE }));
  const first = ['train', 'val'].map((split) => contentOf(shardsIn(join(out, split))));
  fs.appendFileSync(manifest, rows('b', 'test', [0, 0.1]));
  await done(retry({ job: output }));
  const whole = newFolder();
  await done(clips({ ...cutting, output: join(whole, '{split}.tar') }));
  const splits = ['train', 'val', 'test'];
  const expected = await Promise.all(splits.map((split) => mixedByCat(join(whole, `${split}.tar`), SHUFFLE)));
  assert.deepEqual(first, expected.slice(0, 2));
  assert.deepEqual(
    splits.map((split) => contentOf(shardsIn(join(out, split)))),
    expected,
  );
  assert.equal((await verify({ inputs: [out] })).ok, true);
});

test('shots are shuffled as the pipe would be', async () => {
  const out = newFolder();
  const options = { ...QUICK, inputs: [folderOf({ 'a.mp4': edit(1, 2), 'b.mp4': edit(2, 1) })], shots: true, count: 2 };
  const mixing = { ...options, ...SHUFFLE, output: join(out, '%d.tar'), videosPerShard: 1 };
  assert.equal((await done(clips(mixing))).clips, 4);
  assert.equal((await done(clips(mixing))).sourceFrames, 0);
  assert.deepEqual(contentOf(shardsIn(out)), await throughCat(clips, options, SHUFFLE));
});

test('what the shards have of a gone stream is not given up because one of them is lost', async (context) => {
  const files = { '/a.tar': await tarOf([['a.mp4', video(20)]]), '/b.tar': await tarOf([['b.mp4', video(16)]]) };
  const host = await serve(context, ({ url: name }, response) =>
    response
      .writeHead(files[name] ? 200 : 404, { etag: '"1"', 'content-length': files[name]?.length ?? 0 })
      .end(files[name]),
  );
  const { out, options } = project({ inputs: [`http://${host}/a.tar`, `http://${host}/b.tar`] });
  await done(frames(options));
  delete files['/a.tar'];
  fs.rmSync(shardsIn(out)[0]);
  await assert.rejects(
    frames({ ...options, inputs: [`http://${host}/b.tar`] }),
    /samples cannot stay, since a shard[^]*a\.tar/,
  );
});

test('a broken video fails the job, the rest is not decoded again, and skip leaves it out', async () => {
  const { input, out, options } = project({ videosPerShard: 1 });
  fs.writeFileSync(join(input, 'b.mp4'), 'no video');
  assert.deepEqual([(await frames(options)).ok, shardsIn(out)], [false, []]);
  const skipping = await done(frames({ ...options, onError: 'skip' }));
  assert.deepEqual(
    [skipping.sourceFrames, skipping.skipped.map(({ source }) => basename(source)), videosIn(out)],
    [0, ['b.mp4'], 'ac'],
  );
  assert.equal((await frames(options)).ok, false);
  fs.writeFileSync(join(input, 'b.mp4'), video(16));
  assert.deepEqual([(await done(frames(options))).sourceFrames, videosIn(out)], [16, 'abc']);
});

test('shares give the bytes of one run, also at the same time and with the job folder elsewhere', async () => {
  const { input, out, options } = project({ videosPerShard: 1 });
  const shared = newFolder();
  const sharing = { ...options, output: join(shared, '%03d.tar'), logsDir: newFolder() };
  const hashes = (folder) => Object.entries(hashTree(folder)).filter(([name]) => !name.startsWith('.'));
  for (const name of ['d.mp4', 'e.mp4']) {
    fs.writeFileSync(join(input, name), video(8));
    await Promise.all(['0/2', '1/2'].map((task) => done(frames({ ...sharing, task }))));
  }
  await done(frames(options));
  assert.deepEqual([hashes(shared), shelvedBytes(shared)], [hashes(out), 0]);
});

test('in a bucket, a rerun takes the gone video from the shards', needsMinio, async (context) => {
  const minio = await startMinio();
  const relay = await startRelay(minio.endpoint);
  context.after(() => (relay.close(), minio.stop()));
  Object.assign(process.env, relay.env);
  const bucket = await minio.newBucket();
  const logsDir = newFolder();
  const { input, options } = project({ output: `${bucket.url}/out/%03d.tar`, logsDir });
  await done(frames(options));
  fs.writeFileSync(join(input, 'd.mp4'), video(8));
  const expected = await throughCat(frames, { ...QUICK, inputs: [input] }, SHUFFLE);
  fs.rmSync(join(input, 'a.mp4'));
  assert.equal((await done(frames(options))).sourceFrames, 8);
  const copy = newFolder();
  for (const key of await bucket.keys()) fs.writeFileSync(join(copy, basename(key)), await bucket.get(key));
  assert.deepEqual([contentOf(list(copy).map((name) => join(copy, name))), shelvedBytes(logsDir)], [expected, 0]);
});
