// The worker's side of a pool: a thread of threads.ts, or a process of helpers.ts.
import { BroadcastChannel, isMainThread, parentPort, threadId, workerData } from 'node:worker_threads';
import { adoptAccess } from '../call.js';
import type { BucketAccess } from '../control.js';
import { type Fault, faultOf } from '../faults.js';

export interface PoolData {
  settings: unknown;
  channel: string;
  /** How many tasks are running, plus how many threads have yet to wind down. */
  active: Int32Array;
  /** 1 once the pool closes. A thread that loads later has missed the message on the channel. */
  closed: Int32Array;
}

export interface WorkerContext {
  signal: AbortSignal;
  /** Resets the pool's stall timer. It is throttled, so it can be called for every frame. */
  onProgress: () => void;
}

/** A call of one function of a service. */
export interface Task {
  name: string;
  args: unknown[];
  access?: BucketAccess;
}

/** An error loses its class and its fields on the way to another thread, so it goes as a fault. */
export type Reply = { result: unknown } | { fault: Fault };

export type HelperMessage = Reply | 'progress';

type Start<Settings, Api> = (settings: Settings, context: WorkerContext) => Api | Promise<Api>;
type TransferListOf<Result> = (result: Result) => ArrayBuffer[];

async function dispatch(service: unknown, { name, args, access }: Task): Promise<Reply> {
  adoptAccess(access);
  try {
    const api = (await service) as Record<string, (...given: unknown[]) => unknown>;
    return { result: await api[name](...args) };
  } catch (error) {
    return { fault: faultOf(error) };
  }
}

/** The first message holds the settings, and each later one a task. */
function serveInHelper<Settings>(start: Start<Settings, unknown>): void {
  const send = (message: HelperMessage): void => void process.send!(message, () => undefined);
  process.on('disconnect', () => process.exit());
  process.once('message', (settings: Settings & { stallSeconds: number }) => {
    let dueAt = 0;
    const onProgress = (): void => {
      if (Date.now() < dueAt) return;
      dueAt = Date.now() + Math.min(1000, settings.stallSeconds * 100);
      send('progress');
    };
    const service = start(settings, { signal: new AbortController().signal, onProgress });
    process.on('message', (task: Task) => void dispatch(service, task).then(send));
  });
}

/** Wraps a reply so that it arrives unchanged, and the buffers in the list change owner. */
async function transferring(reply: Reply, list: ArrayBuffer[]): Promise<Reply> {
  const { move, transferableSymbol, valueSymbol } = await import('piscina');
  return move({ [transferableSymbol]: list, [valueSymbol]: reply } as never) as unknown as Reply;
}

function serveInThread<Settings, Result>(
  start: Start<Settings, unknown>,
  transferListOf: TransferListOf<Result> | undefined,
): (task: Task) => Promise<Reply> {
  const { settings, channel, active, closed } = workerData as PoolData;
  const stopping = new AbortController();
  let service: unknown;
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
  const answer = async (task: Task): Promise<Reply> => {
    const reply = await dispatch(service, task);
    const list = 'result' in reply && transferListOf ? transferListOf(reply.result as Result) : [];
    return list.length > 0 ? transferring(reply, list) : reply;
  };
  return async (task) => {
    // The task is counted before `closed` is read, so a closing pool either waits for it or turns it away.
    Atomics.add(active, 0, 1);
    try {
      if (Atomics.load(closed, 0)) throw new Error('the pool is closed');
      if (!service) {
        sayLoaded(); // the first task may come before the immediate above, and never yield to it
        service = start(settings as Settings, { signal: stopping.signal, onProgress: () => undefined });
        Atomics.add(active, 0, 1);
      }
      return await (running = answer(task));
    } finally {
      Atomics.sub(active, 0, 1);
    }
  };
}

/**
 * Makes a worker module's default export. `start` gives the functions that the pool calls by name.
 * `transferListOf` names the buffers of a result that a thread gives away without a copy.
 */
export function serve<Settings, Api extends object, Result>(
  start: Start<Settings, Api>,
  transferListOf?: TransferListOf<Result>,
): unknown {
  return isMainThread ? serveInHelper(start) : serveInThread(start, transferListOf);
}
