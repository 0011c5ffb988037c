// `verify`, `index`, `ls` and `pack` on inputs that are large enough for threads.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { index, ls, pack, verify } from '../../dist/src/index.js';
import { needsMinio, startMinio, startRelay } from '../helpers/minio.js';
import { list, newFolder } from '../helpers/run.js';
import { serve, tarOf } from '../helpers/tars.js';

const texts = (...keys) => keys.map((key) => [`${key}.txt`, key]);
const md5 = (bytes) => createHash('md5').update(bytes).digest('hex');
const problemsIn = ({ failures }) => failures.map(({ source, cause }) => `${source.replace(/.*\//, '')}: ${cause}`);

/** Fails unless the action starts threads. */
async function onThreads(action) {
  let started = 0;
  const count = () => started++;
  process.on('worker', count);
  const result = await action().finally(() => process.off('worker', count));
  assert.ok(started > 0, 'no thread was started');
  return result;
}

/** A shard with one member that is a hole, and so costs no disk. */
function writeSparseShard(path, key, size) {
  const folder = newFolder();
  fs.writeFileSync(join(folder, `${key}.txt`), '');
  fs.truncateSync(join(folder, `${key}.txt`), size);
  fs.writeFileSync(path, execFileSync('sh', ['-c', `tar -cf - ${key}.txt | head -c 512`], { cwd: folder }));
  fs.truncateSync(path, 512 + size + 1024);
}

async function largeFolder(shards, size = 600 << 20) {
  const folder = newFolder();
  for (const [name, bytes] of Object.entries(shards)) fs.writeFileSync(join(folder, name), await bytes);
  writeSparseShard(join(folder, 'z.tar'), 'hole', size);
  return folder;
}

test('threads find what the main thread finds', async () => {
  const folder = await largeFolder({
    'a.tar': tarOf(texts('a', 'b', 'a')),
    'b.tar': tarOf(texts('c', 'd')).then((bytes) => bytes.subarray(0, 1600)),
    'c.tar': tarOf(texts('e', 'b', 'c', 'a')),
  });
  const options = { inputs: [folder], uniqueKeys: true };
  const found = problemsIn(await onThreads(() => verify({ ...options, cores: 2 })));
  assert.equal(found.length, 3);
  assert.match(found[0], /^a.tar: the key a comes back/);
  assert.match(found[1], /^b.tar: it is cut short inside d.txt/);
  assert.match(found[2], /^c.tar: the key b is in \S+a.tar too \(and 2 more like it\)$/);
  assert.deepEqual(problemsIn(await verify({ ...options, cores: 1 })), found);
  assert.deepEqual(await onThreads(() => ls({ inputs: [folder], cores: 2 })), await ls({ inputs: [folder], cores: 1 }));
});

test('a thread decodes JSON, and hands back a shard with a video', async () => {
  const folder = await largeFolder({ 'a.tar': tarOf([['a.json', '{']]), 'b.tar': tarOf([['b.mp4', 'no video']]) });
  const found = problemsIn(await onThreads(() => verify({ inputs: [folder], deep: true, cores: 2 })));
  assert.deepEqual(
    found.map((line) => line.replace(/(decoded).*/s, '$1')),
    ['a.tar: a.json cannot be decoded', 'b.tar: b.mp4 cannot be decoded'],
  );
});

test('a URL is retried on its thread, and an abort reaches a thread that waits', async (context) => {
  const bytes = await tarOf(texts('a'));
  const stopping = new AbortController();
  const asked = new Set();
  const host = await serve(context, ({ url }, response) => {
    if (url === '/hangs.tar') return stopping.abort(new Error('enough'));
    if (url === '/gone.tar') return response.writeHead(404).end();
    if (asked.has(url)) return response.end(bytes);
    asked.add(url);
    return response.writeHead(503, { 'retry-after': '0' }).end();
  });
  const inputs = [`http://${host}/{0..7}.tar`, `http://${host}/gone.tar`];
  const report = await onThreads(() => verify({ inputs, cores: 3 }));
  assert.equal(report.samples, 8);
  assert.match(problemsIn(report).join('\n'), /^gone.tar: the server answered 404[^\n]*$/);
  const { signal } = stopping;
  await assert.rejects(verify({ inputs: [`http://${host}/hangs.tar`, ...inputs], cores: 3, signal }), /enough/);
});

test('threads index a bucket, and ask for nothing that the listing gave', needsMinio, async (context) => {
  const minio = await startMinio();
  const relay = await startRelay(minio.endpoint);
  context.after(() => (relay.close(), minio.stop()));
  Object.assign(process.env, relay.env);
  const bucket = await minio.newBucket();
  // Stored, since a compressed name counts for more.
  const bytes = await tarOf([['a.bin', Buffer.alloc(22 << 20)]]);
  for (const name of ['a', 'b']) await bucket.put(`set/${name}.tar.gz`, bytes);
  const output = newFolder();
  assert.ok((await onThreads(() => index({ inputs: [`${bucket.url}/set/`], output, cores: 2 }))).ok);
  const { shardlist } = JSON.parse(fs.readFileSync(join(output, 'shardindex.json'), 'utf8'));
  assert.deepEqual(
    shardlist.map(({ md5sum }) => md5sum),
    [md5(bytes), md5(bytes)],
  );
  assert.equal(relay.log.filter(({ method }) => method === 'HEAD').length, 0);
});

test('threads pack the shards that the main thread packs, and publish none after one that failed', async () => {
  const input = newFolder();
  const names = Array.from({ length: 8400 }, (_, i) => `${'é'.repeat(i % 60)}-${i}.txt`).sort();
  for (const name of names) fs.writeFileSync(join(input, name), name);
  const run = async (cores) => {
    const folder = newFolder();
    const report = await pack({ input, output: join(folder, '%d.tar'), maxSize: 2_000_000, fsync: false, cores });
    return { report, paths: list(folder).flatMap((name) => (name.endsWith('.tar') ? join(folder, name) : [])) };
  };
  const [alone, spread] = [await run(1), await onThreads(() => run(2))];
  const [expected, actual] = [alone, spread].map(({ paths }) => paths.map((path) => md5(fs.readFileSync(path))));
  assert.deepEqual(actual, expected);
  const listed = spread.paths.map((path) => execFileSync('tar', ['--quoting-style=literal', '-tf', path]));
  assert.equal(listed.join(''), `${names.join('\n')}\n`);
  for (const path of spread.paths.slice(0, -1)) assert.ok(Math.abs(fs.statSync(path).size - 1_999_000) <= 1000);

  fs.writeFileSync(join(input, names[spread.report.shards[0].samples + 9].replace('txt', 'TXT')), '');
  const { report, paths } = await onThreads(() => run(2));
  assert.match(report.failures[0].cause, /differ only in case/);
  assert.equal(paths.length, 1);
});
