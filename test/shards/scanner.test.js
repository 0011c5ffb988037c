import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Grouper } from '../../dist/src/tar/batch/grouper.js';
import { Type, writeHeader } from '../../dist/src/tar/format/header.js';
import { ArchiveError, Scanner } from '../../dist/src/tar/format/scanner.js';
import { needsShared, newFolder, SEEDED, sha256, shared } from '../helpers/run.js';
import { membersIn, tarOf, withHeaderText } from '../helpers/tars.js';

function scan(bytes, chunkBytes, allowUnterminated = false) {
  const files = [];
  const scanner = new Scanner(
    {
      begin: ({ type, name, size }) => type === Type.File && files.push({ name, size, pieces: [] }) > 0,
      data: (chunk, from, to) => files.at(-1).pieces.push(chunk.subarray(from, to)),
      end() {},
      endArchive() {},
    },
    allowUnterminated,
  );
  for (let at = 0; at < bytes.length; at += chunkBytes) scanner.push(bytes.subarray(at, at + chunkBytes));
  scanner.finish();
  return files.map(({ name, size, pieces }) => [
    Buffer.from(name, 'latin1').toString('hex'),
    size,
    sha256(Buffer.concat(pieces, size)),
  ]);
}

test('every public archive scans to its expected members', needsShared, () => {
  for (const [file, facts] of Object.entries(JSON.parse(readFileSync(shared('data/tar/expected.json'))))) {
    const stored = readFileSync(shared(`data/tar/${file}`));
    const bytes = file.endsWith('.tgz')
      ? gunzipSync(stored)
      : file.endsWith('.xz')
        ? execFileSync('xz', ['-d'], { input: stored, maxBuffer: 1 << 30 })
        : stored;
    if (file === 'go-sparse-formats.tar') {
      assert.throws(() => scan(bytes, 4096), /sparse-gnu is a sparse file/);
      continue;
    }
    const isUnterminated = file === 'node-tar-long-pax.tar';
    if (isUnterminated) assert.throws(() => scan(bytes, 4096), /--allow-unterminated/);
    const expected = (facts.correct_members ?? facts.members).map((member) => [
      member.name_hex ?? Buffer.from(member.name).toString('hex'),
      member.size,
      member.sha256,
    ]);
    for (const chunkBytes of [333, 1 << 20]) assert.deepEqual(scan(bytes, chunkBytes, isUnterminated), expected, file);
  }
});

const key = fc.oneof(fc.stringMatching(/^[a-z]{1,8}$/), fc.stringMatching(/^(v1\.2\/)?[aé日]{30,140}$/));
const sample = fc.tuple(
  key,
  fc.uniqueArray(fc.constantFrom('jpg', 'seg.png', 'TXT', ''), { minLength: 1 }),
  fc.constantFrom(0, 1, 511, 512, 513, 3000),
);
const archives = fc
  .uniqueArray(sample, { selector: ([name]) => name, minLength: 1, maxLength: 8 })
  .map((samples) =>
    samples.map(([name, fields, size]) =>
      fields.map((field) => [`${name}.${field}`, Buffer.alloc(size, size === 3000 ? 0 : name)]),
    ),
  );

function group(bytes, borders) {
  const grouper = new Grouper({ shard: 0, ignored: {} });
  const scanner = new Scanner(grouper);
  const samples = [];
  const cuts = [0, ...borders.map((at) => at % bytes.length).sort((a, b) => a - b), bytes.length];
  for (const [i, at] of cuts.slice(0, -1).entries()) {
    scanner.push(bytes.subarray(at, cuts[i + 1]));
    const batch = grouper.builder.take();
    batch.ends.forEach((end, n) => samples.push(Buffer.from(batch.bytes.subarray(batch.ends[n - 1] ?? 0, end))));
  }
  scanner.finish();
  return samples;
}

test('samples come out whole and unchanged, whatever the block borders', async () => {
  const property = fc.asyncProperty(archives, fc.array(fc.nat(), { maxLength: 30 }), async (samples, borders) => {
    const found = group(await tarOf(samples.flat()), borders);
    assert.deepEqual(await Promise.all(found.map(membersIn)), samples);
  });
  await fc.assert(property, SEEDED);
});

test('a cut at any byte is noticed', async () => {
  for (const samples of fc.sample(archives, { ...SEEDED, numRuns: 3 })) {
    const bytes = await tarOf(samples.flat().slice(0, 4));
    for (let length = 0; length < bytes.length; length++)
      assert.throws(() => scan(bytes.subarray(0, length), 1 << 20), ArchiveError);
  }
});

test('a changed header byte is noticed, and no change makes the scanner fail in another way', async () => {
  const bytes = await tarOf([
    ['a.txt', 'one'],
    [`${'é'.repeat(80)}.txt`, 'two'],
    ['c.txt', 'three'],
  ]);
  const property = fc.property(fc.nat(bytes.length - 1), fc.integer({ min: 1, max: 255 }), (at, flip) => {
    const changed = Buffer.from(bytes);
    changed[at] ^= flip;
    const isInHeader = [0, 2, 4, 6].includes(at >> 9) && !(at % 512 >= 148 && at % 512 < 156);
    try {
      scan(changed, 700);
      assert.ok(!isInHeader);
    } catch (error) {
      assert.ok(error instanceof ArchiveError, error);
    }
  });
  fc.assert(property, { ...SEEDED, numRuns: 3000 });
  assert.throws(() => scan(Buffer.concat([Buffer.alloc(512), bytes]), 700), /wiped with zeros/);
});

test('a PAX header of times, whole or changed, is read alike in one chunk and in many', async () => {
  const bytes = await tarOf([
    ['PaxHeader', '14 mtime=1.25\n22 atime=1700000000.5\n'],
    ['a.txt', 'one'],
  ]);
  // tar-stream would add a path, so a file is turned into the header.
  bytes.write('x', 156);
  bytes.write((parseInt(bytes.toString('latin1', 148, 154), 8) + 0x78 - 0x30).toString(8).padStart(6, '0'), 148);
  const outcome = (changed, chunkBytes) => {
    try {
      return scan(changed, chunkBytes);
    } catch (error) {
      return [error.message, error.offset];
    }
  };
  assert.deepEqual(outcome(bytes, 1 << 20)[0], [Buffer.from('a.txt').toString('hex'), 3, sha256(Buffer.from('one'))]);
  assert.deepEqual(outcome(bytes.subarray(0, 1024), 1 << 20), ['it is cut short inside a header', 1024]);
  for (let at = 512; at < 550; at++)
    for (const byte of Buffer.from('\0\n =019x')) {
      const changed = Buffer.from(bytes).fill(byte, at, at + 1);
      assert.deepEqual(outcome(changed, 1 << 20), outcome(changed, 512));
    }
});

test('GNU tar reads the names and sizes that we write, at every length of a PAX record', () => {
  const names = [...Array(12).keys()].flatMap((i) => ['n'.repeat(95 + i), 'n'.repeat(984 + i)]);
  const out = Buffer.alloc(1 << 17);
  const end = names.reduce((at, name) => writeHeader(out, at, name, 0), 0);
  const path = join(newFolder(), 'a.tar');
  writeFileSync(path, out.subarray(0, end + 1024));
  assert.deepEqual(execFileSync('tar', ['-tf', path], { encoding: 'utf8' }).trim().split('\n'), names);
});

test('a header is written anew if one of its numbers is junk, at which Python would stop', async () => {
  const good = await tarOf(['a.x', 'a.y', 'b.x', 'b.y', 'c.x'].map((name) => [name, '']));
  const copyOf = (at, text) => {
    const tar = withHeaderText(good, 3 * 512, at, text);
    const header = tar.subarray(3 * 512, 4 * 512);
    const grouper = new Grouper({ shard: 0, ignored: {} });
    new Scanner(grouper).push(tar);
    const { bytes, ends } = grouper.builder.take();
    assert.deepEqual(ends, [1024, 2048, 2560]);
    return bytes.subarray(3 * 512, 4 * 512).equals(header);
  };
  for (const at of [100, 108, 116, 136, 329, 337]) {
    for (const text of ['x', '8', '1 1', '0000\x11', '000000 1', '\xe9'])
      assert.equal(copyOf(at, text), false, `${at} ${text}`);
    for (const text of ['  17 \0', '\0junk', '\x80\0\0\0\x09']) assert.equal(copyOf(at, text), true, `${at} ${text}`);
  }
  assert.equal(copyOf(124, '0 junk'), false);
});
