// `cat` to numbered shards in phases on threads, set against the one stream that it is on one core.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import tar from 'tar-stream';
import { cat } from '../../dist/src/index.js';
import { needsMinio, startMinio } from '../helpers/minio.js';
import { newFolder, sha256, start, waitFor } from '../helpers/run.js';
import { keysFor, tarOf } from '../helpers/tars.js';

const MiB = 1 << 20;

async function headerOf(size) {
  const pack = tar.pack();
  pack.entry({ name: '.bulk', size });
  const [header] = await once(pack, 'data');
  return header;
}

/** Four shards, in which a member of no sample is the bulk that makes them worth threads. */
async function inputsOf(bulk) {
  const folder = newFolder();
  for (const prefix of 'abcd') {
    const members = keysFor(prefix, 40).flatMap((key, i) => [
      [`${key}.bin`, Buffer.alloc((i * 997) % 9000, key)],
      [`${key}.txt`, String(i)],
    ]);
    // The bulk is a hole in the file.
    const path = join(folder, `${prefix}.tar`);
    fs.writeFileSync(path, Buffer.concat([(await tarOf(members)).subarray(0, -1024), await headerOf(bulk)]));
    fs.truncateSync(path, fs.statSync(path).size + bulk + 1024);
  }
  return folder;
}

const outcomeOf = ({ ok, shards, dropped, ignored, damaged, duplicates, unmatched }) => ({
  ok,
  shards: shards.map(({ name }) => sha256(fs.readFileSync(name))),
  counts: { dropped, ignored, damaged, duplicates, unmatched },
});

/** Gives the report, and how many threads it started. */
async function run(input, options) {
  let threads = 0;
  const count = () => threads++;
  process.on('worker', count);
  const output = join(newFolder(), options.split ? '{split}-%d.tar' : '%d.tar');
  const report = await cat({ inputs: [input], output, maxCount: 25, fsync: false, cores: 3, ...options });
  process.off('worker', count);
  return { ...report, threads };
}

async function assertLikeStream(input, options) {
  const report = await run(input, options);
  assert.ok(report.ok && report.threads > 0);
  const { output: _, ...others } = options;
  assert.deepEqual(outcomeOf(report), outcomeOf(await run(input, { ...others, cores: 1 })));
  return report;
}

function stageIn(text) {
  const path = join(newFolder(), 'stage.mjs');
  fs.writeFileSync(path, `export default (sample) => ${text};`);
  return path;
}

const plain = await inputsOf(25 * MiB);
const doubling = stageIn('[sample, { ...sample, key: `${sample.key}x` }]');

test('a shuffle of plain files writes no sample to a temporary file', async () => {
  const tmpDir = newFolder();
  let most = 0;
  const measure = () => {
    const sizes = fs.readdirSync(tmpDir, { recursive: true }).map((name) => fs.statSync(join(tmpDir, name)));
    most = Math.max(
      most,
      sizes.filter((stats) => stats.isFile()).reduce((sum, { size }) => sum + size, 0),
    );
  };
  const options = { shuffle: 'all', seed: 1, where: 'txt % 3', split: { x: 1, y: 1 }, tmpDir, onProgress: measure };
  const { samples } = await assertLikeStream(plain, options);
  assert.ok(most > 0 && most < 200 * samples, `${most} bytes`);
  assert.deepEqual(fs.readdirSync(tmpDir), []);
});

test('duplicates are removed from the places of samples', () =>
  assertLikeStream(plain, { unique: 'field:txt', maxCount: undefined, shards: 3, rekey: true }));

test('threads share the files that the process may open', { skip: process.platform !== 'linux' }, async () => {
  const input = newFolder();
  const shard = await tarOf([
    ['a.txt', '1'],
    ['b.txt', '2'],
  ]);
  for (let i = 0; i < 200; i++) fs.writeFileSync(join(input, `${i}.tar`), shard);
  const flags = ['-s', 'all', '--rekey', '--shards', 3, '--cores', 16, '--no-fsync', '-o', join(newFolder(), '%d.tar')];
  const prefix = ['sh', '-c', 'ulimit -n 100 && exec "$@"', 'sh'];
  const { status, stderr } = await start(['cat', plain, input, '--seed', 1, ...flags], { prefix }).result;
  assert.equal(status, 0, stderr);
  assert.match(stderr, /^Wrote 560 samples/m);
});

test('a rerun in order makes only the missing shard, and gives the same counts', async () => {
  const list = join(newFolder(), 'keys.txt');
  fs.writeFileSync(list, 'a0001\nd0003\nnone\n');
  const options = { excludeKeys: list, where: 'txt % 5', output: join(newFolder(), '%d.tar') };
  const first = await assertLikeStream(plain, options);
  const whole = outcomeOf(first);
  const inodes = () => first.shards.slice(3).map(({ name }) => fs.statSync(name).ino);
  const before = inodes();
  fs.rmSync(first.shards[2].name);
  assert.deepEqual(outcomeOf(await run(plain, options)), whole);
  assert.deepEqual(inodes(), before);
});

test('damage is skipped, or blamed on the first input that has it', async () => {
  const input = await inputsOf(2 * MiB);
  for (const name of ['b.tar', 'c.tar']) fs.truncateSync(join(input, name), 100_000);
  fs.writeFileSync(join(input, 'e.tgz'), gzipSync(await tarOf([['e.txt', '1']])));
  const { damaged } = await assertLikeStream(input, { map: doubling, onError: 'skip', skip: 7 });
  assert.equal(damaged.length, 2);
  const { failures } = await run(input, { map: doubling, shuffle: 'all' });
  assert.match(failures[0].cause, /b\.tar: it is cut short/);
});

test('an abort stops steps that never end, and leaves nothing', async () => {
  const stopper = new AbortController();
  const mark = join(newFolder(), 'begun');
  const map = stageIn(
    `import('node:fs').then((fs) => new Promise(() => fs.writeFileSync(${JSON.stringify(mark)}, '')))`,
  );
  const tmpDir = newFolder();
  const running = run(plain, { map, tmpDir, signal: stopper.signal });
  await waitFor('the stage', () => fs.existsSync(mark));
  stopper.abort(new Error('enough'));
  await assert.rejects(running, /enough/);
  assert.deepEqual(fs.readdirSync(tmpDir), []);
});

test('tasks with several cores each write the same bytes', async () => {
  const input = await inputsOf(MiB);
  const options = { map: doubling, shuffle: 'all', seed: 2 };
  const output = join(newFolder(), '%d.tar');
  await run(input, { ...options, output, task: '0/2' });
  const report = await run(input, { ...options, output, task: '1/2' });
  assert.ok(report.threads > 1);
  assert.deepEqual(outcomeOf(report), outcomeOf(await run(input, { ...options, cores: 1 })));
});

test('a lost shard is made again by tasks that have other cores than the first had', async () => {
  const input = await inputsOf(0);
  const options = { shuffle: 'all', seed: 2, maxCount: 36, output: join(newFolder(), '%d.tar') };
  const runTasks = async (cores) => {
    for (let round = 0; round < 4; round++)
      for (const task of ['0/3', '1/3', '2/3']) {
        const report = await run(input, { ...options, cores, task });
        if (report.shards.length > 0) return report;
      }
    assert.fail('the tasks never finish');
  };
  const first = await runTasks(1);
  const whole = outcomeOf(first);
  fs.rmSync(first.shards[3].name);
  assert.deepEqual(outcomeOf(await runTasks(3)), whole);
});

test('threads read from a bucket and upload to it', needsMinio, async (context) => {
  const minio = await startMinio();
  context.after(() => minio.stop());
  process.env.AWS_ENDPOINT_URL = minio.endpoint;
  const bucket = await minio.newBucket();
  const input = await inputsOf(MiB);
  await bucket.putFolder(input, 'in/');
  const map = stageIn('({ ...sample, fields: { ...sample.fields, bin: Buffer.alloc(300_000, sample.key) } })');
  const options = { map, source: false };
  const remote = { ...options, output: `${bucket.url}/out/%d.tar`, logsDir: newFolder() };
  assert.ok((await run(`${bucket.url}/in/`, remote)).ok);
  const { shards } = outcomeOf(await run(input, { ...options, cores: 1 }));
  assert.deepEqual(await bucket.hashes('out/'), Object.fromEntries(shards.map((hash, i) => [`${i}.tar`, hash])));
  assert.equal((await run(`${bucket.url}/in/`, remote)).items.alreadyDone, 1);
});
