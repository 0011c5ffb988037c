import { usableCores } from '../../io/concurrency.js';
import { WorkerPool } from '../../io/pool/pool.js';
import type { Run } from '../../job/types.js';
import type { Steps } from './service.js';

/** More threads would only wait for the disk. */
const MAX_DEFAULT_THREADS = 16;

export class Threads extends WorkerPool<Steps> {
  readonly run = this.call.bind(this);
  readonly count = this.most;
  constructor(workers: number | undefined, signal: AbortSignal | undefined) {
    super(new URL('../../../workers/lerobot.js', import.meta.url), {
      most: workers ?? Math.min(usableCores(), MAX_DEFAULT_THREADS),
      signal,
    });
  }
}

/** Lends the threads that a command has started already, or else starts some for the length of one call. */
export async function withThreads<T>(
  run: Run & { cache: { threads?: Threads } },
  action: (threads: Threads) => Promise<T>,
): Promise<T> {
  if (run.cache.threads) return action(run.cache.threads);
  const threads = new Threads(run.tuning.workers, run.signal);
  return action(threads).finally(() => threads.close());
}
