// The job kind that makes a folder of images for each video.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { JobKind } from '../../job/types.js';
import { startFramesPool } from './pool.js';
import type { VideoOutcome } from './service.js';
import type { FramesSettings, FramesTuning } from './settings.js';

export const frameFolders: JobKind<FramesSettings, never, VideoOutcome> = {
  unit: 'videos',
  resultPath: ({ plan }, item) => join(plan.output, item.id),
  isIntact: async (path, result) => (await readdir(path)).length === result.frames.length,
  async start({ plan }, tuning: FramesTuning, control) {
    const pool = await startFramesPool(plan.settings, tuning, plan.itemCount, control);
    return {
      concurrency: pool.threads,
      async run({ id, source }, scratch) {
        const adopt = tuning.adopt ? join(plan.output, id) : undefined;
        const result = await pool.run({ path: source, scratch, fsync: tuning.fsync ?? false, adopt });
        return { result, built: result.adopted ? undefined : scratch };
      },
      close: () => pool.close(),
    };
  },
};
