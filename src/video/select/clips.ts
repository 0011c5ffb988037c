// Decides, from the times of a video's frames alone, which of them make each clip.
import { formatCount } from '../../io/counts.js';
import { badInput } from '../../io/faults.js';
import { sumOf } from '../../io/lists.js';
import type { ClipFile } from '../encode/types.js';
import type { Rectangle } from '../shots/shot.js';
import { FrameStarts } from './frame-starts.js';
import { spreadEvenly } from './frame-times.js';

/** Seconds from the first frame. The start is included and the end is not. */
export interface Range {
  start: number;
  end?: number;
  /** Frame numbers, which win over the times. The end is excluded. */
  startFrame?: number;
  endFrame?: number;
  /** An end past the video is the video's end, and no failure. */
  clampsEnd?: boolean;
  /** The picture inside black bars, in the pixels that `frames` writes by default. */
  crop?: Rectangle;
}

export interface ClipSampling {
  by: 'clips';
  /** Only a video file can do without, and then has all that its range gives. */
  count?: number;
  /** Whether each clip is a video file, which must play at the source's speed. */
  isForFile?: boolean;
  /** For a file, in place of `count` and in rising order: it gets the most that fit. */
  frameCounts?: readonly number[];
  /** Seconds to take off both ends of each range. */
  trim?: number;
  /** With neither, the frames are spread over the clip. */
  every?: number;
  fps?: number;
  short: 'pad' | 'drop' | 'fail';
  /** Cuts each range into clips. */
  windows?: { seconds: number; stride: number };
  /** The ranges that a manifest asks for, which must lie in the video. Without them there is one, cut to fit. */
  ranges?: Range[];
  /** How long the video's last frame is shown, if its container says. */
  lastFrameSeconds?: number;
  /** For a job that began that way: a rate always takes the next frame, and a clip's end is that of its range. */
  hasFirstTiming?: boolean;
}

export interface PlannedClip {
  start: number;
  end: number;
  /** Its place among the ranges, and among the windows of that. */
  range: number;
  window?: number;
  /** Frame numbers, or none if it is left out or has a problem. */
  frames: number[];
  isPadded?: true;
  problem?: string;
  /** Why it has no frames, unless it is too short: it is smaller than its bucket, or has too few frames a second. */
  leftOut?: 'small' | 'slow';
  /** The constant rate of its file. Without one, the frames keep their own times. */
  rate?: number;
  crop?: Rectangle;
  /** Set once it is made. `soundEntry` is the place of its wav or flac in the spool. */
  file?: ClipFile;
  soundEntry?: number;
}

/** Datasets round their times to whole seconds, so an end may be late by less than one. */
const MAX_OVERRUN_SECONDS = 0.999;
/** The limits for one video, whose clips are all planned in memory. */
const MAX_CLIPS = 1_000_000;
const MAX_CLIP_FRAMES = 16 * MAX_CLIPS;

/** With `frameCounts`, a rate may repeat this share of the frames, as 25 a second does of film. */
const MAX_REPEATED = 0.06;

/** A file begins and ends where frames do, unless that is further than this from the ends of its range. */
const MAX_SHIFT_SECONDS = 0.25;
/** How far a constant rate may move a frame from its sound. */
const MAX_SKEW_SECONDS = 0.01;

export const toMicrosecond = (seconds: number): number => Math.round(seconds * 1e6) / 1e6;

/** A stretch that lies in the video. Frames may share a time, so numbers that were given are kept beside the times. */
export type Stretch = Omit<Range, 'clampsEnd' | 'crop'> & { end: number };

/** The frames, and the time up to which they stand for the stretch. Where none begins in it, one is still shown. */
function chooseFrames(
  sampling: ClipSampling,
  starts: FrameStarts,
  stretch: Stretch,
): { frames: number[]; end: number } {
  const { count = 1, every, fps, hasFirstTiming } = sampling;
  const { start, end, startFrame } = stretch;
  const after = stretch.endFrame ?? Math.max(1 + (startFrame ?? 0), starts.frameAt(end));
  const within = (frame: number): number => Math.max(startFrame ?? 0, Math.min(frame, after - 1));
  const endingAt = (seconds: number): number => (hasFirstTiming ? end : Math.min(end, seconds));
  const first = startFrame ?? within(starts.frameAt(start));
  const places = [...Array(count).keys()];
  if (every !== undefined) {
    const frames = places.map((k) => first + k * every).filter((frame) => frame < after);
    return { frames, end: endingAt(starts.timeOf(first + count * every)) };
  }
  if (fps === undefined) return { frames: [...spreadEvenly(count, after - first)].map((place) => first + place), end };
  const reach = hasFirstTiming ? Infinity : 0.5 / fps;
  const times = places.map((k) => start + k / fps).filter((seconds, k) => k === 0 || seconds < end - starts.slack);
  return {
    frames: times.map((seconds) => within(starts.frameFor(seconds, reach))),
    end: endingAt(start + count / fps),
  };
}

/**
 * The same for a video file, with how many frames it must have. It plays at the source's speed, and its sound begins at
 * `start`, so each step takes the nearest frame.
 */
function chooseFileFrames(
  sampling: ClipSampling,
  starts: FrameStarts,
  stretch: Stretch,
): Pick<PlannedClip, 'frames' | 'start' | 'end' | 'rate'> & { count: number } {
  const { every, frameCounts } = sampling;
  const after = stretch.endFrame ?? Math.max(1 + (stretch.startFrame ?? 0), starts.frameAt(stretch.end));
  const nearest = stretch.startFrame ?? Math.min(starts.frameAt(stretch.start), after - 1);
  const countFor = (room: number): number =>
    sampling.count ?? frameCounts?.findLast((each) => each <= room) ?? frameCounts?.[0] ?? room;
  // A frame that is held for long may have begun well before the range, or last well past it.
  const late = starts.timeOf(nearest) - stretch.start;
  const first = late > MAX_SHIFT_SECONDS ? nearest - 1 : nearest;
  const start = Math.abs(late) > MAX_SHIFT_SECONDS ? stretch.start : starts.timeOf(first);
  const endAt = (frame: number): number =>
    starts.timeOf(frame) - stretch.end > MAX_SHIFT_SECONDS ? stretch.end : starts.timeOf(frame);
  const isSpread = sampling.count !== undefined && every === undefined && sampling.fps === undefined;
  const rate = isSpread && sampling.count! <= after - first ? sampling.count! / (endAt(after) - start) : sampling.fps;
  if (rate === undefined) {
    const step = every ?? 1;
    const room = Math.ceil((after - first) / step);
    const count = countFor(room);
    const frames = Array.from({ length: Math.min(room, count) }, (_, k) => first + k * step);
    const next = Math.min(after, first + count * step);
    const end = endAt(next);
    const mean = (next - first) / (end - start) / step;
    const isEven = frames.every((frame, k) => Math.abs(starts.timeOf(frame) - start - k / mean) <= MAX_SKEW_SECONDS);
    if (count <= room) return { frames, count, start, end, ...(step > 1 && isEven && { rate: mean }) };
    // Padding needs a constant rate.
    if (isEven || sampling.short !== 'pad') return { frames, count, start, end, rate: mean };
    return chooseFileFrames({ ...sampling, every: undefined, fps: mean }, starts, stretch);
  }
  const from = isSpread ? start : Math.abs(late) <= 1 / rate ? starts.timeOf(nearest) : stretch.start;
  const until = Math.min(starts.timeOf(after), stretch.end + from - stretch.start);
  const room = isSpread ? sampling.count! : Math.max(1, Math.ceil((until - from - starts.slack) * rate - 1e-6));
  const count = countFor(room);
  const frames = Array.from({ length: Math.min(room, count) }, (_, k) => {
    const time = from + k / rate;
    const next = starts.frameAt(time);
    const reach = Math.min(0.5 / rate, (starts.timeOf(next) - starts.timeOf(Math.max(0, next - 1))) / 2);
    return Math.max(stretch.startFrame ?? 0, Math.min(after - 1, starts.frameFor(time, reach)));
  });
  return { frames, count, start: from, end: from + frames.length / rate, rate };
}

function planClip(sampling: ClipSampling, starts: FrameStarts, stretch: Stretch): Omit<PlannedClip, 'range'> {
  const { short } = sampling;
  const { frames, count, ...chosen } = sampling.isForFile
    ? chooseFileFrames(sampling, starts, stretch)
    : { start: stretch.start, count: sampling.count!, ...chooseFrames(sampling, starts, stretch) };
  const times = { ...chosen, start: toMicrosecond(chosen.start), end: toMicrosecond(chosen.end) };
  if (frames.length === count) {
    const isSlow = sampling.frameCounts && countRepeats({ frames }) > MAX_REPEATED * count;
    return isSlow ? { ...times, frames: [], leftOut: 'slow' } : { ...times, frames };
  }
  if (short === 'drop') return { ...times, frames: [] };
  if (short === 'pad') {
    const padding = Array<number>(count - frames.length).fill(frames.at(-1)!);
    return { ...times, frames: frames.concat(padding), isPadded: true };
  }
  const problem = `the clip from ${times.start} to ${times.end} s has ${frames.length} of ${count} frames; --short pad or --short drop accepts that`;
  return { ...times, frames: [], problem };
}

function assertWithinLimits(clips: number, count: number): void {
  if (clips <= MAX_CLIPS && clips * count <= MAX_CLIP_FRAMES) return;
  const limits = `${formatCount(MAX_CLIPS)} clips and ${formatCount(MAX_CLIP_FRAMES)} frames`;
  throw badInput(
    `it would have ${formatCount(clips)} clips of ${formatCount(count)} frames; the limit for one video is ${limits}`,
  );
}

/** The part of a range that lies in the video, and why no clip can be made of it, if so. */
function fitRange(range: Range, starts: FrameStarts): Stretch & { problem?: string } {
  const { duration, frames } = starts;
  const { startFrame, endFrame } = range;
  const start = startFrame === undefined ? range.start : starts.timeOf(startFrame);
  const given = endFrame === undefined ? (range.end ?? duration) : starts.timeOf(endFrame);
  const end = Math.min(given, duration);
  const stretch = { start, end, startFrame, endFrame: endFrame && Math.min(endFrame, frames) };
  const at = (seconds: number, frame?: number): string => (frame === undefined ? `${seconds} s` : `frame ${frame}`);
  const past = (seconds: number, frame?: number): string =>
    `${at(seconds, frame)}, past the video's end at ${at(Number(duration.toFixed(3)), frame && frames)}`;
  if (start >= duration) return { ...stretch, problem: `the clip starts at ${past(start, startFrame)}` };
  const overruns = endFrame === undefined ? given > duration + MAX_OVERRUN_SECONDS : endFrame > frames;
  if (overruns && !range.clampsEnd)
    return { ...stretch, problem: `the clip ends at ${past(given, endFrame)}; --clamp-end cuts it there` };
  const isMixed = (startFrame === undefined) !== (endFrame === undefined);
  if (isMixed ? end <= start : startFrame !== undefined && endFrame! <= startFrame)
    return {
      ...stretch,
      problem: `the clip ends at ${at(given, endFrame)}, and starts only at ${at(start, startFrame)}`,
    };
  return stretch;
}

function trimmed(stretch: Stretch & { problem?: string }, seconds: number | undefined): typeof stretch {
  return !seconds || stretch.problem ? stretch : { start: stretch.start + seconds, end: stretch.end - seconds };
}

/** `whole` is the range for a video that has none of its own. */
export function planClips(
  sampling: ClipSampling,
  whole: Range,
  ticks: ArrayLike<number>,
  tickSeconds: number,
): PlannedClip[] {
  const starts = new FrameStarts(ticks, tickSeconds, sampling.lastFrameSeconds);
  const { ranges = [{ ...whole, clampsEnd: true }], windows } = sampling;
  const stretches = ranges.map((range) => trimmed(fitRange(range, starts), sampling.trim));
  const countClips = ({ start, end }: Stretch): number => {
    if (!windows) return 1;
    const room = end + 2 * starts.slack + 1e-9 - start - windows.seconds;
    return Math.max(1, 1 + Math.floor(room / windows.stride));
  };
  const clips = sumOf(stretches, countClips);
  const seconds = sumOf(
    stretches,
    (each) => countClips(each) * Math.min(windows?.seconds ?? Infinity, Math.max(0, each.end - each.start)),
  );
  const meanCount = Math.ceil((seconds * (sampling.fps ?? starts.frames / starts.duration)) / clips) || 1;
  assertWithinLimits(clips, sampling.count ?? sampling.frameCounts?.at(-1) ?? meanCount);
  const planRange = (stretch: (typeof stretches)[number], range: number): PlannedClip[] => {
    const { start, end, startFrame, problem } = stretch;
    if (problem) return [{ range, start, end, frames: [], problem }];
    if (sampling.trim && end <= start) {
      const failure = sampling.short === 'fail' && { problem: 'nothing is left of the clip after --trim' };
      return [{ range, start: toMicrosecond(start), end: toMicrosecond(start), frames: [], ...failure }];
    }
    if (!windows) return [{ range, ...planClip(sampling, starts, stretch) }];
    return Array.from({ length: countClips(stretch) }, (_, window) => {
      const from = start + window * windows.stride;
      const to = from + windows.seconds;
      const ending = to < end ? { end: to } : { end, endFrame: stretch.endFrame };
      const own = { start: from, startFrame: window === 0 ? startFrame : undefined, ...ending };
      return { range, window, ...planClip(sampling, starts, own) };
    });
  };
  return stretches.flatMap((stretch, range) => {
    const { crop } = ranges[range];
    return planRange(stretch, range).map((clip) => (crop ? { ...clip, crop } : clip));
  });
}

/** How many of a clip's frames are the one before them again, padding included. */
export const countRepeats = ({ frames }: Pick<PlannedClip, 'frames'>): number => frames.length - new Set(frames).size;

/** Each frame once, in order. */
export const framesOfClips = (clips: readonly PlannedClip[]): number[] =>
  [...new Set(clips.flatMap(({ frames }) => frames))].sort((a, b) => a - b);
