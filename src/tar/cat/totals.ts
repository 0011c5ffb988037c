// What `cat` counts.
import type { Gap } from '../../job/types.js';
import { addIgnored, type Ignored, noneIgnored } from '../batch/grouper.js';
import { type Damage, describeLoss } from '../batch/reader.js';
import { addStageTally, newStageTally, type StageTally } from '../stages/tally.js';
import type { CatTuning } from './options.js';

/** Everything that was read and is not in the output, by cause. */
export interface CatTotals extends StageTally {
  /** Members that are in no sample. */
  ignored: Ignored;
  /** Shards that `onError: 'skip'` read only in part. */
  damaged: Damage[];
  /** Samples that `unique` removed. */
  duplicates: number;
  /** Pieces that `sort` or `join` made part of another sample. */
  merged: number;
}

export const newTotals = (): CatTotals => ({
  ignored: noneIgnored(),
  damaged: [],
  duplicates: 0,
  merged: 0,
  ...newStageTally(),
});

/** Adds `more` to `totals`, and gives that. */
export function addTotals(totals: CatTotals, more: CatTotals): CatTotals {
  addIgnored(totals.ignored, more.ignored);
  for (const name of ['duplicates', 'merged'] as const) totals[name] += more[name];
  totals.damaged.push(...more.damaged);
  addStageTally(totals, more);
  return totals;
}

export function gapsIn({ damaged }: CatTotals, { onError }: CatTuning): Gap[] {
  return damaged.map((damage) => ({
    source: damage.source,
    cause: describeLoss(damage),
    isAllowed: onError === 'skip',
  }));
}
