// Reading text by lines.
import { RefusedError } from '../errors.js';

const MAX_LIST_LINE_BYTES = 1 << 20;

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
  const refuse = (why: string): never => {
    throw new RefusedError(`${name} ${why}`);
  };
  const lines: string[] = [];
  for await (const block of lineBlocks(chunks, [10, 13], MAX_LIST_LINE_BYTES, () =>
    refuse('has a line of more than 1 MiB'),
  )) {
    if (block.includes(0)) refuse('is UTF-16 or not text; save it as UTF-8, one name a line');
    for (const line of block.toString().split(/[\r\n]/)) if (line.trim() !== '') lines.push(line.trim());
  }
  return lines;
}
