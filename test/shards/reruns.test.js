// What a rerun of `cat` and `pack` keeps, replaces and refuses.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { cat, fanout, index, ls, pack, retry } from '../../dist/src/index.js';
import { list, newFolder } from '../helpers/run.js';
import { keysByShard, serve, tarOf } from '../helpers/tars.js';
import { refusal } from './calls.js';

const shardOf = (keys, text = 'x') => tarOf([...keys].map((key) => [`${key}.txt`, text]));

/** Gives a function that names paths in a new folder with these files. */
function project(files) {
  const root = newFolder();
  const at = (name) => join(root, name);
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(at(name)), { recursive: true });
    fs.writeFileSync(at(name), content);
  }
  return at;
}

const settings = (at) => ({ output: at('out/%d.tar'), maxCount: 2, fsync: false });
const catOf = (at, options) => cat({ inputs: [at('in')], ...settings(at), ...options });
const keysOf = async (folder) => (await keysByShard(folder)).map((keys) => keys.join('')).join(' ');
const shown = (folder) => list(folder).filter((name) => !name.startsWith('.'));

test('a shard is known by its bytes when its time differs', async () => {
  const at = project({ 'in/a.tar': await shardOf('abcd') });
  await catOf(at);
  const path = at('out/1.tar');
  const ours = fs.readFileSync(path);
  fs.utimesSync(path, 1, 1);
  assert.equal((await catOf(at)).items.alreadyDone, 1);
  const theirs = Buffer.from(ours).fill('y', 512, 513);
  fs.writeFileSync(path, theirs);
  fs.utimesSync(path, 2, 2);
  await assert.rejects(catOf(at), refusal(/1\.tar: it has been replaced/));
  assert.deepEqual(fs.readFileSync(path), theirs);
  await catOf(at, { overwrite: true });
  assert.deepEqual(fs.readFileSync(path), ours);
});

test('--overwrite removes what matches the pattern, and another split is refused', async () => {
  const old = await shardOf('z');
  const at = project({
    'in/a.tar': await shardOf('abcd'),
    'out/7.tar': old,
    'sets/test/0.tar': old,
    'test-0.tar': old,
  });
  assert.ok((await catOf(at, { overwrite: true })).ok);
  assert.equal(await keysOf(at('out')), 'ab cd');
  const split = (output) => catOf(at, { output: at(output), split: { train: 1, val: 1 }, overwrite: true });
  await assert.rejects(split('sets/{split}/%d.tar'), refusal(/another split[^]*test\/0\.tar/));
  await assert.rejects(split('{split}-%d.tar'), refusal(/another split[^]*test-0\.tar/));
  fs.rmSync(at('sets/test/0.tar'));
  assert.ok((await split('sets/{split}/%d.tar')).ok);
});

test('index files go when the shards change, and stay when they do not', async () => {
  const at = project({ 'in/a.tar': await shardOf('abcd') });
  await catOf(at);
  for (const more of [{}, { for: 'dali' }]) await index({ inputs: [at('out')], ...more });
  const sizes = '{"0.tar": 2, "1.tar": 2, "val.tar": 9}';
  fs.writeFileSync(at('out/sizes.json'), sizes);
  fs.utimesSync(at('in/a.tar'), 1, 1);
  await catOf(at);
  assert.deepEqual(shown(at('out')), [
    '0.idx',
    '0.tar',
    '1.idx',
    '1.tar',
    'README.md',
    'shardindex.json',
    'sizes.json',
  ]);
  fs.writeFileSync(at('in/a.tar'), await shardOf('abc'));
  await catOf(at);
  assert.deepEqual(shown(at('out')), ['0.idx', '0.tar', '1.tar', 'sizes.json']);
  assert.deepEqual(JSON.parse(fs.readFileSync(at('out/sizes.json'))), { 'val.tar': 9 });
  assert.equal(fs.readFileSync(at('out/.sizes.json.old'), 'utf8'), sizes);
});

test('pack keeps shards whose files are gone', async () => {
  const at = project({ 'in/a.txt': 'a', 'in/é.txt': 'e' });
  const run = (input, options) => pack({ input: at(input), ...settings(at), ...options });
  await run('in');
  fs.writeFileSync(at('in/b.txt'), 'b');
  assert.ok((await run('in')).ok);
  fs.renameSync(at('in'), at('moved'));
  assert.ok((await run('moved')).ok);
  fs.rmSync(at('moved/b.txt'));
  await assert.rejects(run('moved'), refusal(/only copy[^]*moved\/b\.txt/));
  await assert.rejects(retry({ job: at('out') }), refusal(/only copy/));
  assert.equal((await run('moved', { overwrite: true })).samples, 2);
});

test('cat keeps shards whose inputs or attached files are gone', async () => {
  const files = { 'emb/a.cls': '1', 'emb/c.cls': '3', 'emb/unused.cls': '2', 'emb/missing_ids.txt': 'b\n' };
  const at = project({ 'in/a.tar': await shardOf('ab'), 'in/b.tar': await shardOf('c'), ...files });
  const run = (options) => catOf(at, { attach: at('emb'), ...options });
  assert.deepEqual((await run()).unmatched.files.examples, ['unused']);
  fs.rmSync(at('emb/unused.cls'));
  assert.ok((await run()).ok);
  fs.rmSync(at('emb/a.cls'));
  await assert.rejects(run(), refusal(/only copy[^]*a\.cls/));
  assert.ok((await run({ overwrite: true })).ok);
  fs.rmSync(at('in/b.tar'));
  for (const options of [{}, { tasks: 2 }]) await assert.rejects(run(options), refusal(/no longer found/));
});

test('an edit to what a --map module imports redoes the shards', async () => {
  const at = project({
    'in/a.tar': await shardOf('abcd'),
    'stage.mjs': 'import list from "./lib/index.mjs"; export default (s) => (list.includes(s.key) ? null : s);',
    'lib/index.mjs': 'export { default } from\n"./list.cjs";',
    'lib/list.cjs': 'module.exports = require("../blocked");',
    'blocked.json': '["a"]',
  });
  await catOf(at, { map: at('stage.mjs') });
  fs.writeFileSync(at('blocked.json'), '["b"]');
  await catOf(at, { map: at('stage.mjs') });
  assert.equal(await keysOf(at('out')), 'ac d');
});

test("a sample's hash follows its content alone", async () => {
  const at = project({
    '1.tar': await tarOf([
      ['k.a', '1'],
      ['k.b', '2'],
    ]),
    '2.tar': await tarOf([
      ['k.b', '2'],
      ['k.__source__', 'x.tar'],
      ['k.a', '1'],
    ]),
    '3.tar': await tarOf([
      ['k.a', '1'],
      ['k.b', '3'],
    ]),
  });
  const hashes = [];
  await ls({ inputs: [at('.')], hash: true, onSamples: (samples) => void hashes.push(samples[0].hash) });
  const sha1 = (b) => execFileSync('sha1sum', { input: ['a', 1, '1b', 1, b].join('\0') }).toString('latin1', 0, 16);
  assert.deepEqual(hashes, [sha1(2), sha1(2), sha1(3)]);
});

test("--attach refuses an unfinished fanout job's folder", async () => {
  const at = project({ 'in/a.tar': await shardOf('a'), 'm.jsonl': '{"id":"a"}\n' });
  const job = { manifest: at('m.jsonl'), output: at('emb'), pattern: '{id}.cls', logsDir: at('logs') };
  await fanout({ ...job, workers: 1, retries: 0, command: ['false'] });
  await assert.rejects(catOf(at, { attach: at('emb') }), refusal(/is not finished/));
});

test('retry refuses the folder of a fanout job that has become unfinished', async () => {
  const at = project({ 'in/a.tar': await shardOf('a'), 'm.jsonl': '{"id":"a"}\n', 'emb/a.cls': '1' });
  await catOf(at, { attach: at('emb') });
  const job = { manifest: at('m.jsonl'), output: at('emb'), pattern: '{id}.npy' };
  await fanout({ ...job, workers: 1, retries: 0, command: ['false'] });
  await assert.rejects(retry({ job: at('out') }), refusal(/is not finished/));
});

test('a gone input is remembered through a plan that never ran, and through a move', async () => {
  const at = project({ 'p/in/b.tar': await shardOf('b'), 'p/in/c.tar': await shardOf('c') });
  const run = (root, more) => catOf((name) => at(`${root}/${name}`), { tasks: 2, ...more });
  await run('p');
  fs.writeFileSync(at('p/in/a.tar'), await shardOf('a'));
  const stopper = new AbortController();
  await assert.rejects(run('p', { signal: stopper.signal, onProgress: () => stopper.abort() }));
  fs.renameSync(at('p'), at('q'));
  fs.rmSync(at('q/in/c.tar'));
  await assert.rejects(run('q'), refusal(/q\/in\/c\.tar\n.*only copy/));
  assert.equal(await keysOf(at('q/out')), 'bc');
});

for (const tasks of [undefined, 2])
  test(`retry does not pass over a changed input because another is gone, ${tasks ? 'in tasks' : 'in one stream'}`, async () => {
    const at = project({ 'in/a.tar': await shardOf('a'), 'in/b.tar': await shardOf('b') });
    await catOf(at, { tasks });
    fs.rmSync(at('in/a.tar'));
    assert.ok((await retry({ job: at('out') })).ok);
    fs.writeFileSync(at('in/b.tar'), await shardOf('bcdefghijklmnop'));
    assert.equal((await retry({ job: at('out') })).ok, false);
    assert.equal(await keysOf(at('out')), 'ab');
  });

test('a copy uses its own --attach folder, also when the inputs are outside it and stay', async () => {
  const at = project({ 'in/a.tar': await shardOf('a'), 'p/emb/a.cls': '1' });
  await catOf(at, { output: at('p/out/%d.tar'), attach: at('p/emb') });
  fs.cpSync(at('p'), at('old/p'), { recursive: true });
  fs.writeFileSync(at('old/p/emb/a.cls'), 'edited');
  assert.ok((await retry({ job: at('old/p/out') })).ok);
  assert.deepEqual(
    ['old/p', 'p'].map((root) => fs.readFileSync(at(`${root}/out/0.tar`)).includes('edited')),
    [true, false],
  );
});

test('shards that a command stored, and that the output no longer has, fail the run until --overwrite', async () => {
  const at = project({ 'in/a.tar': await shardOf('abcde') });
  const run = (more) => catOf(at, { output: `pipe:cat > ${at('%d.tar')}`, logsDir: at('logs'), ...more });
  await run();
  fs.writeFileSync(at('in/a.tar'), await shardOf('de'));
  for (let runs = 0; runs < 2; runs++)
    assert.match((await run()).failures[0].cause, /1\.tar.*\n.*2\.tar.*\n.*--overwrite/);
  assert.ok((await run({ overwrite: true })).ok);
  fs.writeFileSync(at('in/a.tar'), await shardOf('ef'));
  assert.ok((await run()).ok);
});

for (const tasks of [undefined, 2])
  test(`an input that was skipped for a 503 is read by retry, ${tasks ? 'in tasks' : 'in one stream'}`, async (context) => {
    process.env.SHARDMILL_RETRY_SECONDS = '0.01';
    context.after(() => delete process.env.SHARDMILL_RETRY_SECONDS);
    const at = project({ 'in/b.tar': await shardOf('cde') });
    const body = await shardOf('ab');
    let isBusy = true;
    const host = await serve(context, ({ method, headers }, response) => {
      if (isBusy && method === 'GET' && headers.range !== 'bytes=0-0') return response.writeHead(503).end();
      response.writeHead(200, { etag: '"1"', 'content-length': body.length }).end(body);
    });
    const inputs = [`http://${host}/a.tar`, at('in')];
    assert.ok((await catOf(at, { inputs, onError: 'skip', sort: true, tasks })).ok);
    assert.equal(await keysOf(at('out')), 'cd e');
    isBusy = false;
    assert.ok((await retry({ job: at('out') })).ok);
    assert.equal(await keysOf(at('out')), 'ab cd e');
    assert.equal((await retry({ job: at('out') })).gaps, undefined);
  });
