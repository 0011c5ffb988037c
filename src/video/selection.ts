// Which frames are wanted.

export type Sampling =
  { by: 'every'; step: number } | { by: 'fps'; fps: number } | { by: 'count'; count: number } | { by: 'keyframes' };

/** Times count from the first frame. The start is included and the end is not. */
export interface Selection {
  sampling: Sampling;
  startSeconds: number;
  endSeconds?: number;
}

// Containers round timestamps, Matroska to milliseconds. Half a tick, and a hair more, undoes that.
const SLACK_TICKS = 0.5001;
const MAX_SLACK_SECONDS = 0.00051;

/** Which of `length` frames are `count` that are evenly spread, the first and the last included. */
export function spreadEvenly(count: number, length: number): Set<number> {
  const taken = Math.min(count, length);
  return new Set(Array.from({ length: taken }, (_, k) => Math.round((k * (length - 1)) / Math.max(1, taken - 1))));
}

/** Is shown a video's frames in order, and says which to take. */
export class Selector {
  /** The frames so far between the start and the end. */
  inRange = 0;
  private nextSlot = 0;
  private readonly spread: Set<number> | undefined;

  /** Sampling by count needs `total`, the `inRange` of an earlier pass, and takes nothing without it. */
  constructor(
    private readonly selection: Selection,
    private readonly tickSeconds: number,
    total = 0,
  ) {
    if (selection.sampling.by === 'count') this.spread = spreadEvenly(selection.sampling.count, total);
  }

  /** `ticks` count from the first frame. After `end`, no frame is wanted. */
  judge(frame: number, ticks: number, isKey: boolean): 'take' | 'skip' | 'end' {
    const { startSeconds, endSeconds = Infinity } = this.selection;
    const slack = Math.min(SLACK_TICKS * this.tickSeconds, MAX_SLACK_SECONDS);
    const seconds = ticks * this.tickSeconds + slack - startSeconds;
    if (seconds >= endSeconds - startSeconds) return 'end';
    return seconds >= 0 && this.wants(frame, this.inRange++, seconds, isKey) ? 'take' : 'skip';
  }

  private wants(frame: number, place: number, seconds: number, isKey: boolean): boolean {
    const { sampling } = this.selection;
    switch (sampling.by) {
      case 'every':
        return frame % sampling.step === 0;
      case 'keyframes':
        return isKey;
      case 'count':
        return this.spread!.has(place);
      case 'fps': {
        const slot = Math.floor(seconds * sampling.fps);
        if (slot < this.nextSlot) return false;
        this.nextSlot = slot + 1;
        return true;
      }
    }
  }
}

/** The numbers of the wanted frames, if all their times are known. */
export function selectFrames(
  selection: Selection,
  ticks: ArrayLike<number>,
  tickSeconds: number,
  isKey: (frame: number) => boolean,
): number[] {
  const pass = (total?: number): { frames: number[]; inRange: number } => {
    const selector = new Selector(selection, tickSeconds, total);
    const frames: number[] = [];
    for (let frame = 0; frame < ticks.length; frame++)
      if (selector.judge(frame, ticks[frame], isKey(frame)) === 'take') frames.push(frame);
    return { frames, inRange: selector.inRange };
  };
  return pass(selection.sampling.by === 'count' ? pass().inRange : undefined).frames;
}
