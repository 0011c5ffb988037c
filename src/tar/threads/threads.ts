// The threads of one stream of samples. Each starts when there is work for it and the others are busy.
import { usableCores } from '../../io/concurrency.js';
import type { Pool } from '../../io/pool/threads.js';
import type { Batch, Batches } from '../batch/batch.js';
import type { ThreadResult, ThreadTask } from './service.js';

const ENTRY = new URL('../../../workers/shards.js', import.meta.url);
const TASKS_PER_THREAD = 4096;

/** An open shard stays with its thread, so each is a pool of its own. */
export class Thread {
  /** Its open shards, and the batches that it has yet to give back. */
  load = 0;
  private readonly pool: Promise<Pool<ThreadTask, ThreadResult>>;

  constructor() {
    this.pool = import('../../io/pool/threads.js').then(({ startPool }) =>
      startPool(ENTRY, 1, {}, undefined, 1, TASKS_PER_THREAD),
    );
  }

  /** The buffers in the task are no longer the caller's. */
  run(task: ThreadTask): Promise<ThreadResult> {
    const buffers = [task.spare, 'batch' in task ? (task.batch.bytes.buffer as ArrayBuffer) : undefined];
    const result = this.pool.then((pool) =>
      pool.run(
        task,
        buffers.filter((buffer) => buffer !== undefined),
      ),
    );
    result.catch(() => undefined); // thrown when it is waited for
    return result;
  }

  close(): Promise<void> {
    return this.pool.then((pool) => pool.close());
  }
}

export class Threads {
  readonly most = usableCores();
  private readonly started: Thread[] = [];

  /** The caller must lower its load again. */
  take(): Thread {
    const { started } = this;
    if (started.length < this.most && started.every(({ load }) => load > 0)) started.push(new Thread());
    const thread = started.reduce((best, other) => (other.load < best.load ? other : best));
    thread.load++;
    return thread;
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.started.splice(0).map((thread) => thread.close()));
  }
}

/** The threads last as long as the stream is read. */
export async function* withThreads(make: (threads: Threads) => Batches): AsyncGenerator<Batch> {
  const threads = new Threads();
  try {
    yield* make(threads);
  } finally {
    await threads.close();
  }
}
