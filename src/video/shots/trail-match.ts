// Whether two trails share a stretch: they must look alike, and change alike, moment after moment.
import { sizeToByte } from './hash-format.js';
import { countBits } from './hash-match.js';
import { MOMENT } from './trail.js';

/** The moments from `from` to `to` of `view`, which are one shot's. */
export interface Trail {
  view: DataView;
  from: number;
  to: number;
}

/** How many of their 64 bits the looks of copies differ in: at one moment, on average, and on average at rest. */
const LOOK = { most: 16, mean: 12, resting: 4 };
/** A picture that sets fewer bits is blank. */
const FEWEST_BITS = 8;
/** A change under `quiet` may be an encoder's noise, and one under `none` is. */
const SIZE = { quiet: sizeToByte(0.5), none: sizeToByte(0.125) };
/** The shortest stretch, in moments, is 1.8 s. All of a shorter shot will do, down to 1.2 s. */
const STRETCH = { least: 6, whole: 3, most: 12 };
/** How far the changes may be apart on average, by the number of moments: the fewer, the likelier a chance likeness. */
const MOST_APART = [-1, -1, -1, 11, 12.5, 14, 16, 16, 16.5, 16.5, 17, 17, 17];

export const wordOf = (view: DataView, moment: number, field: number): number =>
  view.getInt32(moment * MOMENT.bytes + field, true);
const sizeOf = (view: DataView, moment: number): number => view.getUint8(moment * MOMENT.bytes + MOMENT.size);

const distance = (a: DataView, i: number, b: DataView, j: number, field: number): number =>
  countBits(wordOf(a, i, field) ^ wordOf(b, j, field)) + countBits(wordOf(a, i, field + 4) ^ wordOf(b, j, field + 4));

export const isBlank = (view: DataView, moment: number): boolean =>
  countBits(wordOf(view, moment, MOMENT.look)) + countBits(wordOf(view, moment, MOMENT.look + 4)) < FEWEST_BITS;

export const isQuiet = (view: DataView, moment: number): boolean => sizeOf(view, moment) < SIZE.quiet;

/** A quick test of one moment, which spares most comparisons. */
export const mayShare = (a: DataView, i: number, b: DataView, j: number): boolean =>
  distance(a, i, b, j, MOMENT.look) <= LOOK.most &&
  (distance(a, i, b, j, MOMENT.change) <= 20 || isQuiet(a, i) || isQuiet(b, j));

/** For the moments up to each place: the sums of their distances, how many change, and how many are quiet. */
const [looks, changes, votes, quiet] = [0, 1, 2, 3].map(() => new Float64Array(2 * STRETCH.most));

/**
 * What is shared around moment `i` of `a`, if that is moment `j` of `b`. A rest says less than a motion does, since
 * all the shots of a fixed camera may have it.
 */
export function sharedAround(a: Trail, i: number, b: Trail, j: number): 'motion' | 'rest' | undefined {
  const back = Math.min(STRETCH.most - 1, i - a.from, j - b.from);
  const count = back + Math.min(STRETCH.most, a.to - i, b.to - j);
  const shortest = Math.max(STRETCH.whole, Math.min(STRETCH.least, a.to - a.from - 1, b.to - b.from - 1));
  // A shot has no cut, so copies agree for as long as both go on. A gesture that is repeated does not.
  const least = Math.max(shortest, Math.min(STRETCH.most, count - 1));
  for (let k = 0; k < count; k++) {
    const [x, y] = [i - back + k, j - back + k];
    const [own, other] = [sizeOf(a.view, x), sizeOf(b.view, y)];
    const apart = distance(a.view, x, b.view, y, MOMENT.change) + Math.abs(own - other) / 2;
    const size = Math.max(own, other);
    const isVote = size >= SIZE.quiet || (size >= SIZE.none && apart <= MOST_APART[STRETCH.most]);
    looks[k + 1] = looks[k] + distance(a.view, x, b.view, y, MOMENT.look);
    changes[k + 1] = changes[k] + (isVote ? apart : 0);
    votes[k + 1] = votes[k] + Number(isVote);
    quiet[k + 1] = quiet[k] + Number(Math.min(own, other) < SIZE.quiet);
  }
  let shared: 'rest' | undefined;
  for (let from = 0; from <= back; from++) {
    for (let to = Math.max(from + least, back + 1); to <= Math.min(count, from + STRETCH.most); to++) {
      const look = (looks[to] - looks[from]) / (to - from);
      const voted = votes[to] - votes[from];
      if (look <= LOOK.mean && voted > 0 && changes[to] - changes[from] <= voted * MOST_APART[voted]) return 'motion';
      if (look <= LOOK.resting && quiet[to] - quiet[from] === to - from) shared = 'rest';
    }
  }
  return shared;
}
