// Writes a fixed group of videos to one shard, for the job kinds that make shards.
import { dirname } from 'node:path';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { Item, Run, Runner, Workspace } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { ShardStore, shardVersion } from '../../tar/output/store.js';
import { type Extracted, type Extracting, extractInOrder, type Gathering, samplesOf } from './samples.js';
import type { ExtractTypes } from '../kind-types.js';
import { startFramesPool } from '../workers/pool.js';
import { type ItemResult, type Sums, Tally } from '../report.js';
import { type ExtractTuning, productOf } from '../settings.js';
import { watchMetaTypes } from '../captions/sidecars.js';
import type { Video } from '../sources/video.js';

type AnyTypes = ExtractTypes<{ output: Output }, unknown, unknown>;

/** What the work on one item has at hand. */
export interface ShardWork extends Extracting {
  run: Run<AnyTypes>;
  workspace: Workspace;
  store: ShardStore;
  tally: Tally;
}

export async function startShardRunner<T extends AnyTypes>(
  run: Run<AnyTypes>,
  write: (item: Item<T['data']>, work: ShardWork) => Promise<T['result']>,
): Promise<Runner<T>> {
  const { settings, itemCount } = run.job.plan;
  const pool = await startFramesPool(settings, run.tuning, itemCount * settings.videosPerShard!, run);
  const onAnnotation = watchMetaTypes(run);
  return {
    concurrency: Math.ceil(pool.inFlight / settings.videosPerShard!) + 1,
    async run(item, workspace) {
      const temp = new TempFolder(run.tuning.tmpDir ?? dirname(workspace.scratch));
      const store = new ShardStore(run, item.data.output);
      const work = { pool, temp, settings, onAnnotation, run, workspace, store, tally: new Tally() };
      return { result: await write(item, work).finally(() => temp.remove()) };
    },
    close: () => pool.close(),
  };
}

/** Gives whether it wrote the shard. A shard that would have no sample is not written, and an older one is removed. */
export async function storeShard(
  videos: AsyncIterable<Extracted>,
  { shard, version }: { shard: number; version: string | undefined },
  work: ShardWork & Pick<Gathering, 'onCounted'>,
): Promise<boolean> {
  const { tally, settings, store, workspace, run } = work;
  const before = tally.sums.frames;
  const samples = samplesOf(videos, { ...work, skipsFailures: run.tuning.onError === 'skip', signal: run.signal });
  await store.write(samples, workspace, { limits: { firstShard: shard }, version, isForIndex: settings.index });
  workspace.assertClaim();
  if (tally.sums.frames === before) await store.discard(shard, workspace);
  return tally.sums.frames > before;
}

export async function writeShard(
  { id, version }: Item,
  videos: readonly Video[],
  work: ShardWork,
): Promise<ItemResult> {
  const { tally, settings, store, workspace, run } = work;
  const shard = Number(id);
  const outcomes: ItemResult['videos'] = productOf(settings).kind === 'frames' ? [] : undefined;
  workspace.assertClaim();
  store.forget(shard); // the older shard may lack a video that works now
  const target = { shard, version: shardVersion(run.job, version) };
  const onCounted: Gathering['onCounted'] = (written) => written && outcomes?.push(written);
  const isWritten = await storeShard(extractInOrder(videos, work), target, { ...work, onCounted });
  // The report of `frames` counts a shard even if all its videos were left out.
  return { sums: tally.sums, parts: isWritten ? [id] : [], kept: 0, ...(outcomes && { count: 1, videos: outcomes }) };
}

/** Whether to try the skipped videos again. With the flags that left them out, they would fail as before. */
export const mayFillGaps = ({ skipped }: Sums, tuning: ExtractTuning): boolean =>
  skipped.length > 0 && (tuning.onError !== 'skip' || tuning.allowDamaged === true);
