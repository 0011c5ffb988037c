// Wipes: each part of the picture stays as it was until an edge passes, and is then as it will be. What crosses the
// lens differs in that it moves, and in that the old picture comes back.
import { FLAT, type Stretch, type Timeline, type Transition } from './timeline.js';

/** How far to look to each side of a frame, in seconds. */
const REACHES = [0.15, 0.3, 0.6, 1.1];
/** In levels. Two frames that differ less are no two shots. */
const MIN_DIFFERENCE = 20;

/** Whether a frame is partly one other frame and partly another, with little else in it. */
function isPatchwork(timeline: Timeline, frames: number[], least: number): boolean {
  const old = timeline.shareBetween(frames, -20, 20);
  const fresh = old > 0.2 ? timeline.shareBetween(frames, 80, 120) : 0;
  return fresh > 0.2 && old + fresh > least;
}

function wipeAround(
  timeline: Timeline,
  { start, end }: Stretch,
  frame: number,
  reach: number,
  sensitivity: number,
): Transition | undefined {
  const [a, b] = [Math.max(start, frame - reach), Math.min(end - 1, frame + reach)];
  const least = 0.72 / Math.sqrt(sensitivity);
  if (timeline.steps[frame] * 2 * reach < MIN_DIFFERENCE / 2 || !isPatchwork(timeline, [a, frame, b], least))
    return undefined;
  // It goes on as far as the new picture keeps spreading at a part of its pace in the middle.
  const [from, to] = [Math.max(start, a - reach), Math.min(end - 1, b + reach)];
  const spreadAt = (each: number): number => timeline.shareBetween([from, each, to], 50, 100_000);
  const near = Math.max(1, reach >> 2);
  const [early, late] = [Math.max(from, frame - near), Math.min(to, frame + near)];
  const pace = (spreadAt(late) - spreadAt(early)) / (late - early);
  const goesOn = (each: number, way: number): boolean =>
    [1, 2].some((far) => {
      const next = each + way * far;
      return next >= from && next <= to && way * (spreadAt(next) - spreadAt(each)) > 0.12 * pace * far;
    });
  let [before, after] = [frame, frame];
  while (goesOn(before, -1)) before--;
  while (goesOn(after, 1)) after++;
  const wipe = { start: before + 1, end: after };
  const staysFrom = (each: number, way: number): boolean => {
    const next = Math.max(start, Math.min(end - 1, each + way * Math.max(3, (after - before) >> 1)));
    return timeline.difference(each, next) < 0.4 * timeline.difference(before, after);
  };
  const isWipe =
    pace > 0 &&
    after - before > 3 &&
    Math.min(timeline.textures[before], timeline.textures[after]) > 10 * FLAT &&
    timeline.difference(before, after) > MIN_DIFFERENCE &&
    [0.25, 0.75].every((share) => Math.abs(spreadAt(Math.round(before + share * (after - before))) - share) < 0.27) &&
    isPatchwork(timeline, [before, frame, after], least) &&
    timeline.unlikeness(before, after) > 0.75 &&
    staysFrom(before, -1) &&
    staysFrom(after, 1) &&
    !timeline.comesBack(wipe);
  // The corners of a round wipe come last, and are too small to be seen.
  const margin = Math.round((after - before) / 5);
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
