// Puts the sound's timestamps on the clock of the pictures, which starts at the first one and closes up their jumps.
import { MAX_PAUSE_SECONDS } from '../select/frame-times.js';
import type { Stretch } from './types.js';

/** Containers that are joined end to end, so that their timestamps jump. */
export const MAY_JUMP = /^(mpegts|mpeg)$/;

/** Sound that steps back or ahead by more than this may belong to other pictures. */
const MAX_STEP_BACK = 0.05;
const MAX_STEP_AHEAD = 0.5;

/** Pictures without a jump. All times are the container's, in seconds. */
interface Part {
  /** Parts are on one reel while timestamps only leap ahead. */
  reel: number;
  first: number;
  last: number;
  beforeLast: number;
  firstDecoded: number;
  lastDecoded: number;
  decodeStep: number;
  lacksTimes: boolean;
}

/** Sound without a jump, and how many of its packets lie among each reel's. */
interface Run {
  first: number;
  last: number;
  votes: Map<number, number>;
}

/** Where a part's times go. */
interface Placed {
  reel: number;
  first: number;
  end: number;
  shift: number;
}

/** It needs the packets, in the file's order, only of a container that may jump. */
export class Timeline {
  private readonly parts: Part[] = [];
  private readonly runs: Run[] = [];
  private readonly leaps: { run: Run; from: number; seconds: number }[] = [];
  private soundStep = NaN;

  /** `origin` is the timestamp of the first shown picture. */
  constructor(readonly origin: number) {}

  get hasSound(): boolean {
    return this.runs.length > 0;
  }

  /** Either time may be NaN. */
  addPicture(shown: number, decoded: number): void {
    if (Number.isNaN(decoded)) decoded = shown;
    if (Number.isNaN(decoded)) return;
    let part = this.parts.at(-1);
    const step = decoded - (part?.lastDecoded ?? NaN);
    if (part && step >= 0 && step <= MAX_PAUSE_SECONDS) {
      Object.assign(part, { lastDecoded: decoded, decodeStep: step || part.decodeStep });
    } else {
      const reel = (part?.reel ?? 0) + (step < 0 ? 1 : 0);
      const times = { first: Infinity, last: -Infinity, beforeLast: -Infinity, decodeStep: 0, lacksTimes: false };
      this.parts.push((part = { reel, firstDecoded: decoded, lastDecoded: decoded, ...times }));
    }
    if (Number.isNaN(shown)) part.lacksTimes = true;
    if (shown < part.first) part.first = shown;
    if (shown > part.last) [part.beforeLast, part.last] = [part.last, shown];
    else if (shown < part.last && shown > part.beforeLast) part.beforeLast = shown;
  }

  addSound(seconds: number): void {
    if (Number.isNaN(seconds)) return;
    let run = this.runs.at(-1);
    const step = seconds - (run?.last ?? NaN);
    if (run && step > 1.5 * this.soundStep && step < MAX_PAUSE_SECONDS)
      this.leaps.push({ run, from: run.last, seconds: step });
    if (step > 0) this.soundStep = step;
    if (!run || step < -MAX_STEP_BACK || step > MAX_STEP_AHEAD)
      this.runs.push((run = { first: seconds, last: seconds, votes: new Map() }));
    run.last = seconds;
    const reel = this.parts.at(-1)?.reel ?? 0;
    run.votes.set(reel, (run.votes.get(reel) ?? 0) + 1);
  }

  /** Where the sound's timestamps leave out a packet or more. */
  gaps(): Stretch[] {
    const placed = this.place();
    return this.leaps.map(({ run, from, seconds }) => ({ start: timeOf(placed, reelOf(run), from), seconds }));
  }

  /** Gives a function that takes the sound's timestamps in order. It gives NaN for sound that has no pictures. */
  follow(): (stated: number) => number {
    const { runs, origin } = this;
    if (this.parts.length < 2 || runs.length === 0) return (stated) => stated - origin;
    const placed = this.place();
    const reels = runs.map(reelOf);
    const holds = ({ first, last }: Run, seconds: number): boolean =>
      seconds > first - MAX_STEP_AHEAD / 2 && seconds < last + MAX_STEP_AHEAD / 2;
    let at = 0;
    let before = -Infinity;
    return (stated) => {
      if (stated < before - MAX_STEP_BACK || !holds(runs[at], stated))
        at = Math.max(
          at,
          runs.findIndex((run, i) => i > at && holds(run, stated)),
        );
      before = stated;
      return timeOf(placed, reels[at], stated);
    };
  }

  /** As `FrameTimes` does it. */
  private place(): Placed[] {
    let before = { last: NaN, end: NaN, shift: -this.origin };
    return this.parts.map((part, i) => {
      const { reel, firstDecoded, lastDecoded } = part;
      const first = Number.isFinite(part.first) ? part.first : firstDecoded;
      const isCounted = part.lacksTimes || !Number.isFinite(part.beforeLast);
      const last = isCounted ? Math.max(part.last, lastDecoded + first - firstDecoded) : part.last;
      const end = last + (isCounted ? part.decodeStep : last - part.beforeLast);
      const jumps = first < before.last || first - before.last > MAX_PAUSE_SECONDS;
      const shift = before.shift + (jumps ? before.end - first : 0);
      before = { last, end, shift };
      return { reel, first, end: i === this.parts.length - 1 ? Infinity : end, shift };
    });
  }
}

const reelOf = ({ votes }: Run): number => [...votes].reduce((most, vote) => (vote[1] > most[1] ? vote : most))[0];

function timeOf(placed: readonly Placed[], reel: number, stated: number): number {
  const part = placed.find((one) => one.reel === reel && stated < one.end);
  // What comes well before a later part would take the place of the sound of the part before.
  return part && (part === placed[0] || stated > part.first - MAX_STEP_BACK) ? stated + part.shift : NaN;
}
