// Starts the threads that extract frames.
import { usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { type Pool, startPool } from '../../io/pool.js';
import { ADDON_FIX, loadAddon } from '../../video/addon.js';
import type { ExtractorSettings } from '../../video/extractor.js';
import { findFfmpeg } from '../../video/ffmpeg.js';
import type { VideoOutcome, VideoTask } from './service.js';
import { type FramesSettings, type FramesTuning, toSelection } from './settings.js';

const DEFAULT_STALL_SECONDS = 120;

export type FramesPool = Pool<VideoTask, VideoOutcome> & { threads: number };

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
  const threads = Math.min(tuning.workers ?? usableCores(), videos);
  const entry = new URL('../../../workers/frames.js', import.meta.url);
  return { threads, ...startPool<VideoTask, VideoOutcome>(entry, threads, extractor, control.signal) };
}
