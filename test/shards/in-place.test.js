// Samples are read, shuffled and written in memory that is used again, and their names are compared as bytes.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { cat } from '../../dist/src/index.js';
import { BatchBuilder } from '../../dist/src/tar/batch/builder.js';
import { Grouper } from '../../dist/src/tar/batch/grouper.js';
import { Scanner } from '../../dist/src/tar/format/scanner.js';
import { Lane, randomIndexes } from '../../dist/src/tar/order/random.js';
import { ShuffleBuffer } from '../../dist/src/tar/order/shuffle.js';
import { LastKey } from '../../dist/src/tar/output/last-key.js';
import { writeArchives } from '../../dist/src/tar/output/writer.js';
import { newFolder, SEEDED, sha256 } from '../helpers/run.js';
import { membersIn, tarOf } from '../helpers/tars.js';

const MiB = 1 << 20;
const hashed = (members) => members.map(([name, data]) => `${name} ${sha256(data)}`);

test('samples that cross the blocks of a file come out whole, in a file as in a stream', async () => {
  const folder = newFolder();
  const sizes = [300, 40_000, 0, 90_000, 5, 250_000, 700, 1, 700_000, 20, 3000];
  const members = Array.from({ length: 66 }, (_, i) => [
    [`${i}.bin`, Buffer.alloc(i === 40 ? 2 * MiB : sizes[i % sizes.length], `${i},`)],
    [`${i}.txt`, Buffer.from(`${i}`), i % 17 === 0 ? { pax: { mtime: '1.5' } } : {}],
  ]).flat();
  const inputs = [join(folder, 'in.tar')];
  writeFileSync(inputs[0], await tarOf(members));
  const output = join(folder, 'out.tar');
  const options = { inputs, source: false, seed: 1 };
  await cat({ ...options, output });
  assert.deepEqual(hashed(await membersIn(output)), hashed(members));
  await cat({ ...options, output, shuffle: 5 });
  const shuffled = hashed(await membersIn(output));
  assert.deepEqual(shuffled.toSorted(), hashed(members).toSorted());
  const stream = new PassThrough();
  const [streamed] = await Promise.all([buffer(stream), cat({ ...options, output: stream, shuffle: 5 })]);
  assert.ok(streamed.equals(readFileSync(output)));
  await cat({ ...options, output, shuffle: 5, skip: 3 });
  assert.deepEqual(hashed(await membersIn(output)), shuffled.slice(6));
});

test('behind a slow sink, the buffer keeps what it has lent, reads little ahead and uses its memory again', async () => {
  const dataOf = (i) => Buffer.alloc(30_000 + ((i * 7919) % 40_000), `${i},`);
  let read = 0;
  let written = 0;
  async function* batches() {
    const builder = new BatchBuilder();
    for (let i = 0; i < 1000; i++) {
      builder.addMember(`${i}.bin`, dataOf(i));
      builder.endSample(i);
      read++;
      if (i % 10 === 9) yield builder.take();
    }
  }
  const memory = new Set();
  const write = async (pieces) => {
    await setImmediate();
    for (const piece of pieces.filter(({ length }) => length > 1024)) {
      const data = dataOf(parseInt(piece.toString('latin1', 0, 10)));
      assert.ok(data.equals(piece.subarray(512, 512 + data.length)));
      assert.ok(read - written++ < 120, `${read} samples are read, and ${written} written`);
      memory.add(piece.buffer);
    }
  };
  const sink = { write: (bytes) => write([bytes]), writev: write, commit: async () => {}, abort: async () => {} };
  const samples = new ShuffleBuffer(20, randomIndexes(1, Lane.Buffer)).shuffle(batches());
  await writeArchives(samples, { limits: {}, open: async () => ({ sink, done() {} }) });
  assert.equal(written, 1000);
  assert.ok(memory.size < 160, `${memory.size} slots`);
});

const LONG = 'l'.repeat(120);
const keys = fc.constantFrom('a', 'ab', 'b', 'v1.2/a', 'v1.2/b', '__a', `${'d'.repeat(99)}/a`, `${LONG}a`, `${LONG}b`);
const names = fc.array(fc.tuple(keys, fc.subarray(['x', 'X', 'y', 'x.y', 'y__', '__key__'])), { maxLength: 8 });

test("members are grouped, and equal keys noticed, as Python's rules have it", async () => {
  const property = fc.asyncProperty(names, async (runs) => {
    const members = runs.flatMap(([key, fields]) => fields.map((field) => [key, field]));
    const expected = [];
    for (const [key, field] of members) {
      if (field === '__key__' || (key === '__a' && field === 'y__')) continue;
      const open = expected.at(-1);
      if (open?.key === key && !open.fields.some((one) => one.toLowerCase() === field.toLowerCase()))
        open.fields.push(field);
      else expected.push({ key, fields: [field] });
    }
    const grouper = new Grouper({ shard: 0, ignored: {} });
    new Scanner(grouper).push(await tarOf(members.map((parts) => [parts.join('.')])));
    const { bytes, ends } = grouper.builder.take();
    assert.equal(ends.length, expected.length);
    const lastKey = new LastKey();
    for (const [i, { key, fields }] of expected.entries()) {
      const found = await membersIn(bytes.subarray(ends[i - 1] ?? 0, ends[i]));
      assert.deepEqual(
        found.map(([name]) => name),
        fields.map((field) => `${key}.${field}`),
      );
      assert.equal(lastKey.repeats(bytes, ends[i - 1] ?? 0), key === expected[i - 1]?.key);
    }
  });
  await fc.assert(property, { ...SEEDED, numRuns: 150 });
});
