import pLimit, { type LimitFunction } from 'p-limit';
import { usableCores } from '../../io/concurrency.js';
import { type Pool, startPool } from '../../io/pool/threads.js';
import type { Run } from '../../job/types.js';
import type { StepCall, Steps } from './service.js';

type WithoutSignal<Step extends keyof Steps> =
  Required<Parameters<Steps[Step]>> extends [...infer Args, unknown] ? Args : never;

/** More would only wait for the disk. */
const MAX_DEFAULT_THREADS = 16;

/** Runs steps on worker threads, which start with the first step. */
export class Threads {
  readonly count: number;
  private readonly slots: LimitFunction;
  private pool: Pool<StepCall, unknown> | undefined;

  constructor(
    workers: number | undefined,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.count = workers ?? Math.min(usableCores(), MAX_DEFAULT_THREADS);
    this.slots = pLimit(this.count);
  }

  run<Step extends keyof Steps>(step: Step, ...args: WithoutSignal<Step>): ReturnType<Steps[Step]> {
    return this.slots(async () => {
      this.signal?.throwIfAborted();
      this.pool ??= startPool(
        new URL('../../../workers/lerobot.js', import.meta.url),
        this.count,
        undefined,
        this.signal,
      );
      return this.pool.run({ step, args }).finally(() => this.signal?.throwIfAborted());
    }) as ReturnType<Steps[Step]>;
  }

  async close(): Promise<void> {
    await this.pool?.close();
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
