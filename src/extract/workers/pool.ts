// The workers that extract frames.
import type { Control } from '../../io/control.js';
import { sumOf } from '../../io/lists.js';
import { secondsSince } from '../../job/run/report.js';
import { ADDON_FIX, loadAddon } from '../../image/addon.js';
import type { ClipsPart, CutFiles } from '../../video/encode/cutter.js';
import type { PlannedClip } from '../../video/select/clips.js';
import type { VideoPart } from '../../video/extractor.js';
import { divideFrames } from '../../video/prune/divide.js';
import { stretchOf } from '../../video/sound/types.js';
import type { FramesService, VideoOutcome, VideoTask } from './service.js';
import { type ExtractSettings, type ExtractTuning, imageOf, productOf } from '../settings.js';
import type { FetchedVideo } from '../sources/stream.js';
import { FRAMES_WORKER } from './entry.js';
import { removeSpools } from './spool.js';
import { runParts, startVideoPool, type VideoPool } from './video-pool.js';

const FIRST_SIX_DIGIT_FRAME = 100_000;

/** `laterSpools` are the files in which a spool of images goes on, if workers shared the video. */
type Outcome = VideoOutcome & { laterSpools?: string[] };

export interface FramesPool extends Pick<
  VideoPool<FramesService>,
  'workers' | 'inFlight' | 'openPrefetcher' | 'close'
> {
  /** Fetches the video if need be, and extracts it. `seconds` is the time for which it had a worker. */
  run(task: VideoTask): Promise<VideoOutcome & { seconds: number }>;
  /** Extracts a video that a prefetcher gave, and releases its copy. */
  extract(fetched: FetchedVideo, task: Omit<VideoTask, 'video'>, signal: AbortSignal): Promise<Outcome>;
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

/** Puts the clips back in their order, with their files' places in the joined spool. */
function joinFiles(parts: readonly ClipsPart[], outcomes: readonly CutFiles[]): VideoOutcome {
  const clips: PlannedClip[] = [];
  let entries = 0;
  for (const [index, outcome] of outcomes.entries()) {
    for (const [own, clip] of outcome.clips!.entries()) {
      if (clip.file) clip.file.entry += entries;
      clips[parts[index].places[own]] = clip;
    }
    entries += outcome.sizes.length;
  }
  const { width = 0, height = 0 } = clips.find(({ file }) => file)?.file ?? {};
  const [damage, isSilent] = [outcomes.find((each) => each.damage)?.damage, outcomes.some((each) => each.isSilent)];
  return { ...joinOutcomes(outcomes), width, height, clips, damage, ...(isSilent && { isSilent }) };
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
  const product = productOf(settings);
  const { selection, takesSidecars } = product;
  const { encoding, soundField } = product.kind === 'clips' ? product : {};
  const { prune = true, allowDamaged = false } = tuning;
  // An excerpt has no sound, and only the packets that images need.
  const mayExcerpt = prune && !tuning.adopt && !encoding && !soundField;
  const work = {
    entry: FRAMES_WORKER,
    settings: { selection, image: imageOf(settings), encoding, soundField, prune, allowDamaged },
    fetching: { keepTree: settings.keepTree, takesSidecars, selection: mayExcerpt ? selection : undefined },
    videos,
  };
  const pool = await startVideoPool<FramesService>(work, tuning, control);
  const { calls, division } = pool;

  /** Parts write into one folder, or each into a spool of its own. Those are joined only if sounds are to follow. */
  async function share(task: VideoTask, parts: VideoPart[], beforeWhole?: () => Promise<void>): Promise<Outcome> {
    const spool = task.makes === 'spool' ? task.scratch : undefined;
    const later = spool === undefined || soundField ? [] : parts.slice(1).map((_, index) => `${spool}.${index + 1}`);
    let outcomes: VideoOutcome[] | undefined;
    try {
      outcomes = await runParts([...parts.entries()], pool.workers, soundField && spool, ([index, part], file) =>
        calls.call('extractPart', { ...task, scratch: file ?? later[index - 1] ?? task.scratch }, part),
      );
    } finally {
      if (!outcomes) removeSpools(later);
    }
    if (outcomes) return { ...joinOutcomes(outcomes), ...(later.length > 0 && { laterSpools: later }) };
    await beforeWhole?.();
    return (await calls.call('extract', task)) as VideoOutcome;
  }

  async function cut(task: VideoTask): Promise<VideoOutcome> {
    const parts = await calls.call('cut', task, division);
    if (!Array.isArray(parts)) return parts;
    const outcomes = await runParts(parts, pool.workers, task.scratch, (part, scratch) =>
      calls.call('cutPart', { ...task, scratch: scratch! }, part),
    );
    return outcomes ? joinFiles(parts, outcomes) : ((await calls.call('cut', task)) as CutFiles);
  }

  async function withSounds(task: VideoTask, outcome: VideoOutcome): Promise<VideoOutcome> {
    const made = outcome.clips?.filter(({ frames }) => frames.length > 0) ?? [];
    if (!soundField || made.length === 0) return outcome;
    const stretches = made.map((clip) =>
      stretchOf(clip, clip.file ? clip.frames.length / clip.file.fps : clip.end - clip.start),
    );
    const sounds = await calls.call('addSounds', task, stretches, outcome.bytes);
    for (const [index, clip] of made.entries()) clip.soundEntry = outcome.sizes!.length + index;
    const sizes = outcome.sizes!.concat(sounds.sizes);
    return {
      ...outcome,
      sizes,
      bytes: sumOf(sizes, (size) => size),
      damage: outcome.damage ?? sounds.damage,
      isSilent: sounds.isSilent,
    };
  }

  async function decode({ excerpt }: FetchedVideo, task: VideoTask): Promise<VideoOutcome> {
    if (encoding) return cut(task);
    if (excerpt) {
      const { table, frames, framePixels } = excerpt;
      const parts = divideFrames(table, frames, framePixels, division).map((own) => ({ table, frames: own }));
      return share(task, parts, excerpt.fetchAll);
    }
    const outcome = await calls.call('extract', task, division);
    return Array.isArray(outcome) ? share(task, outcome) : outcome;
  }

  async function extract(
    fetched: FetchedVideo,
    task: Omit<VideoTask, 'video'>,
    signal?: AbortSignal,
    onStart?: () => void,
  ): Promise<VideoOutcome> {
    const outcome = await pool.inTurn(fetched, signal, async () => {
      onStart?.();
      const own = { ...task, video: fetched.video, copy: fetched.copy?.path };
      return withSounds(own, await decode(fetched, own));
    });
    if (!outcome.clips && outcome.frames.at(-1)! >= FIRST_SIX_DIGIT_FRAME)
      outcome.warnings.push(
        'its frame numbers reach six digits, so loaders that sort names as text will misorder them',
      );
    return outcome;
  }

  return {
    ...pool,
    extract,
    run: (task) =>
      pool.withFetched(task.video, task.scratch, async (fetched) => {
        let started = 0;
        const outcome = await extract(fetched, task, control.signal, () => (started = performance.now()));
        return { ...outcome, seconds: secondsSince(started) };
      }),
  };
}
