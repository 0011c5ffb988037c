import { availableParallelism } from 'node:os';
import { readFileSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';

/** How many file system calls to keep in flight, which hides the latency of a network file system. */
export const FILE_CONCURRENCY = 32;

/** The cores that this process may use: its CPU binding, capped by its Slurm share and its container's quota. */
export function usableCores(): number {
  const limits = [availableParallelism(), Number(process.env.SLURM_CPUS_PER_TASK), containerQuota()];
  return Math.min(...limits.filter((limit) => limit >= 1));
}

function containerQuota(): number {
  try {
    const [quota, period] = readFileSync('/sys/fs/cgroup/cpu.max', 'utf8').split(' ');
    return Math.ceil(Number(quota) / Number(period));
  } catch {
    return NaN;
  }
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

/** Lets the event loop turn, so that work that never waits still notices an abort. */
export async function yieldToEventLoop(signal: AbortSignal | undefined): Promise<void> {
  await setImmediate();
  signal?.throwIfAborted();
}
