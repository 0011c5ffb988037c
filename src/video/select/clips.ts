// Decides, from the times of a video's frames alone, which of them make each clip.
import { formatCount } from '../../io/counts.js';
import { badInput } from '../../io/faults.js';
import { sumOf } from '../../io/lists.js';
import { slackOf, spreadEvenly } from './frame-times.js';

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

/** When each frame of a video begins. */
class FrameStarts {
  readonly duration: number;
  readonly slack: number;
  private readonly times: Float64Array;

  constructor(ticks: ArrayLike<number>, tickSeconds: number) {
    let latest = 0;
    this.times = Float64Array.from(ticks, (tick) => (latest = Math.max(latest, tick * tickSeconds)));
    const frameSeconds = latest / Math.max(1, ticks.length - 1);
    this.slack = slackOf(tickSeconds);
    this.duration = latest + (frameSeconds || tickSeconds);
  }

  /** The first frame at or after this time, or the number of frames. */
  frameAt(seconds: number): number {
    let low = 0;
    let high = this.times.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.times[middle] + this.slack >= seconds) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

/** Where no frame begins in the rest of the clip, the one that is still shown is taken. */
function chooseFrames({ count, every, fps }: ClipSampling, starts: FrameStarts, start: number, end: number): number[] {
  const after = Math.max(1, starts.frameAt(end));
  const frameAt = (seconds: number): number => Math.min(starts.frameAt(seconds), after - 1);
  const first = frameAt(start);
  const places = [...Array(count).keys()];
  if (every !== undefined) return places.map((k) => first + k * every).filter((frame) => frame < after);
  if (fps === undefined) return [...spreadEvenly(count, after - first)].map((place) => first + place);
  const times = places.map((k) => start + k / fps);
  return times.filter((seconds, k) => k === 0 || seconds < end - starts.slack).map(frameAt);
}

function planClip(sampling: ClipSampling, starts: FrameStarts, start: number, end: number): Omit<PlannedClip, 'range'> {
  const { count, short } = sampling;
  const frames = chooseFrames(sampling, starts, start, end);
  const times = { start: toMicrosecond(start), end: toMicrosecond(end) };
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

/** `whole` is the range for a video that has none of its own. */
export function planClips(
  sampling: ClipSampling,
  whole: Range,
  ticks: ArrayLike<number>,
  tickSeconds: number,
): PlannedClip[] {
  const starts = new FrameStarts(ticks, tickSeconds);
  const { duration, slack } = starts;
  const { ranges, windows } = sampling;
  const countClips = ({ start, end = duration }: Range): number => {
    if (!windows) return 1;
    const room = Math.min(end, duration) + 2 * slack + 1e-9 - start - windows.seconds;
    return Math.max(1, 1 + Math.floor(room / windows.stride));
  };
  assertWithinLimits(sumOf(ranges ?? [whole], countClips), sampling.count);
  return (ranges ?? [whole]).flatMap(({ start, end: given = duration }, range): PlannedClip[] => {
    const end = Math.min(given, duration);
    if (start >= duration || (ranges && given > duration + MAX_OVERRUN_SECONDS)) {
      const verb = start >= duration ? `starts at ${start}` : `ends at ${given}`;
      const problem = `the clip ${verb} s, past the video's end at ${Number(duration.toFixed(3))} s`;
      return [{ range, start, end, frames: [], problem }];
    }
    if (!windows) return [{ range, ...planClip(sampling, starts, start, end) }];
    return Array.from({ length: countClips({ start, end }) }, (_, window) => {
      const from = start + window * windows.stride;
      return { range, window, ...planClip(sampling, starts, from, Math.min(end, from + windows.seconds)) };
    });
  });
}

/** Each frame once, in order. */
export const framesOfClips = (clips: readonly PlannedClip[]): number[] =>
  [...new Set(clips.flatMap(({ frames }) => frames))].sort((a, b) => a - b);
