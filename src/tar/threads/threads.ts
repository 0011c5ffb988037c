// The threads of one stream of samples. Each starts when there is work for it and the others are busy.
import { usableCores } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { takeLeastBusy } from '../../io/pool/least-busy.js';
import { WorkerPool } from '../../io/pool/pool.js';
import type { Batch, Batches } from '../batch/batch.js';
import type { ShardService } from './service.js';

const ENTRY = new URL('../../../workers/start-shards.js', import.meta.url);
/** Far more than are ever pending, so that no shard's read waits behind another's. */
const CALLS_PER_THREAD = 4096;

/** An open shard stays with its thread, so each thread is a pool of its own. */
export class Thread extends WorkerPool<ShardService> {
  /** Its open shards, and the batches that it has yet to give back. */
  load = 0;

  constructor() {
    super(ENTRY, { most: 1, callsPerWorker: CALLS_PER_THREAD });
  }
}

export class Threads {
  private readonly started: Thread[] = [];
  private readonly closing: Promise<void>[] = [];

  constructor(readonly most = usableCores()) {}

  /** Gives the least busy thread. The caller must lower its `load` again. */
  take(): Thread {
    return takeLeastBusy(this.started, this.most, () => new Thread());
  }

  /** Ends a thread that does not answer. */
  dismiss(thread: Thread): void {
    if (this.started.includes(thread)) this.started.splice(this.started.indexOf(thread), 1);
    this.closing.push(thread.close());
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.closing, ...this.started.map((thread) => thread.close())]);
  }
}

/** The threads last as long as the stream is read. */
export async function* withThreads({ cores }: Control, make: (threads: Threads) => Batches): AsyncGenerator<Batch> {
  const threads = new Threads(cores);
  try {
    yield* make(threads);
  } finally {
    await threads.close();
  }
}
