// The folder that gets a dataset. It is built elsewhere on that file system, and appears whole.
import * as fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { refuseValue } from '../../io/checks.js';
import { ifExists, listSome, RefusedError } from '../../io/errors.js';
import {
  flushToDisk,
  listFolder,
  nearestExisting,
  readJson,
  removeIfEmpty,
  rename,
  writeDurably,
} from '../../io/files.js';
import { isInside } from '../../io/names.js';
import { scratchRoot, shortHash } from '../../job/folder.js';
import type { Job } from '../../job/types.js';
import { META } from '../../lerobot/info.js';
import { holds, type Listing } from './build.js';

/** The files that a loader would take for part of the dataset. Any others in the output are the user's, and stay. */
const DATASET_FILE =
  /^((data|meta\/episodes)\/[^/]+\/[^/]+\.parquet|videos\/.+\/file-\d+\.mp4|meta\/(info\.json|stats\.json|tasks\.parquet))$/;

/** `dataset.json` in the job folder. It is written before the dataset is moved into place. */
interface Publication {
  /** Stands for all that it was made from. */
  stamp: string;
  files: Listing;
  /** Of each info.json that this job has put there. */
  infoHashes: string[];
  /** The files that it is replacing. */
  replaces: string[];
}

const recordPath = (jobFolder: string): string => join(jobFolder, 'dataset.json');
const infoHash = (root: string): string | undefined =>
  ifExists(() => shortHash(fs.readFileSync(join(root, META.info), 'utf8')));
const contentOf = (output: string): string[] =>
  listFolder(output).filter((name) => !['.partial', 'lost+found', '.DS_Store'].includes(name));

function datasetFilesIn(output: string): string[] {
  const below = (part: string): string[] =>
    ifExists(() => fs.readdirSync(join(output, part), { recursive: true }))?.map((name) => join(part, String(name))) ??
    [];
  return ['data', 'videos', 'meta'].flatMap(below).filter((name) => DATASET_FILE.test(name));
}

function realPath(path: string): string {
  const existing = nearestExisting(path);
  return join(fs.realpathSync(existing), path.slice(existing.length));
}

/** Gives the absolute path. */
export function checkOutput(given: string, inputs: readonly string[]): string {
  if (!given || /^(pipe:|-$|[a-z0-9]+:\/\/)/.test(given)) refuseValue('--output', 'a folder', given);
  const output = resolve(given);
  if (ifExists(() => fs.statSync(output).isDirectory()) === false) throw new RefusedError(`${output} is not a folder`);
  const real = realPath(output);
  const clash = inputs.find((input) =>
    [realPath(input)].some((own) => own === real || isInside(own, real) || isInside(real, own)),
  );
  if (clash) throw new RefusedError(`the output ${output} and the input ${clash} must not lie one inside the other`);
  return output;
}

/** Why the output is not this job's to replace, if it is not. */
export function findForeign(jobFolder: string, output: string): string | undefined {
  const [content, record, hash] = [contentOf(output), readJson<Publication>(recordPath(jobFolder)), infoHash(output)];
  const known = new Set(record && [...Object.keys(record.files), ...record.replaces]);
  const isOurs =
    record &&
    (hash === undefined || record.infoHashes.includes(hash)) &&
    datasetFilesIn(output).every((name) => known.has(name));
  if (content.length === 0 || isOurs) return undefined;
  return `${output} is not empty, and this job did not write it:${listSome(content, 5)}\nChoose another output, or use --overwrite to replace the dataset in it.`;
}

/** For --overwrite: nothing counts as done, and what is there now may be replaced. */
export function disown(jobFolder: string, output: string): void {
  const record: Publication = {
    stamp: '',
    files: {},
    infoHashes: [infoHash(output) ?? ''],
    replaces: datasetFilesIn(output),
  };
  writeDurably(recordPath(jobFolder), JSON.stringify(record));
  fs.rmSync(join(jobFolder, 'parts'), { recursive: true, force: true });
}

export function isPublished({ folder, plan }: Job, stamp: string): boolean {
  const record = readJson<Publication>(recordPath(folder));
  return (
    record?.stamp === stamp && infoHash(plan.output) === record.infoHashes.at(-1) && holds(plan.output, record.files)
  );
}

/** It outlasts a stopped run and a new plan, so that finished files are kept. */
export const workFolder = (job: Job, name: string): string =>
  join(scratchRoot(job), `${name}-${shortHash(job.folder)}`);

/** `meta` comes last, and in it info.json, without which a folder is no dataset. */
function moveInto(from: string, to: string): void {
  if (!fs.existsSync(to) || !fs.statSync(from).isDirectory()) return rename(from, to);
  const isLast = (name: string): number => Number(name === 'meta' || name === 'info.json');
  for (const name of fs.readdirSync(from).sort((a, b) => isLast(a) - isLast(b)))
    moveInto(join(from, name), join(to, name));
  removeIfEmpty(from);
}

export function publish(job: Job, built: string, stamp: string, files: Listing, fsync = false): void {
  const output = realPath(job.plan.output);
  const foreign = findForeign(job.folder, output);
  if (foreign) throw new Error(foreign);
  const infoHashes = [infoHash(output) ?? '', infoHash(built)!];
  const replaces = datasetFilesIn(output).sort((a, b) => Number(b === META.info) - Number(a === META.info));
  writeDurably(recordPath(job.folder), JSON.stringify({ stamp, files, infoHashes, replaces } satisfies Publication));
  for (const name of replaces) {
    fs.rmSync(join(output, name));
    for (let parent = dirname(name); parent !== '.'; parent = dirname(parent)) removeIfEmpty(join(output, parent));
  }
  // A folder that exists stays: it may be a mount point, have its own permissions, or hold a user's README.
  fs.mkdirSync(dirname(output), { recursive: true });
  moveInto(built, output);
  if (fsync)
    for (const path of new Set([
      dirname(output),
      output,
      ...Object.keys(files).map((name) => dirname(join(output, name))),
    ]))
      flushToDisk(path);
}
