// A pool's transport over piscina, whose threads start child processes. Ending a thread outright would leave its children unreaped, so
// the pool first asks its threads to wind down.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { BroadcastChannel } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { describeError } from '../errors.js';
import { INHERITED_FLAGS } from '../process/node-flags.js';
import type { ThreadOptions, Transport } from './pool.js';
import type { PoolData, Reply, Task } from './serve.js';

const WIND_DOWN_MS = 3000;
/** Modules come slowly from a busy network file system, but Slurm kills 30 s after its signal. */
const LOADING_MS = 20_000;

const counter = (): Int32Array => new Int32Array(new SharedArrayBuffer(4));

/**
 * A thread that dies with a task rejects it. One that cannot start is not replaced, so if it was the last, piscina
 * would keep the queued tasks waiting for ever. This fails them, and a later task tries a new thread.
 * The function that it returns gives the cause, while no thread runs.
 */
function failStrandedTasks(piscina: Piscina<Task, Reply>): () => unknown {
  let idleError: unknown;
  let cause: unknown;
  const check = (): void => {
    if (piscina.threads.length === 0 && piscina.queueSize > 0) {
      cause = idleError ?? 'it exited while it started';
      void piscina.destroy();
    }
    idleError = undefined;
  };
  piscina.on('error', (error: unknown) => (idleError = error));
  piscina.on('workerCreate', () => (cause = undefined));
  piscina.on('workerDestroy', () => queueMicrotask(check));
  return () => cause;
}

export function startThreads(entry: URL, { most, atOnce, settings, callsPerWorker }: ThreadOptions): Transport {
  const data: PoolData = { settings, channel: randomUUID(), active: counter(), closed: counter() };
  const piscina = new Piscina<Task, Reply>({
    filename: entry.href,
    minThreads: atOnce ?? most,
    idleTimeout: Infinity,
    maxThreads: most,
    concurrentTasksPerWorker: callsPerWorker ?? 1,
    workerData: data,
    atomics: 'disabled', // an idle thread must still hear its children and the call to wind down
    trackUnmanagedFds: false,
    execArgv: INHERITED_FLAGS,
    resourceLimits: { maxYoungGenerationSizeMb: 8 },
  });
  const strandedBy = failStrandedTasks(piscina);
  const loaded = new Set<unknown>();
  piscina.on('message', (threadId: unknown) => loaded.add(threadId));
  // Node can crash the whole process when a thread is ended while it loads modules (nodejs/node#42501, #60755).
  const isLoading = (): boolean => piscina.threads.some(({ threadId }) => !loaded.has(threadId));
  const graceMs = (): number => (isLoading() ? LOADING_MS : Atomics.load(data.active, 0) > 0 ? WIND_DOWN_MS : 0);
  return {
    send: (task, transferList) =>
      piscina.run(task, { transferList }).catch((error: unknown) => {
        throw new Error(`a thread ended unexpectedly (${describeError(strandedBy() ?? error)})`);
      }),
    async close(): Promise<void> {
      Atomics.store(data.closed, 0, 1);
      const channel = new BroadcastChannel(data.channel);
      channel.postMessage('stop');
      channel.close();
      const start = Date.now();
      while (Date.now() - start < graceMs()) await sleep(2);
      await piscina.destroy();
    },
  };
}
