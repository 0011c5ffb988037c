// From the checked options of `frames` and `clips` to what the job stores, and from that to what is made.
import { checkGeometry } from '../image/geometry.js';
import { RefusedError } from '../io/errors.js';
import { openJob } from '../job/store/open.js';
import { atMostOne, refuseValue } from '../options/checks.js';
import { AT_SHOTS, CLIPS, DEFAULT_COUNT, DEFAULT_ENCODING, VIDEO_FILES } from '../options/commands/clips.js';
import { DEFAULT_EVERY, FRAMES, IMAGES, TUNING } from '../options/commands/frames.js';
import type { SAMPLING } from '../options/groups.js';
import {
  type Checked,
  type CheckedOf,
  flagOf,
  type OptionsOf,
  type Settings,
  settingsOf,
  type Table,
} from '../options/table.js';
import type { ImageSettings } from '../video/convert/picture.js';
import type { Encoding, SoundField } from '../video/encode/types.js';
import { checkDecoder } from '../video/decoder-options.js';
import { type ClipSampling, toMicrosecond } from '../video/select/clips.js';
import type { Sampling, Selection } from '../video/select/selection.js';

export type FramesOptions = OptionsOf<typeof FRAMES>;
/** The checked options that `frames` has, of that or of `clips`. */
export type ExtractRequest = Omit<CheckedOf<typeof FRAMES>, 'format' | 'quality'>;
export type SamplingOptions = Checked<typeof SAMPLING>;

type FrameSettings = Settings<typeof FRAMES.options> & ImageSettings;
/** `timing` is the revision of the rules that give clips their frames and ends. Jobs of the first have none. */
type ClipSettings = Settings<typeof CLIPS.options> &
  Omit<ImageSettings, 'format'> &
  Required<Pick<CheckedOf<typeof CLIPS>, 'format' | 'short'>> & { timing?: 2 };
/** What shapes the output. The plan stores it. */
export type ExtractSettings = FrameSettings | ClipSettings;

/** What is made of each video. */
export type Product =
  | { kind: 'frames'; selection: Selection<Sampling>; takesSidecars: boolean }
  | {
      kind: 'clips';
      selection: Selection<ClipSampling>;
      takesSidecars: true;
      labelsByFolder: boolean;
      /** Only for MP4 files. */ encoding?: Encoding;
      soundField?: SoundField;
    };

export type ExtractTuning = Checked<typeof TUNING> & Pick<ExtractRequest, 'adopt'>;

export function tuningOf(options: ExtractTuning): ExtractTuning {
  atMostOne({ '--adopt': options.adopt, '--overwrite': options.overwrite });
  const given = Object.entries(options).filter(([name]) => name in TUNING);
  return { ...Object.fromEntries(given), adopt: options.adopt, ...checkDecoder(options) };
}

function checkRange({ start = 0, end }: SamplingOptions): { start: number; end?: number } {
  return end !== undefined && end <= start ? refuseValue('--end', 'later than the start', end) : { start, end };
}

export function checkSampling(options: SamplingOptions): SamplingOptions {
  const { every, fps, count, keyframes } = options;
  atMostOne({ '--every': every, '--fps': fps, '--count': count, '--keyframes': keyframes });
  const step = (fps ?? count ?? keyframes) ? undefined : (every ?? DEFAULT_EVERY);
  return { every: step, fps, count, keyframes, ...checkRange(options) };
}

/** It fills in the table's defaults too, for callers that have no such options. */
export function checkImage(options: Partial<ImageSettings>): ImageSettings {
  const { format = IMAGES.format.default, quality = IMAGES.quality.default, matrix = IMAGES.matrix.default } = options;
  const { size, shortSide, crop, pad, toneMap = matrix === 'auto' } = options;
  checkGeometry(options);
  // Masks are drawn on the stored pixels, so only what is scaled anyway is changed. Off is stored as absent.
  const scales = (size ?? shortSide) !== undefined;
  const deinterlace = (options.deinterlace ?? scales) || undefined;
  const squarePixels = (options.squarePixels ?? scales) || undefined;
  return { format, quality, size, shortSide, crop, pad, matrix, toneMap, deinterlace, squarePixels };
}

/** In the table's order, so that equal settings are stored as the same text. */
function withImage<T extends Table>(
  table: T,
  options: Checked<T> & Partial<ImageSettings>,
): Settings<T> & ImageSettings {
  const places = Object.fromEntries(Object.keys(table).map((name) => [name, undefined]));
  return settingsOf(table, { ...places, ...options, ...checkImage(options) }) as Settings<T> & ImageSettings;
}

export const frameSettingsOf = (options: Omit<CheckedOf<typeof FRAMES>, 'output'>): FrameSettings =>
  withImage(FRAMES.options, { output: '', ...options, ...checkSampling(options) });

function refuseMisplaced(options: CheckedOf<typeof CLIPS>): void {
  const { format, audio, quality, sampleRate, channels, buckets, frameCounts, size, crop } = options;
  const given = (table: Table): string | undefined =>
    Object.keys(table).find((name) => options[name as keyof typeof options] !== undefined);
  const [forFiles, forShots] = [given(VIDEO_FILES), given(AT_SHOTS)];
  if (forShots && !options.shots) throw new RefusedError(`--${flagOf(forShots)} needs --shots`);
  const hasSound = audio === undefined ? format === 'mp4' : audio !== 'none';
  if ((sampleRate ?? channels) !== undefined && !hasSound)
    throw new RefusedError('--sample-rate and --channels need sound: give --audio wav or --audio flac');
  if (format !== 'mp4') {
    if (forFiles ?? audio === 'keep')
      throw new RefusedError(`--${flagOf(forFiles ?? 'audio keep')} needs --format mp4`);
    return;
  }
  if (quality !== undefined) throw new RefusedError('--quality is for images; --crf sets that of an MP4');
  atMostOne({ '--count': options.count, '--frame-counts': frameCounts });
  for (const other of [{ '--size': size }, { '--short-side': options.shortSide }, { '--crop': crop }])
    atMostOne({ '--buckets': buckets, ...other });
  if (options.enlarge && !buckets) throw new RefusedError('--enlarge needs --buckets');
  if (frameCounts && options.short === 'pad') throw new RefusedError('--frame-counts never pads; --count does');
  for (const [flag, list] of Object.entries({ '--buckets': buckets, '--frame-counts': frameCounts }))
    if (list?.length === 0) throw new RefusedError(`${flag} is an empty list`);
  const odd = [...(buckets ?? []), crop ?? size].find((each) => each && (each.width % 2 || each.height % 2));
  if (odd) throw new RefusedError(`an MP4 in 4:2:0 has even sides, and ${odd.width}x${odd.height} has not`);
}

export function clipSettingsOf(options: CheckedOf<typeof CLIPS>): ClipSettings {
  const { every, fps, clipSeconds, stride = clipSeconds, format = IMAGES.format.default } = options;
  atMostOne({ '--every': every, '--fps': fps });
  if (stride !== undefined && clipSeconds === undefined) throw new RefusedError('--stride needs --clip-seconds');
  refuseMisplaced(options);
  const isFile = format === 'mp4';
  const keepTree = options.labelFromFolder ?? options.keepTree;
  const { deinterlace = true, squarePixels = true, short = isFile ? 'drop' : 'pad' } = options;
  const count = options.count ?? (isFile ? undefined : DEFAULT_COUNT);
  // What says only the default is stored as absent.
  const audio = options.audio === (isFile ? 'keep' : 'none') ? undefined : options.audio;
  const plain = {
    audio,
    trimBars: options.trimBars || undefined,
    frameCounts: options.frameCounts?.toSorted((a, b) => a - b),
  };
  const filled = {
    ...options,
    ...checkRange(options),
    ...plain,
    stride,
    keepTree,
    deinterlace,
    squarePixels,
    short,
    count,
  };
  return { ...withImage(CLIPS.options, { ...filled, format: undefined }), format, short, timing: 2 };
}

/** What the decoder and the image encoder go by. */
export const imageOf = (settings: ExtractSettings): ImageSettings => ({
  ...settings,
  format: settings.format === 'mp4' ? 'jpg' : settings.format,
});

function encodingOf(settings: ClipSettings): Encoding {
  const { keyframeInterval, audio, sampleRate, channels, buckets, enlarge: enlarges } = settings;
  const { codec = DEFAULT_ENCODING.codec, preset = DEFAULT_ENCODING.preset, crf = DEFAULT_ENCODING.crf } = settings;
  const mayCopy = codec === 'h264' && keyframeInterval === undefined && settings.crf === undefined;
  const sound = audio === 'none' ? undefined : { sampleRate, channels };
  return { codec, preset, crf, keyframeInterval, mayCopy, sound, buckets, enlarges };
}

/** Refuses a rate at which `count` frames fit into no clip, whatever the video. */
function checkRoom({ fps, clipSeconds = Infinity, start = 0, end = Infinity, ...settings }: ClipSettings): void {
  const count = settings.count ?? settings.frameCounts?.[0] ?? 1;
  const seconds = Math.min(clipSeconds, end - start);
  const room = fps === undefined ? Infinity : Math.max(1, Math.ceil(seconds * fps - 1e-6));
  if (count <= room) return;
  const needed = Math.ceil((1000 * count) / fps! - 1e-6) / 1000;
  const longer = [
    ...(clipSeconds < needed ? [`--clip-seconds ${needed}`] : []),
    ...(end - start < needed ? [`--end ${toMicrosecond(start + needed)}`] : []),
  ];
  throw new RefusedError(
    `${count} frames at --fps ${fps} do not fit into ${toMicrosecond(seconds)} s, so every clip would be short; ` +
      `use --${settings.frameCounts ? 'frame-counts' : 'count'} ${room}, or ${longer.join(' and ')}`,
  );
}

/**
 * The settings for the job in `folder`, or for a single archive. A job that an earlier release began goes on with the
 * defaults of that release, so that its results are all alike. Its stored settings lack the fields that came later.
 */
export function settingsForJob(
  settings: ExtractSettings,
  options: Pick<ExtractRequest, 'deinterlace' | 'squarePixels' | 'overwrite' | 'onNotice'>,
  folder: string | undefined,
): ExtractSettings {
  const hasNewDefaults = 'timing' in settings || settings.deinterlace || settings.squarePixels;
  const plan = hasNewDefaults && folder !== undefined && !options.overwrite ? openJob(folder)?.plan : undefined;
  if (plan?.firstFormat !== 1) {
    if ('short' in settings) checkRoom(settings);
    return settings;
  }
  const timing = 'timing' in settings ? ', and times clips as that did' : '';
  options.onNotice?.(
    `an earlier release began this job, so it keeps interlaced and non-square pixels as stored${timing}; ` +
      '--overwrite makes it anew with the present defaults',
  );
  const asked = { deinterlace: options.deinterlace || undefined, squarePixels: options.squarePixels || undefined };
  return { ...settings, ...asked, ...('timing' in settings && { timing: undefined }) };
}

/** For options that `checkSampling` gave. */
export function toSelection({ every, fps, count, start = 0, end }: SamplingOptions): Selection<Sampling> {
  const range = { startSeconds: start, endSeconds: end };
  if (every !== undefined) return { sampling: { by: 'every', step: every }, ...range };
  if (fps !== undefined) return { sampling: { by: 'fps', fps }, ...range };
  return { sampling: count === undefined ? { by: 'keyframes' } : { by: 'count', count }, ...range };
}

/** Stored settings have no tag, so this is the one place that tells the two kinds by their fields. */
export function productOf(settings: ExtractSettings): Product {
  if (!('short' in settings))
    return { kind: 'frames', selection: toSelection(settings), takesSidecars: settings.carry === true };
  const { count, every, fps, short, clipSeconds: seconds, stride, start = 0, end } = settings;
  const windows = seconds === undefined ? undefined : { seconds, stride: stride! };
  const { format, frameCounts, trim, audio, sampleRate, channels } = settings;
  const forFiles = format === 'mp4' && { isForFile: true, frameCounts };
  const sampling: ClipSampling = {
    by: 'clips',
    count,
    every,
    fps,
    short,
    windows,
    trim,
    hasFirstTiming: !settings.timing,
    ...forFiles,
  };
  const selection = { sampling, startSeconds: start, endSeconds: end };
  return {
    kind: 'clips',
    selection,
    takesSidecars: true,
    labelsByFolder: settings.labelFromFolder === true,
    encoding: format === 'mp4' ? encodingOf(settings) : undefined,
    soundField: audio === 'wav' || audio === 'flac' ? { format: audio, sampleRate, channels } : undefined,
  };
}
