// node parsers.js PARSER ROUNDS SEED_FILE...: feeds one parser changed copies of sound inputs. Prints how many it
// accepted and refused. Any other outcome ends the process with an error.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { checkOutput } from '../../dist/src/fanout/output-check.js';
import { readNpyHeader } from '../../dist/src/fanout/npy.js';
import { FaultError } from '../../dist/src/io/faults.js';
import { readJournal } from '../../dist/src/job/journal.js';
import { readVideoFile } from '../../dist/src/lerobot/video-file.js';
import { membersOf } from '../../dist/src/tar/batch.js';
import { Grouper } from '../../dist/src/tar/grouper.js';
import { randomIndexes } from '../../dist/src/tar/random.js';
import { ArchiveError, Scanner } from '../../dist/src/tar/scanner.js';
import { findTruncation } from '../../dist/src/video/container/truncation.js';
import { openContainer } from '../../dist/src/video/pipe/container.js';
import { ivfFrame } from '../../dist/src/video/pipe/ivf.js';

const [parser, rounds, ...paths] = process.argv.slice(2);
const seeds = paths.map((path) => readFileSync(path));
const draw = randomIndexes(Number(process.env.FUZZ_SEED ?? 1), 0);
const TOKENS = [
  '\xff\xff\xff\xff',
  '\x7f\xff\xff\xff',
  '\0\0\0\0',
  '\0\0\0\x01',
  '\x80',
  '77777777777',
  '9'.repeat(30),
  '-1',
  'null',
  '((((',
  '[',
  '"',
  '\n',
  'x',
  'L',
  '1',
];

function mutate(seed) {
  let bytes = Buffer.from(seed);
  for (let changes = 1 + draw(4); changes > 0 && bytes.length > 0; changes--) {
    // Headers are mostly at the start.
    const [at, how] = [draw(draw(2) ? bytes.length : Math.min(bytes.length, 1400)), draw(10)];
    if (how < 4) bytes[at] ^= 1 << draw(8);
    else if (how < 8) bytes.write(TOKENS[draw(TOKENS.length)], at, 'latin1');
    else if (how === 8) bytes.copy(bytes, at, draw(bytes.length), bytes.length);
    else bytes = bytes.subarray(0, at);
  }
  return bytes;
}

/** Or nearly every change would stop at the checksum. */
function mendChecksums(bytes) {
  for (let at = 0; at + 512 <= bytes.length; at += 512) {
    if (bytes.toString('latin1', at + 257, at + 262) !== 'ustar') continue;
    const sum = bytes
      .subarray(at, at + 512)
      .fill(32, 148, 156)
      .reduce((total, byte) => total + byte);
    bytes.write(`${sum.toString(8).padStart(6, '0')}\0`, at + 148, 'latin1');
  }
}

function asFile(bytes, seed) {
  const path = paths[seed].replace(/[^/]*$/, 'changed-$&');
  writeFileSync(path, bytes);
  return path;
}

/** A refusal is a fault that says why, not a slip of ours such as a TypeError. */
async function refusing(action, type = FaultError) {
  try {
    await action();
    return true;
  } catch (error) {
    if (!(error instanceof type) || error.fault?.blame === 'machine') throw error;
    return false;
  }
}

/** Each gives whether it accepted the input. */
const PARSERS = {
  tar: (bytes) =>
    refusing(() => {
      mendChecksums(bytes);
      const grouper = new Grouper({ shard: 0, source: Buffer.from('x'), ignored: { dotFiles: 0, other: 0 } });
      const scanner = new Scanner(grouper);
      for (let at = 0; at < bytes.length;) scanner.push(bytes.subarray(at, (at += 1 + draw(3000))));
      scanner.finish();
      const batch = grouper.builder.take();
      assert.equal(membersOf(batch.bytes, 0, batch.ends.at(-1) ?? 0).at(-1)?.end, batch.ends.at(-1));
    }, ArchiveError),
  async nal(bytes, seed) {
    const container = await openContainer(asFile(bytes.length > 0 ? bytes : Buffer.alloc(1), seed));
    return refusing(async () => {
      const { ticks } = await container.scan();
      assert.ok(ticks.every((tick, frame) => frame === 0 || tick > ticks[frame - 1]));
      const { track, stream } = await container.packets();
      await track.visit((index, data) => void ivfFrame(stream, data, index, index === 0));
    }).finally(() => container.close());
  },
  truncation: (bytes) =>
    findTruncation({ size: bytes.length, read: (at, length) => bytes.subarray(at, at + length) }) === undefined,
  timeline: (bytes, seed) => refusing(() => readVideoFile(asFile(bytes, seed), 30)),
  npy: (bytes) => refusing(() => assert.ok(readNpyHeader(bytes, bytes.length).shape.every((side) => side >= 0))),
  npz: async (bytes, seed) => (await checkOutput(asFile(bytes, seed), { deep: draw(2) === 1 })).state === 'valid',
  journal(bytes, seed) {
    const done = [...readJournal(asFile(bytes, seed)).values()].filter(({ owner }) => owner?.state === 'done');
    for (const { owner } of done)
      assert.ok(
        typeof owner.id === 'string' &&
          typeof owner.version === 'string' &&
          Number.isFinite(owner.at) &&
          'result' in owner,
      );
    return done.length === 3;
  },
};

let accepted = 0;
for (let round = 0; round < Number(rounds); round++)
  if (await PARSERS[parser](mutate(seeds[round % seeds.length]), round % seeds.length)) accepted++;
console.log(JSON.stringify({ accepted, refused: rounds - accepted }));
