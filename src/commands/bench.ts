import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findVideos } from '../extract/sources/inputs.js';
import { startFramesPool } from '../extract/workers/pool.js';
import { encoderFor, Tally } from '../extract/report.js';
import { frameSettingsOf, tuningOf } from '../extract/settings.js';
import type { Video } from '../extract/sources/video.js';
import { forEachLimited, usableCores } from '../io/concurrency.js';
import { describeError, RefusedError } from '../io/errors.js';
import { removeTree } from '../io/fs/files.js';
import { requestOf } from '../io/inputs.js';
import { measureUsage } from '../io/process/usage.js';
import { withStreams } from '../io/locations/stream.js';
import type { Failure } from '../job/types.js';
import { BENCH } from '../options/commands/bench.js';
import { checkOptions, type OptionsOf } from '../options/table.js';
import { chooseDecoder } from '../video/choose.js';
import { makeSampleClips } from '../video/tools.js';

export type BenchOptions = OptionsOf<typeof BENCH>;

export interface BenchRun {
  /** Selected frames, and the frames that the videos have. */
  frames: number;
  sourceFrames: number;
  framesPerSecond: number;
  sourceFramesPerSecond: number;
  /** From 0 to 1. */
  neverDecoded: number;
  seconds: number;
  /** The decoders' share is included on Linux. */
  cpuSeconds: number;
  peakBytes: number;
}

export interface BenchReport {
  ok: boolean;
  videos: number;
  workers: number;
  encoder: 'native' | 'sharp';
  decoder: 'libav' | 'ffmpeg';
  /** Decoding the selected frames, with no encoding and no writing. */
  decodeOnly: BenchRun;
  extraction: BenchRun;
  failures: Failure[];
}

const CLIPS_PER_WORKER = 4;

/** Measures frame extraction on this machine. Frames go to a temporary folder, which is removed. */
export function bench(options: BenchOptions = {}): Promise<BenchReport> {
  return withStreams(options, measure);
}

async function measure(given: BenchOptions): Promise<BenchReport> {
  const options = checkOptions(BENCH, given);
  const settings = frameSettingsOf({ ...options, keepTree: true });
  const tuning = tuningOf(options);
  const workers = tuning.workers ?? usableCores();
  const decoder = (await chooseDecoder(options)).name;
  const folder = mkdtempSync(join(tmpdir(), 'shardmill-bench-'));
  const failures = new Map<string, Failure>();
  const encoder = encoderFor(settings.format);

  const run = async (videos: readonly Video[], writes: boolean): Promise<BenchRun> => {
    const tally = new Tally();
    let done = 0;
    const { seconds, cpuSeconds, peakBytes } = await measureUsage(async () => {
      const control = { ...options, onNotice: writes ? options.onNotice : undefined };
      const pool = await startFramesPool(settings, tuning, videos.length, control);
      await forEachLimited(videos, pool.workers, async (video, index) => {
        const { source } = video;
        const scratch = join(folder, `frames-${index}`);
        try {
          tally.addVideo(source, await pool.run({ video, scratch, makes: writes ? 'folder' : 'nothing' }));
        } catch (error) {
          options.signal?.throwIfAborted();
          failures.set(source, { source, cause: describeError(error) });
        }
        const unit = writes ? 'videos extracted' : 'videos decoded';
        options.onProgress?.({ unit, done: ++done, failed: 0, total: videos.length });
        await removeTree(scratch);
      }).finally(() => pool.close());
    });
    const { frames, sourceFrames, decodedFrames } = tally.sums;
    const rates = { framesPerSecond: frames / seconds, sourceFramesPerSecond: sourceFrames / seconds };
    const neverDecoded = 1 - decodedFrames / sourceFrames || 0;
    return { frames, sourceFrames, ...rates, neverDecoded, seconds, cpuSeconds, peakBytes };
  };

  const search = { settings, copiesStreams: true, folder: () => folder, signal: options.signal };
  try {
    const inputs = options.inputs?.length
      ? options.inputs
      : await makeSampleClips(options, folder, CLIPS_PER_WORKER * workers);
    const videos = (await findVideos(requestOf({ inputs }), search)).sort((a, b) => b.cost - a.cost);
    const stream = videos.find(({ data }) => data.kind === 'stream');
    if (stream) throw new RefusedError(`${stream.source} would have to be read twice; store it as a file first`);
    const decodeOnly = await run(videos, false);
    const extraction = await run(videos, true);
    const setup = { videos: videos.length, workers, encoder, decoder };
    return { ok: failures.size === 0, ...setup, decodeOnly, extraction, failures: [...failures.values()] };
  } finally {
    await removeTree(folder);
  }
}
