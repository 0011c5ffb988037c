import { availableParallelism } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { quotaCores } from './process/cgroup.js';

/** How many file system calls to keep in flight, which hides the latency of a network file system. */
export const FILE_CONCURRENCY = 32;

/** The cores that this process may use: its CPU binding, capped by its Slurm share and its container's quota. */
export function usableCores(): number {
  const limits = [availableParallelism(), Number(process.env.SLURM_CPUS_PER_TASK), quotaCores()];
  return Math.min(...limits.filter((limit) => limit >= 1));
}

/** Calls `action` on each value, `limit` at a time. After an error it starts no more, and waits for those running. */
export async function forEachLimited<T>(
  values: readonly T[],
  limit: number,
  action: (value: T, index: number) => Promise<void>,
): Promise<void> {
  let next = 0;
  const errors: unknown[] = [];
  const lane = async (): Promise<void> => {
    while (next < values.length && errors.length === 0) {
      const index = next++;
      await action(values[index], index).catch((error: unknown) => errors.push(error));
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, values.length) }, lane));
  if (errors.length > 0) throw errors[0];
}

/** `forEachLimited` that collects the results, in the order of the values. */
export async function mapLimited<T, R>(
  values: readonly T[],
  limit: number,
  action: (value: T, index: number) => Promise<R>,
): Promise<R[]> {
  const results = values.map((): R | undefined => undefined);
  await forEachLimited(values, limit, async (value, index) => {
    results[index] = await action(value, index);
  });
  return results as R[];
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
