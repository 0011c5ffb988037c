// Frames as WebDataset samples, in the order of their videos.
import { rmSync } from 'node:fs';
import { mapAhead } from '../io/concurrency.js';
import { RefusedError } from '../io/errors.js';
import { badInput, concerning, faultOf } from '../io/faults.js';
import { isPlaceName } from '../io/locations/index.js';
import { explainFull, type TempFolder } from '../io/temp-folder.js';
import { reportOnce } from '../job/report.js';
import type { Failure, JobReport } from '../job/types.js';
import type { Batch } from '../tar/batch.js';
import { noneIgnored } from '../tar/grouper.js';
import type { Output } from '../tar/output/names.js';
import { writeSingle } from '../tar/output/single.js';
import { ShardReader } from '../tar/reader.js';
import { describeClash, TakenNames } from './naming.js';
import { type FramesPool, startFramesPool } from './pool.js';
import type { FramesTally } from './report.js';
import type { VideoOutcome } from './service.js';
import type { FramesOptions, FramesSettings, FramesTuning } from './settings.js';
import type { Arrival } from './stream.js';
import type { Video } from './video.js';

/** One video's samples in a file of their own, or why there are none. */
export interface Extracted extends Pick<Arrival, 'error' | 'isRest'> {
  video: Video;
  scratch: string;
  outcome?: VideoOutcome;
}

export interface Extracting {
  pool: FramesPool;
  temp: TempFolder;
  keepTree: boolean;
  /** Whether to extract the video that has this place in the order. Default: all. */
  isWanted?: (place: number) => boolean;
}

/** Each video is extracted whole first, so a failed one puts nothing in the archive. Its file lasts until the next is asked for. */
export async function* extractInOrder(videos: readonly Video[], run: Extracting): AsyncGenerator<Extracted> {
  const { pool, temp, keepTree } = run;
  const intake = pool.openIntake(temp.newFile());
  const names = videos.some(({ data }) => data?.stream) ? new TakenNames() : undefined;
  let place = 0;
  const extract = async (arrival: Arrival): Promise<Extracted> => {
    const { video, isRest } = arrival;
    const extracted = { video, isRest, scratch: temp.newFile() };
    const clash = arrival.error ? undefined : names?.take(video);
    try {
      if (run.isWanted?.(place++) === false && !isRest) return extracted;
      if (clash) throw badInput(describeClash(clash, keepTree));
      const outcome = await pool.extract(arrival, { scratch: extracted.scratch, makes: 'archive' }, intake.signal);
      return { ...extracted, outcome };
    } catch (error) {
      return { ...extracted, error: explainFull(error, temp.parent) };
    } finally {
      arrival.copy?.release();
    }
  };
  try {
    for await (const extracted of mapAhead(intake.arrivals(videos), 3 * pool.workers, extract, intake.stop)) {
      yield extracted;
      // The writer has read any large member by now, since it finishes a batch before it asks for the next.
      rmSync(extracted.scratch, { force: true });
    }
  } finally {
    await intake.close();
  }
}

export interface Gathering {
  skipsFailures: boolean;
  signal: AbortSignal | undefined;
  onVideo(video: Video, result: VideoOutcome): void;
  onSkipped(failure: Failure): void;
}

export async function* samplesOf(videos: AsyncIterable<Extracted>, run: Gathering): AsyncGenerator<Batch> {
  const { signal } = run;
  for await (const { video, scratch, outcome, error } of videos) {
    const { source } = video;
    signal?.throwIfAborted();
    if (outcome) {
      const settings = { addsSource: false, allowUnterminated: false, ignored: noneIgnored(), signal };
      yield* new ShardReader({ name: scratch, label: source, index: 0 }, settings);
      run.onVideo(video, outcome);
      continue;
    }
    const { blame, message: cause } = faultOf(error);
    if (error instanceof RefusedError) throw error;
    if (!run.skipsFailures || blame !== 'input') throw concerning(source, error);
    run.onSkipped({ source, cause });
  }
}

export async function framesToArchive(
  videos: readonly Video[],
  output: Output,
  temp: TempFolder,
  { settings, tuning, tally }: { settings: FramesSettings; tuning: FramesTuning; tally: FramesTally },
  options: FramesOptions,
): Promise<JobReport> {
  const { signal, fsync } = options;
  const { skipped } = tally.totals;
  const total = videos.some(({ data }) => data?.stream) ? undefined : videos.length;
  let done = 0;
  const advance = (): void => options.onProgress?.({ unit: 'videos', done, failed: skipped.length, total });
  const report = await reportOnce(output.label, options, async () => {
    const pool = await startFramesPool(settings, tuning, total ?? Infinity, options);
    advance();
    async function* samples(): AsyncGenerator<Batch> {
      yield* samplesOf(extractInOrder(videos, { pool, temp, keepTree: settings.keepTree }), {
        skipsFailures: tuning.onError === 'skip',
        signal,
        onVideo({ source }, result): void {
          tally.add(source, result, false);
          done++;
          advance();
        },
        onSkipped(failure): void {
          tally.skip(failure);
          advance();
        },
      });
      if (done === 0) throw new Error(skipped.length > 0 ? 'every video failed' : 'no videos found');
    }
    await writeSingle(samples(), output, { signal, fsync, isEager: !isPlaceName(output.name) }).finally(() =>
      pool.close(),
    );
  });
  const failed = report.failures.length + skipped.length;
  const items = {
    total: total ?? (done + failed || videos.length),
    done: report.ok ? done : 0,
    alreadyDone: 0,
    failed,
  };
  return { ...report, items };
}
