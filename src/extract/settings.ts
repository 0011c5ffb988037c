// The options of `frames` and `clips`, checked, and turned into what the job stores and the extractor takes.
import {
  atMostOne,
  checkTmpDir,
  checkWorkers,
  oneOf,
  positiveNumber,
  refuseValue,
  wholeNumber,
} from '../options/checks.js';
import { RefusedError } from '../io/errors.js';
import type { ClusterOptions } from '../job/run/executor.js';
import type { JobOptions } from '../job/types.js';
import type { ShardInputOptions } from '../tar/inputs.js';
import { checkDecoder, type DecoderOptions } from '../video/decoder-options.js';
import { checkGeometry, type GeometryOptions } from '../image/geometry.js';
import type { ImageSettings } from '../video/convert/picture.js';
import type { Selection } from '../video/select/selection.js';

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

export interface ImageOptions extends GeometryOptions {
  /** Default: `jpg`. */
  format?: 'jpg' | 'png' | 'webp';
  /** From 1 to 100, for JPEG and WebP. Default: 95. */
  quality?: number;
  /** `bt601` ignores the video's colour matrix, as OpenCV does. Default: `auto`. */
  matrix?: 'auto' | 'bt601';
  /** Maps HDR to SDR. Default: true, unless `matrix` is `bt601`. */
  toneMap?: boolean;
}

/** What `frames` and `clips` share. */
export interface ExtractOptions extends ImageOptions, DecoderOptions, ShardInputOptions, JobOptions, ClusterOptions {
  /** `-`, `x.tar`, `x-%06d.tar` or `pipe:CMD`; for `frames` also a folder, which gets a subfolder for each video. It may be `s3://`. */
  output: string;
  /** Writes the wids and open_clip index files beside the shards. */
  index?: boolean;
  /** For numbered shards. Default: 50. */
  videosPerShard?: number;
  /** `skip` closes an archive without the videos that failed. The report lists them. Default: `fail`. */
  onError?: 'fail' | 'skip';
  /** Mirrors the input folders in the output, so that videos may share a stem. */
  keepTree?: boolean;
  /** Keeps what can be decoded of a damaged video. The report lists each such video. */
  allowDamaged?: boolean;
  /** False decodes every frame. The output is the same. Default: true. */
  prune?: boolean;
  /** A decoder that makes no progress for this many seconds is killed. Default: 120. */
  stallTimeout?: number;
  /** Takes files with these extensions from folders and archives, besides the usual ones. */
  extensions?: readonly string[];
  /** For videos that are fetched, and frames on their way to an archive. Default: beside the output, or the system's. */
  tmpDir?: string;
}

export interface FramesOptions extends SamplingOptions, ExtractOptions {
  /** Adds the MP4 files in this folder's subfolders, as SA-V is laid out. */
  savVidDir?: string;
  /** Keeps an existing folder that holds exactly the expected, whole images, and redoes the others. */
  adopt?: boolean;
  /** Gives each frame's sample the caption, label and JSON that go with its video. */
  carry?: boolean;
}

/** Which clips to make, and which of their frames to take. */
export interface ClipOptions extends Pick<SamplingOptions, 'start' | 'end'> {
  /** The frames in a clip. Alone, it spreads them from the first to the last. Default: 16. */
  count?: number;
  /** Takes them at this rate from the clip's start. */
  fps?: number;
  /** Takes them this many frames apart from the clip's start. */
  every?: number;
  /** What a clip with too few frames gets. `pad` repeats the last. Default: `pad`. */
  short?: 'pad' | 'drop' | 'fail';
  /** Cuts windows of this length. */
  clipSeconds?: number;
  /** Seconds from one window's start to the next. Default: `clipSeconds`. */
  stride?: number;
  /** Labels each video with the number of its folder among the sorted class folders. It implies `keepTree`. */
  labelFromFolder?: boolean;
}

/** What shapes the output. The plan stores it. */
export type FramesSettings = SamplingOptions &
  ClipOptions &
  ImageSettings &
  Pick<FramesOptions, 'videosPerShard' | 'carry' | 'index'> & { keepTree: boolean };

export const makesClips = ({ short }: ClipOptions): boolean => short !== undefined;
export const takesSidecars = (settings: Pick<FramesSettings, 'short' | 'carry'>): boolean =>
  makesClips(settings) || settings.carry === true;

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

const MAX_CLIP_FRAMES = 100_000;

export function checkClips(options: ClipOptions): ClipOptions {
  const { start, end } = checkSampling({ ...options, count: undefined });
  const clipSeconds = positiveNumber('--clip-seconds', options.clipSeconds);
  if (options.stride !== undefined && clipSeconds === undefined)
    throw new RefusedError('--stride needs --clip-seconds');
  return {
    count: wholeNumber('--count', options.count, 1, MAX_CLIP_FRAMES) ?? 16,
    fps: options.fps,
    every: options.every,
    start,
    end,
    short: oneOf('--short', options.short, ['pad', 'drop', 'fail']) ?? 'pad',
    clipSeconds,
    stride: positiveNumber('--stride', options.stride) ?? clipSeconds,
    labelFromFolder: options.labelFromFolder || undefined,
  };
}

export function checkImage(options: ImageOptions): ImageSettings {
  const matrix = oneOf('--matrix', options.matrix, ['auto', 'bt601']) ?? 'auto';
  return {
    format: oneOf('--format', options.format, ['jpg', 'png', 'webp']) ?? 'jpg',
    quality: wholeNumber('--quality', options.quality, 1, 100) ?? 95,
    ...checkGeometry(options),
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

function toSampling(checked: SamplingOptions & ClipOptions): Selection['sampling'] {
  const { every, fps, count, short, clipSeconds: seconds, stride } = checked;
  const windows = seconds === undefined ? undefined : { seconds, stride: stride! };
  if (short !== undefined) return { by: 'clips', count: count!, every, fps, short, windows };
  if (every !== undefined) return { by: 'every', step: every };
  if (fps !== undefined) return { by: 'fps', fps };
  return count === undefined ? { by: 'keyframes' } : { by: 'count', count };
}

/** For options that `checkSampling` or `checkClips` gave. */
export function toSelection(checked: SamplingOptions & ClipOptions): Selection {
  return { sampling: toSampling(checked), startSeconds: checked.start ?? 0, endSeconds: checked.end };
}
