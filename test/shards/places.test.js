// The parts of `cat` on many cores that need no thread: places, the borders among parts, and the sharing of cores.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { fileVersion } from '../../dist/src/io/fs/files.js';
import { BatchBuilder } from '../../dist/src/tar/batch/builder.js';
import { PlaceNotes, PlaceReader } from '../../dist/src/tar/batch/places.js';
import { ShardReader } from '../../dist/src/tar/batch/reader.js';
import { groupInputs } from '../../dist/src/tar/cat/spread.js';
import { PartSettler } from '../../dist/src/tar/order/part-borders.js';
import { newFolder, SEEDED } from '../helpers/run.js';

/** An archive by GNU tar, with a long name, a hard link, a member in no sample, and a sample that has a source. */
function archiveIn(format) {
  const folder = newFolder();
  const names = ['a.txt', 'a.bin', 'b.txt', '.hidden', 'b.bin', `${'c'.repeat(120)}.txt`, 'd.__source__', 'd.txt'];
  for (const [i, name] of names.entries()) fs.writeFileSync(join(folder, name), name.repeat(50 * i));
  fs.linkSync(join(folder, 'a.bin'), join(folder, 'e.bin'));
  execFileSync('tar', [`--format=${format}`, '-cf', 'x.tar', ...names, 'e.bin'], { cwd: folder });
  const name = join(folder, 'x.tar');
  return { name, label: 'x.tar', index: 0, version: fileVersion(fs.statSync(name)) };
}

async function samplesWithPlaces(shard) {
  const places = new PlaceNotes();
  const samples = [];
  for await (const { bytes, ends, origins } of new ShardReader(shard, { addsSource: true, places }))
    for (const [i, origin] of origins.entries()) {
      const place = Buffer.from(places.place.subarray(0, places.take(origin)));
      samples.push({ origin, place, bytes: Buffer.from(bytes.subarray(ends[i - 1] ?? 0, ends[i])) });
    }
  return samples;
}

function readPlace(reader, { place, origin }) {
  const builder = new BatchBuilder();
  reader.copy(place, 0, place.length, origin, builder);
  builder.endSample(origin);
  const { bytes, ends } = builder.take();
  return bytes.subarray(0, ends[0]);
}

for (const [format, placed] of Object.entries({ gnu: [0, 1, 3], pax: [0, 1, 2, 3] }))
  test(`a place in a ${format} archive gives the bytes that reading it gives, and rewritten samples have none`, async () => {
    const shard = archiveIn(format);
    const samples = (await samplesWithPlaces(shard)).filter(({ place }) => place.length > 0);
    assert.deepEqual(
      samples.map(({ origin }) => origin),
      placed,
    );
    const reader = new PlaceReader([shard]);
    for (const sample of [...samples, ...samples.toReversed()])
      assert.deepEqual(readPlace(reader, sample), sample.bytes);
    reader.check();
  });

test('a file that has changed since its places were noted fails, and cannot be skipped', async () => {
  const shard = archiveIn('gnu');
  const [first, second] = await samplesWithPlaces(shard);
  const reader = new PlaceReader([shard]);
  const isChange = ({ fault }) => fault.code === 'INPUT_CHANGED' && fault.message.startsWith('x.tar: ');
  readPlace(reader, first);
  fs.utimesSync(shard.name, 1, 1);
  assert.throws(() => reader.check(), isChange);
  fs.truncateSync(shard.name, 512);
  const later = new PlaceReader([shard]);
  assert.throws(() => readPlace(later, second), isChange);
  assert.throws(() => later.check(), isChange);
});

test('stretches hold each wanted record once, begin at shards, and outlast no part that they need', () => {
  const parts = fc.array(fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1 }));
  const property = fc.property(parts, fc.integer({ min: 1, max: 5 }), fc.nat(8), (sizes, maxCount, skip) => {
    const settler = new PartSettler({ maxCount }, skip);
    let count = 0;
    const records = sizes.map((part) => part.map(() => count++));
    const stretches = sizes.flatMap((part, path) => {
      const table = Float64Array.from(part.flatMap((size, i) => [records[path][i], size << 20, i + 1]));
      return settler.add({ path, table }, () => undefined).ended;
    });
    let next = skip;
    for (const { spans, spent, firstShard, firstSample, nextOrigin } of [...stretches, ...settler.end()]) {
      assert.deepEqual([firstShard * maxCount, firstSample], [next - skip, next - skip]);
      for (const { path, offset, size } of spans)
        for (let i = offset; i < offset + size; i++) assert.equal(records[path][i], next++);
      assert.equal(nextOrigin ?? count, next);
      for (const path of spent) records[path] = [];
    }
    assert.equal(next, Math.max(skip, count));
  });
  fc.assert(property, SEEDED);
});

test('small inputs share a step, and a large one gets the cores that the others leave', () => {
  const groupsOf = (sizes) =>
    groupInputs(
      sizes.map((_, index) => ({ index })),
      sizes,
      { cores: 4, lanes: 4, groupBytes: 10, roundBytes: 1000, coreBytes: 10 },
    ).map(({ shards, cores }) => `${shards.map(({ index }) => index).join('')}:${cores}`);
  assert.deepEqual(groupsOf([4, 4, 4, 4]), ['012:1', '3:1']);
  assert.deepEqual(groupsOf([50, 50, 50, 50, 50]), ['0:1', '1:1', '2:1', '3:1', '4:4']);
  assert.deepEqual(groupsOf([500, 500, 900]), ['0:2', '1:2', '2:4']);
});
