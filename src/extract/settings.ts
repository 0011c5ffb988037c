// The options of `frames`, checked, and turned into what the job stores and the extractor takes.
import { atMostOne, checkTmpDir, checkWorkers, oneOf, positiveNumber, refuseValue, wholeNumber } from '../io/checks.js';
import type { ClusterOptions } from '../job/executor.js';
import type { JobOptions } from '../job/types.js';
import type { ShardInputOptions } from '../tar/inputs.js';
import { checkDecoder, type DecoderOptions } from '../video/decoder-options.js';
import { type ImageSettings, MAX_SIDE } from '../video/picture.js';
import type { Sampling, Selection } from '../video/selection.js';

/** Which frames to take. Give at most one of `every`, `fps`, `count` and `keyframes`. */
export interface SamplingOptions {
  /** The frames whose number is a multiple of this. Default: 4. */
  every?: number;
  /** The first frame of each 1/fps of a second. */
  fps?: number;
  /** This many frames, evenly spread from the first to the last. */
  count?: number;
  keyframes?: boolean;
  /** Seconds from the first frame. The start is included and the end is not. */
  start?: number;
  end?: number;
}

export interface ImageOptions {
  /** Default: `jpg`. */
  format?: 'jpg' | 'png' | 'webp';
  /** From 1 to 100, for JPEG and WebP. Default: 95. */
  quality?: number;
  /** Stretches each frame to exactly this size, after rotation. */
  size?: { width: number; height: number };
  /** Scales each frame so that its shorter side has this many pixels. */
  shortSide?: number;
  /** `bt601` ignores the video's colour matrix, as OpenCV does. Default: `auto`. */
  matrix?: 'auto' | 'bt601';
  /** Maps HDR to SDR. Default: true, unless `matrix` is `bt601`. */
  toneMap?: boolean;
}

export interface FramesOptions
  extends SamplingOptions, ImageOptions, DecoderOptions, ShardInputOptions, JobOptions, ClusterOptions {
  /** Adds the MP4 files in this folder's subfolders, as SA-V is laid out. */
  savVidDir?: string;
  /** A folder, which gets a subfolder for each video; or for samples `-`, `x.tar`, `x-%06d.tar` or `pipe:CMD`. It may be `s3://`. */
  output: string;
  /** For numbered shards. Default: 50. */
  videosPerShard?: number;
  /** `skip` closes an archive without the videos that failed. The report lists them. Default: `fail`. */
  onError?: 'fail' | 'skip';
  /** Mirrors the input folders in the output, so that videos may share a stem. */
  keepTree?: boolean;
  /** Keeps what can be decoded of a damaged video. The report lists each such video. */
  allowDamaged?: boolean;
  /** Keeps an existing folder that holds exactly the expected, whole images, and redoes the others. */
  adopt?: boolean;
  /** False decodes every frame. The output is the same. Default: true. */
  prune?: boolean;
  /** A decoder that makes no progress for this many seconds is killed. Default: 120. */
  stallTimeout?: number;
  /** Takes files with these extensions from folders and archives, besides the usual ones. */
  extensions?: readonly string[];
  /** For videos that are fetched, and frames on their way to an archive. Default: beside the output, or the system's. */
  tmpDir?: string;
}

/** What shapes the output. The plan stores it. */
export type FramesSettings = SamplingOptions & ImageSettings & { keepTree: boolean; videosPerShard?: number };

/** What may differ from run to run. */
export type FramesTuning = Pick<
  FramesOptions,
  | 'allowDamaged'
  | 'adopt'
  | 'prune'
  | 'stallTimeout'
  | 'decoder'
  | 'ffmpeg'
  | 'workers'
  | 'fsync'
  | 'onError'
  | 'tmpDir'
  | 'overwrite'
>;

export function checkSampling(options: SamplingOptions): SamplingOptions {
  const { every, fps, count, keyframes, start = 0, end } = options;
  atMostOne({ '--every': every, '--fps': fps, '--count': count, '--keyframes': keyframes });
  if (!(Number.isFinite(start) && start >= 0)) refuseValue('--start', '0 seconds or more', start);
  if (end !== undefined && !(Number.isFinite(end) && end > start)) refuseValue('--end', 'later than the start', end);
  if (keyframes) return { keyframes, start, end };
  if (fps !== undefined) return { fps: positiveNumber('--fps', fps), start, end };
  if (count !== undefined) return { count: wholeNumber('--count', count, 1), start, end };
  return { every: wholeNumber('--every', every, 1) ?? 4, start, end };
}

export function checkImage(options: ImageOptions): ImageSettings {
  const { size } = options;
  atMostOne({ '--size': size, '--short-side': options.shortSide });
  const matrix = oneOf('--matrix', options.matrix, ['auto', 'bt601']) ?? 'auto';
  const side = (pixels: number | undefined): number => wholeNumber('each side of --size', pixels ?? NaN, 1, MAX_SIDE);
  return {
    format: oneOf('--format', options.format, ['jpg', 'png', 'webp']) ?? 'jpg',
    quality: wholeNumber('--quality', options.quality, 1, 100) ?? 95,
    size: size && { width: side(size.width), height: side(size.height) },
    shortSide: wholeNumber('--short-side', options.shortSide, 1, MAX_SIDE),
    matrix,
    toneMap: options.toneMap ?? matrix === 'auto',
  };
}

export function checkTuning(options: FramesOptions): FramesTuning {
  const { allowDamaged, adopt, prune } = options;
  atMostOne({ '--adopt': adopt, '--overwrite': options.overwrite });
  const stallTimeout = positiveNumber('--stall-timeout', options.stallTimeout);
  const onError = oneOf('--on-error', options.onError, ['fail', 'skip']);
  return {
    onError,
    allowDamaged,
    adopt,
    prune,
    ...checkDecoder(options),
    stallTimeout,
    tmpDir: checkTmpDir(options),
    overwrite: options.overwrite,
    workers: checkWorkers(options),
  };
}

function toSampling({ every, fps, count }: SamplingOptions): Sampling {
  if (every !== undefined) return { by: 'every', step: every };
  if (fps !== undefined) return { by: 'fps', fps };
  return count === undefined ? { by: 'keyframes' } : { by: 'count', count };
}

/** For options that `checkSampling` gave. */
export function toSelection(checked: SamplingOptions): Selection {
  return { sampling: toSampling(checked), startSeconds: checked.start ?? 0, endSeconds: checked.end };
}
