// Divides a video into shots, and the frames between them.
import { findCuts } from './cuts.js';
import { findDissolves } from './dissolves.js';
import { findFades } from './fades.js';
import { FLASH_SECONDS, FLAT, type Stretch, type Timeline, type Transition } from './timeline.js';
import { findWipes } from './wipes.js';

/** What the transitions leave of a stretch. They are in order, and may overlap. */
function between(transitions: readonly Transition[], { start, end }: Stretch): Stretch[] {
  const stretches: Stretch[] = [];
  for (const next of [...transitions, { start: end, end }]) {
    if (next.start > start) stretches.push({ start, end: next.start });
    start = Math.max(start, next.end);
  }
  return stretches;
}

/** A frame that is made of its neighbours, as a cut between two fields gives, or a short glare between two shots. */
function isSeam(timeline: Timeline, { start, end }: Stretch): boolean {
  if (start === 0 || end === timeline.count || end - start > timeline.framesIn(FLASH_SECONDS / 2, start)) return false;
  const { textures } = timeline;
  if (textures[start] < FLAT && Math.min(textures[start - 1], textures[end]) > FLAT) return true;
  return end - start <= 2 && timeline.shareBetween([start - 1, start, end], -10, 110) > 0.85;
}

export function divideIntoShots(timeline: Timeline, sensitivity: number): Stretch[] {
  const { fades, flashes } = findFades(timeline, sensitivity);
  const inFlashes = new Set(
    flashes.flatMap(({ start, end }) => Array.from({ length: end - start + 1 }, (_, i) => start + i)),
  );
  const cuts = findCuts(timeline, sensitivity)
    .filter((frame) => !inFlashes.has(frame))
    .map((frame) => ({ start: frame, end: frame }));
  const sudden = [...fades, ...cuts].sort((a, b) => a.start - b.start);
  return between(sudden, { start: 0, end: timeline.count })
    .filter((stretch) => !isSeam(timeline, stretch))
    .flatMap((stretch) => between(findDissolves(timeline, stretch, sensitivity), stretch))
    .flatMap((stretch) => between(findWipes(timeline, stretch, sensitivity), stretch));
}
