// Whether two hashes are of the same footage. A false match drops someone's data, so doubt means no.
import * as format from './hash-format.js';
import type { Hash } from './hash-list.js';

const { CHANNELS, SAMPLES } = format;

/** How far two looks may be apart: from encoding, from the share that is trimmed off, and in all. */
const LOOK = { noise: 0.1, perTrim: 0.5, most: 0.28 };
/** How far two courses may be apart: the less there is to compare, the likelier a chance likeness. */
const COURSE = { perSecond: 0.1, most: 0.25 };
/** Courses this far apart at one shift cannot agree within a sample of it. */
const UNRELATED = 0.8;
/** A course's noise: the encoder's in grey levels, and its own rounding as a share of the swing. */
const NOISE = { levels: 0.02, rounding: 0.2 };
/** How far copies differ in grey levels, and in contrast and swing as they are stored: 1.5 and 8 times. */
const MOST_BRIGHTER = 28;
const MOST_CONTRAST = 10;
const MOST_SWING = 48;
/** Two shots do not agree just because nothing happens where they overlap. */
const LEAST_VOTES = 2;
/** Under this contrast, in grey levels, a still is one flat colour. */
const FLAT = format.sizeToByte(0.5);

export const isFlat = (hash: Hash): boolean => hash.isStill && hash.byte(format.CONTRAST) < FLAT;

export function isSameShot(a: Hash, b: Hash): boolean {
  if (a.isStill !== b.isStill) return false;
  if (Math.abs(a.byte(format.BRIGHTNESS) - b.byte(format.BRIGHTNESS)) > MOST_BRIGHTER) return false;
  if (isFlat(a) || isFlat(b)) return isSameBlank(a, b) && isSimilarLength(a.seconds, b.seconds);
  if (Math.abs(a.byte(format.CONTRAST) - b.byte(format.CONTRAST)) > MOST_CONTRAST) return false;
  const look = bitDistance(a, b, 0, format.LOOK_BYTES);
  if (look > LOOK.most || !isSimilarLength(a.seconds, b.seconds)) return false;
  if (look === 0 && bitDistance(a, b, format.COURSE, format.DURATION - format.COURSE) === 0) return true;
  if (a.isStill) return isSameStill(a, b, look);
  return a.seconds >= b.seconds ? isSameCourse(a, b, look) : isSameCourse(b, a, look);
}

/** The seconds by which each end may differ, and those that must be shared, for the longer shot's length. */
const mostTrim = (seconds: number): number => Math.max(0.25 * seconds, 1.1);
const leastOverlap = (seconds: number): number => Math.max(0.55 * seconds, Math.min(0.72 * seconds, 1.2));

const isSimilarLength = (a: number, b: number): boolean => Math.min(a, b) >= leastOverlap(Math.max(a, b));

/** The hash knows no colour, and red is as bright as green: only black and white are known from their brightness. */
function isSameBlank(a: Hash, b: Hash): boolean {
  const [x, y] = [a.byte(format.BRIGHTNESS), b.byte(format.BRIGHTNESS)];
  return isFlat(a) && isFlat(b) && (Math.max(x, y) <= 3 || Math.min(x, y) >= 252);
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
  return differing / Math.max(1, differing + 2 * shared);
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

const [longCourse, shortCourse, spare] = [0, 1, 2].map(() => new Float32Array(SAMPLES * CHANNELS));

/** Whether some trim makes the two change in the same way at the same moments. One studio's shots do not. */
function isSameCourse(long: Hash, short: Hash, look: number): boolean {
  const [longSeconds, shortSeconds] = [long.seconds, short.seconds];
  const [longStep, shortStep] = [longSeconds / SAMPLES, shortSeconds / SAMPLES];
  if (Math.abs(long.byte(format.SWING) - short.byte(format.SWING)) > MOST_SWING) return false;
  const swing = format.byteToSize(Math.min(long.byte(format.SWING), short.byte(format.SWING)));
  long.readCourse(longCourse);
  short.readCourse(spare);
  // The longer one was averaged over more time. A logistic curve's variance is 3.3 times its width squared.
  const lacking = (3.3 * (format.blurOf(longSeconds) ** 2 - format.blurOf(shortSeconds) ** 2)) / shortStep ** 2;
  smooth(spare, Math.min(1 / 3, lacking / 2 + 0.05), shortCourse);
  const lag = Math.max(3, Math.min(6, Math.round(0.16 / shortStep)));
  const noise = 2 * CHANNELS * (NOISE.levels ** 2 + (NOISE.rounding * swing) ** 2);

  // `shift` is where the shorter one starts, in the longer one's seconds.
  const beyond = Math.min(mostTrim(longSeconds), shortSeconds - leastOverlap(longSeconds));
  const spread = longSeconds - shortSeconds;
  const first = Math.max(-beyond, spread - mostTrim(longSeconds));
  const last = Math.min(mostTrim(longSeconds), spread + beyond);
  const stride = Math.max(longStep / 3, 0.02);
  for (let shift = stride * Math.ceil(first / stride); shift <= last; shift += stride) {
    const overlap = Math.min(longSeconds, shift + shortSeconds) - Math.max(0, shift);
    // Only footage that one of them lacks can explain another mean picture.
    if (look > LOOK.noise + LOOK.perTrim * (1 - overlap / longSeconds)) continue;
    const limit = Math.min(COURSE.most, COURSE.perSecond * overlap);
    const distance = courseDistance(shift / longStep, shortStep / longStep, lag, noise, limit);
    if (distance <= limit) return true;
    if (distance > UNRELATED) shift += 2 * stride;
  }
  return false;
}

function smooth(course: Float32Array, side: number, into: Float32Array): void {
  for (let i = 0; i < course.length; i++) {
    const before = course[i < CHANNELS ? i : i - CHANNELS];
    const after = course[i + CHANNELS < course.length ? i + CHANNELS : i];
    into[i] = (1 - 2 * side) * course[i] + side * (before + after);
  }
}

/**
 * The share of their energy by which the changes over `lag` samples differ: 0 for copies, and about 1 for strangers.
 * It stops once that must exceed `limit`.
 * Each moment above the noise has one vote, so that a shared caption that flies in does not outvote the rest.
 */
function courseDistance(offset: number, pace: number, lag: number, noise: number, limit: number): number {
  let against = 0;
  let votes = 0;
  for (let s = 0, count = 0; s < SAMPLES; s++) {
    const place = offset + (s + 0.5) * pace - 0.5;
    if (place < -0.25 || place > SAMPLES - 0.75) continue;
    const k = Math.min(SAMPLES - 2, place | 0);
    for (let c = 0; c < CHANNELS; c++) {
      const before = longCourse[k * CHANNELS + c];
      spare[s * CHANNELS + c] = before + (place - k) * (longCourse[(k + 1) * CHANNELS + c] - before);
    }
    if (count++ < lag) continue;
    let difference = 0;
    let energy = 0;
    for (let i = s * CHANNELS; i < (s + 1) * CHANNELS; i++) {
      const x = spare[i] - spare[i - lag * CHANNELS];
      const y = shortCourse[i] - shortCourse[i - lag * CHANNELS];
      difference += (x - y) * (x - y);
      energy += x * x + y * y;
    }
    against += difference / (energy + noise);
    votes += energy / (energy + noise);
    if (against > limit * (votes + SAMPLES - 1 - s)) break;
  }
  return votes >= LEAST_VOTES ? against / votes : UNRELATED;
}
