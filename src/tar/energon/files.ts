// The names of Megatron-Energon's files, and the removal of those that a change to a shard makes wrong.
import { dirname } from 'node:path';
import { ignoreMissing } from '../../io/errors.js';
import { parseJson } from '../../io/fs/files.js';
import { below, placeAt } from '../../io/locations/index.js';

export const INFO = '.nv-meta/.info.json';
export const SPLITS = '.nv-meta/split.yaml';
export const DATASET = '.nv-meta/dataset.yaml';
/** Only `energon prepare` writes it. */
export const SQLITE = '.nv-meta/index.sqlite';

export const rootOf = (infoPath: string): string => dirname(dirname(infoPath));
export const offsetsPath = (shard: string): string => `${shard}.idx`;

/** The samples of each shard, by its path from the root. */
export const countsIn = (info: string | undefined): Record<string, number> =>
  parseJson<{ shard_counts?: Record<string, number> }>(info ?? '')?.shard_counts ?? {};

/** Without its counts Energon does not open the dataset. Splits, exclusions and the sample type stay. */
export async function dropCounts(root: string, onNotice: ((notice: string) => void) | undefined): Promise<void> {
  for (const name of [SQLITE, '.nv-meta/index.uuid', '.nv-meta/.info.yaml', INFO]) {
    const place = placeAt(below(root, name));
    if (!(await place.info().catch(ignoreMissing))) continue;
    await place.remove();
    if (name === SQLITE)
      onNotice?.(
        `removed ${place.label}, which may not fit the shards; only look-up by key needs it, and "energon prepare" writes it again`,
      );
  }
}
