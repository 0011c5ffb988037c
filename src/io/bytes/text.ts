// Decoding text, and reading it by lines.
import { errorCode, RefusedError } from '../errors.js';

const MAX_LIST_LINE_BYTES = 1 << 20;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Drops a leading BOM, and refuses bytes that are not UTF-8. `name` is for the message. */
export function decodeUtf8(bytes: Uint8Array, name: string): string {
  try {
    return utf8.decode(bytes);
  } catch (error) {
    if (errorCode(error) !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw error;
    throw new RefusedError(`${name} is not UTF-8 text; save it as UTF-8`);
  }
}

/**
 * Cuts chunks anew, into blocks of whole lines with no line break at the end. A block is valid until the next one.
 * `breaks` are the bytes that end a line. `refuseLongLine` is called if a line that spans chunks passes the limit.
 */
export async function* lineBlocks(
  chunks: AsyncIterable<Buffer>,
  breaks: readonly number[],
  maxLineBytes: number,
  refuseLongLine: () => never,
): AsyncGenerator<Buffer> {
  const pieces: Buffer[] = [];
  let bytes = 0;
  const keep = (piece: Buffer): void => {
    if ((bytes += piece.length) > maxLineBytes) refuseLongLine();
    pieces.push(Buffer.from(piece));
  };
  for await (const chunk of chunks) {
    const last = Math.max(...breaks.map((byte) => chunk.lastIndexOf(byte)));
    if (last >= 0) {
      const first = Math.min(...breaks.map((byte) => chunk.indexOf(byte)).filter((at) => at >= 0));
      keep(chunk.subarray(0, first));
      yield Buffer.concat(pieces.splice(0));
      bytes = 0;
      if (last > first) yield chunk.subarray(first + 1, last);
    }
    keep(chunk.subarray(last + 1));
  }
  if (bytes > 0) yield Buffer.concat(pieces);
}

/** The trimmed, non-blank lines of UTF-8 text, with any line ending. `name` is for messages. */
export async function readList(chunks: AsyncIterable<Buffer>, name: string): Promise<string[]> {
  const refuseLongLine = (): never => {
    throw new RefusedError(`${name} has a line of more than 1 MiB`);
  };
  const lines: string[] = [];
  for await (const block of lineBlocks(chunks, [10, 13], MAX_LIST_LINE_BYTES, refuseLongLine)) {
    // No name or key holds a NUL. UTF-16 without a BOM is full of them, and is valid UTF-8 all the same.
    if (block.includes(0)) throw new RefusedError(`${name} is not UTF-8 text, since it holds a NUL; save it as UTF-8`);
    for (const line of decodeUtf8(block, name).split(/[\r\n]/)) if (line.trim() !== '') lines.push(line.trim());
  }
  return lines;
}
