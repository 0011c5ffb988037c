// The job kind that makes a folder of images for each video.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { JobKind } from '../../job/types.js';
import { frameName } from '../../video/frame-folder.js';
import type { VideoData } from './inputs.js';
import { startFramesPool } from './pool.js';
import type { VideoOutcome } from './service.js';
import type { FramesSettings, FramesTuning } from './settings.js';

export const frameFolders: JobKind<FramesSettings, VideoData, VideoOutcome> = {
  unit: 'videos',
  resultPath: ({ plan }, { id, data }) => (data?.damage ? undefined : join(plan.output, id)),
  async isIntact({ plan }, { id }, { frames }): Promise<boolean> {
    const names = new Set(await readdir(join(plan.output, id)));
    return frames.every((frame) => names.has(frameName(frame, plan.settings.format)));
  },
  async start({ plan }, tuning: FramesTuning, control) {
    const pool = await startFramesPool(plan.settings, tuning, plan.itemCount, control);
    return {
      concurrency: pool.threads,
      async run(video, scratch, isStale) {
        const adopt = tuning.adopt && !isStale ? join(plan.output, video.id) : undefined;
        const result = await pool.run({ video, scratch, makes: 'folder', fsync: tuning.fsync, adopt });
        return { result, built: result.adopted ? undefined : scratch };
      },
      close: () => pool.close(),
    };
  },
};
