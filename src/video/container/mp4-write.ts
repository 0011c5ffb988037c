// The boxes that every MP4 we write is made of.
import { copyRange } from '../../io/fs/files.js';
import { childBoxes, requireBox } from './mp4-boxes.js';
import type { SampleTable } from './mp4-samples.js';

export const ONE = 0x1_0000;
export const VERSION_1 = 1 << 24;
export const UPRIGHT_MATRIX = [ONE, 0, 0, 0, ONE, 0, 0, 0, 1 << 30];
const UNDETERMINED_LANGUAGE = 0x55c4_0000;

export function words(values: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  for (let i = 0; i < values.length; i++) bytes.writeUInt32BE(values[i] >>> 0, 4 * i);
  return bytes;
}

export const long = (value: number): number[] => [Math.floor(value / 2 ** 32), value % 2 ** 32];

export function box(type: string, ...contents: Uint8Array[]): Buffer {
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

/** A track's samples, in decoding order. */
export interface Samples {
  sizes: number[];
  durations: number[];
  delays: number[];
  /** Sample numbers, from 0. Without them, every sample is a keyframe. */
  keyframes?: number[];
}

/** Each sample is a chunk of its own, which any reader can seek in. */
export function sampleTableBox(entry: Buffer, samples: Samples, offsets: readonly number[]): Buffer {
  const { sizes, durations, delays, keyframes } = samples;
  const places = Buffer.alloc(8 * offsets.length);
  for (let i = 0; i < offsets.length; i++) places.writeUIntBE(offsets[i], 8 * i + 2, 6);
  return box(
    'stbl',
    box('stsd', words([0, 1]), entry),
    runTable('stts', 0, durations),
    ...(keyframes ? [box('stss', words([0, keyframes.length]), words(keyframes.map((sample) => sample + 1)))] : []),
    ...(delays.some((delay) => delay !== 0)
      ? [runTable('ctts', delays.some((delay) => delay < 0) ? VERSION_1 : 0, delays)]
      : []),
    box('stsc', words([0, 1, 1, 1, 1])),
    box('stsz', words([0, 0, sizes.length]), words(sizes)),
    box('co64', words([0, sizes.length]), places),
  );
}

const clock = (ticksPerSecond: number, ticks: number): number[] => [
  VERSION_1,
  ...long(0),
  ...long(0),
  ticksPerSecond,
  ...long(ticks),
];

export const movieHeaderBox = (ticksPerSecond: number, ticks: number, tracks: number): Buffer =>
  box(
    'mvhd',
    words([...clock(ticksPerSecond, ticks), ONE, 1 << 24, 0, 0, ...UPRIGHT_MATRIX, 0, 0, 0, 0, 0, 0, tracks + 1]),
  );

export const trackHeaderBox = (id: number, movieTicks: number, matrixAndSize: Buffer, volume = 0): Buffer =>
  box('tkhd', words([VERSION_1 | 3, 0, 0, 0, 0, id, 0, ...long(movieTicks), 0, 0, 0, volume << 24]), matrixAndSize);

export const mediaHeaderBox = (ticksPerSecond: number, ticks: number): Buffer =>
  box('mdhd', words([...clock(ticksPerSecond, ticks), UNDETERMINED_LANGUAGE]));

/** All that comes before the packets. The offsets in `movie` count from the first packet, and are moved behind the header. */
export function frontOfFile(brands: string, movie: Buffer, dataBytes: number): Buffer {
  const type = box('ftyp', Buffer.from(`isom\0\0\x02\0${brands}`, 'latin1'));
  const front = Buffer.concat([type, movie, words([1]), Buffer.from('mdat'), words(long(16 + dataBytes))]);
  for (const trak of childBoxes(requireBox(front, 'moov'), 'trak')) {
    const offsets = requireBox(trak, 'mdia/minf/stbl/co64');
    for (let at = 8; at < offsets.length; at += 8)
      offsets.writeUIntBE(offsets.readUIntBE(at + 2, 6) + front.length, at + 2, 6);
  }
  return front;
}

/** Appends packets of one open file to another. */
export function copyPackets(
  from: number,
  { offsets, sizes }: Pick<SampleTable, 'offsets' | 'sizes'>,
  to: number,
): void {
  for (let sample = 0; sample < sizes.length;) {
    const start = offsets[sample];
    let end = start;
    while (sample < sizes.length && offsets[sample] === end) end += sizes[sample++];
    copyRange(from, start, end - start, to);
  }
}
