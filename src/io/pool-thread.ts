// The thread's side of pool.ts.
import { BroadcastChannel, workerData } from 'node:worker_threads';
import { dismissGuard } from './child.js';
import { type Fault, faultOf } from './faults.js';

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

/** An error loses its class and its fields on the way to another thread, so it goes as a fault. */
export type Reply<Result> = { result: Result } | { fault: Fault };

/** Makes a worker module's default export. The service is started at the first task. */
export function serve<Settings, Task, Result>(
  start: (settings: Settings, signal: AbortSignal) => Service<Task, Result>,
): (task: Task) => Promise<Reply<Result>> {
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
    const reply = service.run(task).then(
      (result) => ({ result }),
      (error: unknown) => ({ fault: faultOf(error) }),
    );
    running = reply;
    return reply;
  };
}
