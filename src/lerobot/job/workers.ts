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

type Action<T> = (workers: Workers) => Promise<T>;

export function withNewWorkers<T>(
  count: number | undefined,
  signal: AbortSignal | undefined,
  action: Action<T>,
): Promise<T> {
  const workers = newWorkers(count, signal);
  return action(workers).finally(() => workers.close());
}

/** Lends the threads that a command has started already, or else starts some for the length of one call. */
export const withWorkers = <T>(run: Run & { cache: { workers?: Workers } }, action: Action<T>): Promise<T> =>
  run.cache.workers ? action(run.cache.workers) : withNewWorkers(run.tuning.workers, run.signal, action);
