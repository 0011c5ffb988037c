// From the checked options of `frames` and `clips` to what the job stores, and from that to what is made.
import { checkGeometry } from '../image/geometry.js';
import { RefusedError } from '../io/errors.js';
import { openJob } from '../job/store/open.js';
import { atMostOne, refuseValue } from '../options/checks.js';
import { CLIPS } from '../options/commands/clips.js';
import { DEFAULT_EVERY, FRAMES, IMAGES, TUNING } from '../options/commands/frames.js';
import type { SAMPLING } from '../options/groups.js';
import {
  type Checked,
  type CheckedOf,
  type OptionsOf,
  type Settings,
  settingsOf,
  type Table,
} from '../options/table.js';
import type { ImageSettings } from '../video/convert/picture.js';
import { checkDecoder } from '../video/decoder-options.js';
import { type ClipSampling, toMicrosecond } from '../video/select/clips.js';
import type { Sampling, Selection } from '../video/select/selection.js';

export type FramesOptions = OptionsOf<typeof FRAMES>;
/** The checked options of `frames`. Those of `clips` fit it too. */
export type ExtractRequest = CheckedOf<typeof FRAMES>;
export type SamplingOptions = Checked<typeof SAMPLING>;

type FrameSettings = Settings<typeof FRAMES.options> & ImageSettings;
/** `timing` is the revision of the rules that give clips their frames and ends. Jobs of the first have none. */
type ClipSettings = Settings<typeof CLIPS.options> & ImageSettings & { timing?: 2 };
/** What shapes the output. The plan stores it. */
export type ExtractSettings = FrameSettings | ClipSettings;

/** What is made of each video. */
export type Product =
  | { kind: 'frames'; selection: Selection<Sampling>; takesSidecars: boolean }
  | { kind: 'clips'; selection: Selection<ClipSampling>; takesSidecars: true; labelsByFolder: boolean };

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

export const frameSettingsOf = (options: Omit<ExtractRequest, 'output'>): FrameSettings =>
  withImage(FRAMES.options, { output: '', ...options, ...checkSampling(options) });

export function clipSettingsOf(options: CheckedOf<typeof CLIPS>): ClipSettings {
  const { every, fps, clipSeconds, stride = clipSeconds } = options;
  atMostOne({ '--every': every, '--fps': fps });
  if (stride !== undefined && clipSeconds === undefined) throw new RefusedError('--stride needs --clip-seconds');
  const keepTree = options.labelFromFolder ?? options.keepTree;
  const { deinterlace = true, squarePixels = true } = options;
  const filled = { ...options, ...checkRange(options), stride, keepTree, deinterlace, squarePixels };
  return { ...withImage(CLIPS.options, filled), timing: 2 };
}

/** Refuses a rate at which `count` frames fit into no clip, whatever the video. */
function checkRoom({ count, fps, clipSeconds = Infinity, start = 0, end = Infinity }: ClipSettings): void {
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
      `use --count ${room}, or ${longer.join(' and ')}`,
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
  const sampling: ClipSampling = { by: 'clips', count, every, fps, short, windows, hasFirstTiming: !settings.timing };
  const selection = { sampling, startSeconds: start, endSeconds: end };
  return { kind: 'clips', selection, takesSidecars: true, labelsByFolder: settings.labelFromFolder === true };
}
