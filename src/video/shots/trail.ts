// A shot's trail: how it looks and changes at each step of a fixed length, so that any part of it can be found.
// Tables keep trails, so any change to what the bytes mean needs a new VERSION.
import type { Size } from '../../image/geometry.js';
import { signOf, sizeToByte } from './hash-format.js';
import { cosines, FramePool, reducer, spots, termsByFrequency } from './hash-pictures.js';
import type { Rectangle } from './shot.js';

const VERSION = 'A';
/** It parts a hash from the trail that follows it in the same cell. */
const SEPARATOR = '.';
/** The most that a spreadsheet takes in a cell. A shot of 280 s fits. */
const CELL_CHARACTERS = 32_767;
export const CELL_SECONDS = 280;

export const STEP_SECONDS = 0.2;
const STEP_TICKS = 64;
/** A moment covers this many steps. It has a bit for each term of their sum, one for each of their change, and that one's size. */
const MOMENT_STEPS = 4;
export const MOMENT = { look: 0, change: 8, size: 16, bytes: 17 };

const THUMBNAIL = { width: 16, height: 12 };
const WAVES = 10;
const TERMS = termsByFrequency(WAVES)
  .slice(0, 64)
  .map(({ u, v }) => v * WAVES + u);
const toSpectrum = reducer(cosines, { width: WAVES, height: WAVES }, THUMBNAIL, { x: 0, y: 0, ...THUMBNAIL });
/** A look's bit is set only beyond this many grey levels, so that empty frequencies give no random bits. */
const FAINT = 0.04;

/** What follows the hash of a shot. It takes what `hashShot` does. */
export function trailOf(
  frames: Iterable<{ seconds: number; luma: Uint8Array }>,
  grid: Size,
  window: Rectangle,
  start: number,
  end: number,
): string {
  const ticksUntil = (seconds: number): number =>
    Math.round(((Math.min(seconds, end) - start) / STEP_SECONDS) * STEP_TICKS);
  const moments = Math.floor(ticksUntil(end) / STEP_TICKS) - MOMENT_STEPS + 1;
  if (moments <= 0) return SEPARATOR + VERSION;
  const bytes = Buffer.alloc(moments * MOMENT.bytes);
  const pool = new FramePool(grid);
  const toSpots = reducer(spots, THUMBNAIL, grid, window);
  const steps = Array.from({ length: MOMENT_STEPS }, () => new Float64Array(WAVES ** 2));
  let now = 0;
  const showUntil = (until: number): void => {
    while (now < until) {
      const ticks = Math.min(until - now, STEP_TICKS - pool.weight);
      pool.addHeld(ticks);
      now += ticks;
      if (pool.weight < STEP_TICKS) return;
      steps.push(steps.shift()!);
      steps.at(-1)!.set(toSpectrum(toSpots(pool.drain())));
      const moment = now / STEP_TICKS - MOMENT_STEPS;
      if (moment >= 0) writeMoment(steps, bytes, moment * MOMENT.bytes);
    }
  };
  let isFirst = true;
  for (const { seconds, luma } of frames) {
    if (!isFirst) showUntil(ticksUntil(seconds));
    isFirst = false;
    pool.hold(luma);
  }
  showUntil(ticksUntil(end));
  return SEPARATOR + VERSION + bytes.toString('base64url');
}

function writeMoment([a, b, c, d]: Float64Array[], bytes: Buffer, at: number): void {
  let energy = 0;
  for (let i = 0; i < TERMS.length; i++) {
    const term = TERMS[i];
    const [before, after] = [a[term] + b[term], c[term] + d[term]];
    if ((before + after) * signOf(i) > FAINT) bytes[at + MOMENT.look + (i >> 3)] |= 1 << (i & 7);
    if (after > before) bytes[at + MOMENT.change + (i >> 3)] |= 1 << (i & 7);
    energy += (after - before) ** 2;
  }
  bytes[at + MOMENT.size] = sizeToByte(Math.sqrt(energy) / 2);
}

export const withoutTrail = (text: string): string => text.split(SEPARATOR, 1)[0];

/** A trail that is too long for a cell is left out whole, so that no reader takes a part for all of it. */
export const fitToCell = (text: string): string => (text.length > CELL_CHARACTERS ? withoutTrail(text) : text);

const SHAPE = new RegExp(`^${VERSION}[\\w-]*$`);

/** The moments of the trail after a hash, if it has one. */
export function parseTrail(text: string): Buffer | undefined {
  const from = text.indexOf(SEPARATOR) + 1;
  if (from === 0) return undefined;
  const bytes = Buffer.from(text.slice(from + 1), 'base64url');
  if (SHAPE.test(text.slice(from)) && bytes.length % MOMENT.bytes === 0) return bytes;
  throw new Error('its hash is cut short, or from a newer shardmill: make the table again with this one');
}
