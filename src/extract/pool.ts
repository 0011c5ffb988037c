// The threads that extract frames. A long video is shared among them.
import { createReadStream, createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { mapLimited, usableCores } from '../io/concurrency.js';
import type { Control } from '../io/control.js';
import { removeTree } from '../io/files.js';
import { type Pool, startPool } from '../io/pool.js';
import { ADDON_FIX, loadAddon } from '../video/addon.js';
import type { ExtractorSettings } from '../video/extractor.js';
import { findFfmpeg } from '../video/ffmpeg.js';
import type { Division } from '../video/prune/divide.js';
import type { Divided, ThreadOutcome, ThreadTask, VideoOutcome, VideoTask } from './service.js';
import { DEFAULT_STALL_SECONDS, type FramesSettings, type FramesTuning, toSelection } from './settings.js';

/** About a second of work, and a tenth of that for threads that would otherwise be idle. */
const MIN_PART_PIXELS = { busy: 5e8, idle: 5e7 };
/** Parts of equal size take unequal time, so there are enough for a quick thread to take more. */
const PARTS_PER_THREAD = 8;

export type FramesPool = Pool<VideoTask, VideoOutcome> & { threads: number };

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
  { parts, copy }: Divided,
  threads: number,
  run: (task: ThreadTask) => Promise<ThreadOutcome>,
): Promise<VideoOutcome> {
  const scratchOf = (index: number): string =>
    task.makes === 'archive' && index > 0 ? `${task.scratch}.${index}` : task.scratch;
  try {
    const outcomes = await mapLimited(parts, threads, (part, index) =>
      run({ ...task, scratch: scratchOf(index), share: { part, copy } }),
    );
    if (outcomes.includes(null)) {
      await removeTree(task.scratch);
      return (await run(task)) as VideoOutcome;
    }
    for (let index = 1; index < parts.length && task.makes === 'archive'; index++)
      await pipeline(
        createReadStream(scratchOf(index), { highWaterMark: 1 << 20 }),
        createWriteStream(task.scratch, { flags: 'a' }),
      );
    return joinOutcomes(outcomes as VideoOutcome[]);
  } finally {
    for (const path of [copy ?? task.scratch, ...parts.map((_, index) => scratchOf(index))])
      if (path !== task.scratch) await removeTree(path);
  }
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
  const extractor: ExtractorSettings = {
    selection: toSelection(settings),
    image: settings,
    prune: tuning.prune ?? true,
    allowDamaged: tuning.allowDamaged ?? false,
    stallSeconds: tuning.stallTimeout ?? DEFAULT_STALL_SECONDS,
    ffmpeg: await findFfmpeg(tuning.ffmpeg),
  };
  const threads = tuning.workers ?? usableCores();
  const entry = new URL('../../workers/frames.js', import.meta.url);
  const pool = startPool<ThreadTask, ThreadOutcome>(
    entry,
    threads,
    extractor,
    control.signal,
    Math.min(threads, Math.max(2, videos)),
  );
  const slots = pLimit(threads);
  const run = (task: ThreadTask): Promise<ThreadOutcome> => slots(() => pool.run(task));
  const division: Division =
    videos < threads
      ? { maxParts: PARTS_PER_THREAD * threads, minPixels: MIN_PART_PIXELS.idle }
      : { maxParts: threads > 1 ? PARTS_PER_THREAD * threads : 1, minPixels: MIN_PART_PIXELS.busy };
  return {
    threads,
    async run(task): Promise<VideoOutcome> {
      const outcome = (await run({ ...task, division }))!;
      return 'parts' in outcome ? runParts(task, outcome, threads, run) : outcome;
    },
    close: () => pool.close(),
  };
}
