import { resolve } from 'node:path';
import { refuseValue } from '../../io/checks.js';
import { RefusedError } from '../../io/errors.js';
import { isInside } from '../../io/names.js';
import { runJob } from '../../job/run.js';
import type { Item } from '../../job/types.js';
import { findFfmpeg } from '../../video/ffmpeg.js';
import { frameFolders } from './folders.js';
import { findVideos } from './inputs.js';
import { type FramesReport, FramesTally } from './report.js';
import { checkImage, checkSampling, checkTuning, type FramesOptions, type FramesSettings } from './settings.js';

/** Replacing a result removes all that is in it, so no input may lie there. */
function refuseInputsInResults(videos: readonly Item[], output: string): void {
  const ids = new Set(videos.map(({ id }) => id));
  for (const { source } of videos.filter((video) => isInside(video.source, output))) {
    const parts = source.slice(output.length + 1).split('/');
    if (parts.some((_, i) => ids.has(parts.slice(0, i + 1).join('/')))) {
      throw new RefusedError(`${source} lies where frames would be written; choose another output`);
    }
  }
}

/** Extracts frames from videos, and finishes what an earlier call with the same output left undone. */
export async function frames(options: FramesOptions): Promise<FramesReport> {
  const settings: FramesSettings = {
    ...checkSampling(options),
    ...checkImage(options),
    keepTree: options.keepTree ?? false,
  };
  const tuning = checkTuning(options);
  if (!options.output) refuseValue('--output', 'a folder', options.output);
  const output = resolve(options.output);
  const [videos] = await Promise.all([findVideos(options), findFfmpeg(options.ffmpeg)]);
  refuseInputsInResults(videos, output);
  const tally = new FramesTally(settings.format, options);
  const report = await runJob(
    {
      spec: { kind: 'frames', output, settings, stages: [videos] },
      kind: frameFolders,
      adopt: options.adopt,
      tuning,
      onResult: ({ source }, result, isEarlier) => tally.add(source, result, isEarlier),
    },
    options,
  );
  // Only the flag makes a gap acceptable, so a rerun without it does not call a part the whole.
  const hasGaps = tally.totals.damaged.length > 0 && !options.allowDamaged;
  return { ...report, ok: report.ok && !hasGaps, ...tally.totals };
}
