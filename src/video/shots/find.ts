// From a video's sketches to its shots.
import { type Measures, plainMeasures } from '../../image/measures.js';
import { findCrops, inCells } from './crops.js';
import { hashShot } from './hash.js';
import { scoreShot } from './scores.js';
import type { Shot, ShotSettings } from './shot.js';
import { Sketches } from './sketches.js';
import { type Stretch, Timeline } from './timeline.js';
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

function* framesOf(sketches: Sketches, { start, end }: Stretch): Generator<{ seconds: number; luma: Uint8Array }> {
  for (let frame = start; frame < end; frame++) {
    const { seconds, luma } = sketches.at(frame);
    yield { seconds, luma: luma.data };
  }
}

/** `path` holds a sketch of every frame, and the last of them is shown until `endSeconds`. */
export function findShots(
  path: string,
  endSeconds: number,
  { sensitivity, maxSeconds }: ShotSettings,
  measures: Measures | undefined,
  onProgress: () => void,
): Shot[] {
  const sketches = new Sketches(path, onProgress);
  try {
    const timeline = new Timeline(sketches, measures ?? plainMeasures);
    const timeOf = (frame: number): number => timeline.seconds[frame] ?? endSeconds;
    const shots = divideIntoShots(timeline, sensitivity);
    const crops = findCrops(sketches, shots);
    return shots.flatMap((shot, i) =>
      divideEvenly(shot, timeOf, maxSeconds).map((part) => {
        const [start, end, crop] = [timeOf(part.start), timeOf(part.end), crops[i]];
        const window = inCells(crop, sketches);
        const hash = hashShot(framesOf(sketches, part), sketches.grid, window, start, end);
        return {
          start,
          end,
          startFrame: part.start,
          endFrame: part.end,
          ...scoreShot(timeline, part, crop, window),
          crop,
          hash,
        };
      }),
    );
  } finally {
    sketches.close();
  }
}
