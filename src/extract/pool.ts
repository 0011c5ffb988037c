// The workers that extract frames. A long video is shared among them.
import { createReadStream, createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { mapLimited, usableCores } from '../io/concurrency.js';
import type { Control } from '../io/control.js';
import { badInput, inputChanged } from '../io/faults.js';
import { removeTree } from '../io/files.js';
import type { Pool } from '../io/pool.js';
import { ADDON_FIX, loadAddon } from '../video/addon.js';
import { chooseDecoder, startDecoders } from '../video/choose.js';
import { DEFAULT_STALL_SECONDS } from '../video/decoder-options.js';
import type { DecoderSettings } from '../video/decoder.js';
import type { ExtractorSettings, VideoPart } from '../video/extractor.js';
import type { Division } from '../video/prune/divide.js';
import type { VideoOutcome, VideoTask, WorkerOutcome, WorkerTask } from './service.js';
import { type FramesSettings, type FramesTuning, toSelection } from './settings.js';
import { versionOfVideo, type Video } from './video.js';
import { FRAMES_WORKER } from './worker-entry.js';

/** About a second of work, and a tenth of that for workers that would otherwise be idle. */
const MIN_PART_PIXELS = { busy: 5e8, idle: 5e7 };
/** Parts of equal size take unequal time, so there are enough for a quick worker to take more. */
const PARTS_PER_WORKER = 8;

export type FramesPool = Pool<VideoTask, VideoOutcome> & { workers: number };

function joinOutcomes(parts: readonly VideoOutcome[]): VideoOutcome {
  const sum = (field: 'bytes' | 'decodedFrames'): number => parts.reduce((total, part) => total + part[field], 0);
  return {
    ...parts[0],
    frames: parts.flatMap(({ frames }) => frames),
    timestamps: parts.flatMap(({ timestamps }) => timestamps),
    bytes: sum('bytes'),
    decodedFrames: sum('decodedFrames'),
    warnings: [...new Set(parts.flatMap(({ warnings }) => warnings))],
  };
}

/** Parts write into one folder, or each into an archive of its own; readers take archives end to end for one. */
async function runParts(
  task: VideoTask,
  parts: readonly VideoPart[],
  workers: number,
  run: (task: WorkerTask) => Promise<WorkerOutcome>,
): Promise<VideoOutcome> {
  const scratchOf = (index: number): string =>
    task.makes === 'archive' && index > 0 ? `${task.scratch}.${index}` : task.scratch;
  try {
    const outcomes = await mapLimited(parts, workers, (part, index) =>
      run({ ...task, scratch: scratchOf(index), part }),
    );
    if (outcomes.includes(null)) return (await run(task)) as VideoOutcome;
    for (let index = 1; index < parts.length && task.makes === 'archive'; index++)
      await pipeline(
        createReadStream(scratchOf(index), { highWaterMark: 1 << 20 }),
        createWriteStream(task.scratch, { flags: 'a' }),
      );
    return joinOutcomes(outcomes as VideoOutcome[]);
  } finally {
    for (const path of parts.map((_, index) => scratchOf(index))) if (path !== task.scratch) await removeTree(path);
  }
}

/** Videos that go into one shard or archive are read long after the check that its item gets. */
async function assertUnchanged(video: Video): Promise<void> {
  const version = await versionOfVideo(video);
  if (version !== undefined && version !== video.version) throw inputChanged();
}

export async function startFramesPool(
  settings: FramesSettings,
  tuning: FramesTuning,
  videos: number,
  control: Control,
): Promise<FramesPool> {
  const { problem } = loadAddon();
  if (problem && settings.format === 'jpg') {
    control.onNotice?.(`encoding with sharp, which is slower: ${problem}. For the tuned path, ${ADDON_FIX}.`);
  }
  const extractor: ExtractorSettings & DecoderSettings = {
    selection: toSelection(settings),
    image: settings,
    prune: tuning.prune ?? true,
    allowDamaged: tuning.allowDamaged ?? false,
    stallSeconds: tuning.stallTimeout ?? DEFAULT_STALL_SECONDS,
    decoder: await chooseDecoder(tuning),
  };
  const workers = tuning.workers ?? usableCores();
  const size = { most: workers, atOnce: Math.min(workers, Math.max(2, videos)) };
  const pool = await startDecoders<WorkerTask, WorkerOutcome>(FRAMES_WORKER, size, extractor, control.signal);
  const slots = pLimit(workers);
  const run = (task: WorkerTask): Promise<WorkerOutcome> => slots(() => pool.run(task));
  const division: Division =
    videos < workers
      ? { maxParts: PARTS_PER_WORKER * workers, minPixels: MIN_PART_PIXELS.idle }
      : { maxParts: workers > 1 ? PARTS_PER_WORKER * workers : 1, minPixels: MIN_PART_PIXELS.busy };
  return {
    workers,
    async run(task): Promise<VideoOutcome> {
      const { video } = task;
      if (video.data?.damage) throw badInput(video.data.damage);
      const extract = async (): Promise<VideoOutcome> => {
        const outcome = (await run({ ...task, division }))!;
        return Array.isArray(outcome) ? runParts(task, outcome, workers, run) : outcome;
      };
      return task.makes === 'folder' ? extract() : extract().finally(() => assertUnchanged(video));
    },
    close: () => pool.close(),
  };
}
