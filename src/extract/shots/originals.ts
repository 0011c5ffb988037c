// Finds the duplicates among the shots of `clips --shots`. What is in the output counts as earlier than what is not, so a
// new video never displaces a clip, nor adds a copy of one that has to stay.
import { yieldToEventLoop } from '../../io/concurrency.js';
import { addAgainst } from '../tables/against.js';
import { DuplicateFinder } from '../tables/duplicates.js';
import type { Row } from './choice-file.js';
import { keyOfShot } from './names.js';

/**
 * Shots count as earlier in this order. A kept one is in the output, and its video is gone. An unwanted one would give no
 * clip even if it had no copy, so it must not keep a copy out.
 */
export const Rank = { Kept: 0, Cut: 1, Wanted: 2, Unwanted: 3 } as const;
export type Ranked = [row: Row, rank: (typeof Rank)[keyof typeof Rank]];

/** Gives what sets `duplicate_of`, and says whether that is a shot of `against`. It must be called for the same rows, in the same order. */
export async function findOriginals(
  videos: readonly string[],
  rowsOf: (video: string, rank: Ranked[1]) => Ranked[],
  against: readonly string[] = [],
  signal?: AbortSignal,
): Promise<(one: Ranked) => boolean> {
  const finder = new DuplicateFinder();
  const otherIds = await addAgainst(against, finder, signal);
  /** Three numbers for each of our shots, since a million keys would take far more room. */
  const places: number[] = [];
  const next: number[] = [];
  for (const rank of Object.values(Rank)) {
    next[rank] = otherIds.length + places.length / 3;
    for (const [video, id] of videos.entries()) {
      if (video % 64 === 0) await yieldToEventLoop(signal);
      for (const [row, own] of rowsOf(id, rank)) {
        if (own !== rank) continue;
        finder.add(row.hash);
        places.push(video, row.start_frame, row.end_frame);
      }
    }
  }
  const originals = await finder.find(signal);
  return ([row, rank]) => {
    const original = originals[next[rank]++];
    const at = 3 * (original - otherIds.length);
    row.duplicate_of =
      original < 0 ? null : (otherIds[original] ?? keyOfShot(videos[places[at]], places[at + 1], places[at + 2]));
    return original >= 0 && at < 0;
  };
}
