// Decides, from the times of a video's frames alone, which of them make each clip.
import { formatCount } from '../../io/counts.js';
import { badInput } from '../../io/faults.js';
import { sumOf } from '../../io/lists.js';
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
}

export interface ClipSampling {
  by: 'clips';
  count: number;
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
  /** `count` frame numbers, or none if it is dropped or has a problem. */
  frames: number[];
  isPadded?: true;
  problem?: string;
}

/** Datasets round their times to whole seconds, so an end may be late by less than one. */
const MAX_OVERRUN_SECONDS = 0.999;
/** The limits for one video, whose clips are all planned in memory. */
const MAX_CLIPS = 1_000_000;
const MAX_CLIP_FRAMES = 16 * MAX_CLIPS;

export const toMicrosecond = (seconds: number): number => Math.round(seconds * 1e6) / 1e6;

/** A stretch that lies in the video. Frames may share a time, so numbers that were given are kept beside the times. */
type Stretch = Omit<Range, 'clampsEnd'> & { end: number };

/** The frames, and the time up to which they stand for the stretch. Where none begins in it, one is still shown. */
function chooseFrames(
  sampling: ClipSampling,
  starts: FrameStarts,
  stretch: Stretch,
): { frames: number[]; end: number } {
  const { count, every, fps, hasFirstTiming } = sampling;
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

function planClip(sampling: ClipSampling, starts: FrameStarts, stretch: Stretch): Omit<PlannedClip, 'range'> {
  const { count, short } = sampling;
  const { frames, end } = chooseFrames(sampling, starts, stretch);
  const times = { start: toMicrosecond(stretch.start), end: toMicrosecond(end) };
  if (frames.length === count) return { ...times, frames };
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

/** `whole` is the range for a video that has none of its own. */
export function planClips(
  sampling: ClipSampling,
  whole: Range,
  ticks: ArrayLike<number>,
  tickSeconds: number,
): PlannedClip[] {
  const starts = new FrameStarts(ticks, tickSeconds, sampling.lastFrameSeconds);
  const { ranges = [{ ...whole, clampsEnd: true }], windows } = sampling;
  const stretches = ranges.map((range) => fitRange(range, starts));
  const countClips = ({ start, end }: Stretch): number => {
    if (!windows) return 1;
    const room = end + 2 * starts.slack + 1e-9 - start - windows.seconds;
    return Math.max(1, 1 + Math.floor(room / windows.stride));
  };
  assertWithinLimits(sumOf(stretches, countClips), sampling.count);
  return stretches.flatMap((stretch, range): PlannedClip[] => {
    const { start, end, startFrame, problem } = stretch;
    if (problem) return [{ range, start, end, frames: [], problem }];
    if (!windows) return [{ range, ...planClip(sampling, starts, stretch) }];
    return Array.from({ length: countClips(stretch) }, (_, window) => {
      const from = start + window * windows.stride;
      const to = from + windows.seconds;
      const ending = to < end ? { end: to } : { end, endFrame: stretch.endFrame };
      const own = { start: from, startFrame: window === 0 ? startFrame : undefined, ...ending };
      return { range, window, ...planClip(sampling, starts, own) };
    });
  });
}

/** How many of a clip's frames are the one before them again, padding included. */
export const countRepeats = ({ frames }: Pick<PlannedClip, 'frames'>): number => frames.length - new Set(frames).size;

/** Each frame once, in order. */
export const framesOfClips = (clips: readonly PlannedClip[]): number[] =>
  [...new Set(clips.flatMap(({ frames }) => frames))].sort((a, b) => a - b);
