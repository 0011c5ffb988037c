// Gives each frame a time from the first frame, also where the container's timestamps are missing or start again.

export interface Clock {
  tickSeconds: number;
  /** The ticks from one frame to the next, by the stated rate. */
  frameTicks: number;
  /** Transport and program streams are joined end to end, and their timestamps then jump. */
  mayJump: boolean;
}

/** libav's rate for a stream that states none. */
export const ASSUMED_RATE = 25;

/** A raw stream has no timestamps, so its ticks are frames. */
export function clockAt(rate: number, tickSeconds: number, isRaw: boolean, mayJump: boolean): Clock {
  return isRaw
    ? { tickSeconds: 1 / rate, frameTicks: 1, mayJump }
    : { tickSeconds, frameTicks: 1 / (rate * tickSeconds), mayJump };
}

/** In a stream whose timestamps may jump, a longer leap is a join and not a pause. */
export const MAX_PAUSE_SECONDS = 10;

export class FrameTimes {
  /** The longest leap ahead that the container has, in frames at the stated rate. */
  longestLeap = 0;
  private last: number | undefined;
  private step: number;
  private shift = NaN;

  constructor(private readonly clock: Clock) {
    this.step = clock.frameTicks;
  }

  /** Takes the next frame's timestamp, or NaN. A frame that is stamped before the first gets the first's time. */
  place(stated: number): number {
    const { last, clock } = this;
    const due = last === undefined ? 0 : last + this.step;
    if (Number.isNaN(this.shift)) this.shift = due - stated;
    const ticks = stated + this.shift;
    if (Number.isNaN(ticks) || last === undefined) return (this.last = due);
    this.longestLeap = Math.max(this.longestLeap, (ticks - last) / clock.frameTicks);
    if (clock.mayJump && (ticks < last || (ticks - last) * clock.tickSeconds > MAX_PAUSE_SECONDS)) {
      this.shift += due - ticks;
      return (this.last = due);
    }
    if (ticks > last) this.step = ticks - last;
    return Math.max(0, (this.last = ticks));
  }
}

// Containers round timestamps, Matroska to milliseconds. Half a tick, and a hair more, undoes that.
const SLACK_TICKS = 0.5001;
const MAX_SLACK_SECONDS = 0.00051;

export const slackOf = (tickSeconds: number): number => Math.min(SLACK_TICKS * tickSeconds, MAX_SLACK_SECONDS);

/** Which of `length` frames are `count` that are evenly spread, the first and the last included. */
export function spreadEvenly(count: number, length: number): Set<number> {
  const taken = Math.min(count, length);
  return new Set(Array.from({ length: taken }, (_, k) => Math.round((k * (length - 1)) / Math.max(1, taken - 1))));
}
