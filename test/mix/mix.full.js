// `frames` and `clips` with `-s all`, `--seed` and `--max-size`, for each kind of input, output and run.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { clips, frames, retry, verify } from '../../dist/src/index.js';
import { hashTree, list, newFolder, succeed } from '../helpers/run.js';
import { serve, tarOf } from '../helpers/tars.js';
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
  video,
  videosIn,
} from './project.js';

test('the command prints the seed that it draws, and stdout gets the same order with it', async () => {
  const [cwd, input] = [newFolder(), threeVideos()];
  const run = (line) => succeed(`frames ${input} -s all --workers 1 ${line}`.split(' '), { cwd });
  const { stderr } = await run('-o own/%d.tar.gz --videos-per-shard 1 --no-fsync');
  const [, seed] = /shuffling with --seed (\d+)/.exec(stderr);
  assert.match(stderr, /The output has 12 samples in 1 shard\./);
  fs.writeFileSync(join(cwd, 'one.tar'), (await run(`--seed ${seed} -o -`)).bytes);
  const [whole, output] = [contentOf([join(cwd, 'one.tar')]), join(cwd, 'own/%d.tar.gz')];
  assert.deepEqual(contentOf(shardsIn(join(cwd, 'own'))), whole);
  const same = { ...QUICK, inputs: [input], output, videosPerShard: 1, shuffle: 'all', seed: Number(seed) };
  fs.writeFileSync(join(input, 'd.mp4'), video(8));
  assert.deepEqual([(await done(frames(same))).sourceFrames, videosIn(join(cwd, 'own'))], [8, 'abcd']);
});

test('a rerun builds on no samples but those that were written, and on no newer ledger', async () => {
  const { input, out, options } = project();
  const ledger = join((await done(frames(options))).jobDir, 'shelf/ledger.json');
  const [text, before] = [fs.readFileSync(ledger, 'utf8'), contentOf(shardsIn(out))];
  fs.writeFileSync(join(input, 'b.mp4'), video(8));
  fs.writeFileSync(ledger, text.replace('"format":1', '"format":2'));
  await assert.rejects(frames(options), /from a newer shardmill/);
  fs.writeFileSync(ledger, text.replace('"seed":7', '"seed":8'));
  assert.match((await frames(options)).failures[0].cause, /not those that were written/);
  assert.deepEqual(contentOf(shardsIn(out)), before);
});

test('the runs hold no samples, and a shelf may be touched but not lost with a gone video on it', async () => {
  const { input, out, options } = project({ logsDir: newFolder() });
  const [shelf, aside, foreign] = [join(out, '.%03d.tar.shelf'), join(newFolder(), 'aside'), join(out, '000.tar')];
  const onNotice = () => fs.writeFileSync(foreign, 'in the way'); // the seed is told once the plan is stored
  assert.equal((await frames({ ...options, seed: undefined, onNotice })).ok, false);
  const pieces = list(shelf).flatMap((name) => (name.endsWith('.piece') ? join(shelf, name) : []));
  const pieceBytes = pieces.reduce((sum, piece) => sum + fs.statSync(piece).size, 0);
  assert.ok(shelvedBytes(out) < 1.2 * pieceBytes);
  for (const piece of pieces) fs.utimesSync(piece, 1, 1);
  fs.rmSync(foreign);
  const again = () => frames({ ...options, seed: undefined });
  await done(again());
  assert.deepEqual([videosIn(out), fs.existsSync(shelf)], ['abc', false]);

  // The group of a.mp4 is written anew, and a broken video keeps it from reaching the output.
  fs.rmSync(join(input, 'a.mp4'));
  fs.writeFileSync(join(input, 'b.mp4'), video(8));
  fs.writeFileSync(join(input, 'd.mp4'), 'no video');
  assert.equal((await again()).ok, false);
  fs.rmSync(join(input, 'd.mp4'));
  fs.renameSync(shelf, aside);
  await assert.rejects(again(), /samples cannot stay[^]*a\.mp4/);
  fs.renameSync(aside, shelf);
  await done(frames({ ...options, shuffle: undefined, seed: undefined, maxSize: undefined, overwrite: true }));
  assert.deepEqual(list(out), ['000.tar']);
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
  const cutting = { ...QUICK, manifest, count: 2 };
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
  for (const lost of [join(root, 'c.mp4'), shardsIn(join(out, 'val'))[0]]) fs.rmSync(lost);
  await assert.rejects(retry({ job: output }), /samples cannot stay[^]*c\.mp4/);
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
