// The worker's side of a pool: a thread of pool.ts, or a process of helper-pool.ts.
import { BroadcastChannel, isMainThread, parentPort, threadId, workerData } from 'node:worker_threads';
import { type Fault, faultOf } from '../faults.js';

export interface PoolData {
  settings: unknown;
  channel: string;
  /** How many tasks are running, plus how many threads have yet to wind down. */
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
  const { settings, channel, active, closed } = workerData as PoolData;
  const stopping = new AbortController();
  let service: ReturnType<typeof start> | undefined;
  let running: Promise<unknown> = Promise.resolve();
  const windDown = async (): Promise<void> => {
    stopping.abort();
    if (!service) return;
    await running.catch(() => undefined);
    await (await import('../process/child.js')).dismissGuard();
    Atomics.sub(active, 0, 1);
  };
  new BroadcastChannel(channel).onmessage = (): void => void windDown();
  const sayLoaded = (): void => parentPort!.postMessage(threadId);
  setImmediate(sayLoaded); // not yet: the loader is still at work on the entry module
  const answer = async (started: ReturnType<typeof start>, task: Task): Promise<Reply<Result>> => {
    const made = await reply(started, task);
    const list = 'result' in made && (await started).transferListOf?.(made.result);
    return list ? (await import('./transfer.js')).transferred(made, list) : made;
  };
  return async (task) => {
    // It counts itself in before it looks, so that a closing pool either waits for it or is seen.
    Atomics.add(active, 0, 1);
    try {
      if (Atomics.load(closed, 0)) throw new Error('the pool is closed');
      if (!service) {
        sayLoaded(); // a first task may come before that turn, and never yield
        service = start(settings as Settings, { signal: stopping.signal, onProgress: () => undefined });
        Atomics.add(active, 0, 1);
      }
      return await (running = answer(service, task));
    } finally {
      Atomics.sub(active, 0, 1);
    }
  };
}

/** Makes a worker module's default export. */
export function serve<Settings, Task, Result>(start: Start<Settings, Task, Result>): unknown {
  return isMainThread ? serveInHelper(start) : serveInThread(start);
}
