// What a job has written into a dataset's folder, and so which files there are its own to remove or replace.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { ifExists } from '../../io/errors.js';
import { fileVersion, listFolder, readAt, readJson, statIfExists, withFile, writeDurably } from '../../io/fs/files.js';
import { NOT_OURS } from '../../job/run/results.js';
import { recordsOf, shortHash } from '../../job/store/folder.js';
import type { Job } from '../../job/types.js';
import { META } from '../format/info.js';

/** Each file's size, by its path in the dataset. */
export type FileSizes = Record<string, number>;

export interface Publication {
  /** The version of the inputs and settings that the dataset was made from. Empty until all files are in place. */
  version: string;
  files: FileSizes;
  /** For each of `files`, its version and a hash. Job format 1 has none. */
  marks?: Record<string, string>;
  /** The files that are to go. */
  replaces: string[];
  /** The versions of `replaces`, and of other files that --overwrite lets a new one replace. Job format 1 has none. */
  older?: Record<string, string>;
  /** Only from job format 1: the hash of each info.json that the job has put there. */
  infoHashes?: string[];
}

/** A folder that gets a dataset. */
export interface DatasetHome {
  folder: string;
  /** Where its publication is stored. */
  recordPath: string;
  /** The publication, if none is stored there. */
  fallback?: () => Publication | undefined;
}

/** The files in `meta/` that a new dataset brings, each with the path of its content if that exists yet. */
export type Incoming = ReadonlyMap<string, string | undefined>;

/** The files that a loader would take for part of the dataset, whoever wrote them. */
const DATASET_FILE =
  /^((data|meta\/episodes)\/[^/]+\/[^/]+\.parquet|videos\/.+\/(file-|episode_)\d+\.mp4|meta\/(info\.json|stats\.json|tasks\.parquet))$/;

/** How much of each end of a data or video file is hashed. Its index lies there, which nearly any edit changes. */
const END_BYTES = 64 << 10;

export const homeOf = (job: Job): DatasetHome => ({
  folder: job.plan.output,
  recordPath: join(recordsOf(job), 'dataset.json'),
});

export const readPublication = (home: DatasetHome): Publication | undefined =>
  readJson<Publication>(home.recordPath) ?? home.fallback?.();

export function writePublication({ recordPath }: DatasetHome, record: Publication, flush = true): void {
  fs.mkdirSync(dirname(recordPath), { recursive: true });
  writeDurably(recordPath, JSON.stringify(record), { flush });
}

export function datasetFilesIn(folder: string): string[] {
  const below = (part: string): string[] =>
    ifExists(() => fs.readdirSync(join(folder, part), { recursive: true }))?.map((name) => join(part, String(name))) ??
    [];
  return ['data', 'videos', 'meta'].flatMap(below).filter((name) => DATASET_FILE.test(name));
}

function hashOf(path: string, name: string, size: number): string {
  const hash = createHash('sha1').update(`${size}:`);
  if (dirname(name) === 'meta' || size <= 2 * END_BYTES) hash.update(fs.readFileSync(path));
  else withFile(path, (fd) => [0, size - END_BYTES].forEach((at) => hash.update(readAt(fd, at, END_BYTES))));
  return hash.digest('hex').slice(0, 12);
}

/** The version spares reading the file, and the hash still knows it in a copy of the folder. */
export function markFiles(folder: string, files: FileSizes): Record<string, string> {
  const markOf = (name: string): string =>
    `${fileVersion(fs.statSync(join(folder, name)))}#${hashOf(join(folder, name), name, files[name])}`;
  return Object.fromEntries(Object.keys(files).map((name) => [name, markOf(name)]));
}

/** The versions of those of `names` that are files in the folder. */
export function versionsIn(folder: string, names: Iterable<string>): Record<string, string> {
  const versions: Record<string, string> = {};
  for (const name of names) {
    const stats = statIfExists(join(folder, name));
    if (stats?.isFile()) versions[name] = fileVersion(stats);
  }
  return versions;
}

function isAsWritten(path: string, name: string, stats: fs.Stats, record: Publication): boolean {
  if (name === META.info && record.infoHashes)
    return record.infoHashes.includes(shortHash(fs.readFileSync(path, 'utf8')));
  if (stats.size !== record.files[name]) return false;
  if (!record.marks) return true;
  const [version, hash] = record.marks[name].split('#');
  return version === fileVersion(stats) || hash === hashOf(path, name, stats.size);
}

export function isPublished(home: DatasetHome, version: string): boolean {
  const record = readPublication(home);
  if (record?.version !== version) return false;
  const current = { ...record, infoHashes: record.infoHashes?.slice(-1) };
  return Object.keys(record.files).every((name) => {
    const path = join(home.folder, name);
    const stats = statIfExists(path);
    return stats !== undefined && isAsWritten(path, name, stats, current);
  });
}

/** The names of the files that go when the dataset is replaced. Some may not exist. */
export const recordedNames = (record: Publication | undefined): Set<string> =>
  new Set(record && [...Object.keys(record.files), ...record.replaces]);

function listConflicts(folder: string, present: readonly string[], record: Publication, incoming: Incoming): string[] {
  const recorded = recordedNames(record);
  const mayGo = (name: string): boolean => {
    const path = join(folder, name);
    const stats = statIfExists(path);
    if (!stats) return true;
    if (!stats.isFile()) return false;
    if (record.older?.[name] === fileVersion(stats)) return true;
    if (recorded.has(name)) {
      // Empty files are what a power cut leaves under --no-fsync, and hold nothing to lose.
      if (stats.size === 0 || isAsWritten(path, name, stats, record)) return true;
      if (!record.older && name !== META.info && record.replaces.includes(name)) return true;
    }
    const source = incoming.get(name);
    return source !== undefined && ifExists(() => fs.readFileSync(source).equals(fs.readFileSync(path))) === true;
  };
  return [...new Set([...present, ...recorded, ...incoming.keys()])]
    .filter((name) => ifExists(() => mayGo(name)) === false)
    .map((name) => (recorded.has(name) ? `${name} has changed since this job wrote it` : `${name}: ${NOT_OURS}`));
}

export const contentOf = (folder: string): string[] =>
  listFolder(folder).filter((name) => !['.partial', 'lost+found', '.DS_Store'].includes(name));

/** Why a new dataset may not take the folder. Undefined if it would destroy nothing that the job did not write. */
export function findConflict(home: DatasetHome, incoming: Incoming): string | undefined {
  const content = contentOf(home.folder);
  if (content.length === 0) return undefined;
  const present = datasetFilesIn(home.folder);
  // The record is written before the files appear, so it is read after them.
  const record = readPublication(home);
  if (!record) return `it is not empty, and ${NOT_OURS} (it has ${content.slice(0, 5).join(', ')})`;
  const conflicts = listConflicts(home.folder, present, record, incoming);
  if (conflicts.length === 0) return undefined;
  // Another task of the job may have replaced the dataset meanwhile.
  if (JSON.stringify(readPublication(home)) !== JSON.stringify(record)) return findConflict(home, incoming);
  return conflicts.slice(0, 3).join('; ') + (conflicts.length > 3 ? `; and ${conflicts.length - 3} more files` : '');
}
