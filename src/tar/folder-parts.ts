// The errands of `pack`. Each takes a part of the list of a folder's files, which holds whole samples.
import type { Span } from '../io/bytes/ranges.js';
import { inputChanged } from '../io/faults.js';
import { readSpan } from './batch/batch.js';
import { fileNamed, type FolderFile, pathOf, readFiles, sizeOf } from './folder-files.js';
import { BLOCK, headerRoom, padded, writeHeader } from './format/header.js';
import { buildShards, type BuiltShard, type ShardOrder } from './output/build.js';
import type { Line } from './threads/errands.js';
import { ticker } from './threads/ticker.js';

export interface Part {
  folder: string;
  names: Span;
}

/** For each sample: where its names end in the list, and its length in an archive. */
export interface MeasuredPart {
  ends: number[];
  tarBytes: number[];
}

function* filesIn(names: Span): Generator<FolderFile> {
  let rest = '';
  for (const piece of readSpan(names)) {
    const all = (rest + piece.toString('latin1')).split('\0');
    rest = all.pop()!;
    for (const name of all) yield fileNamed(name);
  }
}

function tarBytesOfFile(name: string, size: number): number {
  const isUsual = name.length <= 100 && size < 2 ** 32;
  return padded(size) + (isUsual ? BLOCK : writeHeader(Buffer.alloc(headerRoom(name)), 0, name, size));
}

/** Without `needsSizes` it looks at no file, and takes each for empty. */
export function measurePart({ folder, names, needsSizes }: Part & { needsSizes: boolean }): MeasuredPart {
  const ends: number[] = [];
  const tarBytes: number[] = [];
  let end = names.offset;
  let last: string | undefined;
  for (const { name, key } of filesIn(names)) {
    if (key !== last) tarBytes.push(0);
    last = key;
    ends[tarBytes.length - 1] = end += name.length + 1;
    tarBytes[tarBytes.length - 1] += tarBytesOfFile(name, needsSizes ? sizeOf(pathOf(folder, name)) : 0);
  }
  return { ends, tarBytes };
}

/** Builds one shard, whose samples may take `mostBytes`. Its news is how many more samples it has written. */
export function packPart(
  { folder, names, order, mostBytes }: Part & { order: ShardOrder; mostBytes: number },
  line: Line<number>,
): Promise<BuiltShard[]> {
  let left = mostBytes;
  const onFile = (name: string, size: number): void => {
    if ((left -= tarBytesOfFile(name, size)) < 0)
      throw inputChanged(`${pathOf(folder, name)} or a file before it has grown since the run began; run this again`);
  };
  const onSamples = ticker((count) => line.tell(count));
  return buildShards(readFiles(folder, filesIn(names), onFile), order, { signal: line.signal, onSamples });
}
