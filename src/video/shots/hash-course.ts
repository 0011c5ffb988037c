// Whether two moving shots change in the same way at the same moments, which two shots of one studio do not.
import * as format from './hash-format.js';
import type { Hash } from './hash-list.js';

const { CHANNELS, SAMPLES } = format;

/** How far two looks may be apart: from encoding, and from the share that is trimmed off. */
const LOOK = { noise: 0.1, perTrim: 0.5 };
/** How far two courses may be apart: the less there is to compare, the likelier a chance likeness. */
const COURSE = { perSecond: 0.12, most: 0.25 };
/** How far two paths may be apart, for each direction that they really use. */
const PATH_PER_DIRECTION = 0.03;
/** Courses this far apart at one shift cannot agree within a sample of it. */
const UNRELATED = 0.8;
/** A course's noise: the encoder's in grey levels, and its own rounding as a share of the swing. */
const NOISE = { levels: 0.02, rounding: 0.2 };
/** Two shots do not agree just because nothing happens where they overlap. */
const LEAST_VOTES = 2;
/** How far the stored swings of copies differ: 8 times, since a trim may take the largest change. */
const MOST_SWING = 48;

/** The seconds by which each end may differ, and those that must be shared, for the longer shot's length. */
const mostTrim = (seconds: number): number => Math.max(0.25 * seconds, 1.1);
const leastOverlap = (seconds: number): number => Math.max(0.55 * seconds, Math.min(0.72 * seconds, 1.2));

export const isSimilarLength = (a: number, b: number): boolean => Math.min(a, b) >= leastOverlap(Math.max(a, b));

const [longCourse, shortCourse, spare] = [0, 1, 2].map(() => new Float32Array(SAMPLES * CHANNELS));

/** Whether they agree under some trim. `look` is the distance between their mean pictures. */
export function isSameCourse(long: Hash, short: Hash, look: number): boolean {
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
    const shared = overlap / longSeconds;
    // Only footage that one of them lacks can explain another mean picture.
    if (look > LOOK.noise + LOOK.perTrim * (1 - shared)) continue;
    const limit = Math.min(COURSE.most, COURSE.perSecond * overlap);
    // The shorter one's samples that lie within the longer one's.
    const [offset, pace] = [shift / longStep + shortStep / longStep / 2 - 0.5, shortStep / longStep];
    const from = Math.max(0, Math.ceil((-0.25 - offset) / pace));
    const to = Math.min(SAMPLES, Math.floor((SAMPLES - 0.75 - offset) / pace) + 1);
    const distance = courseDistance(offset, pace, from, to, lag, noise, limit);
    if (distance <= limit) {
      // An encoder's drift bends the path. It is forgiven where chance is unlikely on other grounds.
      const isUnlikely = distance <= limit / 4 || (shared > 0.97 && overlap > 1.8);
      const most = PATH_PER_DIRECTION * directions(from, to, lag) * shared * (isUnlikely ? 2 : 1);
      if (pathDistance(from, to) <= most) return true;
    }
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
 * It stops once that must exceed `limit`. If not, it leaves the longer course in `spare`, in step with the shorter.
 * Each moment above the noise has one vote, so that a shared caption that flies in does not outvote the rest.
 */
function courseDistance(
  offset: number,
  pace: number,
  from: number,
  to: number,
  lag: number,
  noise: number,
  limit: number,
): number {
  let against = 0;
  let votes = 0;
  for (let s = from; s < to; s++) {
    const place = offset + s * pace;
    const k = Math.min(SAMPLES - 2, place | 0);
    for (let c = 0; c < CHANNELS; c++) {
      const before = longCourse[k * CHANNELS + c];
      spare[s * CHANNELS + c] = before + (place - k) * (longCourse[(k + 1) * CHANNELS + c] - before);
    }
    if (s < from + lag) continue;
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
    if (against > limit * (votes + to - 1 - s)) break;
  }
  return votes >= LEAST_VOTES ? against / votes : UNRELATED;
}

/** The same share for the channels themselves, less their means. Chance seldom repeats the way as well as the steps. */
function pathDistance(from: number, to: number): number {
  let difference = 0;
  let energy = 0;
  for (let c = 0; c < CHANNELS; c++) {
    let [longSum, shortSum] = [0, 0];
    for (let i = from * CHANNELS + c; i < to * CHANNELS; i += CHANNELS) {
      longSum += spare[i];
      shortSum += shortCourse[i];
      difference += (spare[i] - shortCourse[i]) ** 2;
      energy += spare[i] ** 2 + shortCourse[i] ** 2;
    }
    difference -= (longSum - shortSum) ** 2 / (to - from);
    energy -= (longSum ** 2 + shortSum ** 2) / (to - from);
  }
  return difference / energy;
}

/** In how many independent directions the picture changes, from 1 to CHANNELS. A swaying head has 1 or 2. */
function directions(from: number, to: number, lag: number): number {
  const back = lag * CHANNELS;
  const change = (i: number): number => spare[i] - spare[i - back] + shortCourse[i] - shortCourse[i - back];
  let trace = 0;
  let squares = 0;
  for (let a = 0; a < CHANNELS; a++) {
    for (let b = 0; b <= a; b++) {
      let sum = 0;
      for (let i = from * CHANNELS + back; i < to * CHANNELS; i += CHANNELS) sum += change(i + a) * change(i + b);
      if (a === b) trace += sum;
      squares += (a === b ? 1 : 2) * sum * sum;
    }
  }
  return (trace * trace) / squares;
}
