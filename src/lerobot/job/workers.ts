import { usableCores } from '../../io/concurrency.js';
import { WorkerPool } from '../../io/pool/pool.js';
import type { Run } from '../../job/types.js';
import type { Steps } from './service.js';

/** More threads would only wait for the disk. */
const MAX_DEFAULT_THREADS = 16;

export type Workers = WorkerPool<Steps>;

/** The threads start with the first step. The caller must close the pool. */
export function newWorkers(count: number | undefined, signal: AbortSignal | undefined): Workers {
  const most = count ?? Math.min(usableCores(), MAX_DEFAULT_THREADS);
  return new WorkerPool(new URL('../../../workers/lerobot.js', import.meta.url), { most, signal });
}

/** Lends the threads that a command has started already, or else starts some for the length of one call. */
export async function withWorkers<T>(
  run: Run & { cache: { workers?: Workers } },
  action: (workers: Workers) => Promise<T>,
): Promise<T> {
  if (run.cache.workers) return action(run.cache.workers);
  const workers = newWorkers(run.tuning.workers, run.signal);
  return action(workers).finally(() => workers.close());
}
