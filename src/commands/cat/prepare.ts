// Finds the inputs of `cat`, and refuses what cannot work, before anything is written.
import { statfsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { canWrite, fileStamp, nearestExisting } from '../../io/files.js';
import { shownName } from '../../io/redact.js';
import { isFileName } from '../../io/source.js';
import { shortHash } from '../../job/folder.js';
import { anchored, findShards } from '../shards/inputs.js';
import {
  type CatSource,
  type CatTuning,
  checkStages,
  DEFAULT_MEMORY_BYTES,
  type ReadOptions,
  reorders,
  type StageOptions,
} from './options.js';

export interface CatInputs {
  source: CatSource;
  stages: StageOptions;
  /** By shard. Undefined for one that is no regular file. */
  sizes: (number | undefined)[];
  /** Changes when any input does, as far as names, sizes and times can tell. */
  stamp: string;
  /** Whether every input is a regular file, so that the stamp can tell. */
  areFiles: boolean;
  needsStdin: boolean;
}

export async function findCatInputs(options: ReadOptions): Promise<CatInputs> {
  const stages = checkStages(options);
  const groups = await findShards(options);
  if (stages.weights && stages.weights.length !== groups.length) {
    throw new RefusedError(
      `--weights needs one weight for each input argument: it has ${stages.weights.length} for ${groups.length}`,
    );
  }
  const source = {
    groups,
    keys: stages.keys && anchored(stages.keys),
    excludeKeys: stages.excludeKeys && anchored(stages.excludeKeys),
  };
  const names = [...groups.flat().map(({ name }) => name), source.keys ?? [], source.excludeKeys ?? []].flat();
  if (names.filter((name) => name === '-').length > 1) throw new RefusedError('stdin (-) can be read only once');
  const stats = await mapLimited(names, FILE_CONCURRENCY, async (name) => {
    const found = isFileName(name)
      ? await stat(name).catch((error: unknown) => Promise.reject(new RefusedError(describeError(error))))
      : undefined;
    return found?.isFile() ? found : undefined;
  });
  return {
    source,
    stages: {
      ...stages,
      keys: stages.keys && shownName(stages.keys),
      excludeKeys: stages.excludeKeys && shownName(stages.excludeKeys),
    },
    sizes: groups.flat().map(({ index }) => stats[index]?.size),
    stamp: shortHash(JSON.stringify([source, stats.map((found) => found && fileStamp(found))])),
    needsStdin: names.includes('-'),
    areFiles: !stats.includes(undefined),
  };
}

/** The inputs' sizes are a lower bound of what ordering writes to disk, unless a filter takes some away. */
export function checkTempSpace(
  { stages, sizes }: CatInputs,
  tuning: CatTuning,
  folder: string,
  splitsEvenly: boolean,
): void {
  if (tuning.tmpDir !== undefined && !canWrite(folder)) throw new RefusedError(`cannot write to --tmp-dir ${folder}`);
  const spills = reorders(stages) || (splitsEvenly && stages.count === undefined);
  const needed = sizes.reduce<number>((sum, size) => sum + (size ?? 0), 0);
  if (
    !spills ||
    (stages.keys ?? stages.excludeKeys ?? stages.fields) ||
    needed <= (tuning.memory ?? DEFAULT_MEMORY_BYTES)
  )
    return;
  const { bavail, bsize } = statfsSync(nearestExisting(folder));
  if (needed <= bavail * bsize) return;
  const megabytes = (bytes: number): string => `${Math.ceil(bytes / 1e6)} MB`;
  throw new RefusedError(
    `this needs ${megabytes(needed)} of temporary space, and ${folder} has ${megabytes(bavail * bsize)} free; name another with --tmp-dir`,
  );
}
