// Starts the first workers of a command that decodes, before the rest of the command has loaded. It must import little.
import { availableParallelism } from 'node:os';
import type { FramesOptions } from '../extract/settings.js';
import { FRAMES_WORKER, TABLES_WORKER } from '../extract/workers/entry.js';
import { withSpareHelpers } from '../io/pool/helpers.js';
import { prefersLibav } from '../video/decoder-options.js';

/** If the command turns out not to need the workers, they are ended unused. */
export function withHeadStart<T>(
  options: Pick<FramesOptions, 'decoder' | 'ffmpeg' | 'dryRun' | 'slurm' | 'partition' | 'workers' | 'cores'>,
  action: () => Promise<T>,
  makes: 'frames' | 'tables' = 'frames',
): Promise<T> {
  const entry = makes === 'frames' ? FRAMES_WORKER : TABLES_WORKER;
  const isLikely = prefersLibav(options) && !options.dryRun && !(options.slurm ?? options.partition);
  return withSpareHelpers(
    entry,
    isLikely ? Math.min(2, options.workers ?? options.cores ?? availableParallelism()) : 0,
    action,
  );
}
