import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { FrameTimes } from '../../dist/src/video/select/frame-times.js';
import { openContainer } from '../../dist/src/video/pipe/container.js';
import { FfmpegLog } from '../../dist/src/video/pipe/log.js';
import { Av1Inspector } from '../../dist/src/video/prune/av1.js';
import { BitReader, splitAtStartCodes } from '../../dist/src/video/prune/bits.js';
import { H264Inspector } from '../../dist/src/video/prune/h264.js';
import { HevcInspector } from '../../dist/src/video/prune/hevc.js';
import { Mpeg4Inspector } from '../../dist/src/video/prune/mpeg4.js';
import { Flag, Unprunable } from '../../dist/src/video/prune/packet.js';
import { Vp9Inspector } from '../../dist/src/video/prune/vp9.js';
import { numberFrames, planPackets, Use } from '../../dist/src/video/prune/plan.js';
import { selectFrames } from '../../dist/src/video/select/selection.js';
import { ffmpeg, makeClip, range } from '../helpers/clips.js';
import { newFolder, SEEDED } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

const group = fc.record({
  leading: fc.array(fc.boolean(), { maxLength: 3 }),
  trailing: fc.array(fc.boolean(), { maxLength: 8 }),
});

/** A stream, and for each packet all the packets that the standard lets it refer to. */
function buildStream(groups) {
  const flags = [];
  const mayUse = [];
  let earlier = [];
  for (const [index, { leading, trailing }] of groups.entries()) {
    const add = (flag, references) => {
      mayUse.push([...references]);
      if (!(flag & Flag.Droppable)) references.push(flags.length);
      flags.push(flag);
    };
    const own = [];
    add(Flag.Restart, own);
    const forLeading = [...earlier, ...own];
    if (index > 0) for (const droppable of leading) add(Flag.Leading | (droppable ? Flag.Droppable : 0), forLeading);
    for (const droppable of trailing) add(droppable ? Flag.Droppable : 0, own);
    earlier = own;
  }
  return { flags, mayUse };
}

test('the plan decodes exactly what the wanted frames may depend on', () => {
  const property = fc.property(fc.array(group, { minLength: 1, maxLength: 6 }), fc.array(fc.nat()), (groups, picks) => {
    const { flags, mayUse } = buildStream(groups);
    const wanted = [...new Set(picks.map((pick) => pick % flags.length))];
    const needed = new Set(wanted);
    for (const packet of needed) for (const reference of mayUse[packet]) needed.add(reference);
    const order = range(0, flags.length);
    const uses = planPackets(numberFrames({ flags, orders: order, ticks: order }), wanted);
    assert.deepEqual(new Set(order.filter((packet) => uses[packet] & Use.Decode)), needed);
    assert.deepEqual(new Set(order.filter((packet) => uses[packet] & Use.Wanted)), new Set(wanted));
  });
  fc.assert(property, SEEDED);
});

test('timestamps that repeat, or contradict the picture order, are not trusted', () => {
  const flags = [Flag.Restart, 0, 0];
  assert.deepEqual([...numberFrames({ flags, orders: [0, 4, 2], ticks: [5, 25, 15] }).frameOf], [0, 2, 1]);
  assert.throws(() => numberFrames({ flags, orders: [0, 4, 2], ticks: [0, 1, 2] }), /disagree/);
  assert.throws(() => numberFrames({ flags, orders: [0, 2, 4], ticks: [0, 1, 1] }), /repeats/);
  assert.throws(() => numberFrames({ flags: [0], orders: [0], ticks: [0] }), /keyframe/);
});

const select = (sampling, ticks, bounds) =>
  selectFrames({ sampling, startSeconds: 0, ...bounds }, ticks, 0.001, () => false);

test('selections give the frames that their flags promise', () => {
  const milliseconds = range(0, 90).map((frame) => Math.round((frame * 1000) / 30));
  assert.deepEqual(select({ by: 'fps', fps: 3 }, milliseconds), range(0, 90, 10));
  assert.deepEqual(select({ by: 'fps', fps: 100 }, milliseconds), range(0, 90));
  assert.deepEqual(
    select({ by: 'every', step: 4 }, milliseconds, { startSeconds: 1, endSeconds: 1.6 }),
    [32, 36, 40, 44],
  );
  // numpy.linspace(0, 89, 8).round()
  assert.deepEqual(select({ by: 'count', count: 8 }, milliseconds), [0, 13, 25, 38, 51, 64, 76, 89]);
  assert.deepEqual(select({ by: 'count', count: 1 }, milliseconds), [0]);
});

test('--count never repeats a frame, and spreads evenly', () => {
  const property = fc.property(fc.integer({ min: 1, max: 500 }), fc.integer({ min: 2, max: 600 }), (length, count) => {
    const frames = select({ by: 'count', count }, range(0, length));
    assert.equal(new Set(frames).size, Math.min(count, length));
    assert.deepEqual([frames[0], frames.at(-1)], [0, length - 1]);
    const steps = frames.slice(1).map((frame, i) => frame - frames[i]);
    assert.ok(Math.max(...steps) - Math.min(...steps) <= 1);
  });
  fc.assert(property, SEEDED);
});

test('Exp-Golomb numbers are read through emulation prevention', () => {
  const property = fc.property(fc.array(fc.oneof(fc.nat(3), fc.nat(2 ** 30), fc.constant(2 ** 24 - 1))), (numbers) => {
    const codes = numbers.map((number) => (number + 1).toString(2));
    const bits = `${codes.map((code) => '0'.repeat(code.length - 1) + code).join('')}10000000`;
    const bytes = [];
    for (const byte of bits.match(/.{8}/g).map((text) => parseInt(text, 2))) {
      if (byte <= 3 && bytes.at(-1) === 0 && bytes.at(-2) === 0) bytes.push(3);
      bytes.push(byte);
    }
    const reader = new BitReader(Uint8Array.from(bytes), 0);
    assert.deepEqual(
      numbers.map(() => reader.unsigned()),
      numbers,
    );
  });
  fc.assert(property, SEEDED);
});

longTest('no change of bytes makes the container reader throw, or number frames out of order', async () => {
  const folder = newFolder();
  const encodings = {
    'a.mp4': '-c:v libx264',
    'b.mp4': '-c:v libx265 -x265-params log-level=none:info=0',
    'c.mkv': '-c:v libx264',
  };
  const originals = Object.entries(encodings).map(([name, encoding]) =>
    readFileSync(makeClip(join(folder, name), encoding, { frames: 8 })),
  );
  const changes = fc.array(fc.tuple(fc.nat(), fc.constantFrom(0, 1, 127, 255)), { minLength: 1, maxLength: 6 });
  const property = fc.asyncProperty(fc.constantFrom(...originals), changes, async (original, edits) => {
    const bytes = Buffer.from(original);
    for (const [at, value] of edits) bytes[at % bytes.length] = value;
    writeFileSync(join(folder, 'changed'), bytes);
    const container = await openContainer(join(folder, 'changed'));
    const table = await container.scan().catch((error) => assert.ok(error instanceof Unprunable, error));
    container.close();
    assert.ok(table?.ticks.every((tick, i, ticks) => i === 0 || tick > ticks[i - 1]) ?? true);
  });
  await fc.assert(property, { ...SEEDED, numRuns: 1500 });
});

test("ffmpeg's log is read the same wherever its chunks end", () => {
  const frame = (n) =>
    `[Parsed_showinfo_1 @ 0x1] [info] n:   ${n} pts:   ${7 * n} pts_time:0 pos: 48 fmt:yuv420p sar:4/3 s:64x48 i:P iskey:1 type:I \n` +
    '[Parsed_showinfo_1 @ 0x1] [info] color_range:pc color_space:bt709 color_primaries:bt709 color_trc:smpte2084\n';
  const text =
    "[info] Input #0, from 'file:/corrupt/n: 9 pts: 9 fmt:x sar:1/1 s:1x1 iskey:1.mp4':\n" +
    '[Parsed_showinfo_1 @ 0x1] [info] config in time_base: 1/50, frame_rate: 25/1\n' +
    `${frame(0)}[h264 @ 0x2] [error] mmco: unref short failure\n${frame(1)}[h264 @ 0x2] [error] error while decoding MB 1 2\n${frame(2)}`;
  const property = fc.property(fc.nat(text.length), (at) => {
    const log = new FfmpegLog();
    log.push(text.slice(0, at));
    log.push(text.slice(at));
    assert.equal(log.tickSeconds, 0.02);
    assert.deepEqual(
      log.frames.map(({ pts, picture, complaints }) => [pts, picture.matrix, picture.fullRange, complaints.damage]),
      [
        [0, 'bt709', true, undefined],
        [7, 'bt709', true, undefined],
        [14, 'bt709', true, 'error while decoding MB 1 2'],
      ],
    );
  });
  fc.assert(property, SEEDED);
});

/** A clip's packets, and which of them ffmpeg calls keyframes. */
function packetsOf(name, encoding) {
  const copy = ['-i', [makeClip(join(newFolder(), name), `${encoding} -g 8`, { frames: 20 })], '-c copy'];
  const bytes = ffmpeg([...copy, '-map 0 -f data -']);
  const rows = ffmpeg([...copy, '-f framecrc -'])
    .toString()
    .match(/^0,.*/gm);
  let at = 0;
  return rows.map((row) => ({
    data: bytes.subarray(at, (at += Number(row.split(',')[4]))),
    isKey: !row.includes('F=0x0'),
  }));
}

for (const [name, encoding, start] of [
  ['vp9.webm', '-c:v libvpx-vp9 -cpu-used 5', () => new Vp9Inspector()],
  ['av1.ivf', '-c:v libaom-av1 -cpu-used 8', () => new Av1Inspector()],
  ['mpeg4.avi', '-c:v mpeg4 -bf 2', () => new Mpeg4Inspector(Buffer.alloc(0))],
  ['h264.ts', '-c:v libx264', () => new H264Inspector(Buffer.alloc(0))],
  ['hevc.ts', '-c:v libx265 -x265-params log-level=none:info=0', () => new HevcInspector(Buffer.alloc(0))],
]) {
  test(`${name}: restarts are ffmpeg's keyframes, and changed packets are read or refused`, () => {
    const packets = packetsOf(name, encoding);
    const restarts = (all) => {
      const inspector = start();
      return all.map((data) => (inspector.inspect(data).flags & Flag.Restart) !== 0);
    };
    assert.deepEqual(
      restarts(packets.map(({ data }) => data)),
      packets.map(({ isKey }) => isKey),
    );
    let refused = 0;
    const edit = fc.tuple(fc.nat(packets.length - 1), fc.nat(80), fc.option(fc.nat(255), { freq: 4 }));
    const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 4 }), (edits) => {
      const changed = packets.map(({ data }) => Buffer.from(data));
      for (const [packet, at, byte] of edits) {
        if (byte === null) changed[packet] = changed[packet].subarray(0, at + 1);
        else changed[packet][at % changed[packet].length] = byte;
      }
      try {
        restarts(changed);
      } catch (error) {
        if (!(error instanceof Unprunable)) throw error;
        refused++;
      }
    });
    fc.assert(property, { ...SEEDED, numRuns: 2000 });
    assert.ok(refused > 0);
  });
}

test('units are found between start codes of either length', () => {
  const unit = fc.uint8Array({ min: 2, minLength: 1, maxLength: 20 });
  const property = fc.property(fc.array(fc.tuple(unit, fc.boolean())), (units) => {
    const bytes = Buffer.from(units.flatMap(([body, isLong]) => [...(isLong ? [0] : []), 0, 0, 1, ...body]));
    assert.deepEqual(
      [...splitAtStartCodes(bytes)].map((found) => [...found].filter(Boolean)),
      units.map(([body]) => [...body]),
    );
  });
  fc.assert(property, SEEDED);
});

test('times run on evenly over joins and missing timestamps', () => {
  const segment = fc.tuple(fc.constantFrom(0, 1e7, 2e8), fc.array(fc.boolean(), { minLength: 1, maxLength: 20 }));
  const property = fc.property(fc.array(segment, { minLength: 1 }), (segments) => {
    const times = new FrameTimes({ tickSeconds: 1 / 90_000, frameTicks: 3000, mayJump: true });
    const stated = segments.flatMap(([from, gaps]) => [
      from,
      ...gaps.map((isLost, i) => (isLost ? NaN : from + 3000 * (i + 1))),
    ]);
    assert.deepEqual(
      stated.map((ticks) => times.place(ticks)),
      range(0, 3000 * stated.length, 3000),
    );
  });
  fc.assert(property, SEEDED);
});
