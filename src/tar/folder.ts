// The files of a folder as samples.
import { type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import { compareText, Folder } from '../io/fs/folders.js';
import type { Batch } from './batch/batch.js';
import { BatchBuilder } from './batch/builder.js';
import { type Ignored, noneIgnored } from './batch/grouper.js';
import { toBytesText } from './format/header.js';
import { belongsToSample, keyLength } from './format/names.js';
import type { Producer } from './output/deliver.js';
import { streamKind, type StreamTypes } from './output/stream-kind.js';
import { listing, refuseIfPackedAreGone } from './packed-files.js';

interface FolderFile {
  path: string;
  name: string;
  key: string;
  size: number;
}

/** Node lists a name that is not UTF-8 under another spelling, by which it cannot be found. */
function statListed(path: string): Stats {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new Error(`${path} has just been removed, or its name is not UTF-8; rename it`);
  return stats;
}

/** A key includes its folder, so sorting one folder at a time is enough to hold each sample together. */
function* walk(folder: Folder, ignored: Ignored): Generator<FolderFile> {
  const files: FolderFile[] = [];
  const folders: string[] = [];
  for (const { name: entry, type } of folder.sortedEntries()) {
    const path = join(folder.path, entry);
    const name = toBytesText(folder.prefix + entry);
    if (entry.startsWith('.')) ignored.dotFiles++;
    else if (type === 'dead link') throw new Error(`${path} is a link to nothing`);
    else if (type === 'folder' && statListed(path)) folders.push(entry);
    else if (type !== 'file' || !belongsToSample(name)) ignored.other++;
    else files.push({ path, name, key: name.slice(0, keyLength(name)), size: statListed(path).size });
  }
  yield* files.sort((a, b) => compareText(a.key, b.key) || compareText(a.name, b.name));
  for (const child of folders.map((name) => folder.enter(name))) if (child) yield* walk(child, ignored);
}

async function* readFiles(files: Iterable<FolderFile>): AsyncGenerator<Batch> {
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
  let count = 0;
  let last = '';
  for (const { key } of walk(new Folder(folder), noneIgnored())) {
    if (key !== last && ++count === limit) break;
    last = key;
  }
  return count;
}

export function packer(folder: string, jobFolder?: string): Producer<Ignored> {
  return (_, needsTotal) => {
    const totals = noneIgnored();
    const files = walk(new Folder(folder), totals);
    const samples = readFiles(jobFolder === undefined ? files : listing(files, jobFolder));
    return { samples, totals, total: needsTotal ? countFolder(folder) : undefined };
  };
}

export const packKind = streamKind<StreamTypes<string, Ignored>>({
  name: 'pack',
  producerOf: (folder, { job }) => packer(folder, job.folder),
  async replan(planned, _, run) {
    await refuseIfPackedAreGone(run.job.folder, planned[0][0].data.source, run);
    return planned;
  },
});
