// What a video is like. It goes through the extractor, so that its counts and its verdict are those of `frames`.
import { statSync } from 'node:fs';
import type { Size } from '../../image/geometry.js';
import type { FrameConsumer } from '../consume/consumer.js';
import { geometryOf } from '../convert/conversion.js';
import { type ImageSettings, type Picture, shownWidth } from '../convert/picture.js';
import type { Decoder, Streams, VideoBytes } from '../decoder.js';
import { Extractor, type TakenFrames } from '../extractor.js';
import { Flag } from '../prune/packet.js';
import type { PacketTable } from '../prune/plan.js';
import { toMicrosecond } from '../select/clips.js';
import type { FrameStarts } from '../select/frame-starts.js';
import type { Sampling } from '../select/selection.js';
import { WatchedDecoder } from './watched.js';

export interface VideoFacts extends Size, Streams {
  bytes: number;
  duration: number;
  frames: number;
  fps: number;
  pixelFormat: string;
  bitDepth: number;
  isVariableRate: boolean;
  isInterlaced: boolean;
  isHdr: boolean;
  isRotated: boolean;
  hasNonSquarePixels: boolean;
  /** The longest time from a keyframe to the next, or to the end. */
  keyframeSeconds: number;
}

const AS_STORED: ImageSettings = { format: 'jpg', quality: 95, matrix: 'auto', toneMap: false };
/** The decoders look into fields and the pixels' shape only if those are to be mended. */
const AS_SHOWN: ImageSettings = { ...AS_STORED, deinterlace: true, squarePixels: true };
/** Containers round timestamps, to a millisecond or to 1/600 s, so a constant rate's steps differ by up to this. */
const MAX_JITTER_SECONDS = 0.002;

/** The size at which `frames` writes a video that starts with this picture. */
export function writtenSize(first: Picture): Size {
  const { width, height } = geometryOf(first, AS_STORED);
  return { width, height };
}

export const rateOf = ({ frames, duration }: FrameStarts): number => Number((frames / duration).toPrecision(6));

/** The bits of the deepest component, from libav's name for a pixel format. */
export function bitDepthOf(format: string): number {
  if (format.startsWith('mono')) return 1;
  const packed = /^[abgr]{3,4}(48|64|565|555|444)/.exec(format)?.[1];
  if (packed) return { 565: 6, 555: 5, 444: 4 }[packed] ?? 16;
  return Number(/(9|1[0246]|32)[lb]e$/.exec(format)?.[1] ?? 8);
}

function isVariableRate(starts: FrameStarts): boolean {
  let [shortest, longest] = [Infinity, 0];
  for (let frame = 1; frame < starts.frames; frame++) {
    const step = starts.timeOf(frame) - starts.timeOf(frame - 1);
    shortest = Math.min(shortest, step);
    longest = Math.max(longest, step);
  }
  return longest - shortest > MAX_JITTER_SECONDS;
}

/** In H.264, the key pictures that are no restart are recovery points. */
function keyframesIn({ packetOf, flags }: PacketTable, codec: string): number[] {
  const key = Flag.Restart | (codec === 'h264' ? Flag.MaybeKey : 0);
  const keyframes: number[] = [];
  for (let frame = 0; frame < packetOf.length; frame++) if (flags[packetOf[frame]] & key) keyframes.push(frame);
  return keyframes;
}

function longestGroup(starts: FrameStarts, keyframes: readonly number[]): number {
  const times = [0, ...keyframes.map((frame) => starts.timeOf(frame)), starts.duration];
  return times.reduce((longest, time, i) => Math.max(longest, time - (times[i - 1] ?? 0)), 0);
}

/** Decodes the first picture, and the others only with `isDeep` or if the packets do not prove what they give. */
export async function probeVideo(decoder: Decoder, source: VideoBytes, isDeep: boolean): Promise<VideoFacts> {
  const watched = new WatchedDecoder(decoder);
  let picture!: Picture;
  const decode = async (sampling: Sampling, image: ImageSettings): Promise<number[]> => {
    const start = (): FrameConsumer<object> => ({
      target: { image, wantsRgb: false },
      take: (frame) => void (picture ??= frame.picture),
      finish: () => ({}),
    });
    const settings = { selection: { sampling, startSeconds: 0 }, prune: sampling.by === 'list', allowDamaged: false };
    return ((await new Extractor(settings, watched.decoder).extract(source, start)) as TakenFrames).timestamps;
  };
  await decode({ by: 'list', frames: [0] }, AS_SHOWN);
  const timestamps = isDeep || !watched.table ? await decode({ by: 'every', step: 1 }, AS_STORED) : [];
  const starts = watched.starts(timestamps);
  const streams = await decoder.describe(source);
  const keyframes = watched.table ? keyframesIn(watched.table, streams.codec) : watched.keyframes;
  return {
    bytes: typeof source === 'string' ? statSync(source).size : source.size,
    duration: toMicrosecond(starts.duration),
    frames: starts.frames,
    fps: rateOf(starts),
    ...writtenSize(picture),
    ...streams,
    pixelFormat: picture.format,
    bitDepth: bitDepthOf(picture.format),
    isVariableRate: isVariableRate(starts),
    isInterlaced: picture.isInterlaced === true,
    isHdr: picture.hdr !== undefined,
    isRotated: picture.orientation !== undefined,
    hasNonSquarePixels: shownWidth(picture) !== picture.width,
    keyframeSeconds: toMicrosecond(longestGroup(starts, keyframes)),
  };
}
