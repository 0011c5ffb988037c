// A NumPy memmap has its full length from the start. Only its zeros hint that its writer never filled it.
import { fstatSync } from 'node:fs';
import { ifExists } from '../../io/errors.js';
import { readAt, withFile } from '../../io/fs/files.js';
import { npyHeaderBytes, readNpyHeader } from './npy.js';

const ZEROS = Buffer.alloc(16);
const BLOCK_BYTES = 1 << 20;

interface NpyData {
  fd: number;
  start: number;
  end: number;
  isSparse: boolean;
}

/** False for any other file. It must have passed its check. */
function testData(path: string, test: (data: NpyData) => boolean): boolean {
  const open = (fd: number): boolean => {
    const { size, blocks } = fstatSync(fd);
    const start = npyHeaderBytes(readAt(fd, 0, 12));
    return size > start && test({ fd, start, end: size, isSparse: blocks * 512 < size });
  };
  return /\.npy$/i.test(path) && (ifExists(() => withFile(path, open)) ?? false);
}

const isZero = (bytes: Buffer): boolean => bytes.every((byte) => byte === 0);

const endsInZeros = ({ fd, start, end }: NpyData, length: number): boolean =>
  end - start >= length && isZero(readAt(fd, end - length, length));

function someBlock({ fd, start, end }: NpyData, test: (block: Buffer) => boolean): boolean {
  for (let at = start; at < end; at += BLOCK_BYTES)
    if (test(readAt(fd, at, Math.min(BLOCK_BYTES + ZEROS.length, end - at)))) return true;
  return false;
}

/** Whether it ends in zeros, and parts of it were never written. `np.save` writes even its zeros. */
export const hasHoles = (path: string): boolean =>
  testData(path, (data) => data.isSparse && endsInZeros(data, ZEROS.length));

/** Whether it has holes, or its values give way to zeros at the end. */
export const looksUnfilled = (path: string): boolean =>
  testData(
    path,
    (data) => endsInZeros(data, ZEROS.length) && (data.isSparse || someBlock(data, (block) => !isZero(block))),
  );

/** Whether its last value is zero, or it has a run of zeros anywhere. */
export const mayBeUnfilled = (path: string): boolean =>
  testData(path, (data) => {
    const bits = /\d+$/.exec(readNpyHeader(readAt(data.fd, 0, data.start), data.end).dtype)?.[0] ?? 8;
    return endsInZeros(data, Math.ceil(Number(bits) / 8)) || someBlock(data, (block) => block.includes(ZEROS));
  });
