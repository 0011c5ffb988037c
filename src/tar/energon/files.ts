// The names of Megatron-Energon's files, and the removal of those that a change to a shard makes wrong.
import { rename } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { chunksOf } from '../../io/bytes/chunks.js';
import { writeWhole } from '../../io/bytes/sink.js';
import { ignoreMissing } from '../../io/errors.js';
import { parseJson } from '../../io/fs/files.js';
import { below, placeAt } from '../../io/locations/index.js';
import { formatSidecar, readSidecarText, removeSidecar, type Upkeep } from '../inspect/index-files.js';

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

export const formatCounts = (counts: object): string => formatSidecar({ shard_counts: counts });

/** Hides a file that another program wrote, if it is there. Many tasks may do so at once. */
export async function setAside(path: string, { onNotice, claimant }: Upkeep): Promise<void> {
  const [place, copy] = [path, below(dirname(path), `.${basename(path).replace(/^\./, '')}.old`)].map((name) =>
    placeAt(name),
  );
  if (!(await place.info().catch(ignoreMissing))) return;
  claimant?.assertClaim();
  try {
    if (place.path && copy.path) await rename(place.path, copy.path);
    else {
      const source = await place.open();
      await writeWhole(await copy.create(), chunksOf(source));
      await removeSidecar(path, claimant);
    }
  } catch (error) {
    return ignoreMissing(error);
  }
  onNotice?.(`${place.label} may not fit the shards, so it is now ${copy.label}`);
}

/** Without its counts Energon does not open the dataset. Splits, exclusions and the sample type stay. */
export async function dropCounts(root: string, upkeep: Upkeep): Promise<void> {
  for (const name of [SQLITE, '.nv-meta/index.uuid', '.nv-meta/.info.yaml']) await setAside(below(root, name), upkeep);
  const path = below(root, INFO);
  const info = await readSidecarText(path);
  if (info !== undefined)
    await (info === formatCounts(countsIn(info)) ? removeSidecar(path, upkeep.claimant) : setAside(path, upkeep));
}
