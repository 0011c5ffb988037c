// When each frame of a video begins, and when the last one ends.
import { bisect } from '../../io/lists.js';
import { slackOf } from './frame-times.js';

/** Containers round durations, to as little as 1/600 s. Within this, the mean step is the more exact. */
const MAX_ROUNDING_SECONDS = 0.002;

/** Some writers give the last frame next to no duration, so it lasts at least as long as the shortest of the others. */
function lastDuration(times: Float64Array, statedSeconds: number | undefined): number {
  const mean = (times.at(-1) ?? 0) / Math.max(1, times.length - 1);
  if (statedSeconds === undefined) return mean;
  let shortest = mean;
  for (let frame = 1; frame < times.length; frame++)
    shortest = Math.min(shortest, times[frame] - times[frame - 1] || Infinity);
  const seconds = Math.max(statedSeconds, shortest);
  return Math.abs(seconds - mean) > MAX_ROUNDING_SECONDS ? seconds : mean;
}

export class FrameStarts {
  readonly frames: number;
  readonly duration: number;
  readonly slack: number;
  private readonly times: Float64Array;

  constructor(ticks: ArrayLike<number>, tickSeconds: number, lastFrameSeconds: number | undefined) {
    let latest = 0;
    this.times = Float64Array.from(ticks, (tick) => (latest = Math.max(latest, tick * tickSeconds)));
    this.frames = ticks.length;
    this.slack = slackOf(tickSeconds);
    this.duration = latest + (lastDuration(this.times, lastFrameSeconds) || tickSeconds);
  }

  /** The video's end, for a frame past the last. */
  timeOf(frame: number): number {
    return frame < this.frames ? this.times[frame] : this.duration;
  }

  /** The first frame at or after this time, or the number of frames. */
  frameAt(seconds: number): number {
    return bisect(this.frames, (frame) => this.times[frame] + this.slack >= seconds);
  }

  /** The next frame if it begins within `reachSeconds`, and else the one on screen. */
  frameFor(seconds: number, reachSeconds: number): number {
    const next = this.frameAt(seconds);
    return next < this.frames && this.times[next] - this.slack <= seconds + reachSeconds ? next : next - 1;
  }
}
