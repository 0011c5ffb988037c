// Feeds a parser changed copies of sound inputs, and checks what it makes of them.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import sharp from 'sharp';
import { readClassFile } from '../../dist/src/extract/captions/class-file.js';
import { DuplicateFinder } from '../../dist/src/extract/tables/duplicates.js';
import { followImages } from '../../dist/src/image/annotations.js';
import { parseBoxRules } from '../../dist/src/image/box-rules.js';
import { convertMask } from '../../dist/src/image/masks.js';
import { planStill } from '../../dist/src/image/still-geometry.js';
import { openStill } from '../../dist/src/image/still.js';
import { openJob } from '../../dist/src/job/store/open.js';
import { allRanks, readItems } from '../../dist/src/job/store/plan.js';
import { planSplits } from '../../dist/src/tar/energon/splits.js';
import { joinedConfig } from '../../dist/src/video/encode/h264-sets.js';
import { LossFinder } from '../../dist/src/video/losses/finder.js';
import { readH264Sequence } from '../../dist/src/video/prune/h264-sequence.js';
import { Mpeg4Inspector } from '../../dist/src/video/prune/mpeg4.js';
import { Unpacker } from '../../dist/src/video/prune/packed.js';
import { checkOutput } from '../../dist/src/fanout/check/output-check.js';
import { readNpyHeader } from '../../dist/src/fanout/check/npy.js';
import { parsePythonJson } from '../../dist/src/io/bytes/python-json.js';
import { attempt, RefusedError } from '../../dist/src/io/errors.js';
import { FaultError } from '../../dist/src/io/faults.js';
import { locate } from '../../dist/src/io/locations/index.js';
import { openRanges } from '../../dist/src/io/bytes/ranges.js';
import { readJournal } from '../../dist/src/job/store/journal.js';
import { checkDataset } from '../../dist/src/lerobot/check/dataset.js';
import { readVideoFile } from '../../dist/src/lerobot/format/video-file.js';
import { openTable, rowsOf } from '../../dist/src/table/index.js';
import { listIn } from '../../dist/src/table/python-list.js';
import { membersOf } from '../../dist/src/tar/batch/batch.js';
import { Grouper } from '../../dist/src/tar/batch/grouper.js';
import { ArchiveError, Scanner } from '../../dist/src/tar/format/scanner.js';
import { findCuts } from '../../dist/src/video/container/mp4-cuts.js';
import { findTruncation } from '../../dist/src/video/container/truncation.js';
import { openContainer } from '../../dist/src/video/pipe/container.js';
import { ivfFrame } from '../../dist/src/video/pipe/ivf.js';
import { StillConverter } from '../../dist/src/image/converter.js';
import { draw, mutate, restartDraws } from './mutate.js';
import { assertListsLikePython } from './python-lists.js';

/** Gives each tar header a right checksum. Otherwise the scanner would refuse nearly every change at once. */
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
  const path = seed.path.replace(/[^/]*$/, 'changed-$&');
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

/** What V8 and Node say when our code trips, which tells a user nothing. */
const SLIP =
  /(Cannot (read|convert|destructure|mix)|is not (a function|iterable)|Invalid (typed )?array|out of range|outside the bounds|allocation failed)/;

/** For code whose refusals have no class of their own. */
function assertNoSlip(error) {
  for (const one of [error, error.cause])
    assert.ifError([TypeError, RangeError, assert.AssertionError].some((type) => one instanceof type) ? one : null);
  assert.doesNotMatch(error.message, SLIP);
}

async function explaining(action) {
  try {
    await action();
    return true;
  } catch (error) {
    assertNoSlip(error);
    return false;
  }
}

/** The rows and notices of a table, or undefined if it is refused. */
async function readTable(path, hasHeader) {
  const rows = [];
  const notices = [];
  const settings = { hasHeader, isKnownColumn: (name) => name === 'video', onNotice: (notice) => notices.push(notice) };
  try {
    const table = await openTable(locate(path));
    for await (const block of rowsOf(table, settings)) rows.push(...block);
    return { rows, notices, format: table.format };
  } catch (error) {
    assertNoSlip(error);
    return undefined;
  }
}

const RESIZING = { size: { width: 20, height: 12 } };
const stills = new StillConverter({ ...RESIZING, format: 'jpg' });
const IMAGE = { width: 64, height: 40, orientation: 1 };
const BOX_RULES = parseBoxRules(['bbox:xywh', 'keypoints:xyv', 'segmentation:xy', 'box:xyxy']);

/** Each gets the changed bytes and the seed's `{ path, bytes }`, and gives whether it accepted them. */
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
  losses(bytes, seed) {
    const finder = new LossFinder(basename(seed.path));
    finder.read(bytes);
    return finder.loss === undefined;
  },
  packed: (bytes) =>
    refusing(() => {
      const packets = bytes
        .toString('latin1')
        .split(/00dc.{4}/s)
        .slice(1)
        .map((text) => Buffer.from(text, 'latin1'));
      const inspector = new Mpeg4Inspector(Buffer.alloc(0));
      for (const packet of packets) inspector.inspect(packet);
      const unpacker = new Unpacker();
      for (const turn of packets.keys()) {
        const picture = unpacker.pictureOf(inspector.heldFrom, turn, (index) => packets[index]);
        assert.ok(picture?.includes('000001b6', 'hex') ?? true, `turn ${turn} has no picture`);
      }
    }),
  async sets(bytes) {
    const unit = Buffer.concat([Buffer.of(0x67), bytes]);
    let size;
    // Only streams of known profiles are copied, and none has the number 0.
    if (unit[1] === 0) return false;
    if (!(await refusing(() => ({ size } = readH264Sequence(unit).readRest())))) return false;
    const config = joinedConfig([unit], { primaries: 1, transfer: 1, matrix: 1 }, 2);
    const restated = readH264Sequence(config.subarray(16, 16 + config.readUInt16BE(14))).readRest();
    assert.deepEqual([restated.size, restated.limits.reordering], [size, 2]);
    return true;
  },
  truncation: (bytes) =>
    findTruncation({ size: bytes.length, read: (at, length) => bytes.subarray(at, at + length) }) === undefined,
  timeline: (bytes, seed) =>
    refusing(async () => {
      const { path, frames, joinKey } = (await readVideoFile(asFile(bytes, seed), 30)).file;
      if (joinKey === undefined) return;
      const ranges = openRanges({ path });
      const first = draw(frames);
      try {
        const [[from, to]] = findCuts(ranges, [[first, first + 1]]);
        assert.ok(from >= 0 && from <= first && first < to && to <= frames, `${from} to ${to} for ${first}`);
      } finally {
        ranges.close();
      }
    }),
  async text(bytes, seed) {
    const table = await readTable(asFile(bytes, seed));
    // Without quotes, each line that holds anything is a row, the header, or named in a notice.
    if (table && (table.format === 'jsonl' || (table.format === 'csv' && !bytes.includes('"')))) {
      const isCsv = table.format === 'csv';
      const lines = String(bytes).split(isCsv ? /[\r\n]/ : '\n');
      const filled = lines.filter((line) => (isCsv ? /^(?!\s*sep=).*[^\s,;]/i : /\S/).test(line)).length;
      assert.ok(table.rows.length + table.notices.length + Number(isCsv) >= filled, String(bytes));
    }
    return table?.rows.every(({ problem }) => !problem);
  },
  async json(bytes, seed) {
    const table = await readTable(asFile(bytes, seed));
    const whole = attempt(() => parsePythonJson(String(bytes)));
    if (table?.format === 'json' && Array.isArray(whole)) assert.equal(table.rows.length, whole.length);
    return table?.format === 'json' && table.rows.every(({ problem }) => !problem);
  },
  async headerless(bytes, seed) {
    const table = await readTable(asFile(bytes, seed), false);
    if (table?.format === 'csv' && !bytes.includes('"')) {
      const lines = String(bytes).split(/[\r\n]/);
      assert.ok(table.rows.length >= lines.filter((line) => /[^\s,;|]/.test(line)).length, String(bytes));
    }
    return table?.rows.every(({ problem }) => !problem);
  },
  async parquet(bytes, seed) {
    const table = await readTable(asFile(bytes, seed));
    if (table?.format === 'parquet') assert.equal(table.rows.length, 6);
    return table?.format === 'parquet';
  },
  list: (bytes) => listIn(String(bytes)) !== undefined,
  async output(bytes, seed) {
    const { state, mayBeCut } = await checkOutput(asFile(bytes, seed), {});
    const start = seed.bytes.subarray(0, bytes.length);
    const lost = seed.bytes.subarray(bytes.length);
    if (start.equals(bytes) && lost.some((byte) => byte > 32))
      assert.ok(state === 'damaged' || mayBeCut, `${seed.path} counts as whole with ${bytes.length} bytes`);
    return state === 'valid';
  },
  still: (bytes) =>
    refusing(async () => {
      const { info } = await sharp((await stills.convert(bytes, 'bin')).data)
        .raw()
        .toBuffer({ resolveWithObject: true });
      assert.deepEqual([info.width, info.height], [20, 12]);
    }),
  mask: (bytes) =>
    refusing(async () => {
      const { data } = await convertMask(bytes, await openStill(bytes), RESIZING);
      const { stored } = await openStill(data).catch(assert.fail);
      assert.deepEqual([stored.width, stored.height], [20, 12]);
    }),
  boxes: (bytes) =>
    explaining(() => {
      const images = [{ ...IMAGE, geometry: planStill(IMAGE, RESIZING) }];
      const { data } = followImages({ name: 'json', bytes, images }, BOX_RULES, false);
      if (data !== bytes) assert.doesNotThrow(() => parsePythonJson(String(data)), String(data));
    }),
  hashes: (bytes, seed) =>
    explaining(async () => {
      const finder = new DuplicateFinder();
      for (const hash of [seed.bytes, bytes, seed.bytes]) finder.add(String(hash));
      const [first, , last] = await finder.find();
      assert.deepEqual([first, last], [-1, 0]);
    }),
  classes: (bytes, seed) =>
    refusing(() => {
      // A class's number is its line.
      const lines = String(bytes).split(/\r\n?|\n/);
      for (const [i, name] of readClassFile(asFile(bytes, seed)).names.entries()) assert.equal(name, lines[i].trim());
    }, RefusedError),
  splits: (bytes, seed) =>
    refusing(async () => {
      writeFileSync(seed.path, bytes);
      const text = (await planSplits(dirname(dirname(seed.path)), ['a0.tar', 'a1.tar', 'b.tar'])) ?? String(bytes);
      assert.ok(text.includes('b.tar'), text);
    }, RefusedError),
  plan: (bytes, seed) =>
    explaining(() => {
      writeFileSync(seed.path, bytes);
      try {
        const job = openJob(seed.path.replace(/\/plans\/.*/, ''));
        for (const rank of allRanks(job.plan)) readItems(job, rank);
      } finally {
        writeFileSync(seed.path, seed.bytes);
      }
    }),
  async dataset(bytes, seed) {
    writeFileSync(seed.path, bytes);
    const { dataset, errors, warnings } = await checkDataset({
      root: seed.path.replace(/\/(meta|data)\/.*/, ''),
      readsAll: true,
    });
    writeFileSync(seed.path, seed.bytes);
    for (const message of [...errors, ...warnings]) assert.doesNotMatch(message, SLIP);
    // No row may drop out without a word.
    if (dataset && warnings.length === 0) {
      seed.wholeLengths ??= (await checkDataset({ root: dataset.root })).dataset.episodes.map(({ length }) => length);
      assert.deepEqual(
        dataset.episodes.map(({ length }) => length),
        seed.wholeLengths,
      );
    }
    return dataset !== undefined;
  },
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

/** Gives how many inputs the parser accepted and refused. Any other outcome throws. */
export async function fuzzParser(parser, rounds, paths) {
  const seeds = paths.map((path) => ({ path, bytes: readFileSync(path) }));
  const cells = [];
  let accepted = 0;
  restartDraws();
  for (let round = 0; round < rounds; round++) {
    const seed = seeds[round % seeds.length];
    const bytes = mutate(seed.bytes);
    if (await PARSERS[parser](bytes, seed)) accepted++;
    if (parser === 'list') cells.push(String(bytes));
  }
  // Python judges all of them in one call, since a call for each would take minutes.
  if (parser === 'list') assertListsLikePython(cells);
  return { accepted, refused: rounds - accepted };
}
