// The folder that gets a dataset. It is built elsewhere on that file system, and appears whole.
import * as fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { refuseValue } from '../../options/checks.js';
import { checkLiteralPath } from '../../options/kinds.js';
import { FILE_CONCURRENCY, forEachLimited } from '../../io/concurrency.js';
import { ifExists, RefusedError } from '../../io/errors.js';
import { inheritMode, listFolder, nearestExisting, removeIfEmpty, rename, statIfExists } from '../../io/fs/files.js';
import { flushEntries } from '../../io/fs/flush.js';
import { locate } from '../../io/locations/index.js';
import type { Destination } from '../../io/locations/location.js';
import { isInside } from '../../io/names.js';
import { looksLikeUrl } from '../../io/redact.js';
import { paths, shortHash } from '../../job/store/folder.js';
import { publish, type Publisher, type ResultSlot } from '../../job/run/results.js';
import { scratchRoot } from '../../job/store/scratch.js';
import type { Job } from '../../job/types.js';
import { META, SUBTASKS_PATH } from '../format/info.js';
import {
  contentOf,
  datasetFilesIn,
  type DatasetHome,
  type FileSizes,
  findConflict,
  homeOf,
  type Incoming,
  markFiles,
  readPublication,
  recordedNames,
  versionsIn,
  writePublication,
} from './publication.js';

function realPath(path: string): string {
  const existing = nearestExisting(path);
  return join(fs.realpathSync(existing), path.slice(existing.length));
}

/** Gives the absolute path. `flag` is for messages. */
export function checkDatasetOutput(given: string, inputs: readonly string[], flag = '--output'): string {
  if (!locate(given).canRename || looksLikeUrl(given)) refuseValue(flag, 'a folder', given);
  const output = resolve(checkLiteralPath(given, flag));
  if (ifExists(() => fs.statSync(output).isDirectory()) === false) throw new RefusedError(`${output} is not a folder`);
  const real = realPath(output);
  const clash = inputs.find((input) => {
    const own = realPath(input);
    return own === real || isInside(own, real) || isInside(real, own);
  });
  if (clash) throw new RefusedError(`the output ${output} and the input ${clash} must not lie one inside the other`);
  return output;
}

/** A scratch folder that outlasts a stopped run and a new plan, so that finished files are kept. */
export const workFolder = (job: Job, name: string): string =>
  join(scratchRoot(job.folder, job.plan.output, { writesFolder: true }), `${name}-${shortHash(job.folder)}`);

/** Moves a tree into another. meta/info.json goes last, since a folder is no dataset without it. */
function moveInto(from: string, to: string): void {
  if (!fs.existsSync(to) || !fs.statSync(from).isDirectory()) return rename(from, to);
  const isLast = (name: string): number => Number(name === 'meta' || name === 'info.json');
  for (const name of fs.readdirSync(from).sort((a, b) => isLast(a) - isLast(b)))
    moveInto(join(from, name), join(to, name));
  removeIfEmpty(from);
}

/** Flushes the entries of every folder that leads to one of `names`, from the dataset's parent down. */
async function flushFolders(folder: string, names: Iterable<string>): Promise<void> {
  const folders = new Set([dirname(folder), folder]);
  for (const name of names)
    for (let parent = dirname(name); parent !== '.'; parent = dirname(parent)) folders.add(join(folder, parent));
  await forEachLimited(
    [...folders].filter((path) => fs.existsSync(path)),
    FILE_CONCURRENCY,
    flushEntries,
  );
}

/** meta/info.json goes first. A folder that `built` has too stays, with its permissions. */
function removeFiles(folder: string, names: readonly string[], built?: string): void {
  const isRenewed = (name: string): boolean => built !== undefined && fs.existsSync(join(built, name));
  for (const name of names.toSorted((a, b) => Number(b === META.info) - Number(a === META.info))) {
    if (isRenewed(name)) inheritMode(join(built!, name), statIfExists(join(folder, name)));
    fs.rmSync(join(folder, name), { force: true });
    for (let parent = dirname(name); parent !== '.'; parent = dirname(parent))
      if (!isRenewed(parent)) removeIfEmpty(join(folder, parent));
  }
}

/** An existing folder stays: it may be a mount point, have its own permissions, or hold a user's README. */
const placeOf = (label: string, move: Destination['publish']): Destination => ({
  label,
  canRename: true,
  exists: () => Promise.resolve(contentOf(label).length > 0),
  publish: move,
});

/**
 * Replaces the dataset in `home` with the one in `built`. The data reach the disk first, then a record that claims both
 * the old files and the new, then the moves, and last the record that calls the dataset whole.
 */
export async function publishDataset(
  home: DatasetHome,
  built: string,
  { version, files }: { version: string; files: FileSizes },
  publisher: Publisher,
): Promise<void> {
  const fsync = publisher.fsync ?? false;
  const names = Object.keys(files);
  const marks = markFiles(built, files);
  const incoming = new Map(names.filter((name) => dirname(name) === 'meta').map((name) => [name, join(built, name)]));
  const conflict = (): string | undefined => findConflict(home, incoming);
  const place = placeOf(home.folder, async () => {
    const output = realPath(home.folder);
    const older = versionsIn(output, [...recordedNames(readPublication(home)), ...incoming.keys()]);
    const replaces = Object.keys(older);
    publisher.assertClaim();
    writePublication(home, { version: '', files, marks, replaces, older }, fsync);
    removeFiles(output, replaces, built);
    fs.mkdirSync(dirname(output), { recursive: true });
    moveInto(built, output);
    if (fsync) await flushFolders(output, [...names, ...replaces]);
    publisher.assertClaim();
    writePublication(home, { version, files, marks, replaces: [], older: {} }, fsync);
  });
  await publish({ place, conflict }, built, { record: () => undefined }, publisher);
}

/** For --overwrite: the dataset that is there is to go, and a new file may replace any other in `meta/`. */
export function takeOverDataset(home: DatasetHome): void {
  const { folder } = home;
  const record = readPublication(home);
  // Another tool's rows refer to its subtasks by number, so the table goes with them.
  const known = record ? recordedNames(record) : [SUBTASKS_PATH];
  const replaces = Object.keys(versionsIn(folder, [...known, ...datasetFilesIn(folder)]));
  const older = versionsIn(folder, [...replaces, ...listFolder(join(folder, 'meta')).map((name) => `meta/${name}`)]);
  writePublication(home, { version: '', files: {}, replaces, older });
}

/** Removes the files on record, which must have no conflict. */
export async function removeDataset(home: DatasetHome, fsync: boolean | undefined): Promise<void> {
  const names = [...recordedNames(readPublication(home))];
  removeFiles(home.folder, names);
  removeIfEmpty(home.folder);
  if (fsync) await flushFolders(home.folder, names);
}

export function datasetSlot(home: DatasetHome, incoming: Incoming): ResultSlot {
  return {
    place: placeOf(home.folder, () => Promise.reject(new Error('only publishDataset publishes a dataset'))),
    conflict: () => findConflict(home, incoming),
    takeOver: () => takeOverDataset(home),
  };
}

/** The slot of the job's output. Taking it over also gives up the finished files of a stopped merge. */
export function outputSlot(job: Job, incoming: Incoming): ResultSlot {
  return {
    ...datasetSlot(homeOf(job), incoming),
    takeOver(): void {
      takeOverDataset(homeOf(job));
      fs.rmSync(paths.resultRecords(job.folder), { recursive: true, force: true });
    },
  };
}
