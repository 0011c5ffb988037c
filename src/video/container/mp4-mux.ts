// Writes packets that lie in other files as one MP4: header first, from time 0, and with no edit list.
//
// Pictures that are stored ahead of their time get negative delays. So a keyframe is decoded at the time at which it is
// shown, and a reader that seeks by either time lands on the same one.
import { writeFileSync } from 'node:fs';
import type { Size } from '../../image/geometry.js';
import { withFile } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import type { SampleTable } from './mp4-samples.js';
import {
  box,
  copyPackets,
  frontOfFile,
  mediaHeaderBox,
  movieHeaderBox,
  ONE,
  sampleTableBox,
  type Samples,
  trackHeaderBox,
  UPRIGHT_MATRIX,
  words,
} from './mp4-write.js';

/** Packets in a file. */
export type Packets = Pick<SampleTable, 'offsets' | 'sizes'> & { path: string };

export interface MuxTrack extends Omit<Samples, 'sizes'> {
  /** The sample description, as a box. */
  entry: Buffer;
  /** Absent for sound. */
  size?: Size;
  ticksPerSecond: number;
  pieces: Packets[];
}

/** By their numbers in ITU-T H.273. The range is the limited one. */
export interface StatedColours {
  primaries: number;
  transfer: number;
  matrix: number;
}

/** The tracks take turns in the file, for this long each. */
const TURN_SECONDS = 0.5;

/** `config` is the codec's own box, such as `avcC`. */
export function videoEntry(format: string, { width, height }: Size, config: Buffer, colours: StatedColours): Buffer {
  const { primaries, transfer, matrix } = colours;
  return box(
    format,
    words([0, 1, 0, 0, 0, 0, width * ONE + height, 72 * ONE, 72 * ONE, 0]),
    Buffer.of(0, 1), // frames in a sample
    Buffer.alloc(32), // the encoder's name
    words([24 * ONE + 0xffff]),
    config,
    box('colr', Buffer.from('nclx'), Buffer.of(0, primaries, 0, transfer, 0, matrix, 0)),
    box('pasp', words([1, 1])),
  );
}

/** `config` is the AudioSpecificConfig. */
export function aacEntry(rate: number, channels: number, config: Uint8Array): Buffer {
  const descriptor = (tag: number, ...contents: Uint8Array[]): Buffer => {
    const bytes = sumOf(contents, ({ length }) => length);
    return Buffer.concat([Buffer.of(tag, 0x80, 0x80, 0x80 | (bytes >> 7), bytes & 0x7f), ...contents]);
  };
  const decoding = descriptor(4, Buffer.of(0x40, 0x15, 0, 0, 0), words([0, 0]), descriptor(5, config));
  return box(
    'mp4a',
    words([0, 1, 0, 0, channels * ONE + 16, 0, rate < ONE ? rate * ONE : 0]),
    box('esds', words([0]), descriptor(3, Buffer.of(0, 2, 0), decoding, descriptor(6, Buffer.of(2)))),
  );
}

/** The packets in the order of the file, each run with its track. */
function interleave(tracks: readonly MuxTrack[]): (Packets & { track: number; turn: number })[] {
  const runs: ReturnType<typeof interleave> = [];
  for (const [track, { pieces, durations, ticksPerSecond }] of tracks.entries()) {
    let sample = 0;
    let ticks = 0;
    const turnNow = (): number => Math.floor(ticks / ticksPerSecond / TURN_SECONDS);
    for (const { path, offsets, sizes } of pieces)
      for (let to = 0; to < sizes.length;) {
        const [from, turn] = [to, turnNow()];
        for (; to < sizes.length && turnNow() === turn; to++) ticks += durations[sample++];
        runs.push({ path, offsets: offsets.subarray(from, to), sizes: sizes.subarray(from, to), track, turn });
      }
  }
  return runs.sort((a, b) => a.turn - b.turn);
}

const ticksIn = ({ durations }: MuxTrack): number => sumOf(durations, (ticks) => ticks);

function trackBox(track: MuxTrack, id: number, movieTicksPerSecond: number, offsets: readonly number[]): Buffer {
  const { size, ticksPerSecond, entry, pieces } = track;
  const ticks = ticksIn(track);
  const matrixAndSize = words([...UPRIGHT_MATRIX, (size?.width ?? 0) * ONE, (size?.height ?? 0) * ONE]);
  return box(
    'trak',
    trackHeaderBox(id, Math.round((ticks * movieTicksPerSecond) / ticksPerSecond), matrixAndSize, size ? 0 : 1),
    box(
      'mdia',
      mediaHeaderBox(ticksPerSecond, ticks),
      box('hdlr', words([0, 0]), Buffer.from(size ? 'vide' : 'soun'), Buffer.alloc(13)),
      box(
        'minf',
        size ? box('vmhd', words([1, 0, 0])) : box('smhd', words([0, 0])),
        box('dinf', box('dref', words([0, 1]), box('url ', words([1])))),
        sampleTableBox(entry, { ...track, sizes: pieces.flatMap(({ sizes }) => [...sizes]) }, offsets),
      ),
    ),
  );
}

/** Appends the file to `fd`, and gives its size. The first track is the video, whose length is the movie's. */
export function muxMp4(tracks: readonly MuxTrack[], fd: number, onProgress: () => void): number {
  const runs = interleave(tracks);
  const offsets = tracks.map((): number[] => []);
  let dataBytes = 0;
  for (const { track, sizes } of runs) for (const size of sizes) offsets[track].push((dataBytes += size) - size);
  const { ticksPerSecond } = tracks[0];
  const movie = box(
    'moov',
    movieHeaderBox(ticksPerSecond, ticksIn(tracks[0]), tracks.length),
    ...tracks.map((track, i) => trackBox(track, i + 1, ticksPerSecond, offsets[i])),
  );
  const front = frontOfFile('isomiso2iso4mp41', movie, dataBytes);
  writeFileSync(fd, front);
  for (const run of runs) {
    withFile(run.path, (source) => copyPackets(source, run, fd));
    onProgress();
  }
  return front.length + dataBytes;
}
