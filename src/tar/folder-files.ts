// The files of a folder as samples. A name is a file's path below the folder, as bytes in a string.
import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ifExists } from '../io/errors.js';
import { readAt } from '../io/fs/files.js';
import { compareText, Folder } from '../io/fs/folders.js';
import { type Batch, LARGE_MEMBER_BYTES } from './batch/batch.js';
import { BatchBuilder } from './batch/builder.js';
import { type Ignored, noneIgnored } from './batch/grouper.js';
import { fromBytesText, padded, toBytesText } from './format/header.js';
import { belongsToSample, keyLength } from './format/names.js';

export interface FolderFile {
  name: string;
  key: string;
}

export const fileNamed = (name: string): FolderFile => ({ name, key: name.slice(0, keyLength(name)) });

/** Most names are the same as text and as bytes, and converting them would cost more than listing them. */
const isAscii = (name: string): boolean => !/[^ -~]/.test(name);

export const pathOf = (folder: string, name: string): string =>
  `${folder}/${isAscii(name) ? name : fromBytesText(name)}`;

/** Node lists a name that is not UTF-8 under another spelling, by which it cannot be found. */
function useListed<T>(path: string, use: (path: string) => T): T {
  const found = ifExists(() => use(path));
  if (found === undefined) throw new Error(`${path} has just been removed, or its name is not UTF-8; rename it`);
  return found;
}

export const sizeOf = (path: string): number => useListed(path, () => statSync(path).size);

/** A key includes its folder, so sorting one folder at a time is enough to hold each sample together. */
export function* walk(folder: Folder, ignored: Ignored): Generator<FolderFile> {
  const files: FolderFile[] = [];
  const folders: string[] = [];
  for (const { name: entry, type } of folder.sortedEntries()) {
    const text = folder.prefix + entry;
    const name = isAscii(text) ? text : toBytesText(text);
    if (entry.startsWith('.')) ignored.dotFiles++;
    else if (type === 'dead link') throw new Error(`${join(folder.path, entry)} is a link to nothing`);
    else if (type === 'folder') folders.push(entry);
    else if (type !== 'file' || !belongsToSample(name)) ignored.other++;
    else {
      if (entry.includes('\uFFFD')) sizeOf(join(folder.path, entry)); // so that it fails before anything is written
      files.push(fileNamed(name));
    }
  }
  const children = folders.map((name) => useListed(join(folder.path, name), () => folder.enter(name) ?? null));
  yield* files.sort((a, b) => compareText(a.key, b.key) || compareText(a.name, b.name));
  for (const child of children) if (child) yield* walk(child, ignored);
}

/** No file is read. */
export const hasSamples = (folder: string): boolean => !walk(new Folder(folder), noneIgnored()).next().done;

/** Gives the file's size. */
function addFile(builder: BatchBuilder, name: string, path: string): number {
  const fd = useListed(path, () => openSync(path, 'r'));
  try {
    const { size } = fstatSync(fd);
    builder.addHeader(name, size);
    if (size > LARGE_MEMBER_BYTES) builder.addReference({ path, offset: 0, size });
    else if (readAt(fd, 0, size, builder.reserve(padded(size)).fill(0, size)).length < size)
      throw new Error(`${path} got shorter while it was read`);
    return size;
  } finally {
    closeSync(fd);
  }
}

export async function* readFiles(
  folder: string,
  files: Iterable<FolderFile>,
  onFile?: (name: string, size: number) => void,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  const fields = new Set<string>();
  let key: string | undefined;
  let samples = 0;
  for (const file of files) {
    if (key !== undefined && key !== file.key) {
      builder.endSample(samples++);
      fields.clear();
      if (builder.isFull) yield builder.take();
    }
    key = file.key;
    const path = pathOf(folder, file.name);
    const field = file.name.slice(key.length).toLowerCase();
    if (fields.has(field))
      throw new Error(`${path} and another file differ only in case, which readers ignore; rename one`);
    fields.add(field);
    const size = addFile(builder, file.name, path);
    onFile?.(file.name, size);
  }
  if (key !== undefined) builder.endSample(samples);
  if (!builder.isEmpty) yield builder.take();
}
