// A piscina pool whose threads start child processes. Ending a thread outright would leave its children unreaped, so
// the pool first asks its threads to wind down.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { BroadcastChannel } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { describeError } from '../errors.js';
import { FaultError } from '../faults.js';
import type { PoolData, Reply } from './serve.js';

const WIND_DOWN_MS = 3000;
/** Modules come slowly from a busy network file system, but Slurm kills 30 s after its signal. */
const LOADING_MS = 20_000;

const counter = (): Int32Array => new Int32Array(new SharedArrayBuffer(4));

export interface Pool<Task, Result> {
  /** The caller keeps no more tasks in flight than the threads take. What is in `transferList` changes owner. */
  run(task: Task, transferList?: ArrayBuffer[]): Promise<Result>;
  close(): Promise<void>;
}

/** `entry` is a module that exports what `serve` gives. An abort makes running tasks reject. Threads beyond `atOnce` start when needed. */
export function startPool<Task, Result>(
  entry: URL,
  threads: number,
  settings: unknown,
  signal?: AbortSignal,
  atOnce = threads,
  tasksPerThread = 1,
): Pool<Task, Result> {
  const data: PoolData = { settings, channel: randomUUID(), active: counter(), closed: counter() };
  const piscina = new Piscina<Task, Reply<Result>>({
    filename: entry.href,
    minThreads: atOnce,
    idleTimeout: Infinity,
    maxThreads: threads,
    maxQueue: threads * tasksPerThread,
    concurrentTasksPerWorker: tasksPerThread,
    workerData: data,
    atomics: 'disabled', // an idle thread must still hear its children and the call to wind down
    trackUnmanagedFds: false,
    execArgv: process.execArgv.filter((flag) => /^--(cpu|heap)-prof/.test(flag)), // others, such as --eval, stop a thread
    resourceLimits: { maxYoungGenerationSizeMb: 8 },
  });
  // A thread that dies with a task rejects it. One that cannot start is not replaced, so if it was the last, piscina
  // would keep the queued tasks waiting for ever. They fail with its error, and a later task tries a new thread.
  let idleError: unknown;
  let strandedBy: unknown;
  const failStranded = (): void => {
    if (piscina.threads.length === 0 && piscina.queueSize > 0) {
      strandedBy = idleError ?? 'it exited while it started';
      void piscina.destroy();
    }
    idleError = undefined;
  };
  piscina.on('error', (error: unknown) => (idleError = error));
  piscina.on('workerCreate', () => (strandedBy = undefined));
  piscina.on('workerDestroy', () => queueMicrotask(failStranded));
  const loaded = new Set<unknown>();
  piscina.on('message', (threadId: unknown) => loaded.add(threadId));
  let closing: Promise<void> | undefined;
  // Node can crash the whole process when a thread is ended while it loads modules (nodejs/node#42501, #60755).
  const isLoading = (): boolean => piscina.threads.some(({ threadId }) => !loaded.has(threadId));
  const graceMs = (): number => (isLoading() ? LOADING_MS : Atomics.load(data.active, 0) > 0 ? WIND_DOWN_MS : 0);
  const windDown = async (): Promise<void> => {
    signal?.removeEventListener('abort', abort);
    Atomics.store(data.closed, 0, 1);
    const channel = new BroadcastChannel(data.channel);
    channel.postMessage('stop');
    channel.close();
    const start = Date.now();
    while (Date.now() - start < graceMs()) await sleep(2);
    await piscina.destroy();
  };
  const close = (): Promise<void> => (closing ??= windDown());
  const abort = (): void => void close();
  signal?.addEventListener('abort', abort);
  return {
    async run(task, transferList): Promise<Result> {
      if (closing) throw new Error('the pool is closed');
      const reply = await piscina.run(task, { transferList }).catch((error: unknown) => {
        throw new Error(`a thread ended unexpectedly (${describeError(strandedBy ?? error)})`);
      });
      if ('fault' in reply) throw new FaultError(reply.fault);
      return reply.result;
    },
    close,
  };
}
