// A shot's hash: the look of its mean picture, and the course of its changes.
import type { Size } from '../../image/geometry.js';
import * as format from './hash-format.js';
import type { Rectangle } from './shot.js';

const { CHANNELS, SAMPLES } = format;

/** The share of the window that is left out at each side, where bars bleed in. */
const MARGIN = 0.03;
/** Cosines along each side, for the look and for the course. */
const LOOK_WAVES = 40;
const COURSE_WAVES = 7;
/** Frames are pooled for this long before they are projected, which is the costly step. */
const POOL_SECONDS = 0.09;
/** A shot whose course is smaller than this many grey levels is a still. */
const STILL = 0.02;

/** The frequencies of the look, lowest first. */
const TERMS = Array.from({ length: LOOK_WAVES ** 2 }, (_, i) => ({
  u: i % LOOK_WAVES,
  v: Math.floor(i / LOOK_WAVES),
}))
  .sort((a, b) => a.u ** 2 + a.v ** 2 - b.u ** 2 - b.v ** 2)
  .slice(1, 1 + format.DURATION * 8);

/** A fixed, random-looking 1 or -1. */
function signOf(index: number): number {
  const mixed = Math.imul(index + 1, 0x9e3779b1);
  return Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) < 0 ? -1 : 1;
}

/** Each channel is a mix of the low frequencies, without the mean, so that it sees a change anywhere in the picture. */
const MIX = Float64Array.from({ length: CHANNELS * COURSE_WAVES ** 2 }, (_, i) =>
  i % COURSE_WAVES ** 2 === 0 ? 0 : signOf(i) / COURSE_WAVES,
);

/** One side of the window: its cells, and each cosine's integral over each of them. */
class Side {
  readonly first: number;
  readonly cells: number;
  readonly waves: Float64Array;

  constructor(offset: number, length: number, limit: number) {
    const from = offset + MARGIN * length;
    const span = (1 - 2 * MARGIN) * length;
    this.first = Math.max(0, Math.min(limit - 1, Math.floor(from)));
    this.cells = Math.max(1, Math.min(limit, Math.ceil(from + span)) - this.first);
    this.waves = new Float64Array(LOOK_WAVES * this.cells);
    const edge = (cell: number) => Math.max(0, Math.min(1, (this.first + cell - from) / span));
    for (let k = 0; k < Math.min(LOOK_WAVES, span); k++) {
      let before = 0;
      for (let cell = 0; cell < this.cells; cell++) {
        const at = edge(cell + 1);
        const after = k === 0 ? at : (Math.SQRT2 * Math.sin(Math.PI * k * at)) / (Math.PI * k);
        this.waves[k * this.cells + cell] = after - before;
        before = after;
      }
    }
  }
}

/** The `count` by `count` lowest cosine terms of a picture of the window's cells, in grey levels. */
function transform(picture: Float64Array, across: Side, down: Side, count: number): Float64Array {
  const terms = new Float64Array(count * count);
  const width = across.cells;
  const row = new Float64Array(width);
  for (let v = 0; v < count; v++) {
    row.fill(0);
    for (let y = 0; y < down.cells; y++) {
      const weight = down.waves[v * down.cells + y];
      for (let x = 0; x < width; x++) row[x] += weight * picture[y * width + x];
    }
    for (let u = 0; u < count; u++) {
      let sum = 0;
      for (let x = 0; x < width; x++) sum += row[x] * across.waves[u * width + x];
      terms[v * count + u] = sum;
    }
  }
  return terms;
}

/**
 * The hash of the shot from `start` to `end` seconds. `frames` are all of its frames in order, each a whole picture of
 * `grid` cells, and may share one buffer. `window` is the part inside the bars, in cells.
 */
export function hashShot(
  frames: Iterable<{ seconds: number; luma: Uint8Array }>,
  grid: Size,
  window: Rectangle,
  start: number,
  end: number,
): string {
  const duration = Math.max(end - start, 0.001);
  const across = new Side(window.x, window.width, grid.width);
  const down = new Side(window.y, window.height, grid.height);
  const mean = new Float64Array(across.cells * down.cells);
  const pool = new Float64Array(mean.length);
  const course = new Float64Array(SAMPLES * CHANNELS);
  const weights = new Float64Array(SAMPLES);
  const step = duration / SAMPLES;
  const blur = Math.max(0.35 * step, 0.04);
  const held = new Uint8Array(grid.width * grid.height);
  let [pooledFrom, heldFrom, isHeld] = [0, 0, false];

  const hold = (until: number) => {
    const seconds = until - heldFrom;
    for (let y = 0, i = 0; y < down.cells; y++) {
      const from = (down.first + y) * grid.width + across.first;
      for (let x = 0; x < across.cells; x++) pool[i++] += seconds * held[from + x];
    }
    heldFrom = until;
  };
  const project = () => {
    const terms = transform(pool, across, down, COURSE_WAVES);
    const channels = Array.from({ length: CHANNELS }, (_, c) =>
      terms.reduce((sum, term, i) => sum + term * MIX[c * terms.length + i], 0),
    );
    for (let s = 0; s < SAMPLES; s++) {
      const share = (at: number) => 1 / (1 + Math.exp(((s + 0.5) * step - at) / blur));
      const weight = share(heldFrom) - share(pooledFrom);
      weights[s] += weight;
      for (let c = 0; c < CHANNELS; c++) course[s * CHANNELS + c] += (weight * channels[c]) / (heldFrom - pooledFrom);
    }
    for (let i = 0; i < pool.length; i++) mean[i] += pool[i] / duration;
    pool.fill(0);
    pooledFrom = heldFrom;
  };
  for (const { seconds, luma } of frames) {
    const at = Math.min(seconds - start, duration);
    if (isHeld && at > heldFrom) hold(at);
    if (heldFrom - pooledFrom >= Math.max(POOL_SECONDS, step / 3)) project();
    held.set(luma.subarray(0, held.length));
    isHeld = true;
  }
  hold(duration);
  if (heldFrom > pooledFrom) project();
  for (let c = 0; c < CHANNELS; c++) {
    let sum = 0;
    for (let s = 0; s < SAMPLES; s++) sum += course[s * CHANNELS + c] /= weights[s];
    for (let s = 0; s < SAMPLES; s++) course[s * CHANNELS + c] -= sum / SAMPLES;
  }

  const bytes = Buffer.alloc(format.HASH_BYTES);
  const look = transform(mean, across, down, LOOK_WAVES);
  const contrast = Math.hypot(...look.subarray(1));
  const isStill = Math.hypot(...course) / Math.sqrt(course.length) < STILL;
  for (let i = 0; i < 8 * (isStill ? format.DURATION : format.COURSE); i++) {
    if (look[TERMS[i].v * LOOK_WAVES + TERMS[i].u] * signOf(i) > 0.01) bytes[i >> 3] |= 1 << (i & 7);
  }
  if (!isStill) {
    bytes[format.SWING] = format.sizeToByte(Math.max(...course.map(Math.abs)));
    const swing = format.byteToSize(bytes[format.SWING]);
    course.forEach((value, i) => {
      let code = 0;
      while (code < 15 && 2 * value > swing * (format.LEVELS[code] + format.LEVELS[code + 1])) code++;
      bytes[format.COURSE + (i >> 1)] |= code << (4 * (i & 1));
    });
  }
  bytes.writeUInt16LE(format.secondsToCode(duration), format.DURATION);
  bytes[format.BRIGHTNESS] = Math.round(look[0]);
  bytes[format.CONTRAST] = format.sizeToByte(contrast);
  return format.hashText(bytes);
}
