// Frames as WebDataset samples, in the order of their videos.
import { rmSync } from 'node:fs';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Control } from '../io/control.js';
import { concerning, faultOf } from '../io/faults.js';
import { TempFolder } from '../io/temp-folder.js';
import { reportOnce } from '../job/report.js';
import type { Failure, JobReport } from '../job/types.js';
import type { Batch } from '../tar/batch.js';
import { noneIgnored } from '../tar/grouper.js';
import type { Output } from '../tar/output/names.js';
import { writeSingle } from '../tar/output/single.js';
import { ShardReader } from '../tar/reader.js';
import { type FramesPool, startFramesPool } from './pool.js';
import type { FramesTally } from './report.js';
import type { VideoOutcome } from './service.js';
import type { FramesOptions, FramesSettings, FramesTuning } from './settings.js';
import type { Video } from './video.js';

interface Extracting extends Control {
  pool: FramesPool;
  slots: LimitFunction;
  temp: TempFolder;
  skipsFailures: boolean;
  onVideo(source: string, result: VideoOutcome): void;
  onSkipped(failure: Failure): void;
}

/** Each video is extracted whole to a file of its own first, so a failed one puts nothing in the archive. */
export async function* extractInOrder(videos: readonly Video[], run: Extracting): AsyncGenerator<Batch> {
  const { pool, slots, temp, signal } = run;
  const ahead: { video: Video; scratch: string; outcome: Promise<VideoOutcome> }[] = [];
  let isOver = false;
  try {
    for (let next = 0; next < videos.length || ahead.length > 0; ahead.shift()) {
      for (; next < videos.length && ahead.length < 3 * pool.workers; next++) {
        const [video, scratch] = [videos[next], temp.newFile()];
        const outcome = slots(() =>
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
        const { blame, message: cause } = faultOf(error);
        if (!run.skipsFailures || blame !== 'input') throw concerning(source, error);
        run.onSkipped({ source, cause });
      });
      if (result) {
        const settings = { addsSource: false, allowUnterminated: false, ignored: noneIgnored(), signal };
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
        slots: pLimit(pool.workers),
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
