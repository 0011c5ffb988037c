// Opens an input by its name: a file, `-`, `pipe:CMD` or a URL. Reading starts at once, to be ahead of the caller.
import { createReadStream } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { Readable } from 'node:stream';
import { type ByteSource, fromStream } from './chunks.js';
import { isCommand, startCommand } from './command.js';
import { fileStamp } from './files.js';
import { download, isUrl } from './http.js';

const BLOCK_BYTES = 1 << 20;
/** Blocks are used again, since fresh memory costs a page fault every 4 KB. */
const spareBlocks: Buffer[] = [];

export const isFileName = (name: string): boolean => name !== '-' && !isCommand(name) && !isUrl(name);

const rethrow = (error: unknown): Promise<void> => (error ? Promise.reject(error) : Promise.resolve());
const nothing = (): Promise<void> => Promise.resolve();

/** One block is read while the caller works on the other. */
async function openRegularFile(path: string): Promise<ByteSource> {
  const handle = await open(path, 'r');
  const stats = await handle.stat();
  const blocks = [0, 1].map(() => spareBlocks.pop() ?? Buffer.allocUnsafeSlow(BLOCK_BYTES));
  let [turn, position, isClosed] = [0, 0, false];
  const start = (): { at: number; chunk: Promise<Buffer> } => {
    const chunk = handle
      .read(blocks[turn], 0, BLOCK_BYTES, position)
      .then(({ buffer, bytesRead }) => buffer.subarray(0, bytesRead));
    chunk.catch(() => undefined); // thrown when it is asked for
    return { at: position, chunk };
  };
  let ahead = start();
  return {
    file: { path: resolve(path), size: stats.size, seek: (offset) => void (position = offset) },
    async read(): Promise<Buffer | undefined> {
      let chunk = await ahead.chunk;
      if (ahead.at !== position) chunk = await (ahead = start()).chunk;
      if (chunk.length === 0) {
        if (fileStamp(await handle.stat()) !== fileStamp(stats)) throw new Error('it changed while it was read');
        return undefined;
      }
      [turn, position] = [1 - turn, position + chunk.length];
      ahead = start();
      return chunk;
    },
    async close(): Promise<void> {
      if (isClosed) return;
      isClosed = true;
      await handle.close().catch(() => undefined); // waits for the read in flight
      if (spareBlocks.length < 16) spareBlocks.push(...blocks);
    },
  };
}

function openCommand(name: string): ByteSource {
  const child = startCommand(name, ['ignore', 'pipe', 'pipe']);
  const outcome = async (streamError: unknown): Promise<void> => {
    const failure = await child.ended;
    // 141 is a writer in the command's own pipeline whose reader had enough.
    await rethrow(failure && !failure.includes('with status 141') ? new Error(failure) : streamError);
  };
  return fromStream(child.process.stdout ?? Readable.from([]), outcome, async () => {
    child.kill();
    await child.ended;
  });
}

export async function openSource(name: string): Promise<ByteSource> {
  if (name === '-') return fromStream(process.stdin, rethrow, nothing);
  if (isCommand(name)) return openCommand(name);
  if (isUrl(name)) {
    const stopping = new AbortController();
    const stream = Readable.from(download(name, stopping.signal), { highWaterMark: 1 });
    return fromStream(stream, rethrow, () => Promise.resolve(stopping.abort()));
  }
  return (await stat(name)).isFile() ? openRegularFile(name) : fromStream(createReadStream(name), rethrow, nothing);
}
