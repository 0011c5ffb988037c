// Dissolves. Two pictures that are blended half and half have half their texture, however they move, so the texture
// of a dissolve dips along a known curve. Blur makes dips too, so the pictures must also be seen to blend.
import { newPlane } from '../../image/measures.js';
import { ramp } from './compare.js';
import type { Stretch, Timeline, Transition } from './timeline.js';

const MAX_SECONDS = 4;
/** A frame is looked at if it has at most this share of the texture of two others, equally far before and after it. */
const MAX_DIP = 0.78;
/** How far the logarithm of the texture may be off its curve, for a free fit and for one that is held in place. */
const MAX_MISFITS = [0.35, 0.2];
const REGIONS = { width: 6, height: 4 };
/** Added to each texture, so that the noise of a flat picture makes no dip. */
const FLOOR = 0.5;

/** The last frame before a dissolve, and the first after it. */
type Ends = [before: number, after: number];

/** The logarithm of the texture that a dissolve has at a frame. Any two pictures are a little alike. */
function expectedAt({ textures, sketches: { frames } }: Timeline, [a, b]: Ends, frame: number): number {
  const [from, to, share] = [textures[a], textures[b], (frames[frame] - frames[a]) / (frames[b] - frames[a])];
  return Math.log((1 - share) ** 2 * from + share ** 2 * to + 0.2 * share * (1 - share) * Math.sqrt(from * to) + FLOOR);
}

const observedAt = ({ textures }: Timeline, frame: number): number => Math.log(textures[frame] + FLOOR);

/** How much of the changes of texture from frame to frame a dissolve explains, as a sum of squares. */
function explainedTexture(timeline: Timeline, ends: Ends): number {
  let sum = 0;
  let expected = observedAt(timeline, ends[0]);
  let observed = expected;
  for (let frame = ends[0] + 1; frame <= ends[1]; frame++) {
    const due = -expected + (expected = expectedAt(timeline, ends, frame));
    const seen = -observed + (observed = observedAt(timeline, frame));
    sum += due * (2 * seen - due);
  }
  return sum;
}

/** The dips of texture that have about the shape of a dissolve, the likeliest first. */
function findDips(timeline: Timeline, first: number, last: number): Ends[] {
  const { textures } = timeline;
  const dips: { ends: Ends; likeness: number }[] = [];
  for (let frame = first + 1; frame < last; frame++) {
    const most = Math.min(frame - first, last - frame, timeline.framesIn(MAX_SECONDS / 2, frame));
    for (let half = 1; half <= most; half = half === most ? Infinity : Math.min(most, Math.ceil(1.3 * half))) {
      if (frame % Math.ceil(half / 8) !== 0) continue;
      const dip = (2 * (textures[frame] + FLOOR)) / (textures[frame - half] + textures[frame + half] + 2 * FLOOR);
      if (dip > MAX_DIP || dip < 0.3) continue;
      const ends: Ends = [frame - half, frame + half];
      const likeness = explainedTexture(timeline, ends) * half;
      if (likeness > 0.15) dips.push({ ends, likeness });
    }
  }
  return dips.sort((a, b) => b.likeness - a.likeness).map(({ ends }) => ends);
}

function squaredDistance(a: Uint8Array, b: Uint8Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] - b[i]) ** 2;
  return sum;
}

/** Moves each end to where a dissolve best explains the changes of texture, and of brightness by region. Unless it is free, the dissolve stays about where it was guessed. */
function fitEnds(timeline: Timeline, guess: Ends, { start, end }: Stretch, isFree: boolean): Ends {
  const { sketches, measures } = timeline;
  const margin = Math.max(4, (guess[1] - guess[0]) >> (isFree ? 0 : 2));
  const [from, to] = [Math.max(start, guess[0] - margin), Math.min(end - 1, guess[1] + margin)];
  const logs = Array.from({ length: to + 1 - from }, (_, i) => observedAt(timeline, from + i));
  const regions = logs.map((_, i) => {
    const plane = newPlane(REGIONS);
    measures.averageAreas(sketches.at(from + i).luma, plane);
    return plane.data;
  });
  let [allTexture, allLight] = [1e-4 * logs.length, 4 * logs.length];
  for (let i = 1; i < logs.length; i++) {
    allTexture += (logs[i] - logs[i - 1]) ** 2;
    allLight += squaredDistance(regions[i], regions[i - 1]);
  }
  const misfit = ([a, b]: Ends): number =>
    Math.log(allTexture - explainedTexture(timeline, [a, b])) +
    Math.log(allLight - squaredDistance(regions[a - from], regions[b - from]) / (b - a));
  let [best, least] = [guess, misfit(guess)];
  const middle = (guess[0] + guess[1]) >> 1;
  for (let round = 0; round < 4; round++) {
    const [a, b] = best;
    const [low, high] = isFree ? [a + 2, b - 2] : [middle + 1, middle - 1];
    for (let frame = round % 2 ? low : from; frame <= (round % 2 ? to : high); frame++) {
      const ends: Ends = round % 2 ? [a, frame] : [frame, b];
      const now = misfit(ends);
      if (now < least) [best, least] = [ends, now];
    }
  }
  return best;
}

function isDissolve(timeline: Timeline, [a, b]: Ends, maxMisfit: number, sensitivity: number): boolean {
  const middle = (a + b) >> 1;
  let squares = 0;
  for (let frame = a; frame <= b; frame++)
    squares += (observedAt(timeline, frame) - expectedAt(timeline, [a, b], frame)) ** 2;
  const misfit = Math.sqrt(squares / (b - a)) / sensitivity;
  // Where the pictures move much, few cells are seen to blend. The curve must then fit all the better.
  const shares = [middle, (a + b + 1) >> 1].map((frame) => timeline.shareBetween([a, frame, b], 20, 80));
  const blended = Math.max(...shares) * Math.sqrt(sensitivity);
  const fits = blended > 0.42 && misfit < maxMisfit * (0.23 + 0.77 * ramp(blended, 0.42, 0.62));
  if (!fits || timeline.isRelit([a, middle, b])) return false;
  return timeline.unlikeness(a, b) * sensitivity > 0.55 && !timeline.comesBack({ start: a + 1, end: b });
}

/** Those within a stretch that has no cut and no fade. */
export function findDissolves(timeline: Timeline, { start, end }: Stretch, sensitivity: number): Transition[] {
  const found: Transition[] = [];
  /** By frame: the ends that have been tried around it. */
  const tried = new Map<number, Ends[]>();
  const middleOf = ([a, b]: Ends): number => (a + b) >> 1;
  const wasTried = ([a, b]: Ends): boolean =>
    (tried.get(middleOf([a, b])) ?? []).some(
      ([c, d]) => Math.min(b, d) - Math.max(a, c) > 0.5 * (Math.max(b, d) - Math.min(a, c)),
    );
  for (const guess of findDips(timeline, start, end - 1)) {
    if (wasTried(guess)) continue;
    // A part of the slope of a dissolve that is known may pass for another.
    const holds = ([a, b]: Ends, maxMisfit: number): boolean =>
      found.every((other) => other.end <= a || other.start > b) && isDissolve(timeline, [a, b], maxMisfit, sensitivity);
    // Something else nearby may draw a free fit away.
    const fits = [true, false].map((isFree) => fitEnds(timeline, guess, { start, end }, isFree));
    const ends = fits.find((each, i) => holds(each, MAX_MISFITS[i]));
    if (ends) found.push({ start: ends[0] + 1, end: ends[1] });
    for (const each of [guess, fits[0]])
      for (let frame = each[0]; frame <= each[1]; frame++) tried.set(frame, [...(tried.get(frame) ?? []), each]);
  }
  // The faintest frames of a dissolve are hard to place, so a shot gives up a few more.
  return found
    .map((each) => {
      const margin = Math.ceil((each.end - each.start) / 16);
      return { start: Math.max(start, each.start - margin), end: Math.min(end, each.end + margin) };
    })
    .sort((a, b) => a.start - b.start);
}
