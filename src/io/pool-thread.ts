// The thread's side of pool.ts.
import { BroadcastChannel, workerData } from 'node:worker_threads';
import { dismissGuard } from './child.js';
import { describeError } from './errors.js';

export interface PoolData {
  settings: unknown;
  channel: string;
  /** How many threads have yet to wind down. */
  active: Int32Array;
}

export interface Service<Task, Result> {
  run(task: Task): Promise<Result>;
  close(): Promise<void>;
}

/** Makes a worker module's default export. The service is started at the first task. */
export function serve<Settings, Task, Result>(
  start: (settings: Settings, signal: AbortSignal) => Service<Task, Result>,
): (task: Task) => Promise<Result> {
  const { settings, channel, active } = workerData as PoolData;
  const stopping = new AbortController();
  let service: Service<Task, Result> | undefined;
  let running: Promise<unknown> = Promise.resolve();
  const windDown = async (): Promise<void> => {
    stopping.abort();
    if (!service) return;
    await running;
    await service.close();
    await dismissGuard();
    Atomics.sub(active, 0, 1);
  };
  new BroadcastChannel(channel).onmessage = (): void => void windDown();
  return async (task) => {
    stopping.signal.throwIfAborted();
    if (!service) {
      service = start(settings as Settings, stopping.signal);
      Atomics.add(active, 0, 1);
    }
    const result = service.run(task);
    running = result.catch(() => undefined);
    // Only an error's message crosses to the other thread.
    return result.catch((error: unknown) => Promise.reject(new Error(describeError(error))));
  };
}
