// Frames as WebDataset samples: in one archive, or in shards that each hold a fixed group of videos.
import { rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { Slots } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { describeError } from '../../io/errors.js';
import { TempFolder } from '../../io/temp-folder.js';
import { shortHash } from '../../job/folder.js';
import type { Failure, Item, JobKind, JobReport } from '../../job/types.js';
import type { Batch } from '../../tar/batch.js';
import { ShardReader } from '../../tar/reader.js';
import { writeArchives } from '../../tar/writer.js';
import { reportOnce, shardStamp } from '../shards/deliver.js';
import type { Output } from '../shards/output.js';
import { writeSingle } from '../shards/single.js';
import { ShardStore } from '../shards/store.js';
import type { Video } from './inputs.js';
import { type FramesPool, startFramesPool } from './pool.js';
import type { FramesTally, GroupResult } from './report.js';
import type { VideoOutcome } from './service.js';
import type { FramesOptions, FramesSettings, FramesTuning } from './settings.js';

interface Extracting extends Control {
  pool: FramesPool;
  slots: Slots;
  temp: TempFolder;
  skipsFailures: boolean;
  onVideo(source: string, result: VideoOutcome): void;
  onSkipped(failure: Failure): void;
}

/** Each video is extracted whole to a file of its own first, so a failed one puts nothing in the archive. */
async function* extractInOrder(videos: readonly Video[], run: Extracting): AsyncGenerator<Batch> {
  const { pool, slots, temp, signal } = run;
  const ahead: { video: Video; scratch: string; outcome: Promise<VideoOutcome> }[] = [];
  let isOver = false;
  try {
    for (let next = 0; next < videos.length || ahead.length > 0; ahead.shift()) {
      for (; next < videos.length && ahead.length < 3 * pool.threads; next++) {
        const [video, scratch] = [videos[next], temp.newFile()];
        const outcome = slots.use(() =>
          isOver ? Promise.reject(new Error('not needed')) : pool.run({ video, scratch, makes: 'archive' }),
        );
        outcome.catch(() => undefined); // thrown when it is this video's turn
        ahead.push({ video, scratch, outcome });
      }
      const {
        video: { source },
        scratch,
        outcome,
      } = ahead[0];
      const result = await outcome.catch((error: unknown) => {
        signal?.throwIfAborted();
        const cause = describeError(error);
        // The flag is for bad videos, not for a full disk or a killed decoder.
        if (!run.skipsFailures || /no space left|quota|too many open|was killed by|worker exited/.test(cause))
          throw new Error(`${source}: ${cause}`);
        run.onSkipped({ source, cause });
      });
      if (result) {
        const settings = { addsSource: false, allowUnterminated: false, ignored: { dotFiles: 0, other: 0 }, signal };
        yield* new ShardReader({ name: scratch, label: source, index: 0 }, settings);
        run.onVideo(source, result);
      }
      // The writer has read any large member by now, since it finishes a batch before it asks for the next.
      rmSync(scratch, { force: true });
    }
  } finally {
    isOver = true;
    await Promise.allSettled(ahead.map(({ outcome }) => outcome));
  }
}

export async function framesToArchive(
  videos: readonly Video[],
  output: Output,
  temp: TempFolder,
  { settings, tuning, tally }: { settings: FramesSettings; tuning: FramesTuning; tally: FramesTally },
  options: FramesOptions,
): Promise<JobReport> {
  let done = 0;
  const advance = (): void =>
    options.onProgress?.({ unit: 'videos', done, failed: tally.totals.skipped.length, total: videos.length });
  const report = await reportOnce(output.label, options, async () => {
    const pool = await startFramesPool(settings, tuning, videos.length, options);
    advance();
    async function* samples(): AsyncGenerator<Batch> {
      yield* extractInOrder(videos, {
        pool,
        slots: new Slots(pool.threads),
        temp,
        skipsFailures: tuning.onError === 'skip',
        signal: options.signal,
        onVideo(source, result): void {
          tally.add(source, result, false);
          done++;
          advance();
        },
        onSkipped(failure): void {
          tally.skip(failure);
          advance();
        },
      });
      if (done === 0) throw new Error('every video failed');
    }
    await writeSingle(samples(), output, { signal: options.signal, fsync: options.fsync }).finally(() => pool.close());
  });
  const items = {
    total: videos.length,
    done: report.ok ? done : 0,
    alreadyDone: 0,
    failed: report.failures.length + tally.totals.skipped.length,
  };
  return { ...report, items };
}

interface Group {
  output: Output;
  videos: Video[];
}

export function groupVideos(videos: readonly Video[], size: number, output: Output): Item<Group>[] {
  return Array.from({ length: Math.ceil(videos.length / size) }, (_, shard) => {
    const group = videos.slice(shard * size, (shard + 1) * size);
    const stamp = shortHash(JSON.stringify(group.map(({ id, source, stamp: own }) => [id, source, own])));
    const cost = group.reduce((sum, video) => sum + video.cost, 0);
    return { id: String(shard), source: `shard ${shard}`, stamp, cost, data: { output, videos: group } };
  });
}

export const frameShards: JobKind<FramesSettings, Group, GroupResult> = {
  unit: 'shards',
  isIntact: (job, { id, stamp, data }, { videos }) =>
    videos.length === 0 ||
    new ShardStore(job.folder, data!.output).find(Number(id), shardStamp(job, stamp)) !== undefined,
  async start(job, tuning: FramesTuning, control) {
    const { settings, itemCount } = job.plan;
    const pool = await startFramesPool(settings, tuning, itemCount * settings.videosPerShard!, control);
    const slots = new Slots(pool.threads);
    return {
      concurrency: Math.ceil(pool.threads / settings.videosPerShard!) + 1,
      async run({ id, stamp, data }, scratch) {
        const store = new ShardStore(job.folder, data!.output, { ...control, fsync: tuning.fsync });
        const result: GroupResult = { videos: [], skipped: [] };
        const temp = new TempFolder(dirname(scratch));
        store.forget(Number(id)); // it may lack a video that works now
        const samples = extractInOrder(data!.videos, {
          pool,
          slots,
          temp,
          skipsFailures: tuning.onError === 'skip',
          signal: control.signal,
          onVideo: (source, video) => result.videos.push({ source, result: video }),
          onSkipped: (failure) => result.skipped.push(failure),
        });
        const open = (): ReturnType<ShardStore['open']> => store.open(Number(id), scratch, shardStamp(job, stamp));
        await writeArchives(samples, { limits: {}, open, signal: control.signal }).finally(() => temp.remove());
        if (result.videos.length === 0) store.discard(Number(id));
        return { result };
      },
      close: () => pool.close(),
    };
  },
};

/** The same job, for a run that is to try the videos that an earlier one left out. */
export const frameShardsWithoutGaps: typeof frameShards = {
  ...frameShards,
  isIntact: (job, item, result) => result.skipped.length === 0 && frameShards.isIntact!(job, item, result),
};
