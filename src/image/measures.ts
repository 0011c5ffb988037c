// The per-pixel work of finding shots, for when there is no addon. native/measure.c gives equal results.
import type { Size } from './geometry.js';

/** One byte for each pixel. The last row needs no padding. */
export interface Plane extends Size {
  data: Uint8Array;
  stride: number;
}

export const BLOCK = 8;
/** How many numbers `matchBlocks` gives for a block. */
export const MATCH_FIELDS = 4;

export interface Measures {
  /** Scales a plane, so that each new pixel is the mean of the area that it covers. */
  averageAreas(input: Plane, output: Plane): void;
  /**
   * Looks for each 8x8 block of `from` up to `range` pixels away in `within`. The blocks are centred in the plane. For
   * each it gives the shift in x and y, the correlation there from 0 to 1, and the block's own standard deviation.
   */
  matchBlocks(from: Plane, within: Plane, range: number, matches: Float32Array): void;
  meanDifference(a: Plane, b: Plane): number;
  /**
   * The mean squared step between neighbouring pixels. A blend of two pictures has half as much. What a whole line has
   * in common is left out, so that a flat picture has none even between bars.
   */
  measureTexture(input: Plane): number;
  /**
   * The share of the pixels of `at` that have come more than `low` and less than `high` percent of their way from `from`
   * to `to`. A pixel counts by how long that way is. The limits are from -128 to 128, and `high` may be Infinity.
   */
  shareBetween(from: Plane, at: Plane, to: Plane, low: number, high: number): number;
  /** Counts the pixels above `threshold` in each row and each column. */
  countLit(input: Plane, threshold: number, rows: Uint16Array, columns: Uint16Array): void;
  /** Gives each pixel of `output` the root mean square of the Laplacian in its block of `input`. */
  measureDetail(input: Plane, output: Plane): void;
}

const AREA = BLOCK * BLOCK;
/** A variance that is added to each block's, so that flat ones match nothing by their noise. */
const NOISE = 4 * AREA * AREA;

function averageAreas(input: Plane, output: Plane): void {
  const { data, stride, width, height } = input;
  const sums = new Uint16Array(width + 1);
  const totals = new Float64Array(width + 1);
  const borderOf = (x: number): number => Math.floor((x * width * 256) / output.width);
  for (let row = 0; row < output.height; row++) {
    sums.fill(0);
    for (let y = Math.floor((row * height) / output.height), above = 0; above < 256; y++) {
      const below = Math.min(256, Math.floor((((y + 1) * output.height - row * height) * 256) / height));
      for (let x = 0, at = y * stride, weight = below - above; x < width; x++) sums[x] += weight * data[at + x];
      above = below;
    }
    for (let x = 0; x < width; x++) totals[x + 1] = totals[x] + sums[x];
    for (let x = 0, before = 0; x < output.width; x++) {
      const border = borderOf(x + 1);
      const after = totals[border >> 8] * 256 + sums[border >> 8] * (border & 255);
      const span = border - borderOf(x);
      output.data[row * output.stride + x] = (after - before + span * 128) / (span * 256);
      before = after;
    }
  }
}

/** A block's sum, and its variance times the square of its area. */
function momentsOf({ data, stride }: Plane, left: number, top: number): [sum: number, spread: number] {
  let [sum, square] = [0, 0];
  for (let y = top; y < top + BLOCK; y++)
    for (let at = y * stride + left, end = at + BLOCK; at < end; at++) {
      sum += data[at];
      square += data[at] * data[at];
    }
  return [sum, AREA * square - sum * sum];
}

function productOf(a: Plane, aAt: number, b: Plane, bAt: number): number {
  let product = 0;
  for (let y = 0; y < BLOCK; y++, aAt += a.stride, bAt += b.stride)
    for (let x = 0; x < BLOCK; x++) product += a.data[aAt + x] * b.data[bAt + x];
  return product;
}

function matchBlocks(from: Plane, within: Plane, range: number, matches: Float32Array): void {
  const { width, height } = from;
  const sums = new Int32Array(width * height);
  const spreads = new Float32Array(width * height);
  for (let y = 0; y + BLOCK <= height; y++)
    for (let x = 0; x + BLOCK <= width; x++) {
      const [sum, spread] = momentsOf(within, x, y);
      sums[y * width + x] = sum;
      spreads[y * width + x] = spread + NOISE;
    }
  let place = 0;
  for (let top = (height % BLOCK) >> 1; top + BLOCK <= height; top += BLOCK)
    for (let left = (width % BLOCK) >> 1; left + BLOCK <= width; left += BLOCK, place += MATCH_FIELDS) {
      const [sum, spread] = momentsOf(from, left, top);
      let [best, dx, dy] = [0, 0, 0];
      for (let y = Math.max(0, top - range); y <= Math.min(top + range, height - BLOCK); y++)
        for (let x = Math.max(0, left - range); x <= Math.min(left + range, width - BLOCK); x++) {
          const product = productOf(from, top * from.stride + left, within, y * within.stride + x);
          const shared = AREA * product - sum * sums[y * width + x];
          // Of places that fit about equally, the nearest wins.
          const score = Math.max(0, shared) ** 2 * (512 - Math.abs(x - left) - Math.abs(y - top));
          if (score <= best * spreads[y * width + x]) continue;
          best = score / spreads[y * width + x];
          [dx, dy] = [x - left, y - top];
        }
      const correlation = Math.sqrt(best / (512 - Math.abs(dx) - Math.abs(dy)) / (spread + NOISE));
      matches.set([dx, dy, correlation, Math.sqrt(spread) / AREA], place);
    }
}

function meanDifference(a: Plane, b: Plane): number {
  let sum = 0;
  for (let y = 0; y < a.height; y++)
    for (let x = 0; x < a.width; x++) sum += Math.abs(a.data[y * a.stride + x] - b.data[y * b.stride + x]);
  return sum / (a.width * a.height);
}

function measureTexture({ data, stride, width, height }: Plane): number {
  const columns = new Int32Array(width);
  let [squares, inRows] = [0, 0];
  for (let y = 1; y < height; y++) {
    let row = 0;
    for (let x = 1, at = y * stride + 1; x < width; x++, at++) {
      const across = data[at] - data[at - 1];
      const down = data[at] - data[at - stride];
      columns[x] += across;
      row += down;
      squares += across * across + down * down;
    }
    inRows += row * row;
  }
  const inColumns = columns.reduce((sum, column) => sum + column * column, 0);
  return (squares - inRows / (width - 1) - inColumns / (height - 1)) / (width * height);
}

function shareBetween(from: Plane, at: Plane, to: Plane, low: number, high: number): number {
  let [all, between] = [1, 0];
  for (let y = 0; y < at.height; y++)
    for (let x = 0; x < at.width; x++) {
      const start = from.data[y * from.stride + x];
      const whole = to.data[y * to.stride + x] - start;
      const way = 100 * Math.sign(whole) * (at.data[y * at.stride + x] - start);
      all += Math.abs(whole);
      if (way > low * Math.abs(whole) && way < high * Math.abs(whole)) between += Math.abs(whole);
    }
  return between / all;
}

function countLit(
  { data, stride, width, height }: Plane,
  threshold: number,
  rows: Uint16Array,
  columns: Uint16Array,
): void {
  rows.fill(0, 0, height);
  columns.fill(0, 0, width);
  for (let y = 0; y < height; y++)
    for (let x = 0; x < width; x++) {
      if (data[y * stride + x] <= threshold) continue;
      rows[y]++;
      columns[x]++;
    }
}

function measureDetail(input: Plane, output: Plane): void {
  const { data, stride } = input;
  const [width, height] = [Math.floor(input.width / output.width), Math.floor(input.height / output.height)];
  for (let row = 0; row < output.height; row++)
    for (let column = 0; column < output.width; column++) {
      let squares = 0;
      for (let y = row * height + 1; y < (row + 1) * height - 1; y++)
        for (let at = y * stride + column * width + 1, end = at + width - 2; at < end; at++)
          squares += (4 * data[at] - data[at - 1] - data[at + 1] - data[at - stride] - data[at + stride]) ** 2;
      const detail = Math.sqrt(squares / ((width - 2) * (height - 2))) + 0.5;
      output.data[row * output.stride + column] = Math.min(255, detail);
    }
}

export const plainMeasures: Measures = {
  averageAreas,
  matchBlocks,
  meanDifference,
  measureTexture,
  shareBetween,
  countLit,
  measureDetail,
};

export const newPlane = ({ width, height }: Size, data = new Uint8Array(width * height)): Plane => ({
  data,
  stride: width,
  width,
  height,
});
