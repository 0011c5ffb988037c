import assert from 'node:assert/strict';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { cat } from '../../dist/src/index.js';
import { list, newFolder, sha256 } from '../helpers/run.js';
import { keysByShard, keysFor, keysIn, membersIn, tarOf, textsIn, writeShards } from '../helpers/tars.js';
import { checkEveryStage } from './every-stage.js';

const MiB = 1 << 20;

async function run(options) {
  const output = join(newFolder(), 'out.tar');
  const report = await cat({ source: false, output, ...options });
  assert.deepEqual(report.failures, []);
  assert.deepEqual(list(join(output, '..')), ['out.tar']);
  return { output, report };
}

/** Each archive is a list of `name=text`. */
async function inputsOf(...archives) {
  const folder = newFolder();
  for (const [i, members] of archives.entries())
    writeFileSync(join(folder, `${i}.tar`), await tarOf(members.map((text) => text.split('='))));
  return archives.map((_, i) => join(folder, `${i}.tar`));
}

test('no stage loses, doubles or changes a sample', () => checkEveryStage(20));

const folder = newFolder();
const keys = await writeShards(folder, { a: 700, b: 700, c: 700 }, () => 3000);
const inputs = [folder];

test('without a shuffle the order is kept, and --skip and --count are exact', async () => {
  assert.deepEqual(await keysIn((await run({ inputs })).output), keys);
  assert.deepEqual(await keysIn((await run({ inputs, skip: 650, count: 701 })).output), keys.slice(650, 1351));
  assert.deepEqual(readFileSync((await run({ inputs, count: 0 })).output), Buffer.alloc(1024));
});

test('a seed fixes the bytes, whatever the memory; without one, the reported seed repeats the run', async () => {
  const hashOf = async (options) => sha256(readFileSync((await run({ inputs, ...options })).output));
  for (const shuffle of [50, 'all']) {
    const { output, report } = await run({ inputs, shuffle });
    assert.equal(await hashOf({ shuffle, seed: report.seed, memory: MiB }), sha256(readFileSync(output)));
    assert.notEqual(await hashOf({ shuffle, seed: report.seed + 1 }), sha256(readFileSync(output)));
  }
});

test('-s all puts a sample anywhere with equal chance', async () => {
  const order = await keysIn((await run({ inputs, shuffle: 'all', seed: 1, memory: MiB })).output);
  const cells = Array(100).fill(0);
  order.forEach((key, place) => cells[10 * Math.floor(keys.indexOf(key) / 210) + Math.floor(place / 210)]++);
  const chiSquared = cells.reduce((sum, count) => sum + (count - 21) ** 2 / 21, 0);
  assert.ok(chiSquared > 45 && chiSquared < 130, `${chiSquared} is far out for 81 degrees of freedom`);
});

test('-s N interleaves -p shards, and fills its buffer first', async () => {
  const first = async (options) => keysIn((await run({ inputs, seed: 3, count: 60, ...options })).output);
  assert.equal(new Set((await first({ shuffle: 1, workers: 2 })).map((key) => key[0])).size, 2);
  assert.ok((await first({ shuffle: 600, workers: 1 })).some((key) => Number(key.slice(1)) > 500));
});

test('--weights holds its proportions, and a short input does not end the others', async () => {
  const order = await keysIn(
    (await run({ inputs: [join(folder, '{a,b}.tar'), join(folder, 'c.tar')], weights: [1, 3] })).output,
  );
  assert.equal(order.slice(0, 400).filter((key) => key[0] === 'c').length, 300);
  assert.equal(order.length, 2100);
});

test('--sort gathers scattered members, but not two samples that share a key', async () => {
  const scattered = await inputsOf(['b.x=1', 'a-1.x=2', 'a.x=3', 'b.y=4', 'a.y=5']);
  assert.deepEqual(await textsIn((await run({ inputs: scattered, sort: true })).output), [
    'a.x=3',
    'a.y=5',
    'a-1.x=2',
    'b.x=1',
    'b.y=4',
  ]);
  const twins = await inputsOf(['a.x=1'], ['a.y=2']);
  assert.match(
    (await cat({ inputs: twins, sort: true, output: join(newFolder(), 'o.tar') })).failures[0].cause,
    /"a".*--rekey/,
  );
  assert.deepEqual(await textsIn((await run({ inputs: twins, sort: true, rekey: true })).output), [
    '000000000.x=1',
    '000000001.y=2',
  ]);
});

test('--join makes one sample of equal keys, and refuses fields that disagree', async () => {
  const halves = await inputsOf(['b.jpg=B', 'b.id=2', 'a.jpg=A'], ['c.txt=c', 'b.txt=b', 'b.id=2']);
  assert.deepEqual(await textsIn((await run({ inputs: halves, join: true })).output), [
    'a.jpg=A',
    'b.jpg=B',
    'b.id=2',
    'b.txt=b',
    'c.txt=c',
  ]);
  const clash = await cat({
    inputs: await inputsOf(['a.txt=1'], ['a.TXT=2']),
    join: true,
    output: join(newFolder(), 'o.tar'),
  });
  assert.match(clash.failures[0].cause, /cannot join a.TXT: it differs between .*0.tar and .*1.tar/);
});

test('--unique keeps the first of each, in input order', async () => {
  const repeats = await inputsOf(['z.x=1', 'z.y=2', 'b.x=3'], ['a.y=2', 'a.x=1', 'c.y=3', 'b.x=4']);
  const unique = async (by) => textsIn((await run({ inputs: repeats, unique: by })).output);
  assert.deepEqual(await unique('key'), ['z.x=1', 'z.y=2', 'b.x=3', 'a.y=2', 'a.x=1', 'c.y=3']);
  assert.deepEqual(await unique('content'), ['z.x=1', 'z.y=2', 'b.x=3', 'c.y=3', 'b.x=4']);
});

test('keys and fields are chosen, and what is lacking is counted', async () => {
  const mixed = await inputsOf(['é.JPG=1', 'é.txt=2', 'b.png=3', 'c.cls=4', 'd.jpg=5', 'e.jpg=6']);
  const [wanted, unwanted] = ['\uFEFFé\r\nb\r\nc\r\nd\r\n', 'd'].map((text) => {
    const path = join(newFolder(), 'keys');
    writeFileSync(path, text);
    return path;
  });
  const { output, report } = await run({
    inputs: mixed,
    keys: wanted,
    excludeKeys: unwanted,
    fields: ['image:jpg|png', 'txt'],
  });
  assert.deepEqual(await textsIn(output), ['é.image=1', 'é.txt=2', 'b.image=3']);
  assert.deepEqual([report.lacking, report.emptied], [{ txt: 2, 'image:jpg|png': 1 }, 1]);
});

test('splitting keeps to its limits and makes no empty shard', async () => {
  const split = async (options) => {
    const out = newFolder();
    await cat({ inputs: [join(folder, 'a.tar')], output: join(out, 'x-%06d.tar'), source: false, ...options });
    const shards = await keysByShard(out);
    assert.deepEqual(shards.flat(), keysFor('a', options.count ?? 700));
    return { counts: shards.map((shard) => shard.length), size: statSync(join(out, 'x-000000.tar')).size };
  };
  assert.deepEqual((await split({})).counts, [700]);
  assert.deepEqual((await split({ maxCount: 350 })).counts, [350, 350]);
  assert.deepEqual((await split({ shards: 3 })).counts, [234, 233, 233]);
  assert.deepEqual((await split({ shards: 5, count: 2 })).counts, [1, 1]);
  assert.deepEqual((await split({ maxSize: 10, count: 2 })).counts, [1, 1]);
  // A sample takes 4608 bytes, and the end marker 1024.
  assert.deepEqual(await split({ maxSize: 400 * 4608 + 1024 }), { counts: [400, 300], size: 400 * 4608 + 1024 });
  assert.deepEqual((await split({ maxSize: 400 * 4608 + 1023 })).counts, [399, 301]);
});

test('large members pass every stage, from a file or a stream', async () => {
  const large = (fill) => Buffer.alloc(9 * MiB + 7, fill);
  const path = join(newFolder(), 'large.tar');
  writeFileSync(
    path,
    await tarOf([
      ['b.mp4', large('b')],
      ['b.txt', 'b'],
      ['a.mp4', large('a')],
      ['c.mp4', large('a')],
    ]),
  );
  for (const input of [path, `pipe:gzip -1 < ${path}`]) {
    const { output } = await run({
      inputs: [input],
      sort: true,
      unique: 'content',
      fields: ['video:mp4'],
      rekey: true,
      memory: MiB,
    });
    const found = (await membersIn(output)).map(([name, data]) => [name, sha256(data)]);
    assert.deepEqual(found, [
      ['000000000.video', sha256(large('a'))],
      ['000000001.video', sha256(large('b'))],
    ]);
  }
});
