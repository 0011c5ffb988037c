// The caller's side of a pool of workers. It queues calls, aborts them, and loads its transport only when it starts.
import type { MessagePort } from 'node:worker_threads';
import { currentCall } from '../call.js';
import { FaultError } from '../faults.js';
import type { Reply, Task } from './serve.js';

interface PoolSize {
  /** How many workers there may be. */
  most: number;
  /** How many start together; the others start when they are needed. All, unless given. */
  atOnce?: number;
  /** Closes the pool. Running and queued calls then reject with its reason. */
  signal?: AbortSignal;
}

export interface ThreadOptions extends PoolSize {
  transport?: 'threads';
  /** Plain data, which each worker's service starts with. */
  settings?: unknown;
  /** How many calls a thread works on at once. One, unless given. */
  callsPerWorker?: number;
}

export interface HelperOptions extends PoolSize {
  transport: 'helpers';
  settings: { stallSeconds: number };
  callsPerWorker?: 1;
}

/** Threads or helper processes. It is never given more tasks than its workers take at once. */
export interface Transport {
  send(task: Task, transferList?: (ArrayBuffer | MessagePort)[]): Promise<Reply>;
  close(): Promise<void>;
}

type Args<Method> = Method extends (...args: infer Given) => unknown ? Given : never;
type Result<Method> = Method extends (...args: never[]) => infer Returned ? Awaited<Returned> : never;

/** `Api` is the object of functions that the service gives to `serve`. The caller must close the pool. */
export class WorkerPool<Api> {
  private starting: Promise<Transport> | undefined;
  private closing: Promise<void> | undefined;
  private readonly abort = (): void => void this.close();

  /** `entry` is a module whose default export is what `serve` gives. */
  constructor(
    private readonly entry: URL,
    private readonly options: ThreadOptions | HelperOptions,
  ) {}

  get most(): number {
    return this.options.most;
  }

  /** Starts the workers now. Otherwise they start with the first call. */
  async start(): Promise<this> {
    await this.started();
    return this;
  }

  call<Name extends keyof Api & string>(name: Name, ...args: Args<Api[Name]>): Promise<Result<Api[Name]>> {
    return this.callTransferring([], name, ...args);
  }

  /** `call`, in which `buffers` go to a thread without a copy, and are no longer the caller's. */
  async callTransferring<Name extends keyof Api & string>(
    buffers: (ArrayBuffer | MessagePort)[],
    name: Name,
    ...args: Args<Api[Name]>
  ): Promise<Result<Api[Name]>> {
    try {
      const reply = await (await this.started()).send({ name, args, access: currentCall().access }, buffers);
      if ('fault' in reply) throw new FaultError(reply.fault);
      return reply.result as Result<Api[Name]>;
    } finally {
      this.options.signal?.throwIfAborted();
    }
  }

  close(): Promise<void> {
    this.options.signal?.removeEventListener('abort', this.abort);
    return (this.closing ??= Promise.resolve(this.starting)
      .catch(() => undefined)
      .then((transport) => transport?.close()));
  }

  private assertOpen(): void {
    this.options.signal?.throwIfAborted();
    if (this.closing) throw new Error('the pool is closed');
  }

  private started(): Promise<Transport> {
    this.assertOpen();
    return (this.starting ??= this.startTransport());
  }

  private async startTransport(): Promise<Transport> {
    const { entry, options } = this;
    options.signal?.addEventListener('abort', this.abort);
    const [transport, { default: pLimit }] = await Promise.all([
      options.transport === 'helpers'
        ? import('./helpers.js').then(({ startHelpers }) => startHelpers(entry, options))
        : import('./threads.js').then(({ startThreads }) => startThreads(entry, options)),
      import('p-limit'),
    ]);
    const queue = pLimit(options.most * (options.callsPerWorker ?? 1));
    const send: Transport['send'] = (task, buffers) => {
      this.assertOpen();
      return transport.send(task, buffers);
    };
    return { ...transport, send: (task, buffers) => queue(send, task, buffers) };
  }
}
