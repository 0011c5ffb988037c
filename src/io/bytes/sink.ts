// The shape of every output of bytes.
import { open } from 'node:fs/promises';

export interface ByteSink {
  /** Only one write may be in flight. The bytes are the caller's again when it resolves. */
  write(bytes: Buffer): Promise<void>;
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

/** Writes straight to `path`, which is a scratch file or a device. */
export async function openPlainFile(path: string, flush = false): Promise<ByteSink> {
  const handle = await open(path, 'w');
  return {
    async write(bytes): Promise<void> {
      for (let at = 0; at < bytes.length;) at += (await handle.write(bytes, at)).bytesWritten;
    },
    async commit(): Promise<void> {
      if (flush) await handle.sync();
      await handle.close();
    },
    abort: () => handle.close().catch(() => undefined),
  };
}
