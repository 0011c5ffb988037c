// Brings the clips of an item's videos up to date. It fetches only the videos that have something to cut.
import { FILE_CONCURRENCY, mapAhead, mapLimited } from '../../io/concurrency.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { faultOf } from '../../io/faults.js';
import { sumOf } from '../../io/lists.js';
import type { Failure, Item, Run, Workspace } from '../../job/types.js';
import type { PlannedClip } from '../../video/select/clips.js';
import { conclude } from '../kind-types.js';
import { type ItemResult, Tally } from '../report.js';
import { productOf } from '../settings.js';
import type { FetchedVideo } from '../sources/stream.js';
import { isStream } from '../sources/video.js';
import { type FramesPool, startFramesPool } from '../workers/pool.js';
import { type Holding, Holdings } from './holdings.js';
import type { FolderTypes, VideoSupply } from './kind.js';
import type { FolderVideo } from './request.js';
import { Update } from './update.js';

/** `parts` are the ids of its videos' holdings. `waits` is set if one needs names that another video has. */
export type VideosResult = ItemResult & { waits?: true };

const NO_WORK = { timestamps: [], width: 0, height: 0, bytes: 0, sourceFrames: 0, decodedFrames: 0, warnings: [] };

export class Cutter {
  readonly holdings: Holdings;
  readonly epoch: string;
  readonly overwrites: boolean;
  readonly hasWindows: boolean;
  readonly soundExtension: string | undefined;
  skips: boolean;
  private pool: Promise<FramesPool> | undefined;
  private owners: Map<string, string> | undefined;
  /** By holding, the source of the video that is at work on it. */
  private readonly busy = new Map<string, string>();

  constructor(
    readonly run: Run<FolderTypes>,
    private readonly supply: VideoSupply,
    readonly inFlight: number,
  ) {
    const product = productOf(run.job.plan.settings) as Extract<ReturnType<typeof productOf>, { kind: 'clips' }>;
    this.holdings = new Holdings(run.job);
    this.epoch = this.holdings.epoch;
    this.overwrites = run.tuning.overwrite === true;
    this.skips = run.tuning.onError === 'skip';
    this.hasWindows = product.selection.sampling.windows !== undefined;
    this.soundExtension = product.soundField?.format;
  }

  /** All records are read for this, which only a name that is taken calls for. */
  ownerOf(split: string | undefined, stem: string): Holding | undefined {
    const name = `${split ?? ''}/${stem}`;
    this.owners ??= this.holdings.owners();
    return this.owners.has(name) ? this.holdings.read(this.owners.get(name)!) : undefined;
  }

  /** Throws if any video failed, once the others are done. With `isLast`, no other task is at work. */
  async update(item: Item, workspace: Workspace, isLast = false): Promise<VideosResult> {
    const { run, supply } = this;
    const tally = new Tally();
    const result: VideosResult = { sums: tally.sums, parts: [], kept: 0, count: 0 };
    const failures: Failure[] = [];
    const seen = new Map<string, string>();
    let count = 0;
    const begin = (video: FolderVideo): Update => {
      const scratch = `${workspace.scratch}-${count++}`;
      return new Update(video, this, { ...workspace, scratch }, !isLast && video.listedAs !== undefined);
    };
    const guard = async (update: Update, work: () => Promise<void>): Promise<boolean> => {
      try {
        await work();
        return true;
      } catch (error) {
        run.signal?.throwIfAborted();
        workspace.assertClaim();
        if (error instanceof RefusedError) throw error;
        update.clear();
        failures.push({ source: update.video.source, cause: describeError(error) });
        run.cache.onVideo?.(true);
        return false;
      }
    };
    const review = (update: Update): Promise<void> => {
      const other = seen.get(update.id) ?? this.busy.get(update.id);
      if (other !== undefined) throw new Error(`${other} has the same name; rename one, or use --keep-tree`);
      for (const taken of [seen, this.busy]) taken.set(update.id, update.video.source);
      return update.review();
    };
    const finish = async (update: Update): Promise<void> => {
      const holding = await update.publish();
      update.clear();
      this.count(update, holding, tally, failures);
      result.parts.push(update.id);
      result.kept += Number(update.wasDone);
      result.count! += Number(update.problems.length === 0 || this.skips);
      if (update.waits) result.waits = true;
      run.cache.onVideo?.(update.problems.length > 0);
    };

    try {
      const videos = await supply.videosOf(item, run);
      const toCut: Update[] = [];
      const updates = videos.filter((video) => !isStream(video)).map(begin);
      const areSound = await mapLimited(updates, FILE_CONCURRENCY, (update) =>
        guard(update, async () => {
          await review(update);
          if (update.missing.length === 0) await finish(update);
        }),
      );
      for (const [i, update] of updates.entries()) if (areSound[i] && update.missing.length > 0) toCut.push(update);
      const inputs = [...toCut.map(({ narrowed }) => narrowed), ...videos.filter(isStream)];
      await this.fetchEach(inputs, workspace, async (fetched, pool, signal) => {
        const planned = toCut.shift();
        const { video, error } = fetched;
        const update = planned ?? begin({ ...video, clips: error ? undefined : supply.clipsOf?.(video, run) });
        await guard(update, async () => {
          if (!planned && error) return this.skipUnread(video.source, error, tally);
          if (!planned) await review(update);
          if (update.missing.length > 0)
            await update.cut(planned ? fetched : { ...fetched, video: update.narrowed }, pool, signal);
          fetched.copy?.release();
          await finish(update);
        }).finally(() => fetched.copy?.release());
      });
    } finally {
      for (const id of seen.keys()) this.busy.delete(id);
    }
    result.parts.sort();
    if (!isLast) return conclude(item, result, failures, run);
    if (failures.length > 0) throw new Error(`${failures[0].source}: ${failures[0].cause}`);
    return result;
  }

  /** For the last task, which skips nothing, and for which other tasks have changed the records. */
  startOver(): void {
    this.owners = undefined;
    this.skips = false;
  }

  async close(): Promise<void> {
    const { pool } = this;
    this.pool = undefined;
    await (await pool?.catch(() => undefined))?.close();
  }

  /** Workers start only once there is something to cut. */
  private async fetchEach(
    videos: readonly FolderVideo[],
    { scratch }: Workspace,
    take: (fetched: FetchedVideo, pool: FramesPool, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    if (videos.length === 0) return;
    const { run } = this;
    const { settings, itemCount } = run.job.plan;
    const expected = videos.length > 1 || videos.some(isStream) ? Infinity : itemCount - 1;
    const pool = await (this.pool ??= startFramesPool(settings, run.tuning, expected, run));
    const prefetcher = pool.openPrefetcher(scratch);
    const each = (fetched: FetchedVideo): Promise<void> => take(fetched, pool, prefetcher.signal);
    try {
      for await (const _ of mapAhead(prefetcher.fetchInOrder(videos), this.inFlight, each, prefetcher.stop));
    } finally {
      await prefetcher.close();
    }
  }

  private skipUnread(source: string, error: unknown, tally: Tally): void {
    const { blame, message: cause, isTransient } = faultOf(error);
    if (error instanceof RefusedError || blame !== 'input' || !this.skips) throw error;
    tally.skip({ source, cause, ...(isTransient && { isTransient }) });
  }

  private count({ video, outcome, problems }: Update, holding: Holding, tally: Tally, failures: Failure[]): void {
    for (const { source, error } of problems)
      if (this.skips) this.skipUnread(source, error, tally);
      else failures.push({ source, cause: describeError(error) });
    const clips: PlannedClip[] = outcome?.clips ?? [];
    const copiedFrames = sumOf(clips, ({ file }) => file?.copiedFrames ?? 0);
    tally.addVideo(video.source, {
      ...NO_WORK,
      ...outcome,
      frames: clips.flatMap(({ frames }) => frames),
      damage: Object.values(holding.cuts).find((cut) => cut.damage)?.damage,
      clipSums: holding.sums && { ...holding.sums, copiedFrames },
    });
  }
}
