// A shot's motion, brightness and sharpness. docs/shots.md defines them for users.
import { BLOCK, newPlane, type Plane } from '../../image/measures.js';
import { sumOf } from '../../io/lists.js';
import { type BlockMatch, matchBlocks, partOf } from './compare.js';
import type { Rectangle, Shot } from './shot.js';
import type { Stretch, Timeline } from './timeline.js';

/** Motion is measured between frames that are about this far apart, or the shorter time if it is too fast for that. */
const LAG_SECONDS = { usual: 1 / 6, fast: 1 / 30 };
const RANGE = 7;
/** Flatter blocks say nothing of motion. */
const MIN_WEIGHT = 0.1;

/** How a block differs from the one at a shift, less the mean; and the fraction of a cell that best explains that. */
function refine(
  from: Plane,
  within: Plane,
  { x, y }: BlockMatch,
  dx: number,
  dy: number,
): { misfit: number; dx: number; dy: number; weight: number } {
  const [a, b, { stride }] = [from.data, within.data, from];
  let [xx, xy, yy, xt, yt, tt, sumX, sumY, sumT] = [0, 0, 0, 0, 0, 0, 0, 0, 0];
  for (let row = y; row < y + BLOCK - 1; row++)
    for (let i = row * stride + x, j = i + dy * stride + dx, end = i + BLOCK - 1; i < end; i++, j++) {
      // The slopes across, down and in time, in the middle of 2x2 cells of both frames.
      const falling = a[i + stride + 1] + b[j + stride + 1] - a[i] - b[j];
      const rising = a[i + 1] + b[j + 1] - a[i + stride] - b[j + stride];
      const across = falling + rising;
      const down = falling - rising;
      const change =
        b[j] + b[j + 1] + b[j + stride] + b[j + stride + 1] - a[i] - a[i + 1] - a[i + stride] - a[i + stride + 1];
      xx += across * across;
      xy += across * down;
      yy += down * down;
      xt += across * change;
      yt += down * change;
      tt += change * change;
      sumX += across;
      sumY += down;
      sumT += change;
    }
  const cells = (BLOCK - 1) ** 2;
  // Along an edge no shift can be seen, and the damping makes it 0.
  const damping = 0.02 * (xx + yy) + 16 * cells;
  [xx, yy, xy] = [xx - sumX ** 2 / cells + damping, yy - sumY ** 2 / cells + damping, xy - (sumX * sumY) / cells];
  [xt, yt] = [xt - (sumX * sumT) / cells, yt - (sumY * sumT) / cells];
  const determinant = xx * yy - xy * xy;
  const limited = (shift: number): number => Math.max(-1, Math.min(1, shift / determinant));
  // An even slope looks the same after a shift, so a block counts by how much its slopes vary.
  const variety = xx + yy - 2 * damping;
  return {
    misfit: tt - sumT ** 2 / cells,
    dx: dx + limited(xy * yt - yy * xt),
    dy: dy + limited(xy * xt - xx * yt),
    weight: variety / (variety + 64 * cells),
  };
}

/** The mean distance that the textured blocks move, as a share of the picture's size; and the share that is too fast. */
function shiftBetween(
  timeline: Timeline,
  cells: Rectangle,
  crop: Rectangle,
  a: number,
  b: number,
): [shift: number, lost: number] {
  const { sketches, measures } = timeline;
  const [from, within] = [a, b].map((frame) => partOf(sketches.at(frame).luma, cells));
  const size = Math.sqrt(crop.width * crop.height);
  const [across, down] = [sketches.size.width / sketches.grid.width, sketches.size.height / sketches.grid.height];
  let [all, sum, lost] = [1, 0, 0];
  for (const match of matchBlocks(measures, from, within, RANGE)) {
    if (match.weight < MIN_WEIGHT) continue;
    const still = refine(from, within, match, 0, 0);
    const moved = match.dx || match.dy ? refine(from, within, match, match.dx, match.dy) : still;
    // In noise, or on a pattern that repeats, some other place always fits a little better.
    const { dx, dy, weight } = moved.misfit < (match.agreeing >= 2 ? 0.8 : 0.4) * still.misfit ? moved : still;
    all += weight;
    sum += weight * Math.hypot(dx * across, dy * down);
    if (match.correlation < 0.9 && match.agreeing < 2) lost += weight;
  }
  return [sum / all / size, lost / all];
}

function motionOf(timeline: Timeline, { start, end }: Stretch, cells: Rectangle, crop: Rectangle): number {
  let [distance, seconds] = [0, 0];
  for (let frame = start, next; frame < end - 1; frame = next) {
    next = Math.min(end - 1, frame + timeline.framesIn(LAG_SECONDS.usual, frame));
    let [shift, lost] = shiftBetween(timeline, cells, crop, frame, next);
    const lag = timeline.framesIn(LAG_SECONDS.fast, frame);
    if (lost > 0.5 && frame + lag < next) {
      shift = 0;
      for (let each = frame; each < next; each += lag)
        shift += shiftBetween(timeline, cells, crop, each, Math.min(next, each + lag))[0];
    }
    distance += shift;
    seconds += timeline.seconds[next] - timeline.seconds[frame];
  }
  return seconds > 0 ? (100 * distance) / seconds : 0;
}

/** The whole cells, or blocks of them, that lie in a window. */
function wholeCellsIn({ x, y, width, height }: Rectangle, side: number): Rectangle {
  const [left, top] = [Math.ceil(x / side - 1e-6), Math.ceil(y / side - 1e-6)];
  const [right, bottom] = [Math.floor((x + width) / side + 1e-6), Math.floor((y + height) / side + 1e-6)];
  if (right > left && bottom > top) return { x: left, y: top, width: right - left, height: bottom - top };
  return { x: Math.floor((x + width / 2) / side), y: Math.floor((y + height / 2) / side), width: 1, height: 1 };
}

/** Of the most detailed quarter of the blocks, since a sharp subject may stand before a blurred background. */
function sharpnessOf({ data, stride, width, height }: Plane): number {
  const blocks = Uint8Array.from(
    { length: width * height },
    (_, i) => data[Math.floor(i / width) * stride + (i % width)],
  );
  const sharpest = [...blocks.sort().subarray(Math.floor(0.75 * blocks.length))];
  return sumOf(sharpest, (detail) => detail) / sharpest.length;
}

/** `window` is `crop` in cells of the sketches. */
export function scoreShot(
  timeline: Timeline,
  stretch: Stretch,
  crop: Rectangle,
  window: Rectangle,
): Pick<Shot, 'motion' | 'brightness' | 'sharpness'> {
  const [cells, blocks] = [wholeCellsIn(window, 1), wholeCellsIn(window, BLOCK)];
  const black = newPlane(cells);
  let [brightness, sharpness, detailed] = [0, 0, 0];
  for (let frame = stretch.start; frame < stretch.end; frame++) {
    const { luma, detail, hasDetail } = timeline.sketches.at(frame);
    brightness += timeline.measures.meanDifference(partOf(luma, cells), black);
    if (!hasDetail) continue;
    sharpness += sharpnessOf(partOf(detail, blocks));
    detailed++;
  }
  const rounded = (score: number, digits: number): number => Number(score.toFixed(digits));
  return {
    motion: rounded(motionOf(timeline, stretch, cells, crop), 2),
    brightness: rounded(brightness / (stretch.end - stretch.start), 1),
    sharpness: detailed > 0 ? rounded(sharpness / detailed, 1) : null,
  };
}
