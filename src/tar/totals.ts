// What `cat` counts.
import type { Gap } from '../job/types.js';
import { addIgnored, type Ignored, noneIgnored } from './batch/grouper.js';
import { type Damage, describeLoss } from './batch/reader.js';

/** How many keys there are, with the first few as examples. */
export interface Keys {
  count: number;
  examples: string[];
}

/** Everything that was read and is not in the output, by cause. */
export interface CatTotals {
  /** Members that are in no sample. */
  ignored: Ignored;
  /** Shards that `onError: 'skip'` read only in part. */
  damaged: Damage[];
  /** Samples that `unique` removed. */
  duplicates: number;
  /** Pieces that `sort` or `join` made part of another sample. */
  merged: number;
  /** For each of `fields`, the samples that lack it. */
  lacking: Record<string, number>;
  /** Samples that had none of `fields`. */
  emptied: number;
  /** Samples that each of these options dropped. */
  dropped: Record<'keys' | 'excludeKeys' | 'where' | 'map' | 'joinType', number>;
  /** Samples that `dropUndecodable` dropped. */
  undecodable: { key: string; cause: string }[];
  /** For each field that was taken as a mask, in how many samples. Absent if there was none. */
  masks?: Record<string, number>;
  /**
   * Keys with no partner: listed in `keys` or `excludeKeys`, of files to `attach`, of samples with no such file, and in a
   * `join`. The first three are known only if one run has read all the inputs.
   */
  unmatched: Partial<Record<'keys' | 'excludeKeys' | 'files' | 'samples' | 'join', Keys>>;
}

const MAX_EXAMPLES = 10;

export const newTotals = (): CatTotals => ({
  ignored: noneIgnored(),
  damaged: [],
  duplicates: 0,
  merged: 0,
  lacking: {},
  emptied: 0,
  dropped: { keys: 0, excludeKeys: 0, where: 0, map: 0, joinType: 0 },
  undecodable: [],
  unmatched: {},
});

export function addKeys(
  keys: Keys = { count: 0, examples: [] },
  examples: readonly string[],
  count = examples.length,
): Keys {
  keys.count += count;
  keys.examples.push(...examples.slice(0, MAX_EXAMPLES - keys.examples.length));
  return keys;
}

export function countMasks(totals: CatTotals, field: string, count = 1): void {
  totals.masks ??= {};
  totals.masks[field] = (totals.masks[field] ?? 0) + count;
}

/** Adds `more` to `totals`, and gives that. */
export function addTotals(totals: CatTotals, more: CatTotals): CatTotals {
  const { lacking, dropped, unmatched } = totals;
  addIgnored(totals.ignored, more.ignored);
  totals.damaged.push(...more.damaged);
  for (const name of ['duplicates', 'merged', 'emptied'] as const) totals[name] += more[name];
  for (const [field, count] of Object.entries(more.lacking)) lacking[field] = (lacking[field] ?? 0) + count;
  for (const name of Object.keys(dropped) as (keyof typeof dropped)[]) dropped[name] += more.dropped[name];
  for (const [field, count] of Object.entries(more.masks ?? {})) countMasks(totals, field, count);
  for (const sample of more.undecodable) totals.undecodable.push(sample);
  for (const [name, { examples, count }] of Object.entries(more.unmatched) as [keyof typeof unmatched, Keys][])
    unmatched[name] = addKeys(unmatched[name], examples, count);
  return totals;
}

export const gapsIn = ({ damaged }: CatTotals, { onError }: { onError?: string }): Gap[] =>
  damaged.map((damage) => ({
    source: damage.source,
    cause: describeLoss(damage),
    isAllowed: onError === 'skip',
    ...(damage.isTransient && { isTransient: true }),
  }));

/** Whether an input was skipped for a cause that may pass, so that the next run may give more samples. */
export const isProvisional = ({ damaged }: CatTotals): boolean => damaged.some(({ isTransient }) => isTransient);
