// When a clip's file shows each of its frames.
import { badInput } from '../../io/faults.js';
import type { PlannedClip } from '../select/clips.js';

export interface Fraction {
  num: number;
  den: number;
}

export interface SourceTimes {
  ticks: ArrayLike<number>;
  tickSeconds: number;
}

export interface Timing {
  ticksPerSecond: number;
  /** When each frame begins, and then when the last one ends. */
  ticks: number[];
  /** The mean rate. */
  rate: Fraction;
}

const MAX_TERM = 1 << 20;
const MIN_TICKS_PER_SECOND = 10_000;
/** Containers round times, to as little as 1/600 s. A coarser tick is a whole frame. */
const MAX_ROUNDING_SECONDS = 0.002;

/** The simplest fraction that equals a number, or else the nearest with terms that MP4 has room for. */
export function fractionOf(value: number): Fraction {
  let [before, last] = [
    { num: 1, den: 0 },
    { num: Math.floor(value), den: 1 },
  ];
  for (let rest = value % 1; Math.abs(last.num / last.den - value) > 1e-9 * value; rest = (1 / rest) % 1) {
    const whole = Math.floor(1 / rest);
    const next = { num: whole * last.num + before.num, den: whole * last.den + before.den };
    if (last.num > 0 && !(Math.max(next.num, next.den) <= MAX_TERM)) break;
    [before, last] = [last, next];
  }
  return last;
}

/** The constant rate that gives these times, as far as their rounding can tell. A usual rate goes before any other. */
export function steadyRate({ ticks, tickSeconds }: SourceTimes): number | undefined {
  const steps = ticks.length - 1;
  const mean = steps / ((ticks[steps] - ticks[0]) * tickSeconds);
  if (!(mean > 0 && mean < Infinity)) return undefined;
  const errorOf = (rate: number): number => {
    let most = 0;
    for (let i = 1; i <= steps; i++) most = Math.max(most, Math.abs((ticks[i] - ticks[0]) * tickSeconds - i / rate));
    return most;
  };
  const [whole, ntsc] = [Math.round(mean), Math.round(mean * 1.001) / 1.001];
  const usual = errorOf(ntsc) < errorOf(whole) ? ntsc : whole;
  const tolerance = Math.min(1.001 * tickSeconds, MAX_ROUNDING_SECONDS, 0.25 / mean);
  return [usual, mean].find((rate) => errorOf(rate) <= tolerance);
}

const fineEnough = (ticksPerSecond: number): number => Math.ceil(MIN_TICKS_PER_SECOND / ticksPerSecond);

function steadyTiming(frames: number, perSecond: number): Timing {
  const rate = fractionOf(perSecond);
  const factor = fineEnough(rate.num);
  const ticks = Array.from({ length: frames + 1 }, (_, i) => i * rate.den * factor);
  return { ticksPerSecond: rate.num * factor, ticks, rate };
}

/** `sourceRate` is the `steadyRate` of the whole video, which a short clip's own times may not tell. */
export function timingOf(clip: PlannedClip, source: SourceTimes, sourceRate: number | undefined): Timing {
  const { frames, start, end } = clip;
  if (clip.rate !== undefined) return steadyTiming(frames.length, clip.rate);
  const { tickSeconds } = source;
  // The first frame may have been on screen since before the clip.
  const isHeld = start - source.ticks[frames[0]] * tickSeconds > MAX_ROUNDING_SECONDS;
  const origin = isHeld ? start / tickSeconds : source.ticks[frames[0]];
  const own = frames.map((frame) => Math.max(0, source.ticks[frame] - origin));
  const rate = (isHeld ? undefined : sourceRate) ?? steadyRate({ ticks: own, tickSeconds });
  // The last frame may be held for longer than the others.
  if (rate && Math.abs(frames.length / rate - (end - start)) <= 2 * MAX_ROUNDING_SECONDS)
    return steadyTiming(frames.length, rate);
  const { den } = fractionOf(tickSeconds);
  const isExact = den <= MAX_TERM;
  const ticksPerSecond = isExact ? den * fineEnough(den) : 90_000;
  // Frames of the source may share a time, and those of the file must not.
  let last = -1;
  const ticks = [...own.map((tick) => tick * tickSeconds), end - start].map(
    (seconds) => (last = Math.max(last + 1, Math.round(seconds * ticksPerSecond))),
  );
  if (last >= 2 ** 31 && ticks.some((tick, i) => tick - ticks[Math.max(0, i - 16)] >= 2 ** 31))
    throw badInput(`the clip from ${start} to ${end} s has a pause that is too long for an MP4`);
  return { ticksPerSecond, ticks, rate: fractionOf((frames.length * ticksPerSecond) / last) };
}
