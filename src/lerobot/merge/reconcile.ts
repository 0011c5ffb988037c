// Renames and drops features, so that datasets that differ a little can be merged.
import { refuseValue } from '../../options/checks.js';
import type { RECONCILING } from '../../options/commands/lerobot.js';
import type { Checked } from '../../options/table.js';
import { RefusedError } from '../../io/errors.js';
import { findRepeat } from '../../io/lists.js';
import { BOOKKEEPING, isFeatureKey } from '../format/info.js';

export type ReconcileOptions = Checked<typeof RECONCILING>;

/** By a feature's stored name: the new one, or null if it is dropped. */
export type Renaming = Record<string, string | null>;

/** Gives the settings, in which an empty list is absent. */
export function checkReconciling(options: ReconcileOptions): ReconcileOptions {
  const { renameFeature = {}, dropFeature = [], robotType } = options;
  const renamed = Object.entries(renameFeature);
  for (const [flag, names] of Object.entries({ '--rename-feature': renamed.flat(), '--drop-feature': dropFeature }))
    for (const name of names)
      if (BOOKKEEPING.includes(name) || !isFeatureKey(name))
        refuseValue(flag, 'a feature other than the five that place a row', name);
  if (Object.hasOwn(renameFeature, 'subtask_index'))
    throw new RefusedError('subtask_index cannot be renamed, since its table of subtasks goes by that name');
  return {
    renameFeature: renamed.length > 0 ? renameFeature : undefined,
    dropFeature: dropFeature.length > 0 ? dropFeature : undefined,
    robotType,
  };
}

export function renamingOf({ renameFeature, dropFeature }: ReconcileOptions): Renaming | undefined {
  if (!renameFeature && !dropFeature) return undefined;
  return { ...renameFeature, ...Object.fromEntries((dropFeature ?? []).map((name) => [name, null])) };
}

/** The new name of a feature, or of an episode column such as `stats/<feature>/min`. Null if it is dropped. */
export function renamed(name: string, renaming: Renaming | undefined): string | null {
  if (!renaming) return name;
  const [, before = '', key, after = ''] = /^((?:stats|videos)\/)([^/]+)(\/.*)$/.exec(name) ?? [name, '', name];
  const now = Object.hasOwn(renaming, key) ? renaming[key] : key;
  return now === null ? null : before + now + after;
}

export function renameKeys<T>(byFeature: Record<string, T>, renaming: Renaming | undefined): Record<string, T> {
  const entries = Object.entries(byFeature).flatMap(([key, value]): [string, T][] => {
    const name = renamed(key, renaming);
    return name === null ? [] : [[name, value]];
  });
  const twice = findRepeat(entries, ([name]) => name);
  if (twice) throw new Error(`--rename-feature would give it two features named ${twice[0]}; drop or rename the other`);
  return Object.fromEntries(entries);
}
