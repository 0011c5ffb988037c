import assert from 'node:assert/strict';
import { existsSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { cat, readSamples, status, writeSamples } from '../../dist/src/index.js';
import { list, newFolder } from '../helpers/run.js';
import { keysByShard, membersIn, writeShards } from '../helpers/tars.js';

test("reading samples and writing them again gives cat's members, large ones too", async () => {
  const folder = newFolder();
  await writeShards(folder, { a: 30, b: 20 }, (i) => (i === 7 ? 9 << 20 : i));
  const options = { inputs: ['a.tar', 'b.tar'].map((name) => join(folder, name)), shuffle: 'all', seed: 3 };
  await cat({ ...options, output: join(folder, 'cat.tar') });
  assert.equal((await writeSamples(readSamples(options), { output: join(folder, 'own.tar') })).samples, 50);
  const [own, cats] = await Promise.all(['own.tar', 'cat.tar'].map((name) => membersIn(join(folder, name))));
  assert.ok(
    own.length === cats.length && own.every(([name, data], i) => name === cats[i][0] && data.equals(cats[i][1])),
  );
  assert.deepEqual(list(folder), ['a.tar', 'b.tar', 'cat.tar', 'own.tar']);
});

test('a second run with other samples replaces the shards, and leaves none of the first', async () => {
  const folder = newFolder();
  const output = join(folder, 'x-%d.tar');
  const write = (keys) =>
    writeSamples(
      [...keys].map((key) => ({ key, fields: { txt: key } })),
      { output, maxCount: 2 },
    );
  await write('abcde');
  await write('abx');
  assert.deepEqual([await keysByShard(folder), (await status({ job: output })).ok], [[['a', 'b'], ['x']], true]);
});

test('a damaged input, or a sample that readers would misread, publishes nothing', async () => {
  const folder = newFolder();
  const [input, output] = ['a.tar', 'out.tar'].map((name) => join(folder, name));
  await writeShards(folder, { a: 30 });
  truncateSync(input, readFileSync(input).length - 3000);
  for (const [samples, cause] of [
    [readSamples({ inputs: [input] }), /cut short/],
    [[{ key: 'a.b', fields: { txt: '' } }], /no dot/],
    [[{ key: 'a', fields: {} }], /no fields/],
    [[{ key: 'a', fields: { cls: 3 } }], /bytes or text/],
    [
      [
        { key: 'a', fields: { x: '' } },
        { key: 'a', fields: { y: '' } },
      ],
      /neighbours/,
    ],
  ]) {
    assert.match((await writeSamples(samples, { output })).failures[0].cause, cause);
    assert.ok(!existsSync(output));
  }
});
