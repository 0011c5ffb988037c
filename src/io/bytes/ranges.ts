// Bytes that can be read at any offset. Parsers take these, and so need not know where the bytes are.
import { closeSync, fstatSync, openSync } from 'node:fs';
import { blameInput } from '../faults.js';
import { readAt } from '../fs/files.js';

/** A run of bytes in a file. */
export interface Span {
  path: string;
  offset: number;
  size: number;
}

export interface RangeReader {
  size: number;
  /** Gives fewer bytes only at the end. They lie in `into`, if that is given and large enough. */
  read(position: number, length: number, into?: Buffer): Buffer;
}

export type OpenRanges = RangeReader & { close(): void };

function asInput<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw blameInput(error);
  }
}

/** Opens an input: a whole file, or a span of one. */
export function openRanges({ path, offset = 0, size }: Pick<Span, 'path'> & Partial<Span>): OpenRanges {
  const fd = asInput(() => openSync(path, 'r'));
  const end = size ?? fstatSync(fd).size;
  return {
    size: end,
    read: (position, length, into) =>
      asInput(() => readAt(fd, offset + position, Math.max(0, Math.min(length, end - position)), into)),
    close: () => closeSync(fd),
  };
}

/** Opens an input for the length of one call. */
export function withRanges<T>(input: Parameters<typeof openRanges>[0], action: (bytes: RangeReader) => T): T {
  const bytes = openRanges(input);
  try {
    return action(bytes);
  } finally {
    bytes.close();
  }
}
