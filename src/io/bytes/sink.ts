// The shape of every output of bytes.
import { fstatSync, writevSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { isMainThread } from 'node:worker_threads';

/** A file that will be flushed starts for the disk in pieces of at least this size. */
const FLUSH_AHEAD_BYTES = 16 << 20;

export interface ByteSink {
  /** Only one write may be in flight. The bytes are the caller's again when it resolves. */
  write(bytes: Buffer): Promise<void>;
  /** `write`, for pieces that need not be gathered first. A sink that wraps another's `write` must wrap this too. */
  writev?: (pieces: Buffer[]) => Promise<void>;
  commit(): Promise<void>;
  /** Publishes nothing more. It never throws. */
  abort(): Promise<void>;
}

/** Writes all of the content and commits it, or else aborts. */
export async function writeWhole(sink: ByteSink, content: Buffer | AsyncIterable<Buffer>): Promise<void> {
  try {
    for await (const bytes of Buffer.isBuffer(content) ? [content] : content) await sink.write(bytes);
    await sink.commit();
  } catch (error) {
    await sink.abort();
    throw error;
  }
}

function piecesAfter(pieces: Buffer[], count: number): Buffer[] {
  let first = 0;
  while (first < pieces.length && count >= pieces[first].length) count -= pieces[first++].length;
  return first === pieces.length ? [] : [pieces[first].subarray(count), ...pieces.slice(first + 1)];
}

/** Flushes beside the writing, so that the disk does not stand idle until the end. */
export class Flusher {
  private unflushed = 0;
  private isBusy = false;
  private flushed = Promise.resolve();

  constructor(private readonly handle: Pick<FileHandle, 'datasync' | 'sync'>) {}

  onWritten(count: number): void {
    this.unflushed += count;
    if (this.isBusy || this.unflushed < FLUSH_AHEAD_BYTES) return;
    this.unflushed = 0;
    this.isBusy = true;
    // Linux reports a lost write only once, so a failure stays here until `finish`.
    this.flushed = this.handle.datasync().then(() => void (this.isBusy = false));
    this.flushed.catch(() => undefined);
  }

  async finish(): Promise<void> {
    await this.flushed;
    await this.handle.sync();
  }
}

/** Writes straight to `path`, which is a scratch file or a device. */
export async function openPlainFile(path: string, flush = false): Promise<ByteSink> {
  const handle = await open(path, 'w');
  // A worker writes for itself, since all threads share libuv's few. A pipe could block it beyond an abort.
  const writesHere = !isMainThread && fstatSync(handle.fd).isFile();
  const flusher = flush ? new Flusher(handle) : undefined;
  const writev = async (pieces: Buffer[]): Promise<void> => {
    while (pieces.length > 0) {
      const count = writesHere ? writevSync(handle.fd, pieces) : (await handle.writev(pieces)).bytesWritten;
      flusher?.onWritten(count);
      pieces = piecesAfter(pieces, count);
    }
  };
  return {
    write: (bytes) => writev([bytes]),
    writev,
    async commit(): Promise<void> {
      await flusher?.finish();
      await handle.close();
    },
    abort: () => handle.close().catch(() => undefined),
  };
}
