// What stages leave out, by cause.

/** How many keys there are, with the first few as examples. */
export interface Keys {
  count: number;
  examples: string[];
}

export interface StageTally {
  /** For each of `fields`, the samples that lack it. */
  lacking: Record<string, number>;
  /** Samples that had none of `fields`. */
  emptied: number;
  /** Samples that each of these options dropped. */
  dropped: Record<'keys' | 'excludeKeys' | 'where' | 'map' | 'joinType', number>;
  /** Samples that `dropUndecodable` dropped. */
  undecodable: { key: string; cause: string }[];
  /**
   * Keys with no partner: listed in `keys` or `excludeKeys`, of files to `attach`, of samples with no such file, and in a
   * `join`. The first three are known only if one run has read all the inputs.
   */
  unmatched: Partial<Record<'keys' | 'excludeKeys' | 'files' | 'samples' | 'join', Keys>>;
}

const MAX_EXAMPLES = 10;

export const newStageTally = (): StageTally => ({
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

export function addStageTally(tally: StageTally, more: StageTally): void {
  const { lacking, emptied, dropped, undecodable, unmatched } = more;
  tally.emptied += emptied;
  for (const [field, count] of Object.entries(lacking)) tally.lacking[field] = (tally.lacking[field] ?? 0) + count;
  for (const name of Object.keys(tally.dropped) as (keyof StageTally['dropped'])[])
    tally.dropped[name] += dropped[name];
  for (const sample of undecodable) tally.undecodable.push(sample);
  for (const [name, { examples, count }] of Object.entries(unmatched) as [keyof StageTally['unmatched'], Keys][])
    tally.unmatched[name] = addKeys(tally.unmatched[name], examples, count);
}
