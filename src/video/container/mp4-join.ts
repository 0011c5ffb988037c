// Joins MP4 files of one `joinKey`: the packets are copied as they are, under new sample tables.
import { writeFileSync } from 'node:fs';
import { copyRange, withFile } from '../../io/fs/files.js';
import { withRanges } from '../../io/bytes/ranges.js';
import { requireBox } from './mp4-boxes.js';
import { type Mp4Header, readMp4Header } from './mp4-header.js';
import { readKeyframes, readSampleTable, type SampleTable } from './mp4-samples.js';
import { descriptionOf } from './mp4-timeline.js';

interface Piece {
  path: string;
  /** Where it ends in the joined file, and the next one starts. */
  endTicks: number;
  /** The packets to take, as `findCuts` gave them. Default: all. */
  cut?: [from: number, to: number];
}

interface Parsed extends SampleTable {
  header: Mp4Header;
  /** Sample numbers, from 0. */
  keyframes: number[];
}

const ONE = 0x1_0000;
const VERSION_1 = 1 << 24;

function words(values: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  for (let i = 0; i < values.length; i++) bytes.writeUInt32BE(values[i] >>> 0, 4 * i);
  return bytes;
}

const long = (value: number): number[] => [Math.floor(value / 2 ** 32), value % 2 ** 32];

function box(type: string, ...contents: Buffer[]): Buffer {
  const size = contents.reduce((sum, content) => sum + content.length, 8);
  return Buffer.concat([words([size]), Buffer.from(type, 'latin1'), ...contents]);
}

function runTable(type: string, flags: number, values: readonly number[]): Buffer {
  const runs: number[] = [];
  for (const value of values) {
    if (runs.at(-1) === value) runs[runs.length - 2]++;
    else runs.push(1, value);
  }
  return box(type, words([flags, runs.length / 2]), words(runs));
}

function parse(path: string): Parsed {
  return withRanges({ path }, (file) => {
    const header = readMp4Header(file)!;
    const samples = readSampleTable(header.stbl, file.size);
    return { ...samples, header, keyframes: readKeyframes(header.stbl, samples.sizes.length) };
  });
}

function partOf(whole: Parsed, [from, to]: [number, number]): Parsed {
  return {
    header: whole.header,
    offsets: whole.offsets.subarray(from, to),
    sizes: whole.sizes.subarray(from, to),
    durations: whole.durations.subarray(from, to),
    delays: whole.delays.subarray(from, to),
    keyframes: whole.keyframes.filter((sample) => sample >= from && sample < to).map((sample) => sample - from),
  };
}

/** Each sample is a chunk of its own, which any reader can seek in. Their offsets come last, and count from the first. */
function sampleTables(parsed: readonly Parsed[], pieces: readonly Piece[]): Buffer {
  const sizes: number[] = [];
  const durations: number[] = [];
  const delays: number[] = [];
  const keyframes: number[] = [];
  const offsets: number[] = [];
  let ticks = 0;
  let offset = 0;
  for (const [index, piece] of parsed.entries()) {
    for (const keyframe of piece.keyframes) keyframes.push(sizes.length + keyframe + 1);
    for (const [sample, size] of piece.sizes.entries()) {
      // Writers disagree on the last sample's duration, so it is whatever brings us to the piece's end.
      const duration = sample < piece.sizes.length - 1 ? piece.durations[sample] : pieces[index].endTicks - ticks;
      if (duration < 0) throw new Error(`${pieces[index].path} is longer than its frames`);
      ticks += duration;
      durations.push(duration);
      delays.push(piece.delays[sample]);
      sizes.push(size);
      offsets.push(...long(offset));
      offset += size;
    }
  }
  const { format, entry } = descriptionOf(parsed[0].header);
  return box(
    'stbl',
    box('stsd', words([0, 1]), box(format, entry)),
    runTable('stts', 0, durations),
    box('stss', words([0, keyframes.length]), words(keyframes)),
    ...(delays.some((delay) => delay !== 0)
      ? [runTable('ctts', delays.some((delay) => delay < 0) ? VERSION_1 : 0, delays)]
      : []),
    box('stsc', words([0, 1, 1, 1, 1])),
    box('stsz', words([0, 0, sizes.length]), words(sizes)),
    box('co64', words([0, sizes.length]), words(offsets)),
  );
}

/** The movie counts in the track's ticks, so that its edit list ends exactly with the last frame. */
function movieBox({ moov, ticksPerSecond, editShiftTicks }: Mp4Header, ticks: number, stbl: Buffer): Buffer {
  const kept = (path: string): Buffer => box(path.slice(-4), requireBox(moov, path));
  const clock = [VERSION_1, 0, 0, 0, 0, ticksPerSecond, ...long(ticks)];
  const upright = [ONE, 0, 0, 0, ONE, 0, 0, 0, 1 << 30];
  const matrixAndSize = requireBox(moov, 'trak/tkhd').subarray(-44);
  const undeterminedLanguage = 0x55c4_0000;
  return box(
    'moov',
    box('mvhd', words([...clock, ONE, 1 << 24, 0, 0, ...upright, 0, 0, 0, 0, 0, 0, 2])),
    box(
      'trak',
      box('tkhd', words([VERSION_1 | 3, 0, 0, 0, 0, 1, 0, ...long(ticks), 0, 0, 0, 0]), matrixAndSize),
      box('edts', box('elst', words([VERSION_1, 1, ...long(ticks), ...long(editShiftTicks), ONE]))),
      box(
        'mdia',
        box('mdhd', words([...clock, undeterminedLanguage])),
        kept('trak/mdia/hdlr'),
        box('minf', box('vmhd', words([1, 0, 0])), kept('trak/mdia/minf/dinf'), stbl),
      ),
    ),
  );
}

function copyPackets(from: number, { offsets, sizes }: SampleTable, to: number): void {
  for (let sample = 0; sample < sizes.length;) {
    const start = offsets[sample];
    let end = start;
    while (sample < sizes.length && offsets[sample] === end) end += sizes[sample++];
    copyRange(from, start, end - start, to);
  }
}

/** Writes the joined file to `fd`, header first. `between` is awaited after each piece. */
export async function joinMp4(pieces: readonly Piece[], fd: number, between: () => Promise<void>): Promise<void> {
  const files = new Map([...new Set(pieces.map(({ path }) => path))].map((path) => [path, parse(path)]));
  const parsed = pieces.map(({ path, cut }) => (cut ? partOf(files.get(path)!, cut) : files.get(path)!));
  const dataBytes = parsed.reduce((sum, { sizes }) => sizes.reduce((total, size) => total + size, sum), 0);
  const front = Buffer.concat([
    box('ftyp', Buffer.from('isom\0\0\x02\0isomiso2mp41', 'latin1')),
    movieBox(parsed[0].header, pieces.at(-1)!.endTicks, sampleTables(parsed, pieces)),
    words([1]),
    Buffer.from('mdat'),
    words(long(16 + dataBytes)),
  ]);
  const samples = parsed.reduce((sum, { sizes }) => sum + sizes.length, 0);
  for (let at = front.length - 16 - 8 * samples; at < front.length - 16; at += 8)
    front.writeUIntBE(front.readUIntBE(at + 2, 6) + front.length, at + 2, 6);
  writeFileSync(fd, front);
  for (const [index, { path }] of pieces.entries()) {
    withFile(path, (source) => copyPackets(source, parsed[index], fd));
    await between();
  }
}
