// Whether two hashes are of the same footage. A false match drops someone's data, so doubt means no.
import { isSameCourse, isSimilarLength } from './hash-course.js';
import * as format from './hash-format.js';
import type { Hash } from './hash-list.js';

/** How far two looks may be apart, whatever the trim. */
const FARTHEST_LOOK = 0.28;
/** How far copies differ in grey levels, and in contrast as it is stored: 1.5 times. */
const MOST_BRIGHTER = 28;
const MOST_CONTRAST = 10;
/** A smooth picture sets few bits, and one of them may be noise. */
const FEWEST_BITS = 64;

export const isFlat = (hash: Hash): boolean => hash.isStill && hash.byte(format.CONTRAST) < format.FLAT;

export function isSameShot(a: Hash, b: Hash): boolean {
  if (a.isStill !== b.isStill) return false;
  if (Math.abs(a.byte(format.BRIGHTNESS) - b.byte(format.BRIGHTNESS)) > MOST_BRIGHTER) return false;
  if (isFlat(a) || isFlat(b)) return isSameBlank(a, b) && isSimilarLength(a.seconds, b.seconds);
  if (Math.abs(a.byte(format.CONTRAST) - b.byte(format.CONTRAST)) > MOST_CONTRAST) return false;
  const look = bitDistance(a, b, 0, format.LOOK_BYTES);
  if (look > FARTHEST_LOOK || !isSimilarLength(a.seconds, b.seconds)) return false;
  if (a.byte(format.HAS_FINE) && b.byte(format.HAS_FINE) && hasOwnMark(a, b)) return false;
  if (a.isStill) return isSameStill(a, b, look);
  if (look === 0 && bitDistance(a, b, format.COURSE, format.DURATION - format.COURSE) === 0) return true;
  return a.seconds >= b.seconds ? isSameCourse(a, b, look) : isSameCourse(b, a, look);
}

/** How far the detail of a small copy is from its original's. */
const SCALED_DETAIL = 0.14;

/**
 * Whether two shots that look alike while nothing moves are the same footage: one must be a still, and two the same
 * one. It allows more than `isSameStill`, since a miss leaves test footage in training data.
 */
export function isSameRest(a: Hash, b: Hash): boolean {
  if (isFlat(a) || isFlat(b)) return false;
  if (!a.isStill || !b.isStill) return a.isStill || b.isStill;
  const mostDetail = a.byte(format.FRAMING) === b.byte(format.FRAMING) ? SCALED_DETAIL : OTHER_FRAMING.detail;
  return (
    bitDistance(a, b, 0, format.LOOK_BYTES) <= OTHER_FRAMING.look &&
    bitDistance(a, b, format.DETAIL, format.DETAIL_BYTES) <= mostDetail &&
    !hasOwnMark(a, b)
  );
}

/** Red is as bright as green, so only black and white are known from their brightness alone. */
function isSameBlank(a: Hash, b: Hash): boolean {
  if (!isFlat(a) || !isFlat(b)) return false;
  const [x, y] = [a.byte(format.BRIGHTNESS), b.byte(format.BRIGHTNESS)];
  if (Math.max(x, y) <= 3 || Math.min(x, y) >= 252) return true;
  const isClose = (offset: number): boolean => Math.abs(a.byte(offset) - b.byte(offset)) <= 2;
  return a.word(format.COLOUR) !== 0 && [format.BRIGHTNESS, format.COLOUR, format.COLOUR + 1].every(isClose);
}

export function countBits(word: number): number {
  let sums = word - ((word >>> 1) & 0x55555555);
  sums = (sums & 0x33333333) + ((sums >>> 2) & 0x33333333);
  return Math.imul((sums + (sums >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/** The share of the set bits that only one has, so that two pictures gain nothing by both being empty. */
function bitDistance(a: Hash, b: Hash, from: number, bytes: number): number {
  let differing = 0;
  let shared = 0;
  for (let offset = from; offset < from + bytes; offset += 4) {
    differing += countBits(a.word(offset) ^ b.word(offset));
    shared += countBits(a.word(offset) & b.word(offset));
  }
  return differing / Math.max(FEWEST_BITS, differing + 2 * shared);
}

/** Slides of one deck share their framing, and can be told apart finely. Other bars move a picture on the grid. */
const SAME_FRAMING = { look: 0.06, detail: 0.06, spot: 3 };
const OTHER_FRAMING = { look: 0.09, detail: 0.28, spot: 4 };

function isSameStill(a: Hash, b: Hash, look: number): boolean {
  const most = a.byte(format.FRAMING) === b.byte(format.FRAMING) ? SAME_FRAMING : OTHER_FRAMING;
  if (look > most.look || bitDistance(a, b, format.DETAIL, format.DETAIL_BYTES) > most.detail) return false;
  for (let i = 0; i < format.THUMBNAIL_SIZE.width * format.THUMBNAIL_SIZE.height; i++) {
    const offset = format.THUMBNAIL + (i >> 1);
    const shift = 4 * (i & 1);
    const apart = ((a.byte(offset) >> shift) - (b.byte(offset) >> shift)) & 15;
    if (Math.min(apart, 16 - apart) > most.spot) return false;
  }
  return true;
}

/** An encoder's noise lies all over a picture. What stands far above all but a few spots is a word or a digit. */
const MARK = { spots: 16, timesNoise: 3, rounding: 1 };
const gaps = new Uint8Array(format.FINE_BYTES);

function hasOwnMark(a: Hash, b: Hash): boolean {
  let largest = 0;
  for (let i = 0; i < gaps.length; i++) {
    gaps[i] = Math.abs(((a.byte(format.FINE + i) - b.byte(format.FINE + i)) << 24) >> 24);
    largest = Math.max(largest, gaps[i]);
  }
  const noise = (largest - MARK.rounding) / MARK.timesNoise;
  return noise > 0 && gaps.reduce((count, gap) => count + Number(gap > noise), 0) <= MARK.spots;
}
