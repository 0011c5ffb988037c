// Writes a group of videos to one shard, for the job kinds that make shards.
import { dirname } from 'node:path';
import pLimit from 'p-limit';
import { badInput } from '../../io/faults.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { Item, Run, Runner, Workspace } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { ShardStore } from '../../tar/output/store.js';
import { type Extracted, type Extracting, gather, type Gathering } from './samples.js';
import type { ExtractTypes } from '../kind-types.js';
import { ArchiveWriters, type Gathered } from '../workers/archive-writers.js';
import { startFramesPool } from '../workers/pool.js';
import { type Sums, Tally } from '../report.js';
import { type ExtractTuning } from '../settings.js';
import { watchMetaTypes } from '../captions/sidecars.js';
import { describeLeftovers } from './upkeep.js';

type AnyTypes = ExtractTypes<{ output: Output }, unknown, unknown>;

/** What the work on one item has at hand. */
export interface ShardWork extends Extracting {
  run: Run<AnyTypes>;
  workspace: Workspace;
  store: ShardStore;
  writers: ArchiveWriters;
  tally: Tally;
  /** Lets the next item have the workers. */
  onExtracted: () => void;
}

/** How many shards may wait for their flush or their upload while the workers go on. */
export const SHARDS_PUBLISHING = 8;

export async function startShardRunner<T extends AnyTypes>(
  run: Run<AnyTypes>,
  write: (item: Item<T['data']>, work: ShardWork) => Promise<T['result']>,
): Promise<Runner<T>> {
  const { settings, itemCount } = run.job.plan;
  const pool = await startFramesPool(settings, run.tuning, itemCount * settings.videosPerShard!, run);
  const onAnnotation = watchMetaTypes(run);
  const writers = new ArchiveWriters(settings, pool.workers, run);
  // One thread writes a shard, so many workers need several shards under way, however large those are.
  const extracting = pLimit(Math.max(Math.ceil(pool.inFlight / settings.videosPerShard!), writers.threads) + 1);
  return {
    concurrency: extracting.concurrency + SHARDS_PUBLISHING,
    async run(item, workspace) {
      const onExtracted = await new Promise<() => void>((start) => void extracting(() => new Promise<void>(start)));
      const temp = new TempFolder(run.tuning.tmpDir ?? dirname(workspace.scratch));
      try {
        run.signal?.throwIfAborted();
        const store = new ShardStore(run, item.data.output);
        const work = {
          pool,
          temp,
          settings,
          onAnnotation,
          run,
          workspace,
          store,
          writers,
          tally: new Tally(),
          onExtracted,
        };
        return { result: await write(item, work) };
      } finally {
        onExtracted();
        await temp.remove();
      }
    },
    async close() {
      await Promise.all([pool.close(), writers.close()]);
    },
  };
}

interface Storing extends ShardWork, Pick<Gathering, 'onCounted'> {
  /** Whether to go on after a video fails, and name all that do. */
  namesAllFailures?: boolean;
  beforePublishing?: () => Promise<void>;
}

function failureOf(failures: readonly Error[]): Error {
  const lines = failures.map(({ message }) => `\n  ${message}`).join('');
  return failures.length === 1 ? failures[0] : badInput(`${failures.length} videos or clips failed:${lines}`);
}

/** Gives whether it wrote the shard. A shard that would have no sample is not written, and an older one is removed. */
export async function storeShard(
  videos: AsyncIterable<Extracted>,
  { shard, version }: { shard: number; version: string | undefined },
  work: Storing,
): Promise<boolean> {
  const { settings, store, workspace, run } = work;
  const failures: Error[] | undefined = work.namesAllFailures ? [] : undefined;
  const gathering = { ...work, failures, skipsFailures: run.tuning.onError === 'skip', signal: run.signal };
  async function* untilFailure(): AsyncGenerator<Gathered> {
    for await (const video of gather(videos, gathering)) if (!failures?.length) yield video;
    if (failures?.length) throw failureOf(failures);
    work.onExtracted();
  }
  const order = store.order(workspace, { limits: { firstShard: shard }, version, isForIndex: settings.index });
  const built = (await work.writers.buildShards(untilFailure(), order)).at(0);
  if (built) {
    await work.beforePublishing?.();
    await store.accept(built, version, workspace);
  }
  workspace.assertClaim();
  if (built) return true;
  const leftover = describeLeftovers(store.output, [shard], run);
  if (leftover) throw new Error(leftover);
  await store.discard(shard, workspace);
  return false;
}

/** Whether to try the skipped videos again. With the flags that left them out, they would fail as before. */
export const mayFillGaps = ({ skipped }: Sums, tuning: ExtractTuning): boolean =>
  skipped.length > 0 && (tuning.onError !== 'skip' || tuning.allowDamaged === true);
