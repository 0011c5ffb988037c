// From a video's sketches to its shots.
import type { Measures } from '../../image/measures.js';
import { toMicrosecond } from '../select/clips.js';
import type { FrameStarts } from '../select/frame-starts.js';
import { findCrops, inCells } from './crops.js';
import { hashShot } from './hash.js';
import { scoreShot } from './scores.js';
import type { Shot, ShotSettings } from './shot.js';
import { Sketches } from './sketches.js';
import { type Stretch, Timeline } from './timeline.js';
import { trailOf } from './trail.js';
import { divideIntoShots } from './transitions.js';

/** Times are rounded to the microsecond. */
const SLACK_SECONDS = 2e-6;

/** The fewest parts, of about equal length, that each last at most `maxSeconds` or have one frame. */
export function divideEvenly(shot: Stretch, timeOf: (frame: number) => number, maxSeconds = Infinity): Stretch[] {
  // Filling each part from the back gives their number, and how far each must reach for the rest to fit.
  const earliest = [shot.end];
  for (let frame = shot.end - 1; frame > shot.start; frame--)
    if (timeOf(earliest.at(-1)!) - timeOf(frame - 1) > maxSeconds + SLACK_SECONDS) earliest.push(frame);
  const parts: Stretch[] = [];
  for (let start = shot.start; earliest.length > 0; start = parts.at(-1)!.end) {
    const share = Math.min(maxSeconds, (timeOf(shot.end) - timeOf(start)) / earliest.length);
    let end = Math.max(start + 1, earliest.pop()!);
    while (end < shot.end - earliest.length && timeOf(end + 1) - timeOf(start) <= share + SLACK_SECONDS) end++;
    parts.push({ start, end });
  }
  return parts;
}

function* framesOf(
  sketches: Sketches,
  { start, end }: Stretch,
): Generator<{ seconds: number; luma: Uint8Array; colour: Uint8Array }> {
  for (let frame = start; frame < end; frame++) {
    const { seconds, luma, colour } = sketches.at(frame);
    yield { seconds, luma: luma.data, colour: colour.data };
  }
}

export function withTimeline<T>(
  paths: readonly string[],
  measures: Measures,
  onProgress: () => void,
  action: (timeline: Timeline) => T,
): T {
  const sketches = new Sketches(paths, onProgress);
  try {
    return action(new Timeline(sketches, measures));
  } finally {
    sketches.close();
  }
}

/** The timeline must have the frames that `findGaps` asked for. */
export function findShots(
  timeline: Timeline,
  starts: Pick<FrameStarts, 'timeOf'>,
  { sensitivity, maxSeconds }: ShotSettings,
): Shot[] {
  const { sketches } = timeline;
  const { frames } = sketches;
  const timeOf = (frame: number): number => toMicrosecond(starts.timeOf(frame));
  const shots = divideIntoShots(timeline, sensitivity);
  const crops = findCrops(sketches, shots);
  return shots.flatMap((shot, i) => {
    const crop = crops[i];
    const window = inCells(crop, sketches);
    const whole = { start: frames[shot.start], end: frames[shot.end - 1] + 1 };
    let next = shot.start;
    return divideEvenly(whole, timeOf, maxSeconds).map(({ start: startFrame, end: endFrame }) => {
      // A part that has no sketch of its own takes the one before.
      const first = frames[next] < endFrame ? next : next - 1;
      while (frames[next] < endFrame) next++;
      const own = { start: first, end: next };
      const [start, end] = [timeOf(startFrame), timeOf(endFrame)];
      const hash = [hashShot, trailOf]
        .map((part) => part(framesOf(sketches, own), sketches.grid, window, start, end))
        .join('');
      return { start, end, startFrame, endFrame, ...scoreShot(timeline, own, crop, window), crop, hash };
    });
  });
}
