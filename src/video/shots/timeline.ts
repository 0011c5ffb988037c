// A video as series of numbers, with its sketches at hand for a closer look. Here and in the files that read it, a
// frame is an index into the sketched frames. `Sketches.frames` has their numbers in the video.
import type { Measures } from '../../image/measures.js';
import { difference, unlikeness } from './compare.js';
import type { Sketches } from './sketches.js';

/** The frames from `start` to before `end`. */
export interface Stretch {
  start: number;
  end: number;
}

/** Frames that belong to no shot. A hard cut has none. */
export type Transition = Stretch;

/** A frame with less texture than this shows nothing. */
export const FLAT = 0.4;
/** A picture that is back within this time was only hidden, as by a flash. */
export const FLASH_SECONDS = 0.4;

/** The longest time for which something that crosses the lens is taken to cover it. */
const CROSSING_SECONDS = 1;

/** How far a block may have moved between two frames, in cells. Most pairs are settled by the near search. */
const RANGE = { near: 3, far: 11 };
const ALIKE = 0.12;
const KEPT_PAIRS = 4096;

export class Timeline {
  readonly count: number;
  readonly seconds: Float64Array;
  /** The mean difference from the frame before, in levels. */
  readonly steps: Float32Array;
  /** The mean squared step between neighbouring cells. */
  readonly textures: Float32Array;
  private readonly pairs = new Map<number, number>();

  constructor(
    readonly sketches: Sketches,
    readonly measures: Measures,
  ) {
    const count = (this.count = sketches.frames.length);
    this.seconds = new Float64Array(count);
    this.steps = new Float32Array(count);
    this.textures = new Float32Array(count);
    for (let frame = 0; frame < count; frame++) {
      const { seconds, luma } = sketches.at(frame);
      this.seconds[frame] = seconds;
      this.steps[frame] = this.difference(Math.max(0, frame - 1), frame);
      this.textures[frame] = measures.measureTexture(luma);
    }
  }

  difference(a: number, b: number): number {
    return difference(this.measures, this.sketches.at(a), this.sketches.at(b));
  }

  /** The share of the frame with more texture that is not found in the other. */
  unlikeness(a: number, b: number): number {
    if ((this.textures[a] - this.textures[b] || b - a) < 0) return this.unlikeness(b, a);
    const key = a * this.count + b;
    if (!this.pairs.has(key)) {
      if (this.pairs.size === KEPT_PAIRS) this.pairs.clear();
      const [first, second] = [this.sketches.at(a), this.sketches.at(b)];
      const near = unlikeness(this.measures, first, second, RANGE.near);
      this.pairs.set(key, near < ALIKE ? near : Math.min(near, unlikeness(this.measures, first, second, RANGE.far)));
    }
    return this.pairs.get(key)!;
  }

  /** The share of the middle frame that has come between `low` and `high` percent of its way from the first to the last. */
  shareBetween(frames: readonly number[], low: number, high: number): number {
    const [from, at, to] = frames.map((frame) => this.sketches.at(frame).luma);
    return this.measures.shareBetween(from, at, to, low, high);
  }

  /** Whether three frames only get brighter or darker, as in a tilt across the sky. A blend's texture would dip. */
  isRelit([a, middle, b]: readonly number[]): boolean {
    const { textures, sketches } = this;
    if (textures[middle] < 0.35 * (textures[a] + textures[b])) return false;
    const [from, to] = [sketches.at(a).luma.data, sketches.at(b).luma.data];
    let [up, down, before, after] = [0, 0, 0, 0];
    for (let i = 0; i < from.length; i++) {
      if (to[i] > from[i]) up++;
      else if (to[i] < from[i]) down++;
      before += from[i];
      after += to[i];
    }
    // A picture that comes out of the dark is a new one.
    return Math.min(up, down) < 0.2 * (up + down) && Math.max(before, after) < 2.5 * Math.min(before, after);
  }

  /** Whether a frame is flat, or black but for a small mark. */
  isBlank(frame: number): boolean {
    if (this.textures[frame] < FLAT) return true;
    const { data } = this.sketches.at(frame).luma;
    return this.textures[frame] < 100 * FLAT && data.filter((level) => level > 3).length < 0.05 * data.length;
  }

  /** Whether the picture before some frames is shown again soon after them, or the one after them soon before. */
  comesBack({ start, end }: Stretch): boolean {
    const most = 0.6 * this.unlikeness(start - 1, end);
    const [step, reach] = [this.framesIn(0.1, start), this.framesIn(CROSSING_SECONDS, start)];
    for (let far = step; far <= reach; far += step) {
      const [before, after] = [this.clamp(start - 1 - far), this.clamp(end + far)];
      if (
        Math.min(this.unlikeness(start - 1, after), this.unlikeness(before, end), this.unlikeness(before, after)) < most
      )
        return true;
    }
    return false;
  }

  /** About how many frames that many seconds are around a frame. At least 1, and at most as many as at 240 a second. */
  framesIn(seconds: number, frame: number): number {
    const [from, to] = [Math.max(0, frame - 4), Math.min(this.count - 1, frame + 4)];
    const rate = (to - from) / (this.seconds[to] - this.seconds[from]);
    return Math.max(1, Math.round(seconds * Math.min(240, rate || 1)));
  }

  clamp(frame: number): number {
    return Math.min(this.count - 1, Math.max(0, frame));
  }
}
