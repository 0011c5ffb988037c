// Joins MP4 files of one `joinKey`: the packets are copied as they are, under new sample tables.
import { writeFileSync } from 'node:fs';
import { withFile } from '../../io/fs/files.js';
import { withRanges } from '../../io/bytes/ranges.js';
import { requireBox } from './mp4-boxes.js';
import { type Mp4Header, readMp4Header } from './mp4-header.js';
import { readKeyframes, readSampleTable, type SampleTable } from './mp4-samples.js';
import { descriptionOf } from './mp4-timeline.js';
import {
  box,
  copyPackets,
  frontOfFile,
  long,
  mediaHeaderBox,
  movieHeaderBox,
  ONE,
  sampleTableBox,
  trackHeaderBox,
  VERSION_1,
  words,
} from './mp4-write.js';

interface Piece {
  path: string;
  /** Where it ends in the joined file, and the next one starts. */
  endTicks: number;
  /** The packets to take, as `findCuts` gave them. Default: all. */
  cut?: [from: number, to: number];
}

interface Parsed extends SampleTable {
  header: Mp4Header;
  /** For each sample, 1 or 0. */
  isKeyframe: Uint8Array;
}

function parse(path: string): Parsed {
  return withRanges({ path }, (file) => {
    const header = readMp4Header(file)!;
    const samples = readSampleTable(header.stbl, file.size);
    const isKeyframe = new Uint8Array(samples.sizes.length);
    for (const sample of readKeyframes(header.stbl, isKeyframe.length)) isKeyframe[sample] = 1;
    return { ...samples, header, isKeyframe };
  });
}

function partOf(whole: Parsed, [from, to]: [number, number]): Parsed {
  return {
    header: whole.header,
    offsets: whole.offsets.subarray(from, to),
    sizes: whole.sizes.subarray(from, to),
    durations: whole.durations.subarray(from, to),
    delays: whole.delays.subarray(from, to),
    isKeyframe: whole.isKeyframe.subarray(from, to),
  };
}

function sampleTables(parsed: readonly Parsed[], pieces: readonly Piece[]): Buffer {
  const sizes: number[] = [];
  const durations: number[] = [];
  const delays: number[] = [];
  const keyframes: number[] = [];
  const offsets: number[] = [];
  let ticks = 0;
  let offset = 0;
  for (const [index, piece] of parsed.entries()) {
    for (const [sample, size] of piece.sizes.entries()) {
      // Writers disagree on the last sample's duration, so it is whatever brings us to the piece's end.
      const duration = sample < piece.sizes.length - 1 ? piece.durations[sample] : pieces[index].endTicks - ticks;
      if (duration < 0) throw new Error(`${pieces[index].path} is longer than its frames`);
      if (piece.isKeyframe[sample]) keyframes.push(sizes.length);
      ticks += duration;
      durations.push(duration);
      delays.push(piece.delays[sample]);
      sizes.push(size);
      offsets.push(offset);
      offset += size;
    }
  }
  const { format, entry } = descriptionOf(parsed[0].header);
  return sampleTableBox(box(format, entry), { sizes, durations, delays, keyframes }, offsets);
}

/** The movie counts in the track's ticks, so that its edit list ends exactly with the last frame. */
function movieBox({ moov, ticksPerSecond, editShiftTicks }: Mp4Header, ticks: number, stbl: Buffer): Buffer {
  const kept = (path: string): Buffer => box(path.slice(-4), requireBox(moov, path));
  const matrixAndSize = requireBox(moov, 'trak/tkhd').subarray(-44);
  return box(
    'moov',
    movieHeaderBox(ticksPerSecond, ticks, 1),
    box(
      'trak',
      trackHeaderBox(1, ticks, matrixAndSize),
      box('edts', box('elst', words([VERSION_1, 1, ...long(ticks), ...long(editShiftTicks), ONE]))),
      box(
        'mdia',
        mediaHeaderBox(ticksPerSecond, ticks),
        kept('trak/mdia/hdlr'),
        box('minf', box('vmhd', words([1, 0, 0])), kept('trak/mdia/minf/dinf'), stbl),
      ),
    ),
  );
}

function writeFront(parsed: readonly Parsed[], pieces: readonly Piece[], fd: number): void {
  const dataBytes = parsed.reduce((sum, { sizes }) => sizes.reduce((total, size) => total + size, sum), 0);
  const movie = movieBox(parsed[0].header, pieces.at(-1)!.endTicks, sampleTables(parsed, pieces));
  writeFileSync(fd, frontOfFile('isomiso2mp41', movie, dataBytes));
}

/** Reads a file's tables once. Gives a function that writes the packets between two of its cuts as a file of their own. */
export function openMp4Parts(path: string): (cut: [from: number, to: number], endTicks: number, fd: number) => void {
  const whole = parse(path);
  return (cut, endTicks, fd) => {
    const part = partOf(whole, cut);
    writeFront([part], [{ path, endTicks }], fd);
    withFile(path, (source) => copyPackets(source, part, fd));
  };
}

/** Writes the joined file to `fd`, header first. `between` is awaited after each piece. */
export async function joinMp4(pieces: readonly Piece[], fd: number, between: () => Promise<void>): Promise<void> {
  const files = new Map([...new Set(pieces.map(({ path }) => path))].map((path) => [path, parse(path)]));
  const parsed = pieces.map(({ path, cut }) => (cut ? partOf(files.get(path)!, cut) : files.get(path)!));
  writeFront(parsed, pieces, fd);
  for (const [index, { path }] of pieces.entries()) {
    withFile(path, (source) => copyPackets(source, parsed[index], fd));
    await between();
  }
}
