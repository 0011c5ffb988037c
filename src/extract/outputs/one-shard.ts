// Writes a fixed group of videos to one shard, for the job kinds that make shards.
import { dirname } from 'node:path';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { Item, Run, Runner, Workspace } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { ShardStore, shardVersion } from '../../tar/output/store.js';
import { type Extracted, extractInOrder, type Extracting, type Gathering, samplesOf } from './samples.js';
import type { ExtractTypes } from '../kind-types.js';
import { startFramesPool } from '../workers/pool.js';
import { Tally, type Sums, type ItemResult } from '../report.js';
import { type ExtractTuning, productOf } from '../settings.js';
import { watchMetaTypes } from '../captions/sidecars.js';
import type { Video } from '../sources/video.js';

/** An item whose id is its shard's number. */
export type ShardItem = Item<{ output: Output }>;
type AnyRun = Run<ExtractTypes<unknown, unknown, unknown>>;

export async function startShardRunner<T extends ExtractTypes<unknown, unknown, unknown>>(
  run: AnyRun,
  write: (item: Item<T['data']>, extracting: Extracting, workspace: Workspace) => Promise<T['result']>,
): Promise<Runner<T>> {
  const { settings, itemCount } = run.job.plan;
  const pool = await startFramesPool(settings, run.tuning, itemCount * settings.videosPerShard!, run);
  const onAnnotation = watchMetaTypes(run);
  return {
    concurrency: Math.ceil(pool.inFlight / settings.videosPerShard!) + 1,
    async run(item, workspace) {
      const temp = new TempFolder(run.tuning.tmpDir ?? dirname(workspace.scratch));
      const extracting = { pool, temp, settings, onAnnotation };
      return { result: await write(item, extracting, workspace).finally(() => temp.remove()) };
    },
    close: () => pool.close(),
  };
}

/** Gives whether it wrote the shard. A shard that would have no sample is not written, and an older one is removed. */
export async function storeShard(
  videos: AsyncIterable<Extracted>,
  { store, shard, version }: { store: ShardStore; shard: number; version: string | undefined },
  gathering: Omit<Gathering, 'skipsFailures' | 'signal'>,
  workspace: Workspace,
  { tuning, signal }: AnyRun,
): Promise<boolean> {
  const { tally, settings } = gathering;
  const before = tally.sums.frames;
  const samples = samplesOf(videos, { ...gathering, skipsFailures: tuning.onError === 'skip', signal });
  await store.write(samples, workspace, { limits: { firstShard: shard }, version, isForIndex: settings.index });
  workspace.assertClaim();
  if (tally.sums.frames === before) await store.discard(shard, workspace);
  return tally.sums.frames > before;
}

export async function writeShard(
  { id, version, data }: ShardItem,
  videos: readonly Video[],
  extracting: Extracting,
  workspace: Workspace,
  run: AnyRun,
): Promise<ItemResult> {
  const shard = Number(id);
  const store = new ShardStore(run, data.output);
  const tally = new Tally();
  const outcomes: ItemResult['videos'] = productOf(extracting.settings).kind === 'frames' ? [] : undefined;
  workspace.assertClaim();
  store.forget(shard); // the older shard may lack a video that works now
  const target = { store, shard, version: shardVersion(run.job, version) };
  const gathering = {
    ...extracting,
    tally,
    onCounted: (written) => written && outcomes?.push(written),
  } satisfies Partial<Gathering>;
  const isWritten = await storeShard(extractInOrder(videos, extracting), target, gathering, workspace, run);
  // The report of `frames` counts a shard even if all its videos were left out.
  return { sums: tally.sums, parts: isWritten ? [id] : [], kept: 0, ...(outcomes && { count: 1, videos: outcomes }) };
}

/** Whether to try the skipped videos again. With the flags that left them out, they would fail as before. */
export const mayFillGaps = ({ skipped }: Sums, tuning: ExtractTuning): boolean =>
  skipped.length > 0 && (tuning.onError !== 'skip' || tuning.allowDamaged === true);
