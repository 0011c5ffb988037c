// Finds the inputs of `cat`, and refuses what cannot work, before anything is written.
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { describeError, errorCode, RefusedError } from '../../io/errors.js';
import { ignoreInputFault } from '../../io/faults.js';
import { freeBytes, statIfExists } from '../../io/fs/files.js';
import { canListAgain, filelistsOf, type InputRequest, requestOf } from '../../io/inputs.js';
import { sumOf } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import type { Location, LocationInfo } from '../../io/locations/location.js';
import { stdio } from '../../io/locations/stdio.js';
import { REQUEST_CONCURRENCY } from '../../io/locations/store.js';
import { shortHash } from '../../job/store/folder.js';
import type { Job, Run } from '../../job/types.js';
import { refuseValue } from '../../options/checks.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { findShards } from '../inputs.js';
import { type Output, refuseOutputAmongInputs } from '../output/names.js';
import { refuseOtherSplits } from '../output/other-splits.js';
import { ownShardFilter } from '../output/own-shards.js';
import { ShardStore } from '../output/store.js';
import { versionOfImports } from '../stages/imports.js';
import { pathOfModule } from '../stages/map.js';
import { refuseIfAttachedAreGone } from './attached-files.js';
import { versionOfAttachments } from './key-lists.js';
import {
  type CatSettings,
  type CatSource,
  type CatTuning,
  looksInside,
  namesIn,
  type ReadOptions,
  reorders,
  type StageOptions,
  storedNames,
} from './options.js';

export type CatRequest = InputRequest & Pick<StageOptions, 'keys' | 'excludeKeys'>;

export interface CatInputs {
  /** Each shard has its version, if it has one. */
  source: CatSource;
  /** Each shard's size, or undefined for a stream. */
  sizes: (number | undefined)[];
  /** One version for all the inputs that have a version. */
  version: string;
  /** The inputs that have no version. */
  streams: Location[];
  needsStdin: boolean;
}

export const shardNamesOf = ({ groups }: CatSource): string[] => groups.flat().map(({ name }) => name);

export const catRequestOf = (options: ReadOptions): CatRequest => ({
  ...requestOf(options),
  keys: storedNames(options.keys),
  excludeKeys: storedNames(options.excludeKeys),
});

/** Looks at the inputs as they are now. A URL's version costs a request, and only a job has a use for it. */
export async function examineSource(
  { groups: planned, keys, excludeKeys, attach, module }: CatSource,
  asksWeb = true,
): Promise<CatInputs> {
  const groups = planned.map((group) => group.map(({ name, label, index }) => ({ name, label, index })));
  const names = [...groups.flat().map(({ name }) => name), keys ?? [], excludeKeys ?? []].flat();
  const shardCount = groups.flat().length;
  const refusals = new Map<string, string>();
  const infos = await mapLimited([...names.entries()], REQUEST_CONCURRENCY, async ([i, name]) => {
    const location = locate(name);
    if (!asksWeb && !location.canList && location.isRemote) return undefined;
    return location.info().catch((error: unknown): LocationInfo => {
      if (i >= shardCount || !location.isBucket || errorCode(error) !== 'EACCES') throw error;
      refusals.set(name, describeError(error));
      return { size: 0, version: 'refused' };
    });
  });
  const versioned = groups.map((group) =>
    group.map((shard) =>
      refusals.has(shard.name)
        ? { ...shard, refusal: refusals.get(shard.name) }
        : { ...shard, version: infos[shard.index]?.version },
    ),
  );
  const attached = asksWeb ? await mapLimited(namesIn(attach), 1, versionOfAttachments) : [];
  const imports = asksWeb && module !== undefined ? versionOfImports(module) : undefined;
  const versions = [
    { groups, keys, excludeKeys },
    infos.map((info) => info?.version),
    ...attached,
    ...(imports ? [imports] : []),
  ];
  return {
    source: { groups: versioned, keys, excludeKeys, attach, module },
    sizes: groups.flat().map(({ index }) => infos[index]?.size),
    version: shortHash(JSON.stringify(versions)),
    streams: names.filter((_, i) => !infos[i]).map((name) => locate(name)),
    needsStdin: names.some((name) => locate(name).isStdio),
  };
}

export async function hasChangedShard({ groups }: CatSource): Promise<boolean> {
  const isChanged = await mapLimited(groups.flat(), FILE_CONCURRENCY, async ({ name, version }) => {
    const now = await locate(name).info().catch(ignoreInputFault);
    return now !== undefined && version !== undefined && now.version !== version;
  });
  return isChanged.includes(true);
}

async function examineOrRefuse(source: CatSource, { onError }: CatTuning, asksWeb?: boolean): Promise<CatInputs> {
  const inputs = await examineSource(source, asksWeb).catch((error: unknown) =>
    Promise.reject(new RefusedError(describeError(error))),
  );
  const refusal = inputs.source.groups.flat().find((shard) => shard.refusal)?.refusal;
  if (refusal && onError !== 'skip') throw new RefusedError(`${refusal}; --on-error skip leaves it out`);
  return inputs;
}

export async function findCatInputs(
  request: CatRequest,
  { weights, attach, join, joinType, map }: StageOptions,
  tuning: CatTuning,
  job?: { folder: string; output: Output },
): Promise<CatInputs> {
  const groups = await findShards(request, job && ownShardFilter(job.folder, job.output, request));
  if (weights && weights.length !== groups.length)
    throw new RefusedError(
      `--weights needs one weight for each input argument and each line of -T: it has ${weights.length} for ${groups.length}`,
    );
  if (join && joinType && groups.length < 2)
    throw new RefusedError(`--join-type ${joinType} needs an input argument for each side of the join`);
  for (const folder of namesIn(attach))
    if (!statIfExists(folder)?.isDirectory()) refuseValue('--attach', 'a folder', folder);
  const fullName = (name: string): string => locate(name, request.cwd).name;
  const keys = storedNames(request.keys, fullName);
  const excludeKeys = storedNames(request.excludeKeys, fullName);
  const module = map && pathOfModule(map);
  const inputs = await examineOrRefuse({ groups, keys, excludeKeys, attach, module }, tuning, job !== undefined);
  const opened = [...inputs.streams, ...filelistsOf(request).map((list) => locate(list))];
  if (opened.filter((location) => location === stdio).length > 1)
    throw new RefusedError('stdin (-) can be read only once');
  return inputs;
}

/** The inputs of a job that was planned earlier, as they are now. */
export async function findCatInputsAgain(
  planned: { source: CatSource; output: Output },
  request: CatRequest | undefined,
  run: Run & { job: Job<StageOptions> },
): Promise<CatInputs> {
  const { map } = run.job.plan.settings;
  const tuning = run.tuning as CatTuning;
  await refuseIfAttachedAreGone(run.job.folder, run);
  if (!request || !(await canListAgain(request)))
    return examineOrRefuse({ ...planned.source, module: map && pathOfModule(map) }, tuning);
  const { output } = new ShardStore(run, planned.output);
  const inputs = await findCatInputs(request, run.job.plan.settings, tuning, { folder: run.job.folder, output });
  await refuseOutputAmongInputs(output, shardNamesOf(inputs.source));
  await refuseOtherSplits(output, shardNamesOf(inputs.source));
  return inputs;
}

/** The inputs' sizes are a lower bound of what ordering writes to disk, unless a filter takes some away. */
export function checkTempSpace({ sizes }: CatInputs, options: CatSettings & CatTuning, folder: string): void {
  const spills = reorders(options) || (options.shards !== undefined && options.count === undefined);
  const needed = sumOf(sizes, (size) => size ?? 0);
  const isFiltered = (options.keys ?? options.excludeKeys ?? options.fields) || looksInside(options);
  if (!spills || isFiltered || needed <= (options.memory ?? DEFAULT_MEMORY_BYTES)) return;
  const free = freeBytes(folder);
  if (needed <= free) return;
  const megabytes = (bytes: number): string => `${Math.ceil(bytes / 1e6)} MB`;
  throw new RefusedError(
    `this needs ${megabytes(needed)} of temporary space, and ${folder} has ${megabytes(free)} free; name another with --tmp-dir`,
  );
}
