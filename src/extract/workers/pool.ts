// The workers that extract frames. A long video is shared among them.
import { createReadStream, createWriteStream } from 'node:fs';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { mapLimited, usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { badInput } from '../../io/faults.js';
import { removeTree } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import type { WorkerPool } from '../../io/pool/pool.js';
import { secondsSince } from '../../job/run/report.js';
import { ADDON_FIX, loadAddon } from '../../image/addon.js';
import { chooseDecoder, decoderPool } from '../../video/choose.js';
import { DEFAULT_STALL_SECONDS } from '../../video/decoder-options.js';
import type { VideoPart } from '../../video/extractor.js';
import { divideFrames, type Division } from '../../video/prune/divide.js';
import { Prefetcher } from '../sources/prefetcher.js';
import { ScratchRoom, SMALL_AHEAD } from '../sources/scratch-room.js';
import type { FramesService, VideoOutcome, VideoTask, WorkerSettings } from './service.js';
import { type ExtractSettings, type ExtractTuning, productOf } from '../settings.js';
import type { FetchedVideo } from '../sources/stream.js';
import { FRAMES_WORKER } from './entry.js';

/** The smallest part of a video: about a second of work, or a tenth of that if workers would otherwise be idle. */
const MIN_PART_PIXELS = { busy: 5e8, idle: 5e7 };
/** Parts of equal size take unequal time, so there are enough for a quick worker to take more. */
const PARTS_PER_WORKER = 8;
const FIRST_SIX_DIGIT_FRAME = 100_000;

export interface FramesPool {
  workers: number;
  /** How many videos to have under way, so that no worker waits for the network. */
  inFlight: number;
  /** Fetches the video if need be, and extracts it. `seconds` is the time for which it had a worker. */
  run(task: VideoTask): Promise<VideoOutcome & { seconds: number }>;
  /** Copies go beside `scratch`, unless there is a --tmp-dir. */
  openPrefetcher(scratch: string): Prefetcher;
  /** Extracts a video that a prefetcher gave, and releases its copy. */
  extract(fetched: FetchedVideo, task: Omit<VideoTask, 'video'>, signal: AbortSignal): Promise<VideoOutcome>;
  close(): Promise<void>;
}

function joinOutcomes(parts: readonly VideoOutcome[]): VideoOutcome {
  return {
    ...parts[0],
    frames: parts.flatMap(({ frames }) => frames),
    timestamps: parts.flatMap(({ timestamps }) => timestamps),
    sizes: parts[0].sizes && parts.flatMap(({ sizes }) => sizes!),
    bytes: sumOf(parts, ({ bytes }) => bytes),
    decodedFrames: sumOf(parts, ({ decodedFrames }) => decodedFrames),
    warnings: [...new Set(parts.flatMap(({ warnings }) => warnings))],
  };
}

/** Parts write into one folder, or each into a spool of its own, and those are joined. */
async function runParts(
  task: VideoTask,
  parts: readonly VideoPart[],
  pool: WorkerPool<FramesService>,
  beforeWhole?: () => Promise<void>,
): Promise<VideoOutcome> {
  const scratchOf = (index: number): string =>
    task.makes === 'spool' && index > 0 ? `${task.scratch}.${index}` : task.scratch;
  try {
    const outcomes = await mapLimited(parts, pool.most, (part, index) =>
      pool.call('extractPart', { ...task, scratch: scratchOf(index) }, part),
    );
    if (outcomes.includes(null)) {
      await beforeWhole?.();
      return (await pool.call('extract', task)) as VideoOutcome;
    }
    for (let index = 1; index < parts.length && task.makes === 'spool'; index++)
      await pipeline(
        createReadStream(scratchOf(index), { highWaterMark: 1 << 20 }),
        createWriteStream(task.scratch, { flags: 'a' }),
      );
    return joinOutcomes(outcomes as VideoOutcome[]);
  } finally {
    for (const path of parts.map((_, index) => scratchOf(index))) if (path !== task.scratch) await removeTree(path);
  }
}

export async function startFramesPool(
  settings: ExtractSettings,
  tuning: ExtractTuning,
  videos: number,
  control: Control,
): Promise<FramesPool> {
  const { problem } = loadAddon();
  if (problem && settings.format === 'jpg') {
    control.onNotice?.(`encoding with sharp, which is slower: ${problem}. For the tuned path, ${ADDON_FIX}.`);
  }
  const { selection, takesSidecars } = productOf(settings);
  const extractor: WorkerSettings = {
    selection,
    image: settings,
    prune: tuning.prune ?? true,
    allowDamaged: tuning.allowDamaged ?? false,
    stallSeconds: tuning.stallTimeout ?? DEFAULT_STALL_SECONDS,
    decoder: await chooseDecoder(tuning),
  };
  const workers = tuning.workers ?? usableCores();
  const size = { most: workers, atOnce: Math.min(workers, Math.max(2, videos)), signal: control.signal };
  const pool = await decoderPool<FramesService>(FRAMES_WORKER, extractor, size).start();
  const maxParts = videos < workers || workers > 1 ? PARTS_PER_WORKER * workers : 1;
  const division: Division = { maxParts, minPixels: MIN_PART_PIXELS[videos < workers ? 'idle' : 'busy'] };
  // The pool queues calls. This limits the videos under way, so that the parts of one go before the next video.
  const videoSlots = pLimit(workers);
  const prefetchSettings = {
    ...control,
    room: new ScratchRoom(workers),
    workers,
    keepTree: settings.keepTree,
    takesSidecars,
    selection: extractor.prune && !tuning.adopt ? selection : undefined,
  };
  const openPrefetcher = (scratch: string): Prefetcher =>
    new Prefetcher(tuning.tmpDir ?? dirname(scratch), prefetchSettings);

  async function decode({ excerpt }: FetchedVideo, task: VideoTask): Promise<VideoOutcome> {
    if (excerpt) {
      const { table, frames, framePixels } = excerpt;
      const parts = divideFrames(table, frames, framePixels, division).map((own) => ({ table, frames: own }));
      return runParts(task, parts, pool, excerpt.fetchAll);
    }
    const outcome = await pool.call('extract', task, division);
    return Array.isArray(outcome) ? runParts(task, outcome, pool) : outcome;
  }

  async function extract(
    fetched: FetchedVideo,
    task: Omit<VideoTask, 'video'>,
    signal?: AbortSignal,
    onStart?: () => void,
  ): Promise<VideoOutcome> {
    const { video, copy, error } = fetched;
    if (error) throw error;
    if (video.data.kind === 'unreadable') throw badInput(video.data.damage);
    const decoding = videoSlots(() => {
      signal?.throwIfAborted();
      onStart?.();
      return decode(fetched, { ...task, video, copy: copy?.path });
    });
    const outcome = await decoding.finally(() => copy?.release());
    if (!outcome.clips && outcome.frames.at(-1)! >= FIRST_SIX_DIGIT_FRAME)
      outcome.warnings.push(
        'its frame numbers reach six digits, so loaders that sort names as text will misorder them',
      );
    return outcome;
  }

  return {
    workers,
    inFlight: workers + SMALL_AHEAD,
    openPrefetcher,
    extract,
    async run(task): Promise<VideoOutcome & { seconds: number }> {
      const { video } = task;
      const prefetcher = video.data.kind === 'remote' ? openPrefetcher(task.scratch) : undefined;
      let started = 0;
      try {
        const fetched = prefetcher ? await prefetcher.fetch({ video }) : { video };
        const outcome = await extract(fetched, task, control.signal, () => (started = performance.now()));
        return { ...outcome, seconds: secondsSince(started) };
      } finally {
        await prefetcher?.close();
      }
    },
    close: () => pool.close().finally(() => prefetchSettings.room.archives.close()),
  };
}
