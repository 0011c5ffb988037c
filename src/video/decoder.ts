// What a decoder does, in our own terms. Selection, numbering and the verdict on damage are the caller's.
import { type Stats, statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Planes } from '../image/addon.js';
import { badInput, blameInput } from '../io/faults.js';
import type { openRanges, Span } from '../io/bytes/ranges.js';
import { Complaints } from './complaints.js';
import type { LastPacket } from './container/track.js';
import type { Conversion, ImageTarget } from './convert/conversion.js';
import type { EncoderTask, VideoEncoder } from './encode/encoder.js';
import type { Ffmpeg } from './ffmpeg.js';
import type { Picture, PictureShape } from './convert/picture.js';
import type { PacketTable } from './prune/plan.js';
import type { Clock } from './select/frame-times.js';

/** A file's path, or a span of a file, such as a member of a tar. */
export type VideoBytes = string | Span;

/** A frame as an encoder takes it: three 4:2:0 planes, or one of packed RGB. */
export interface Pixels extends Planes {
  conversion: Conversion;
  /** The decoder's own frame, which only its own encoder can use. */
  handle?: unknown;
}

/** A decoded frame. It is valid until the next one is asked for. */
export interface Frame {
  picture: Picture;
  /** The container's timestamp, or NaN if it has none. */
  ticks: number;
  isKey: boolean;
  pixels(): Pixels | Promise<Pixels>;
}

/** What a full decode finds out. The clock is set before the first frame, and the rest is whole after the last. */
export interface DecodeNotes {
  clock: Clock;
  complaints: Complaints;
  /** Pictures before the first keyframe were left out, since they refer to others that are not there. */
  startsMidGroup: boolean;
  /** Whether it is a raw stream, which may state no frame rate. */
  isRateGuessed: boolean;
}

/** Takes each packet that a plan marks `Use.Copy`, perhaps twice. `data` is valid only until the call is over. */
export type KeepPacket = (index: number, data: Uint8Array) => void;

/** The next frame comes once what it gives has settled. A promise for each would slow a small video down. */
export type TakeFrame = (frame: Frame) => void | Promise<void>;

export interface OpenVideo {
  /** The shape that the headers state, if any. Decoded frames overrule it. */
  readonly shape: PictureShape | undefined;
  /** Only for Matroska and fragmented MP4. Ask before anything else. */
  lastPacket(): Promise<LastPacket | undefined>;
  /** Reads every packet's header. Throws `Unprunable` unless they prove which packet gives which frame. */
  scan(): Promise<PacketTable>;
  /** Gives `take` the wanted frames of a plan, in order. Throws `Unprunable` if anything is not as planned. */
  decodePlanned(
    table: PacketTable,
    uses: Uint8Array,
    target: ImageTarget,
    take: TakeFrame,
    keep?: KeepPacket,
  ): Promise<void>;
  /** Every frame, in order. Without a `target`, nobody will ask for pixels. */
  decodeAll(notes: DecodeNotes, target: ImageTarget | undefined): AsyncGenerator<Frame>;
  close(): void;
}

/** What a file's headers say of its first video track and its first sound track, by libav's names. */
export interface Streams {
  container: string;
  codec: string;
  audio?: { codec: string; rate?: number; channels?: number };
}

/** One demuxer reads a family of formats, and is named for them all. */
export const containerNamed = (demuxer: string): string => (demuxer.startsWith('mov,') ? 'mp4' : demuxer.split(',')[0]);

export interface Decoder {
  open(source: VideoBytes): Promise<OpenVideo>;
  describe(source: VideoBytes): Promise<Streams>;
  /** The first frame at or after each time, as a PNG that fits into a square. It trusts the container's index. */
  grab(path: string, seconds: readonly number[], side: number): Promise<Buffer[]>;
  startEncoder(task: EncoderTask): VideoEncoder;
  /** Writes an H.264 clip of the pictures that a filter graph makes. */
  makeClip(path: string, graph: string): Promise<void>;
}

/** The encoder's options for `makeClip`. */
export const X264_OPTIONS = { preset: 'veryfast', 'x264-params': 'b-adapt=0' };

/** Which decoder to use. It is plain data, for the workers. */
export type DecoderChoice = { name: 'libav' } | { name: 'ffmpeg'; ffmpeg: Ffmpeg };

export interface DecoderSettings {
  decoder: DecoderChoice;
  stallSeconds: number;
}

/** libav's name for a source. */
export function urlOf(source: VideoBytes): string {
  if (typeof source === 'string') return `file:${resolve(source)}`;
  return `subfile,,start,${source.offset},end,${source.offset + source.size},,:file:${resolve(source.path)}`;
}

/** Where a video's bytes lie, for `openRanges`. It refuses what no decoder could read. */
export function spanOf(source: VideoBytes): Parameters<typeof openRanges>[0] {
  const span: ReturnType<typeof spanOf> = typeof source === 'string' ? { path: source } : source;
  let stats: Stats;
  try {
    stats = statSync(span.path);
  } catch (error) {
    throw blameInput(error);
  }
  if (!stats.isFile()) throw badInput('it is not a regular file'); // opening a named pipe would block
  if ((span.size ?? stats.size) === 0) throw badInput('the file is empty');
  return span;
}
