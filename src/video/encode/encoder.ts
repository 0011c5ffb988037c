// What a video encoder does, and the settings that both kinds give to the codec's library.
import type { Size } from '../../image/geometry.js';
import type { StatedColours } from '../container/mp4-mux.js';
import type { Pixels } from '../decoder.js';
import type { Fraction } from './timing.js';
import type { Encoding } from './types.js';

/** One run of pictures to encode, into an MP4 of which only the packets and the codec's settings are used. */
export interface EncoderTask {
  path: string;
  encoding: Encoding;
  /** The size of the 4:2:0 pictures that come, the filters that they pass, and their size after those. */
  input: Size;
  filters: string[];
  output: Size;
  /** Encoders spend fewer bits on a picture that is shown briefly. */
  rate: Fraction;
  colours: StatedColours;
  /** More of x264's settings, for pictures that are joined to copied ones. */
  joining?: Record<string, string | number>;
}

export interface VideoEncoder {
  write(pixels: Pixels): void | Promise<void>;
  finish(): void | Promise<void>;
  /** Must be called in any case. */
  close(): void | Promise<void>;
}

export const ENCODERS = { h264: 'libx264', hevc: 'libx265', av1: 'libsvtav1' };

/** Faster presets may leave a block that has changed as it was in another frame, at any CRF. */
export const FASTEST_SVT_PRESET = 9;

/** SVT-AV1's presets, by x264's names. */
const SVT_PRESETS: Record<string, number | undefined> = {
  ultrafast: FASTEST_SVT_PRESET,
  superfast: FASTEST_SVT_PRESET,
  veryfast: FASTEST_SVT_PRESET,
  faster: FASTEST_SVT_PRESET,
  fast: 8,
  medium: 7,
  slow: 6,
  slower: 4,
  veryslow: 2,
};

const joined = (settings: object): string =>
  Object.entries(settings)
    .map(([name, value]) => `${name}=${value}`)
    .join(':');

/** SVT-AV1 refuses rates beyond these. The file's own times do not come from the encoder. */
export function rateFor({ encoding, rate }: EncoderTask): Fraction {
  const within = Math.min(240, Math.max(1, rate.num / rate.den));
  return encoding.codec === 'av1' && within !== rate.num / rate.den ? { num: within, den: 1 } : rate;
}

/**
 * By libav's names. Every encoder gets one thread, since their number would shape the bytes, and closed groups. Before
 * ffmpeg 5.1, SVT-AV1 has fewer presets and no CRF.
 */
export function encoderOptions({ encoding, joining }: EncoderTask, isOld = false): Record<string, string> {
  const { codec, preset, crf, keyframeInterval } = encoding;
  const common = { preset, crf: String(crf), ...(keyframeInterval && { g: String(keyframeInterval) }) };
  // x264's vector code for its lookahead rounds differently on each kind of processor.
  if (codec === 'h264') return { ...common, 'x264-params': joined({ 'cpu-independent': 1, ...joining }) };
  // After a seek, ffmpeg 8's HEVC decoder still gives frames that it held back, which torchcodec takes for the wanted one.
  if (codec === 'hevc')
    return { ...common, 'x265-params': 'log-level=none:open-gop=0:bframes=0:pools=none:frame-threads=1:info=0' };
  const { crf: _, ...rest } = common;
  // A quality of 0 would be taken for none.
  const [speed, quality] = [SVT_PRESETS[preset] ?? 0, String(Math.max(1, Math.round(crf)))];
  return isOld
    ? { ...rest, preset: String(Math.min(8, speed)), qp: quality }
    : { ...rest, preset: String(speed), crf: quality, 'svtav1-params': 'lp=1' };
}
