// The folder that gets a dataset. It is built elsewhere on that file system, and appears whole.
import * as fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { refuseValue } from '../../options/checks.js';
import { ifExists, RefusedError } from '../../io/errors.js';
import {
  flushToDisk,
  inheritMode,
  listFolder,
  nearestExisting,
  readJson,
  removeIfEmpty,
  rename,
  statIfExists,
  writeDurably,
} from '../../io/fs/files.js';
import { locate } from '../../io/locations/index.js';
import type { Destination } from '../../io/locations/location.js';
import { FOREIGN_PLACEHOLDER, isInside } from '../../io/names.js';
import { looksLikeUrl } from '../../io/redact.js';
import { paths, recordsOf, shortHash } from '../../job/store/folder.js';
import { NOT_OURS, type ResultSlot } from '../../job/run/results.js';
import { scratchRoot } from '../../job/store/scratch.js';
import type { Job } from '../../job/types.js';
import { META } from '../format/info.js';
import { type FileSizes, holds } from './build.js';

/** The files that a loader would take for part of the dataset. Any others in the output are the user's, and stay. */
const DATASET_FILE =
  /^((data|meta\/episodes)\/[^/]+\/[^/]+\.parquet|videos\/.+\/file-\d+\.mp4|meta\/(info\.json|stats\.json|tasks\.parquet))$/;

/** `dataset.json` in the job folder. It is written before the dataset is moved into place. */
interface Publication {
  /** The version of the inputs and settings that the dataset was made from. */
  version: string;
  files: FileSizes;
  /** The hash of each info.json that this job has put there. */
  infoHashes: string[];
  /** The files that it is replacing. */
  replaces: string[];
}

const recordPath = (job: Job): string => join(recordsOf(job), 'dataset.json');

const readPublication = (job: Job): Publication | undefined => readJson(recordPath(job));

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

/** Without `built`, it only takes over what is in the output. */
export function writePublication(job: Job, version: string, files: FileSizes, built?: string): void {
  const { output } = job.plan;
  const infoHashes = [infoHash(output) ?? '', ...(built ? [infoHash(built)!] : [])];
  const record: Publication = { version, files, infoHashes, replaces: datasetFilesIn(output) };
  writeDurably(recordPath(job), JSON.stringify(record));
}

function realPath(path: string): string {
  const existing = nearestExisting(path);
  return join(fs.realpathSync(existing), path.slice(existing.length));
}

/** Gives the absolute path. `flag` is for messages. */
export function checkDatasetOutput(given: string, inputs: readonly string[], flag = '--output'): string {
  if (!locate(given).canRename || looksLikeUrl(given)) refuseValue(flag, 'a folder', given);
  const output = resolve(given);
  // A folder that exists may have any name.
  const placeholder = FOREIGN_PLACEHOLDER.exec(output.slice(nearestExisting(output).length))?.[0];
  if (placeholder)
    throw new RefusedError(
      `nothing fills ${placeholder} in ${flag} ${given}; only "lerobot select --split" fills {split}`,
    );
  if (ifExists(() => fs.statSync(output).isDirectory()) === false) throw new RefusedError(`${output} is not a folder`);
  const real = realPath(output);
  const clash = inputs.find((input) => {
    const own = realPath(input);
    return own === real || isInside(own, real) || isInside(real, own);
  });
  if (clash) throw new RefusedError(`the output ${output} and the input ${clash} must not lie one inside the other`);
  return output;
}

export function isPublished(job: Job, version: string): boolean {
  const record = readPublication(job);
  const { output } = job.plan;
  return record?.version === version && infoHash(output) === record.infoHashes.at(-1) && holds(output, record.files);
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

/** The output as a destination. An existing folder stays: it may be a mount point, have its own permissions, or hold a user's README. */
function datasetDestination(label: string): Destination {
  return {
    label,
    canRename: true,
    exists: () => Promise.resolve(contentOf(label).length > 0),
    publish(built, record, { fsync }): Promise<void> {
      const output = realPath(label);
      const folders = new Set(datasetFilesIn(built).map((name) => dirname(join(output, name))));
      record();
      for (const name of datasetFilesIn(output).sort((a, b) => Number(b === META.info) - Number(a === META.info))) {
        if (fs.existsSync(join(built, name))) inheritMode(join(built, name), statIfExists(join(output, name)));
        fs.rmSync(join(output, name));
        for (let parent = dirname(name); parent !== '.'; parent = dirname(parent))
          if (!fs.existsSync(join(built, parent))) removeIfEmpty(join(output, parent));
      }
      fs.mkdirSync(dirname(output), { recursive: true });
      moveInto(built, output);
      if (fsync) for (const path of [dirname(output), output, ...folders]) flushToDisk(path);
      return Promise.resolve();
    },
  };
}

export function datasetSlot(job: Job): ResultSlot {
  const { output } = job.plan;
  return {
    place: datasetDestination(output),
    conflict(): string | undefined {
      const content = contentOf(output);
      const hash = infoHash(output);
      const present = datasetFilesIn(output);
      // The record is written before the files appear, so it is read last.
      const record = readPublication(job);
      const known = new Set(record && [...Object.keys(record.files), ...record.replaces]);
      const isOurs =
        record && (hash === undefined || record.infoHashes.includes(hash)) && present.every((name) => known.has(name));
      return content.length === 0 || isOurs
        ? undefined
        : `it is not empty, and ${NOT_OURS} (it has ${content.slice(0, 5).join(', ')})`;
    },
    takeOver(): void {
      writePublication(job, '', {});
      fs.rmSync(paths.resultRecords(job.folder), { recursive: true, force: true });
    },
  };
}
