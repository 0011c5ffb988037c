// Wipes, and the grainy dissolves that show no dip of texture: a frame is made of the picture before and the one after,
// each in its place. What crosses the lens differs in that it moves, and in that the old picture comes back.
import { sumOf } from '../../io/lists.js';
import { sharesFoundIn } from './compare.js';
import { FLAT, type Stretch, type Timeline, type Transition } from './timeline.js';

/** How far to look to each side of a frame, in seconds. */
const REACHES = [0.15, 0.3, 0.6, 1.1];
/** In levels. Two frames that differ less are no two shots. */
const MIN_DIFFERENCE = 20;

/** How far a picture may drift during half a wipe, in cells. */
const RANGE = 4;

const isBlend = (timeline: Timeline, frames: number[]): boolean => timeline.shareBetween(frames, 20, 80) > 0.76;

/** Whether a frame's cells are partly those of one other frame and partly those of another. It is quick to tell. */
function mayBePatchwork(timeline: Timeline, frames: number[]): boolean {
  const old = timeline.shareBetween(frames, -20, 20);
  const fresh = old > 0.2 ? timeline.shareBetween(frames, 80, 120) : 0;
  return fresh > 0.2 && old + fresh > 0.62;
}

/** The same by blocks. A dark thing that moves across a bright ground passes the test by cells, and fails this. */
function isPatchwork({ sketches, measures }: Timeline, frames: number[], sensitivity: number): boolean {
  const [before, now, after] = frames.map((frame) => sketches.at(frame).luma);
  const [old, fresh, either] = sharesFoundIn(measures, now, before, after, RANGE);
  return Math.min(old, fresh) * sensitivity > 0.15 && either * Math.sqrt(sensitivity) > 0.55;
}

function wipeAround(
  timeline: Timeline,
  { start, end }: Stretch,
  frame: number,
  reach: number,
  sensitivity: number,
): Transition | undefined {
  const [a, b] = [Math.max(start, frame - reach), Math.min(end - 1, frame + reach)];
  if (timeline.steps[frame] * 2 * reach < MIN_DIFFERENCE / 2 || timeline.difference(a, b) < MIN_DIFFERENCE)
    return undefined;
  if (!mayBePatchwork(timeline, [a, frame, b]) && !isBlend(timeline, [a, frame, b])) return undefined;
  // It goes on as far as the new picture keeps spreading at a part of its pace in the middle.
  const [from, to] = [Math.max(start, a - reach), Math.min(end - 1, b + reach)];
  const spreads: number[] = [];
  const spreadAt = (each: number): number =>
    (spreads[each - from] ??= sumOf([17, 50, 83], (low) => timeline.shareBetween([from, each, to], low, Infinity)) / 3);
  const near = Math.max(1, reach >> 2);
  const [early, late] = [Math.max(from, frame - near), Math.min(to, frame + near)];
  const pace = (spreadAt(late) - spreadAt(early)) / (late - early);
  const goesOn = (each: number, way: number): boolean =>
    [1, 2].some((far) => {
      const next = each + way * far;
      return next >= from && next <= to && way * (spreadAt(next) - spreadAt(each)) > 0.2 * pace * far;
    });
  let [before, after] = [frame, frame];
  while (goesOn(before, -1)) before--;
  while (goesOn(after, 1)) after++;
  const wipe = { start: before + 1, end: after };
  const staysFrom = (each: number, way: number): boolean => {
    const next = Math.max(start, Math.min(end - 1, each + way * Math.max(3, (after - before) >> 1)));
    return (
      timeline.difference(each, next) < 0.4 * timeline.difference(before, after) ||
      timeline.unlikeness(each, next) < 0.1
    );
  };
  const three = [before, (before + after) >> 1, after];
  const isWipe =
    pace > 0 &&
    after - before > 3 &&
    timeline.seconds[after] - timeline.seconds[before] < 2.5 &&
    Math.min(timeline.textures[before], timeline.textures[after]) > 10 * FLAT &&
    timeline.difference(before, after) > MIN_DIFFERENCE &&
    [0.25, 0.75].every((share) => Math.abs(spreadAt(Math.round(before + share * (after - before))) - share) < 0.27) &&
    ((isBlend(timeline, three) && !timeline.isRelit(three)) || isPatchwork(timeline, three, sensitivity)) &&
    timeline.unlikeness(before, after) > 0.75 &&
    staysFrom(before, -1) &&
    staysFrom(after, 1) &&
    !timeline.comesBack(wipe);
  // The corners of a round wipe come last, and are too small to be seen.
  const margin = Math.round((after - before) / 8);
  return isWipe ? { start: Math.max(start, wipe.start - margin), end: Math.min(end, wipe.end + margin) } : undefined;
}

/** Those within a stretch that has no other transition. */
export function findWipes(timeline: Timeline, stretch: Stretch, sensitivity: number): Transition[] {
  const found: Transition[] = [];
  for (let frame = stretch.start + 2; frame < stretch.end - 2; frame++) {
    for (const seconds of REACHES) {
      const reach = Math.max(2, timeline.framesIn(seconds, frame));
      if (frame % Math.ceil(reach / 2) !== 0) continue;
      const rest = { start: found.at(-1)?.end ?? stretch.start, end: stretch.end };
      const wipe = wipeAround(timeline, rest, frame, reach, sensitivity);
      if (!wipe) continue;
      found.push(wipe);
      frame = wipe.end + 1;
      break;
    }
  }
  return found;
}
