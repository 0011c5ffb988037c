import { availableParallelism } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { currentCall } from './call.js';
import { quotaCores } from './process/cgroup.js';

/** How many file system calls to keep in flight, which hides the latency of a network file system. */
export const FILE_CONCURRENCY = 32;
/** One stream of samples keeps two cores busy, so handing its light work to threads pays only with more. */
export const MIN_CORES_TO_SPREAD = 3;

/** The call's `cores`, or else the process's CPU binding, capped by its Slurm share and its container's quota. */
export function usableCores(): number {
  const { cores } = currentCall().control;
  if (cores !== undefined) return cores;
  const limits = [availableParallelism(), Number(process.env.SLURM_CPUS_PER_TASK), quotaCores()];
  return Math.min(...limits.filter((limit) => limit >= 1));
}

type Action<T, R> = (value: T, index: number) => Promise<R>;

/** Gives what `action` makes of each value, `limit` at a time. After an error it starts no more, and waits for those running. */
export async function mapLimited<T, R>(values: readonly T[], limit: number, action: Action<T, R>): Promise<R[]> {
  const results = values.map((): R | undefined => undefined);
  const errors: unknown[] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    try {
      for (let i; errors.length === 0 && (i = next++) < values.length;) results[i] = await action(values[i], i);
    } catch (error) {
      errors.push(error);
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, values.length) }, lane));
  if (errors.length > 0) throw errors[0];
  return results as R[];
}

/** `mapLimited`, for an action that gives nothing. */
export async function forEachLimited<T>(values: readonly T[], limit: number, action: Action<T, void>): Promise<void> {
  await mapLimited(values, limit, action);
}

/**
 * Gives what `action` makes of each value, in order, while it works up to `window` values ahead. When the caller leaves,
 * `stop` must end any wait for a value.
 */
export async function* mapAhead<T, R>(
  values: AsyncIterable<T>,
  window: number,
  action: (value: T) => Promise<R>,
  stop: () => void,
): AsyncGenerator<R> {
  const queue: Promise<R>[] = [];
  const state = { isStopped: false, isOver: false };
  const wakers: (() => void)[] = [];
  const changed = (): void => wakers.splice(0).forEach((wake) => wake());
  const until = async (holds: () => boolean): Promise<void> => {
    while (!holds()) await new Promise<void>((resolve) => wakers.push(resolve));
  };
  const add = (result: Promise<R>): void => {
    result.catch(() => undefined); // thrown when it is its turn
    queue.push(result);
    changed();
  };
  const feed = async (): Promise<void> => {
    for await (const value of values) {
      if (!state.isStopped) add(action(value));
      await until(() => queue.length < window || state.isStopped);
      if (state.isStopped) return;
    }
  };
  const fed = feed()
    .catch((error: unknown) => add(Promise.reject(error)))
    .finally(() => {
      state.isOver = true;
      changed();
    });
  try {
    for (; ; changed()) {
      await until(() => queue.length > 0 || state.isOver);
      if (queue.length === 0) return;
      yield await queue[0];
      void queue.shift();
    }
  } finally {
    state.isStopped = true;
    if (!state.isOver || queue.length > 0) stop();
    changed();
    await fed;
    await Promise.allSettled(queue);
  }
}

/** Lets the event loop turn, so that work that never waits still notices an abort. */
export async function yieldToEventLoop(signal: AbortSignal | undefined): Promise<void> {
  await setImmediate();
  signal?.throwIfAborted();
}
