// The folder that gets a dataset. It is built elsewhere on that file system, and appears whole.
import * as fs from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { refuseValue } from '../../io/checks.js';
import { ifExists, listSome, RefusedError } from '../../io/errors.js';
import {
  flushToDisk,
  listFolder,
  nearestExisting,
  readJson,
  removeIfEmpty,
  removeTree,
  rename,
  writeDurably,
} from '../../io/files.js';
import { isInside } from '../../io/names.js';
import { scratchRoot, shortHash } from '../../job/folder.js';
import type { Job } from '../../job/types.js';
import { META } from '../../lerobot/info.js';
import { holds, type Listing } from './build.js';

/** `meta` goes first and comes last, since without it a folder is no dataset. */
const PARTS = ['data', 'videos', 'meta'];

/** `dataset.json` in the job folder. It is written before the dataset is moved into place. */
interface Publication {
  /** Stands for all that it was made from. */
  stamp: string;
  files: Listing;
  /** Of each info.json that this job has put there. */
  infoHashes: string[];
}

const recordPath = (jobFolder: string): string => join(jobFolder, 'dataset.json');
const infoHash = (root: string): string | undefined =>
  ifExists(() => shortHash(fs.readFileSync(join(root, META.info), 'utf8')));
const contentOf = (output: string): string[] =>
  listFolder(output).filter((name) => !['.partial', 'lost+found', '.DS_Store'].includes(name));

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
  if (content.length === 0 || (record && (hash === undefined || record.infoHashes.includes(hash)))) return undefined;
  return `${output} is not empty, and this job did not write it:${listSome(content, 5)}\nChoose another output, or use --overwrite to replace its data, videos and meta.`;
}

/** For --overwrite: nothing counts as done, and what is there now may be replaced. */
export function disown(jobFolder: string, output: string): void {
  const record: Publication = { stamp: '', files: {}, infoHashes: [infoHash(output) ?? ''] };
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

export async function publish(job: Job, built: string, stamp: string, files: Listing, fsync = false): Promise<void> {
  const output = realPath(job.plan.output);
  const foreign = findForeign(job.folder, output);
  if (foreign) throw new Error(foreign);
  const infoHashes = [infoHash(output) ?? '', infoHash(built)!];
  writeDurably(recordPath(job.folder), JSON.stringify({ stamp, files, infoHashes } satisfies Publication));
  const aside = `${built}.old`;
  await removeTree(aside);
  if (!fs.existsSync(output)) {
    fs.mkdirSync(dirname(output), { recursive: true });
    rename(built, output);
  } else {
    // The folder itself stays: it may be a mount point, have its own permissions, or hold a user's README.
    fs.mkdirSync(aside);
    const present = (root: string): string[] =>
      PARTS.map((name) => join(root, name)).filter((path) => fs.existsSync(path));
    for (const path of present(output).reverse()) rename(path, join(aside, basename(path)));
    for (const path of present(built)) rename(path, join(output, basename(path)));
    await removeTree(aside);
    removeIfEmpty(built);
  }
  if (fsync) for (const path of [output, dirname(output)]) flushToDisk(path);
}
