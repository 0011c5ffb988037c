// The job kind that makes a folder of images for each video.
import { readdir } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { isInside } from '../io/names.js';
import type { Failure, JobKind, KindTypes } from '../job/types.js';
import { frameName } from '../video/frame-folder.js';
import { findVideosAgain, type VideoRequest } from './inputs.js';
import { startFramesPool } from './pool.js';
import type { VideoOutcome } from './service.js';
import type { FramesSettings, FramesTuning } from './settings.js';
import { fileOf, inputsOfVideo, versionOfVideo, type Video, type VideoData } from './video.js';

export interface FramesTypes<Data, Result> extends KindTypes {
  settings: FramesSettings;
  data: Data;
  result: Result;
  tuning: FramesTuning;
  inputs: VideoRequest;
}

/** Replacing a result removes all that is in it, so no input may lie there. */
export function planFolders(videos: Video[], output: string): Video[][] {
  const ids = new Set(videos.map(({ id }) => id));
  for (const path of videos.map(fileOf).filter((file) => isInside(file, output))) {
    const parts = relative(output, path).split('/');
    if (parts.some((_, i) => ids.has(parts.slice(0, i + 1).join('/')))) {
      throw new RefusedError(`${path} lies where frames would be written; choose another output`);
    }
  }
  return [videos];
}

export function damageGap(
  source: string,
  { damage }: VideoOutcome,
  tuning: FramesTuning,
): (Failure & { isAllowed: boolean })[] {
  return damage ? [{ source, cause: damage, isAllowed: tuning.allowDamaged ?? false }] : [];
}

export const frameFoldersKind: JobKind<FramesTypes<VideoData, VideoOutcome>> = {
  name: 'frames',
  unit: 'videos',
  writesFolder: true,
  canAdopt: true,
  versionOf: versionOfVideo,
  replan: async ([planned], request, run, temp) =>
    planFolders(await findVideosAgain(planned, request, run, temp), run.job.plan.output),
  inputsOf: inputsOfVideo,
  resultPath: ({ id, data }, { plan }) => (data?.damage ? undefined : join(plan.output, id)),
  async isIntact({ id }, { frames }, { job: { plan } }): Promise<boolean> {
    const names = new Set(await readdir(join(plan.output, id)));
    return frames.every((frame) => names.has(frameName(frame, plan.settings.format)));
  },
  gapsOf: ({ source }, result, { tuning }) => damageGap(source, result, tuning),
  async start(run) {
    const {
      job: { plan },
      tuning,
    } = run;
    const pool = await startFramesPool(plan.settings, tuning, plan.itemCount, run);
    return {
      concurrency: pool.workers,
      async run(video, { scratch, isStale }) {
        const adopt = tuning.adopt && !isStale ? join(plan.output, video.id) : undefined;
        const result = await pool.run({ video, scratch, makes: 'folder', fsync: tuning.fsync, adopt });
        return { result, built: result.adopted ? undefined : scratch };
      },
      close: () => pool.close(),
    };
  },
};
