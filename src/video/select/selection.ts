// Which frames are wanted.
import { type ClipSampling, framesOfClips, planClips, type PlannedClip, type Range } from './clips.js';
import { slackOf, spreadEvenly } from './frame-times.js';

export type Sampling =
  | { by: 'every'; step: number }
  | { by: 'fps'; fps: number }
  | { by: 'count'; count: number }
  | { by: 'keyframes' }
  | { by: 'list'; frames: number[] }
  /** The frames that are cheapest to decode and leave no long gap. Without a packet table, all. */
  | { by: 'references' };

/** Times count from the first frame. The start is included and the end is not. */
export interface Selection<By = Sampling | ClipSampling> {
  sampling: By;
  startSeconds: number;
  endSeconds?: number;
}

/** Is shown a video's frames in order, and says which to take. */
export class Selector {
  /** The frames so far between the start and the end. */
  inRange = 0;
  private nextSlot = 0;
  private readonly spread: Set<number> | undefined;

  /** Sampling by count needs `total`, the `inRange` of an earlier pass, and takes nothing without it. */
  constructor(
    private readonly selection: Selection<Sampling>,
    private readonly tickSeconds: number,
    total = 0,
  ) {
    if (selection.sampling.by === 'count') this.spread = spreadEvenly(selection.sampling.count, total);
  }

  /** `ticks` count from the first frame. After `end`, no frame is wanted. */
  judge(frame: number, ticks: number, isKey: boolean): 'take' | 'skip' | 'end' {
    const { sampling, startSeconds, endSeconds = Infinity } = this.selection;
    if (sampling.by === 'list' && this.nextSlot === sampling.frames.length) return 'end';
    const seconds = ticks * this.tickSeconds + slackOf(this.tickSeconds) - startSeconds;
    if (seconds >= endSeconds - startSeconds) return 'end';
    return seconds >= 0 && this.wants(frame, this.inRange++, seconds, isKey) ? 'take' : 'skip';
  }

  private wants(frame: number, place: number, seconds: number, isKey: boolean): boolean {
    const { sampling } = this.selection;
    switch (sampling.by) {
      case 'every':
        return frame % sampling.step === 0;
      case 'references':
        return true;
      case 'keyframes':
        return isKey;
      case 'list':
        return sampling.frames[this.nextSlot] === frame && ++this.nextSlot > 0;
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

/** Undefined unless the selection is of clips. */
export function clipsIn(
  { sampling, startSeconds: start, endSeconds: end }: Selection,
  { ticks, tickSeconds }: { ticks: ArrayLike<number>; tickSeconds: number },
): PlannedClip[] | undefined {
  return sampling.by === 'clips' ? planClips(sampling, { start, end }, ticks, tickSeconds) : undefined;
}

/** The time from which no clip needs a frame. A frame number says nothing of that. */
export function endOfClips({ ranges }: ClipSampling, endSeconds = Infinity): number {
  const endOf = ({ end = Infinity, endFrame }: Range): number => (endFrame === undefined ? end : Infinity);
  return ranges?.reduce((most, range) => Math.max(most, endOf(range)), 0) ?? endSeconds;
}

/** The numbers of the wanted frames, if all their times are known. */
export function selectFrames(
  selection: Selection,
  ticks: ArrayLike<number>,
  tickSeconds: number,
  isKey: (frame: number) => boolean,
): number[] {
  const { sampling } = selection;
  if (sampling.by === 'clips') return framesOfClips(clipsIn(selection, { ticks, tickSeconds })!);
  const pass = (total?: number): { frames: number[]; inRange: number } => {
    const selector = new Selector({ ...selection, sampling }, tickSeconds, total);
    const frames: number[] = [];
    for (let frame = 0; frame < ticks.length; frame++)
      if (selector.judge(frame, ticks[frame], isKey(frame)) === 'take') frames.push(frame);
    return { frames, inRange: selector.inRange };
  };
  return pass(selection.sampling.by === 'count' ? pass().inRange : undefined).frames;
}
