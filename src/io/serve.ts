// The worker's side of a pool: a thread of pool.ts, or a process of helper-pool.ts.
import { BroadcastChannel, isMainThread, workerData } from 'node:worker_threads';
import { type Fault, faultOf } from './faults.js';

export interface PoolData {
  settings: unknown;
  channel: string;
  /** How many threads have loaded their modules. */
  loaded: Int32Array;
  /** How many threads have yet to wind down. */
  active: Int32Array;
  /** 1 once the pool closes. A thread that loads later has missed the word on the channel. */
  closed: Int32Array;
}

export interface Service<Task, Result> {
  run(task: Task): Promise<Result>;
  /** The buffers of a result that a thread gives away, and does not copy. */
  transferListOf?(result: Result): ArrayBuffer[];
}

export interface WorkerContext {
  signal: AbortSignal;
  /** Says that the task is not stuck. It costs next to nothing. */
  onProgress: () => void;
}

type Start<Settings, Task, Result> = (
  settings: Settings,
  context: WorkerContext,
) => Service<Task, Result> | Promise<Service<Task, Result>>;

/** An error loses its class and its fields on the way to another thread, so it goes as a fault. */
export type Reply<Result> = { result: Result } | { fault: Fault };

export type HelperMessage<Result> = Reply<Result> | 'progress';

async function reply<Task, Result>(
  service: Service<Task, Result> | Promise<Service<Task, Result>>,
  task: Task,
): Promise<Reply<Result>> {
  try {
    return { result: await (await service).run(task) };
  } catch (error) {
    return { fault: faultOf(error) };
  }
}

/** The first message holds the settings, and each later one a task. */
function serveInHelper<Settings, Task, Result>(start: Start<Settings, Task, Result>): void {
  const send = (message: HelperMessage<Result>): void => void process.send!(message, () => undefined);
  process.on('disconnect', () => process.exit());
  process.once('message', (settings: Settings & { stallSeconds: number }) => {
    let dueAt = 0;
    const onProgress = (): void => {
      if (Date.now() < dueAt) return;
      dueAt = Date.now() + Math.min(1000, settings.stallSeconds * 100);
      send('progress');
    };
    const service = start(settings, { signal: new AbortController().signal, onProgress });
    process.on('message', (task: Task) => void reply(service, task).then(send));
  });
}

function serveInThread<Settings, Task, Result>(
  start: Start<Settings, Task, Result>,
): (task: Task) => Promise<Reply<Result>> {
  const { settings, channel, loaded, active, closed } = workerData as PoolData;
  const stopping = new AbortController();
  let service: ReturnType<typeof start> | undefined;
  let running: Promise<unknown> = Promise.resolve();
  const windDown = async (): Promise<void> => {
    stopping.abort();
    if (!service) return;
    await running;
    await (await import('./child.js')).dismissGuard();
    Atomics.sub(active, 0, 1);
  };
  new BroadcastChannel(channel).onmessage = (): void => void windDown();
  Atomics.add(loaded, 0, 1);
  return async (task) => {
    if (Atomics.load(closed, 0)) throw new Error('the pool is closed');
    if (!service) {
      service = start(settings as Settings, { signal: stopping.signal, onProgress: () => undefined });
      Atomics.add(active, 0, 1);
    }
    const answer = await (running = reply(service, task));
    const list = 'result' in answer && ((await service) as Service<Task, Result>).transferListOf?.(answer.result);
    return list ? (await import('./transfer.js')).transferred(answer, list) : answer;
  };
}

/** Makes a worker module's default export. */
export function serve<Settings, Task, Result>(start: Start<Settings, Task, Result>): unknown {
  return isMainThread ? serveInHelper(start) : serveInThread(start);
}
