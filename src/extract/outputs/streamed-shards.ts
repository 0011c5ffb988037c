// Shards of frames for streams: the videos are counted off as they arrive, a fixed number to each shard.
import { describeError, RefusedError } from '../../io/errors.js';
import { faultOf } from '../../io/faults.js';
import { locate } from '../../io/locations/index.js';
import type { Failure, Item } from '../../job/types.js';
import { shardVersion } from '../../tar/output/store.js';
import { type Extracted, extractInOrder } from './samples.js';
import { SHARDS_PUBLISHING, type ShardWork, storeShard } from './one-shard.js';
import { conclude } from '../kind-types.js';
import type { ItemResult } from '../report.js';
import { productOf } from '../settings.js';
import { isUnversioned, type Video } from '../sources/video.js';

/** Hands out the videos of one stream in groups. */
class Counter {
  /** How many have been handed out. */
  private count = 0;
  private next: Promise<IteratorResult<Extracted>> | undefined;
  /** A stream has failed, so the videos after it would go to other shards than in a clean run. */
  isBroken = false;

  constructor(
    private readonly videos: AsyncIterator<Extracted>,
    private readonly skipsFailures: boolean,
  ) {}

  async hasMore(): Promise<boolean> {
    return !this.isBroken && !(await (this.next ??= this.videos.next())).done;
  }

  /** The videos before this place in the order. */
  async *upTo(end: number): AsyncGenerator<Extracted> {
    while (this.count < end && (await this.hasMore())) {
      const video = (await this.next!).value as Extracted;
      this.count++;
      this.next = undefined;
      this.isBroken = video.isStreamFailure === true && !(this.skipsFailures && faultOf(video.error).blame === 'input');
      yield video;
    }
  }
}

/** The item's id is the number of its first shard. It throws if any shard failed, once the others are done. */
export async function writeCounted(item: Item, streams: readonly Video[], work: ShardWork): Promise<ItemResult> {
  const { run, workspace, store, tally } = work;
  const { job, tuning, signal } = run;
  const { videosPerShard: size = 1 } = job.plan.settings;
  const first = Number(item.id);
  const skipsFailures = tuning.onError === 'skip';
  // A shard that may have gaps or short clips is made again, so that they are counted again.
  const version =
    skipsFailures || tuning.allowDamaged || productOf(job.plan.settings).kind === 'clips' || streams.some(isUnversioned)
      ? undefined
      : shardVersion(job, `${first} ${item.version}`);
  const kept = new Set(version === undefined ? [] : await store.findAll(version));
  const videos = extractInOrder(streams, { ...work, isWanted: (place) => !kept.has(first + Math.floor(place / size)) });
  const counter = new Counter(videos, skipsFailures);
  const parts: string[] = [];
  const failures: Failure[] = [];
  let shard = first;
  const onCounted = (): void => {
    if (job.plan.itemCount === 1) run.onProgress?.({ unit: 'videos', done: tally.made, failed: failures.length });
  };
  /** The shards that have all their videos, and are being finished. Each gives its error, or whether it was written. */
  const pending: { shard: number; ended: Promise<boolean | { error: unknown }> }[] = [];
  // Commands get the shards one at a time.
  const mostPending = locate(store.output.name).isPlace() ? SHARDS_PUBLISHING : 0;
  const settleFirst = async (): Promise<void> => {
    const { shard: number, ended } = pending.shift()!;
    const end = await ended;
    if (end === true) parts.push(String(number));
    if (typeof end === 'boolean') return;
    signal?.throwIfAborted();
    workspace.assertClaim();
    if (end.error instanceof RefusedError) throw end.error;
    failures.push({ source: `shard ${number}`, cause: describeError(end.error) });
  };
  try {
    for (; await counter.hasMore(); shard++) {
      const end = (shard - first + 1) * size;
      const hasEnded = await new Promise<boolean>((resolve) => {
        const own = { ...work, onCounted, onExtracted: () => resolve(false) };
        const stored = kept.has(shard) ? Promise.resolve(true) : storeShard(counter.upTo(end), { shard, version }, own);
        pending.push({ shard, ended: stored.catch((error: unknown) => ({ error })).finally(() => resolve(true)) });
      });
      while (pending.length > (hasEnded ? 0 : mostPending)) await settleFirst();
      for await (const { video, error, isStreamFailure } of counter.upTo(end))
        if (isStreamFailure) failures.push({ source: video.source, cause: describeError(error) });
    }
    while (pending.length > 0) await settleFirst();
  } finally {
    await Promise.all(pending.map(({ ended }) => ended));
    await videos.return(undefined);
  }
  signal?.throwIfAborted();
  workspace.assertClaim();
  if (counter.isBroken) store.warnOfOlder(shard, version);
  else await store.discardFrom(shard, workspace);
  const keptCount = parts.filter((part) => kept.has(Number(part))).length;
  return conclude(item, { sums: tally.sums, parts, kept: keptCount }, failures, run);
}
