// The shape of every source of bytes, and the bridge to it from Node's streams.
import type { Readable, Writable } from 'node:stream';
import { rejectAsInput } from '../faults.js';

export interface ByteSource {
  /** Undefined at the end. The chunk is valid until the next call. All good bytes come before an error. */
  read(): Promise<Buffer | undefined>;
  /** Stops whatever is behind it. It never throws. */
  close(): Promise<void>;
  /** Whether gzip, bzip2 or xz data, which has been read to its end and gave `bytes`, was several streams in a row. */
  hasSeveralStreams?(bytes: number): boolean;
  /** Set if the bytes are those of a regular file, which can be read again at any offset. */
  file?: {
    path: string;
    size: number;
    seek(offset: number): void;
    /** Whether the reader may write to this chunk's whole `ArrayBuffer`, which has room before the chunk. */
    hasRoomBefore(chunk: Buffer): boolean;
  };
}

const READ_AHEAD_BYTES = 2 << 20;

/** Reads a stream ahead, up to a bound. `outcome` is asked when the stream is over, and may throw. */
export function fromStream(
  stream: Readable,
  outcome: (streamError: unknown) => Promise<void> | void = (error) => (error ? rejectAsInput(error) : undefined),
  stop?: () => Promise<void> | void,
): ByteSource {
  const queue: Buffer[] = [];
  let queued = 0;
  let isOver = false;
  let streamError: unknown;
  let wake: (() => void) | undefined;
  const finish = (error?: unknown): void => {
    streamError ??= error;
    isOver = true;
    wake?.();
  };
  stream.on('data', (chunk: Buffer) => {
    queue.push(chunk);
    if ((queued += chunk.length) >= READ_AHEAD_BYTES) stream.pause();
    wake?.();
  });
  stream.on('end', finish).on('error', finish);
  stream.on('close', () => finish()); // a socket's close event has an argument, which is no error
  return {
    async read(): Promise<Buffer | undefined> {
      while (queue.length === 0 && !isOver) await new Promise<void>((resolve) => (wake = resolve));
      const chunk = queue.shift();
      if (!chunk) {
        await outcome(streamError);
        return undefined;
      }
      if ((queued -= chunk.length) < READ_AHEAD_BYTES) stream.resume();
      return chunk;
    },
    async close(): Promise<void> {
      stream.destroy();
      finish(new Error('reading was stopped'));
      await stop?.();
    },
  };
}

/** At least the first `length` bytes, if there are as many, and a source that gives them again. */
export async function peek(source: ByteSource, length: number): Promise<[Buffer, ByteSource]> {
  let head: Buffer | undefined = (await source.read()) ?? Buffer.alloc(0);
  while (head.length > 0 && head.length < length) {
    const before: Buffer = Buffer.from(head); // the next read may overwrite `head`
    const more = await source.read();
    head = more ? Buffer.concat([before, more]) : before;
    if (!more) break;
  }
  const read = (): Promise<Buffer | undefined> => {
    const first = head;
    head = undefined;
    return first?.length ? Promise.resolve(first) : source.read();
  };
  return [head, { ...source, read }];
}

export async function* chunksOf(source: ByteSource): AsyncGenerator<Buffer> {
  try {
    for (let chunk = await source.read(); chunk; chunk = await source.read()) yield chunk;
  } finally {
    await source.close();
  }
}

/** Resolves once the stream is done with the bytes. */
export function writeTo(stream: Writable, bytes: Uint8Array | string): Promise<void> {
  return new Promise((resolve, reject) => {
    // Some streams never call back once they are destroyed.
    const onClose = (): void => reject(stream.errored ?? new Error('the stream was closed'));
    stream.once('close', onClose).write(bytes, (error) => {
      stream.off('close', onClose);
      if (error) reject(error);
      else resolve();
    });
  });
}

/** Rejects as soon as the signal is aborted, for a wait that cannot be cancelled. */
export function untilAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    const settle =
      <V>(how: (value: V) => void) =>
      (value: V): void => {
        signal.removeEventListener('abort', abort);
        how(value);
      };
    promise.then(settle(resolve), settle(reject));
  });
}
