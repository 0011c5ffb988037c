// How two sketches differ, once motion and light are allowed for.
import { BLOCK, MATCH_FIELDS, type Measures, type Plane } from '../../image/measures.js';
import { sumOf } from '../../io/lists.js';
import { LIT_LEVEL } from './bars.js';
import type { Rectangle } from './shot.js';
import type { Sketch } from './sketches.js';

/** A block counts half if its standard deviation is this. */
const HALF_TEXTURE = 3;

/** In levels, of luma and colour together. */
export const difference = (measures: Measures, a: Sketch, b: Sketch): number =>
  measures.meanDifference(a.luma, b.luma) + measures.meanDifference(a.colour, b.colour);

export const partOf = ({ data, stride }: Plane, { x, y, width, height }: Rectangle): Plane => ({
  data: data.subarray(y * stride + x),
  stride,
  width,
  height,
});

/** The cells inside the dark margins that all the pictures have. The edge of a bar would make any two look alike. */
function litWindow(planes: readonly Plane[]): Rectangle {
  const { width, height } = planes[0];
  const span = (lines: number, length: number, lineStep: number, step: number): [start: number, length: number] => {
    const isDark = (line: number): boolean =>
      planes.every(({ data }) => {
        for (let i = 0; i < length; i++) if (data[line * lineStep + i * step] > LIT_LEVEL / 2) return false;
        return true;
      });
    let [start, end] = [0, lines];
    while (start < end && isDark(start)) start++;
    while (start < end && isDark(end - 1)) end--;
    if (start > 0) start++;
    if (end < lines) end--;
    return end - start < 3 * BLOCK ? [0, lines] : [start, end - start];
  };
  const [[x, across], [y, down]] = [span(width, height, 1, width), span(height, width, width, 1)];
  return { x, y, width: across, height: down };
}

export interface BlockMatch {
  /** The block's corner in the plane, and its shift. */
  x: number;
  y: number;
  dx: number;
  dy: number;
  /** From 0 to 1, which a block has with itself. */
  correlation: number;
  /** From 0 for a flat block to 1. */
  weight: number;
  /** How many of the four blocks around it have about the same shift. A chance likeness seldom has any. */
  agreeing: number;
}

export function matchBlocks(measures: Measures, from: Plane, within: Plane, range: number): BlockMatch[] {
  const [columns, rows] = [from.width, from.height].map((side) => Math.floor(side / BLOCK));
  const found = new Float32Array(MATCH_FIELDS * columns * rows);
  measures.matchBlocks(from, within, range, found);
  const matches: BlockMatch[] = [];
  for (let i = 0; i < columns * rows; i++) {
    const at = MATCH_FIELDS * i;
    const [column, variance] = [i % columns, found[at + 3] ** 2];
    const agrees = (other: number): number =>
      Number(Math.abs(found[other] - found[at]) <= 1 && Math.abs(found[other + 1] - found[at + 1]) <= 1);
    const beside =
      (column > 0 ? agrees(at - MATCH_FIELDS) : 0) + (column < columns - 1 ? agrees(at + MATCH_FIELDS) : 0);
    matches.push({
      x: ((from.width % BLOCK) >> 1) + BLOCK * column,
      y: ((from.height % BLOCK) >> 1) + BLOCK * Math.floor(i / columns),
      dx: found[at],
      dy: found[at + 1],
      correlation: Math.min(1, (found[at + 2] * (variance + 4)) / (variance || 1)),
      weight: variance / (variance + HALF_TEXTURE ** 2),
      agreeing: beside + agrees(at - MATCH_FIELDS * columns) + agrees(at + MATCH_FIELDS * columns),
    });
  }
  return matches;
}

export const ramp = (value: number, from: number, to: number): number =>
  Math.min(1, Math.max(0, (value - from) / (to - from)));

/** How surely a block was found, from 0 to 1. */
const foundOf = ({ correlation, agreeing }: BlockMatch): number =>
  Math.max(ramp(correlation, 0.93, 0.99), ramp(correlation, 0.7, 0.92) * Math.min(1, agreeing / 2));

/** The shares of a picture that are found only in `a`, only in `b`, and in either. */
export function sharesFoundIn(measures: Measures, picture: Plane, a: Plane, b: Plane, range: number): number[] {
  const window = litWindow([picture, a, b]);
  const [inA, inB] = [a, b].map((other) =>
    matchBlocks(measures, partOf(picture, window), partOf(other, window), range),
  );
  const shareOf = (value: (a: number, b: number) => number): number =>
    inA.reduce((sum, match, i) => sum + match.weight * value(foundOf(match), foundOf(inB[i])), 0) /
    (1 + sumOf(inA, ({ weight }) => weight));
  return [shareOf((x, y) => Math.max(0, x - y)), shareOf((x, y) => Math.max(0, y - x)), shareOf(Math.max)];
}

/** The share of `a` that is not found in `b`, from 0 to 1. Flat pictures differ by their colours. */
export function unlikeness(measures: Measures, a: Sketch, b: Sketch, range: number): number {
  const window = litWindow([a.luma, b.luma]);
  const matches = matchBlocks(measures, partOf(a.luma, window), partOf(b.luma, window), range);
  // Counts as a few blocks.
  let all = 0.03 * matches.length;
  let lost = all * ramp(difference(measures, a, b), 5, 30);
  for (const match of matches) {
    all += match.weight;
    lost += match.weight * (1 - foundOf(match));
  }
  return lost / all;
}
