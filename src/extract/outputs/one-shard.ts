// What the job kinds do that write a fixed group of videos to each shard.
import { dirname } from 'node:path';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { Item, Run, Runner, Workspace } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { ShardStore, shardVersion } from '../../tar/output/store.js';
import { extractInOrder, type Extracting, samplesOf } from './samples.js';
import type { FramesTypes } from '../kind-types.js';
import { startFramesPool } from '../workers/pool.js';
import { FramesTally, type FramesSums, type GroupResult, type StreamResult } from '../report.js';
import type { FramesTuning } from '../settings.js';
import { watchMetaTypes } from '../captions/sidecars.js';
import type { Video } from '../sources/video.js';

/** Its id is the shard's number. */
export type ShardItem = Item<{ output: Output }>;
type AnyRun = Run<FramesTypes<unknown, unknown, unknown>>;

export async function startShardRunner<T extends FramesTypes<unknown, unknown, unknown>>(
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
      return {
        result: await write(item, { pool, temp, settings, onAnnotation }, workspace).finally(() => temp.remove()),
      };
    },
    close: () => pool.close(),
  };
}

/** A shard that would have no sample is not written. */
export async function writeShard(
  { id, version, data }: ShardItem,
  videos: readonly Video[],
  extracting: Extracting,
  workspace: Workspace,
  run: AnyRun,
): Promise<GroupResult> {
  const shard = Number(id);
  const store = new ShardStore(run, data.output);
  const result: GroupResult = { videos: [], skipped: [] };
  workspace.assertClaim();
  store.forget(shard); // it may lack a video that works now
  const samples = samplesOf(extractInOrder(videos, extracting), {
    ...extracting,
    skipsFailures: run.tuning.onError === 'skip',
    signal: run.signal,
    onVideo: ({ source }, video) => result.videos.push({ source, result: video }),
    onSkipped: (failure) => result.skipped.push(failure),
  });
  await store.write(samples, workspace, {
    limits: { firstShard: shard },
    version: shardVersion(run.job, version),
    isForIndex: extracting.settings.index,
  });
  if (result.videos.every((video) => video.result.frames.length === 0)) await store.discard(shard, workspace);
  return result;
}

export function sumGroup({ id }: ShardItem, group: GroupResult, { job }: AnyRun): StreamResult {
  const tally = new FramesTally(job.plan.settings.format, {});
  tally.addGroup(group, false);
  return { sums: tally.sums, parts: tally.totals.frames > 0 ? [id] : [], kept: 0 };
}

/** With the flags that left a video out, it would fail again. */
export const mayFillGaps = ({ skipped }: Pick<FramesSums, 'skipped'>, tuning: FramesTuning): boolean =>
  skipped.length > 0 && (tuning.onError !== 'skip' || tuning.allowDamaged === true);
