// Puts one clip's packets together as an MP4, and checks what was written.
import { fstatSync } from 'node:fs';
import { type RangeReader, withRanges } from '../../io/bytes/ranges.js';
import { sumOf } from '../../io/lists.js';
import { ENTRY_FIELD_BYTES, requireBox, sampleEntry } from '../container/mp4-boxes.js';
import { readMp4Header } from '../container/mp4-header.js';
import { aacEntry, muxMp4, type MuxTrack, type Packets, type StatedColours, videoEntry } from '../container/mp4-mux.js';
import { presentationTicks, readKeyframes, readSampleTable } from '../container/mp4-samples.js';
import { box } from '../container/mp4-write.js';
import { readH264Config } from '../prune/h264.js';
import { Flag } from '../prune/packet.js';
import type { PacketTable } from '../prune/plan.js';
import type { Sound } from '../sound/index.js';
import type { CopiedRun, CopySource } from './copying.js';
import { joinedConfig } from './h264-sets.js';
import type { PacketStore } from './packet-store.js';
import { type FilePlan, isSegment, type Segment } from './plan.js';
import type { Timing } from './timing.js';
import type { Encoding } from './types.js';

/** The packets that were kept of a source. */
export interface Copied {
  table: PacketTable;
  source: CopySource;
  store: PacketStore;
}

interface Piece extends Packets {
  /** By packet, its place among the piece's frames. */
  places: number[];
  keyframes: number[];
  /** The encoder's settings. Copied packets have none. */
  config?: Buffer;
}

/** The types of the sample description, and of the box with the codec's settings. */
const BOXES = { h264: ['avc1', 'avcC'], hevc: ['hvc1', 'hvcC'], av1: ['av01', 'av1C'] };

function readEncoded({ path, frames }: Segment, configType: string): Piece {
  return withRanges({ path }, (file) => {
    const { stbl } = readMp4Header(file)!;
    const samples = readSampleTable(stbl, file.size);
    const ticks = presentationTicks(samples);
    if (ticks.length !== frames.length) throw new Error(`the encoder made ${ticks.length} frames of ${frames.length}`);
    const places = Array<number>(ticks.length);
    for (const [place, packet] of [...ticks.keys()].sort((a, b) => ticks[a] - ticks[b]).entries())
      places[packet] = place;
    const config = requireBox(sampleEntry(stbl).entry.subarray(ENTRY_FIELD_BYTES), configType);
    return { ...samples, path, places, keyframes: readKeyframes(stbl, ticks.length), config };
  });
}

function readCopied({ frames, packets }: CopiedRun, { table, store }: Copied): Piece {
  const places = Array.from(table.frameOf.subarray(...packets), (frame) => frame - frames[0]);
  const keyframes = [...places.keys()].filter((packet) => table.flags[packets[0] + packet] & Flag.NewSequence);
  return { ...store.range(...packets), places, keyframes };
}

function configWithCopied(config: Buffer | undefined, source: CopySource, colours: StatedColours): Buffer {
  const sets = [...source.sets];
  if (config) readH264Config(config, (unit) => sets.push(unit));
  return joinedConfig(sets, colours, source.reordering);
}

export function videoTrack(
  { pieces: planned, size, timing }: FilePlan,
  { codec }: Encoding,
  colours: StatedColours,
  copied: Copied | undefined,
): MuxTrack {
  const [format, configType] = BOXES[codec];
  const pieces = planned.map((piece) =>
    isSegment(piece) ? readEncoded(piece, configType) : readCopied(piece, copied!),
  );
  const [own, ...others] = pieces.flatMap((piece) => (piece.config ? [piece.config] : []));
  if (others.some((other) => !other.equals(own)))
    throw new Error('the encoder gave the parts of a clip different settings');
  const config = planned.every(isSegment) ? box(configType, own) : configWithCopied(own, copied!.source, colours);
  const { ticks, ticksPerSecond } = timing;
  const delays: number[] = [];
  const keyframes: number[] = [];
  for (const piece of pieces) {
    const before = delays.length;
    for (const packet of piece.keyframes) keyframes.push(before + packet);
    for (const place of piece.places) delays.push(ticks[before + place] - ticks[delays.length]);
  }
  const durations = delays.map((_, packet) => ticks[packet + 1] - ticks[packet]);
  return {
    entry: videoEntry(format, size, config, colours),
    size,
    ticksPerSecond,
    pieces,
    durations,
    delays,
    keyframes,
  };
}

/** The last packet is cut to end with the pictures. */
export function soundTrack({ path, rate, channels, aac }: Sound, seconds: number): MuxTrack {
  const { sizes, packetSamples, config } = aac!;
  let end = 0;
  const offsets = Float64Array.from(sizes, (size) => (end += size) - size);
  const samples = Math.round(seconds * rate);
  const durations = sizes.map((_, i) => Math.max(1, Math.min(packetSamples, samples - i * packetSamples)));
  const pieces = [{ path, offsets, sizes: Uint32Array.from(sizes) }];
  return { entry: aacEntry(rate, channels, config), ticksPerSecond: rate, pieces, durations, delays: [] };
}

function checkFile(file: RangeReader, { ticks, ticksPerSecond }: Timing): void {
  const header = readMp4Header(file)!;
  const samples = readSampleTable(header.stbl, file.size);
  const shown = presentationTicks(samples).sort();
  const seconds = sumOf([...samples.durations], (each) => each) / header.ticksPerSecond;
  const [frames, planned] = [ticks.length - 1, ticks.at(-1)! / ticksPerSecond];
  if (shown.length !== frames || seconds !== planned)
    throw new Error(
      `a clip was written with ${shown.length} frames in ${seconds} s, and not ${frames} in ${planned} s`,
    );
  if (shown.some((tick, frame) => tick !== ticks[frame]))
    throw new Error('a clip was written with frames out of place');
}

/** Appends the file to the one that `fd` has open, and gives its size. */
export function appendFile(
  tracks: readonly MuxTrack[],
  timing: Timing,
  { fd, path }: { fd: number; path: string },
  onProgress: () => void,
): number {
  const offset = fstatSync(fd).size;
  const size = muxMp4(tracks, fd, onProgress);
  const written = fstatSync(fd).size - offset;
  if (written !== size) throw new Error(`a clip was written with ${written} of its ${size} bytes`);
  withRanges({ path, offset, size }, (file) => checkFile(file, timing));
  return size;
}
