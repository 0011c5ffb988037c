// A regular file as a source of bytes.
import { readSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';
import { inputChanged, rejectAsInput } from '../faults.js';
import { fileVersion } from '../fs/files.js';
import type { ByteSource } from './chunks.js';

const BLOCK_BYTES = 1 << 20;
/** The room before each block. Pages that are never written cost no memory. */
const ROOM_BYTES = 512 << 10;
const READS_PER_TURN = 16;
/** Blocks are used again, since fresh memory costs a page fault every 4 KB. */
const spareBlocks: Buffer[] = [];

const newBlock = (): Buffer =>
  spareBlocks.pop() ?? Buffer.allocUnsafeSlow(ROOM_BYTES + BLOCK_BYTES).subarray(ROOM_BYTES);

/** Gives the bytes from an offset on, in one of the blocks. */
type ReadAt = (position: number) => Promise<Buffer>;

/** One block is read while the caller works on the other. */
function readingAhead(handle: FileHandle, blocks: Buffer[]): ReadAt {
  const start = (at: number): { at: number; chunk: Promise<Buffer> } => {
    const chunk = handle
      .read(blocks[0], 0, BLOCK_BYTES, at)
      .then(({ buffer, bytesRead }) => buffer.subarray(0, bytesRead));
    chunk.catch(() => undefined); // thrown when it is asked for
    return { at, chunk };
  };
  let ahead = start(0);
  return async (position) => {
    let chunk = await ahead.chunk;
    if (ahead.at !== position) chunk = await (ahead = start(position)).chunk;
    if (chunk.length === 0) return chunk;
    blocks.reverse();
    ahead = start(position + chunk.length);
    return chunk;
  };
}

/** A worker reads for itself, since all threads share libuv's few. Its event loop still turns, for an abort to arrive. */
function readingHere(handle: FileHandle, [block]: Buffer[]): ReadAt {
  let reads = 0;
  return async (position) => {
    if (++reads % READS_PER_TURN === 0) await setImmediate();
    return block.subarray(0, readSync(handle.fd, block, 0, BLOCK_BYTES, position));
  };
}

export async function openRegularFile(path: string, version: string | undefined): Promise<ByteSource> {
  const handle = await open(path, 'r').catch(rejectAsInput);
  const stats = await handle.stat();
  if (version !== undefined && version !== fileVersion(stats)) {
    await handle.close();
    throw inputChanged('it has changed since the run began');
  }
  const blocks = isMainThread ? [newBlock(), newBlock()] : [newBlock()];
  const readAt = (isMainThread ? readingAhead : readingHere)(handle, blocks);
  let position = 0;
  let isClosed = false;
  return {
    file: {
      path,
      size: stats.size,
      seek: (offset) => void (position = offset),
      hasRoomBefore: (chunk) => blocks.some(({ buffer }) => buffer === chunk.buffer),
    },
    async read(): Promise<Buffer | undefined> {
      const chunk = await readAt(position).catch(rejectAsInput);
      position += chunk.length;
      if (chunk.length > 0) return chunk;
      if (fileVersion(await handle.stat()) !== fileVersion(stats)) throw inputChanged();
      return undefined;
    },
    async close(): Promise<void> {
      if (isClosed) return;
      isClosed = true;
      await handle.close().catch(() => undefined); // waits for the read in flight
      if (spareBlocks.length < 16) spareBlocks.push(...blocks);
    },
  };
}
