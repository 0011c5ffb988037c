// The files of a folder as samples.
import { readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { compareText } from '../io/names.js';
import { type Batch, BatchBuilder } from './batch.js';
import type { Ignored } from './grouper.js';
import { toBytesText } from './header.js';
import { belongsToSample, keyLength } from './names.js';

interface FolderFile {
  path: string;
  name: string;
  key: string;
  size: number;
}

/** A key includes its folder, so sorting one folder at a time is enough to hold each sample together. */
function* walk(folder: string, prefix: string, parents: readonly string[], ignored: Ignored): Generator<FolderFile> {
  const real = realpathSync(folder);
  if (parents.includes(real)) return;
  const files: FolderFile[] = [];
  const folders: string[] = [];
  for (const entry of readdirSync(folder)) {
    const [path, name] = [join(real, entry), prefix + toBytesText(entry)];
    const stats = entry.startsWith('.') ? undefined : statSync(path, { throwIfNoEntry: false });
    if (entry.startsWith('.')) ignored.dotFiles++;
    else if (!stats && entry.includes('\uFFFD')) throw new Error(`the name of ${path} is not UTF-8; rename it`);
    else if (!stats && belongsToSample(name)) throw new Error(`${path} is a link to nothing`);
    else if (stats?.isDirectory()) folders.push(entry);
    else if (!stats?.isFile() || !belongsToSample(name)) ignored.other++;
    else files.push({ path, name, key: name.slice(0, keyLength(name)), size: stats.size });
  }
  yield* files.sort((a, b) => compareText(a.key, b.key) || compareText(a.name, b.name));
  for (const entry of folders.sort(compareText))
    yield* walk(join(real, entry), `${prefix}${toBytesText(entry)}/`, [...parents, real], ignored);
}

export async function* readFolder(folder: string, ignored: Ignored): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  const fields = new Set<string>();
  let [key, samples] = [undefined as string | undefined, 0];
  for (const file of walk(folder, '', [], ignored)) {
    if (key !== undefined && key !== file.key) {
      builder.endSample(samples++);
      fields.clear();
      if (builder.isFull) yield builder.take();
    }
    key = file.key;
    const field = file.name.slice(key.length).toLowerCase();
    if (fields.has(field))
      throw new Error(`${file.path} and another file differ only in case, which readers ignore; rename one`);
    fields.add(field);
    builder.addHeader(file.name, file.size);
    builder.addSpan({ path: file.path, offset: 0, size: file.size });
  }
  if (key !== undefined) builder.endSample(samples);
  if (!builder.isEmpty) yield builder.take();
}

/** The number of samples, up to `limit`. No file is read. */
export function countFolder(folder: string, limit = Infinity): number {
  let [count, last] = [0, ''];
  for (const { key } of walk(folder, '', [], { dotFiles: 0, other: 0 })) {
    if (key !== last && ++count === limit) break;
    last = key;
  }
  return count;
}
