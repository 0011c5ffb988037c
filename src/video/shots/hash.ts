// A shot's hash: the look of its mean picture, and the course of its changes. `hash-match.ts` compares two.
import type { Size } from '../../image/geometry.js';
import * as format from './hash-format.js';
import { cosines, FramePool, POOL_LIMIT, reducer, spots, termsByFrequency } from './hash-pictures.js';
import type { Rectangle } from './shot.js';

const { CHANNELS, SAMPLES, signOf } = format;

/** Frames are pooled for at least this long, since reducing a picture costs more than adding one. */
const POOL_SECONDS = 0.11;
/** Time is counted in ticks, this many to a pool. */
const POOL_TICKS = 64;
/** A term's bit is set only beyond this many grey levels, so that empty frequencies give no random bits. */
const FAINT = 0.01;
/** A card whose cells are this many grey levels apart has a mark on it, however small, and is not flat. */
const MARK = 8;

/** A slide show changes in at most this many pools. A step under this share of the largest is no change. */
const SLIDES = { changes: 4, rest: 0.05 };

const COURSE_SPOTS = { width: 8, height: 7 };
const SPOT_COUNT = COURSE_SPOTS.width * COURSE_SPOTS.height;
/** Each channel adds half of the spots and takes away the rest: it sees a change anywhere, but no flicker. */
const MIX = Array.from({ length: CHANNELS }, (_, channel) => {
  const ranks = Array.from({ length: SPOT_COUNT }, (_, spot) => format.scramble(channel * SPOT_COUNT + spot));
  const median = ranks.toSorted((a, b) => a - b)[SPOT_COUNT / 2];
  return Float64Array.from(ranks, (rank) => (rank < median ? 1 : -1) / SPOT_COUNT);
});

const BY_FREQUENCY = termsByFrequency(40);
const LOOK_TERMS = BY_FREQUENCY.slice(0, 8 * format.LOOK_BYTES);
const STILL_TERMS = [
  ...LOOK_TERMS,
  ...Array.from({ length: 8 * format.DETAIL_BYTES }, (_, i) => BY_FREQUENCY[LOOK_TERMS.length + 3 * i]),
];

/**
 * The hash of the shot from `start` to `end` seconds. `frames` are all of its frames in order, each a whole picture of
 * `grid` cells, and may share one buffer. `colour` is Cb above Cr, each a quarter of the grid each way.
 * `window` is the part inside the bars, in cells.
 */
export function hashShot(
  frames: Iterable<{ seconds: number; luma: Uint8Array; colour?: Uint8Array }>,
  grid: Size,
  window: Rectangle,
  start: number,
  end: number,
): string {
  const duration = Math.max(end - start, 0.001);
  const tick = Math.min(duration, Math.max(POOL_SECONDS, duration / SAMPLES / 2)) / POOL_TICKS;
  const pool = new FramePool(grid);
  const course = new Course(duration);
  const toSpots = reducer(spots, COURSE_SPOTS, grid, window);
  let now = 0;
  const drain = (): void => course.add((now - pool.weight) * tick, now * tick, toSpots(pool.drain()));
  const showUntil = (seconds: number): void => {
    for (const until = Math.round(Math.min(seconds, duration) / tick); now < until;) {
      const ticks = Math.min(until - now, POOL_LIMIT - pool.weight);
      pool.addHeld(ticks);
      now += ticks;
      if (pool.weight >= POOL_TICKS) drain();
    }
  };
  let tint: number[] | undefined;
  for (const { seconds, luma, colour } of frames) {
    if (tint) showUntil(seconds - start);
    else tint = colour ? middleColour(colour, grid) : [];
    pool.hold(luma);
  }
  showUntil(duration);
  if (pool.weight > 0) drain();

  const bytes = Buffer.alloc(format.MOST_BYTES);
  const { mean, variance } = pool.moments();
  const { range, noise } = extremesOf(mean, variance, grid, window);
  // An encoder's noise is up to 5 grey levels, and less in a dim picture. A small speaker in a wide shot has cells of
  // 12 and more, given two seconds to move.
  const isStill = noise < Math.max(1.5, Math.min(7, 4 * duration, range / 25));
  writeLook(bytes, isStill ? STILL_TERMS : LOOK_TERMS, mean, grid, window);
  if (range > MARK) bytes[format.CONTRAST] = Math.max(bytes[format.CONTRAST], format.FLAT);
  if (!isStill) {
    course.write(bytes);
    if (course.isSlideShow()) writeFine(bytes, mean, grid, window);
  } else if (bytes[format.CONTRAST] >= format.FLAT) {
    writeThumbnail(bytes, mean, grid, window);
    writeFine(bytes, mean, grid, window);
  } else bytes.fill(0, 0, format.DURATION).set(tint ?? [], format.COLOUR);
  bytes.writeUInt16LE(format.secondsToCode(duration), format.DURATION);
  return format.hashText(bytes.subarray(0, format.lengthOf(bytes)));
}

function middleColour(colour: Uint8Array, grid: Size): number[] {
  const middle = (grid.height >> 3) * (grid.width >> 2) + (grid.width >> 3);
  return [colour[middle], colour[colour.length / 2 + middle]];
}

/** In grey levels: how far apart the cells of the mean picture are, and the most that a cell varies. */
function extremesOf(
  mean: Float64Array,
  variance: Float64Array,
  grid: Size,
  window: Rectangle,
): { range: number; noise: number } {
  let [darkest, brightest, most] = [255, 0, 0];
  const right = Math.min(grid.width, window.x + window.width);
  const bottom = Math.min(grid.height, window.y + window.height);
  for (let y = Math.max(0, Math.ceil(window.y)); y + 1 <= bottom; y++) {
    for (let x = Math.max(0, Math.ceil(window.x)); x + 1 <= right; x++) {
      darkest = Math.min(darkest, mean[y * grid.width + x]);
      brightest = Math.max(brightest, mean[y * grid.width + x]);
      most = Math.max(most, variance[y * grid.width + x]);
    }
  }
  return { range: brightest - darkest, noise: Math.sqrt(most) };
}

function writeLook(bytes: Buffer, terms: typeof LOOK_TERMS, mean: Float64Array, grid: Size, window: Rectangle): void {
  const waves = 1 + Math.max(...terms.map(({ u, v }) => Math.max(u, v)));
  const spectrum = reducer(cosines, { width: waves, height: waves }, grid, window)(mean);
  let energy = 0;
  terms.forEach(({ u, v }, i) => {
    const term = spectrum[v * waves + u];
    if (i < LOOK_TERMS.length) energy += term * term;
    if (term * signOf(i) > FAINT) bytes[i >> 3] |= 1 << (i & 7);
  });
  bytes[format.BRIGHTNESS] = Math.round(spectrum[0]);
  bytes[format.CONTRAST] = format.sizeToByte(Math.sqrt(energy));
}

/** The spots less their average, in a unit that is in step with the contrast, which hides a change of range. */
function thumbnailOf(size: Size, mean: Float64Array, grid: Size, window: Rectangle): Float64Array {
  const levels = reducer(spots, size, grid, window)(mean);
  const average = levels.reduce((sum, level) => sum + level) / levels.length;
  const spread = Math.sqrt(levels.reduce((sum, level) => sum + (level - average) ** 2, 0) / levels.length);
  return levels.map((level) => (level - average) / Math.max(0.5, spread / 60));
}

function writeFine(bytes: Buffer, mean: Float64Array, grid: Size, window: Rectangle): void {
  bytes[format.HAS_FINE] = 1;
  thumbnailOf(format.FINE_SIZE, mean, grid, window).forEach((level, i) => {
    bytes[format.FINE + i] = Math.round(format.FINE_STEPS * level) & 255;
  });
}

function writeThumbnail(bytes: Buffer, mean: Float64Array, grid: Size, window: Rectangle): void {
  thumbnailOf(format.THUMBNAIL_SIZE, mean, grid, window).forEach((level, i) =>
    setNibble(bytes, format.THUMBNAIL, i, Math.round(level)),
  );
  bytes[format.FRAMING] = [window.x, window.y, window.width, window.height].reduce(
    (sum, cells) => format.scramble(sum + Math.round(8 * cells)),
    0,
  );
}

function setNibble(bytes: Buffer, offset: number, index: number, value: number): void {
  bytes[offset + (index >> 1)] |= (value & 15) << (4 * (index & 1));
}

/** The channels, averaged around each of the even steps through a shot. */
class Course {
  private readonly sums = new Float64Array(SAMPLES * CHANNELS);
  private readonly weights = new Float64Array(SAMPLES);
  private readonly channels = new Float64Array(CHANNELS);
  /** How far the channels moved from each pool to the next. */
  private readonly steps: number[] = [];

  constructor(private readonly duration: number) {}

  /** Adds the spots that were shown between two times. */
  add(from: number, to: number, levels: Float64Array): void {
    const { sums, weights, channels, duration } = this;
    let step = 0;
    for (let c = 0; c < CHANNELS; c++) {
      let sum = 0;
      for (let i = 0; i < SPOT_COUNT; i++) sum += MIX[c][i] * levels[i];
      step += Math.abs(sum - channels[c]);
      channels[c] = sum;
    }
    if (from > 0) this.steps.push(step);
    const blur = format.blurOf(duration);
    for (let s = 0; s < SAMPLES; s++) {
      const middle = ((s + 0.5) * duration) / SAMPLES;
      if (middle < from - 8 * blur || middle > to + 8 * blur) continue;
      const weight = 1 / (1 + Math.exp((middle - to) / blur)) - 1 / (1 + Math.exp((middle - from) / blur));
      weights[s] += weight;
      for (let c = 0; c < CHANNELS; c++) sums[s * CHANNELS + c] += weight * channels[c];
    }
  }

  /** Whether it stands still but for a change or two. Such a course says too little: page 15 turns as page 25 does. */
  isSlideShow(): boolean {
    const least = SLIDES.rest * Math.max(...this.steps);
    const changes = this.steps.filter((step) => step > least).length;
    return changes > 0 && changes <= Math.min(SLIDES.changes, this.steps.length / 4);
  }

  write(bytes: Buffer): void {
    const values = this.sums.map((sum, i) => sum / this.weights[Math.floor(i / CHANNELS)]);
    for (let c = 0; c < CHANNELS; c++) {
      let sum = 0;
      for (let i = c; i < values.length; i += CHANNELS) sum += values[i];
      for (let i = c; i < values.length; i += CHANNELS) values[i] -= sum / SAMPLES;
    }
    bytes[format.SWING] = format.sizeToByte(values.reduce((most, value) => Math.max(most, Math.abs(value)), 0));
    const swing = format.byteToSize(bytes[format.SWING]);
    values.forEach((value, i) => {
      let code = 0;
      while (code < 15 && 2 * value > swing * (format.LEVELS[code] + format.LEVELS[code + 1])) code++;
      setNibble(bytes, format.COURSE, i, code);
    });
  }
}
