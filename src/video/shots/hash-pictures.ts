// The picture arithmetic of a hash. All of it is relative to the window, so that size and bars do not show.
import type { Size } from '../../image/geometry.js';
import type { Rectangle } from './shot.js';

/** The share of the window that the cosines leave out at each side, where bars bleed in. */
const MARGIN = 0.03;

/** Weights along one side of the grid: row `k` is `values[k * cells ...]`, and is 0 outside `from[k]` to `to[k]`. */
interface Weights {
  values: Float64Array;
  from: number[];
  to: number[];
}

function weights(count: number, cells: number, integral: (k: number, edge: number) => number): Weights {
  const made: Weights = { values: new Float64Array(count * cells), from: [], to: [] };
  for (let k = 0; k < count; k++) {
    let [from, to, before] = [cells, 0, integral(k, 0)];
    for (let cell = 0; cell < cells; cell++) {
      const after = integral(k, cell + 1);
      if (after !== before) {
        made.values[k * cells + cell] = after - before;
        from = Math.min(from, cell);
        to = cell + 1;
      }
      before = after;
    }
    made.from.push(from);
    made.to.push(to);
  }
  return made;
}

type Shape = (count: number, cells: number, offset: number, length: number) => Weights;

/** The lowest terms of a cosine transform. Those that the cells are too coarse for are 0. */
export const cosines: Shape = (count, cells, offset, length) =>
  weights(count, cells, (k, edge) => {
    const span = (1 - 2 * MARGIN) * length;
    const at = Math.max(0, Math.min(1, (edge - offset - MARGIN * length) / span));
    if (k === 0) return at;
    return k < span ? (Math.SQRT2 * Math.sin(Math.PI * k * at)) / (Math.PI * k) : 0;
  });

/** The terms of a transform with this many waves each way, the lowest first, but for the mean. */
export const termsByFrequency = (waves: number): { u: number; v: number }[] =>
  Array.from({ length: waves ** 2 }, (_, i) => ({ u: i % waves, v: Math.floor(i / waves) }))
    .sort((a, b) => a.u ** 2 + a.v ** 2 - b.u ** 2 - b.v ** 2)
    .slice(1);

/** A thumbnail of overlapping triangles, which a window that is a pixel off moves less than it would move boxes. */
export const spots: Shape = (count, cells, offset, length) =>
  weights(count, cells, (k, edge) => {
    const at = Math.max(-1, Math.min(1, ((edge - offset) / length) * (count + 1) - k - 1));
    return at - (at * Math.abs(at)) / 2;
  });

/** Turns a picture of the grid into `size` numbers, row by row, in the picture's units. */
export function reducer(
  shape: Shape,
  size: Size,
  { width, height }: Size,
  window: Rectangle,
): (picture: Float64Array) => Float64Array {
  const across = shape(size.width, width, window.x, window.width);
  const down = shape(size.height, height, window.y, window.height);
  const row = new Float64Array(width);
  const result = new Float64Array(size.width * size.height);
  return (picture) => {
    reduce(picture, across, down, row, result);
    return result;
  };
}

function reduce(picture: Float64Array, across: Weights, down: Weights, row: Float64Array, into: Float64Array): void {
  const width = row.length;
  const height = down.values.length / down.from.length;
  const { values } = across;
  for (let v = 0, next = 0; v < down.from.length; v++) {
    row.fill(0);
    // Four rows at a time, since the loop's cost is in its stores.
    for (let y = down.from[v], end = down.to[v]; y < end; y += 4) {
      const at = v * height + y;
      const w0 = down.values[at];
      const w1 = y + 1 < end ? down.values[at + 1] : 0;
      const w2 = y + 2 < end ? down.values[at + 2] : 0;
      const w3 = y + 3 < end ? down.values[at + 3] : 0;
      const y0 = y * width;
      const y1 = Math.min(y + 1, end - 1) * width;
      const y2 = Math.min(y + 2, end - 1) * width;
      const y3 = Math.min(y + 3, end - 1) * width;
      for (let x = 0; x < width; x++)
        row[x] += w0 * picture[y0 + x] + w1 * picture[y1 + x] + w2 * picture[y2 + x] + w3 * picture[y3 + x];
    }
    for (let u = 0; u < across.from.length; u++) {
      let sum = 0;
      for (let x = across.from[u], end = across.to[u]; x < end; x++) sum += row[x] * values[u * width + x];
      into[next++] = sum;
    }
  }
}

/** The most weight that a pool's 16-bit sums can take. */
export const POOL_LIMIT = 256;

/** Averages frames in pools, four cells at a time, and keeps each cell's moments over all the pools. */
export class FramePool {
  weight = 0;
  private readonly words: Int32Array;
  private readonly frame: Uint8Array;
  private readonly even: Int32Array;
  private readonly odd: Int32Array;
  private readonly picture: Float64Array;
  private readonly sums: Float64Array;
  private readonly squares: Float64Array;
  private total = 0;

  constructor(grid: Size) {
    const words = Math.ceil((grid.width * grid.height) / 4);
    [this.words, this.even, this.odd] = [0, 1, 2].map(() => new Int32Array(words));
    [this.picture, this.sums, this.squares] = [0, 1, 2].map(() => new Float64Array(4 * words));
    this.frame = new Uint8Array(this.words.buffer);
  }

  /** Keeps a copy of the frame, whose weight is known only once the next one comes. */
  hold(luma: Uint8Array): void {
    this.frame.set(luma.length > this.frame.length ? luma.subarray(0, this.frame.length) : luma);
  }

  addHeld(weight: number): void {
    const { words, even, odd } = this;
    for (let i = 0; i < words.length; i++) {
      even[i] += Math.imul(words[i] & 0xff00ff, weight);
      odd[i] += Math.imul((words[i] >> 8) & 0xff00ff, weight);
    }
    this.weight += weight;
  }

  /** Ends the pool, and gives its mean picture. */
  drain(): Float64Array {
    const { even, odd, picture, sums, squares, weight } = this;
    const scale = 1 / weight;
    const put = (cell: number, sum: number): void => {
      const level = sum * scale;
      picture[cell] = level;
      sums[cell] += sum;
      squares[cell] += sum * level;
    };
    for (let i = 0; i < even.length; i++) {
      put(4 * i, even[i] & 0xffff);
      put(4 * i + 1, odd[i] & 0xffff);
      put(4 * i + 2, even[i] >>> 16);
      put(4 * i + 3, odd[i] >>> 16);
    }
    even.fill(0);
    odd.fill(0);
    this.total += weight;
    this.weight = 0;
    return picture;
  }

  /** The mean picture of all the pools, and each cell's variance among them. */
  moments(): { mean: Float64Array; variance: Float64Array } {
    const { sums, squares, total } = this;
    const mean = new Float64Array(sums.length);
    const variance = new Float64Array(sums.length);
    for (let i = 0; i < mean.length; i++) {
      mean[i] = sums[i] / total;
      variance[i] = squares[i] / total - mean[i] * mean[i];
    }
    return { mean, variance };
  }
}
