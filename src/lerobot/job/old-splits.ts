// The datasets that match the output pattern of `select --split`, and are none of its splits.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { listSome, RefusedError } from '../../io/errors.js';
import { listFolder, removeIfEmpty, removeTree } from '../../io/fs/files.js';
import { refuseIfRunning } from '../../job/run/prepare.js';
import { readLaunch } from '../../job/store/launch.js';
import { openJob } from '../../job/store/open.js';
import type { Job } from '../../job/types.js';
import { META } from '../format/info.js';
import { removeDataset, takeOverDataset, workFolder } from './output.js';
import { homeOf } from './publication.js';

export const SPLIT_NAME = /^\w[\w-]*$/;

/** The names that fill `{split}` in something that exists, or in its job folder beside it. */
function listSplitNames(pattern: string): string[] {
  const at = pattern.indexOf('{split}');
  const start = pattern.lastIndexOf('/', at) + 1;
  const segment = pattern.slice(start).split('/')[0];
  const fixed = segment.split('{split}');
  const nameIn = (entry: string): string[] => {
    const length = (entry.length - fixed.join('').length) / (fixed.length - 1);
    const name = entry.slice(at - start, at - start + length);
    return SPLIT_NAME.test(name) && fixed.join(name) === entry ? [name] : [];
  };
  const entries = listFolder(pattern.slice(0, start));
  return [...new Set(entries.flatMap((entry) => nameIn(entry.replace(/\.job$/, ''))))].sort();
}

interface Splitting {
  /** Absolute, with `{split}`. */
  pattern: string;
  /** The input and the new splits. */
  inUse: readonly string[];
  jobFolderOf: (split: string, output: string) => string;
  overwrite?: boolean;
}

/** The jobs of earlier splits, which are to go. Refuses them without `overwrite`, and any other dataset always. */
export async function findOldSplits({ pattern, inUse, jobFolderOf, overwrite }: Splitting): Promise<Job[]> {
  const jobs: Job[] = [];
  const others: string[] = [];
  for (const split of listSplitNames(pattern)) {
    const output = pattern.replaceAll('{split}', split);
    if (inUse.includes(output)) continue;
    const job = openJob(jobFolderOf(split, output));
    const inputs = job?.plan.output === output ? readLaunch(job.folder).inputs : undefined;
    const isThere = existsSync(join(output, META.info));
    if (job && (inputs as { isSplit?: boolean } | undefined)?.isSplit) {
      await refuseIfRunning(job.folder);
      if (isThere) jobs.push(job);
    } else if (isThere) others.push(output);
  }
  if (others.length > 0)
    throw new RefusedError(
      `datasets that are on no record as splits match ${pattern}, and would pass for some:${listSome(others)}\n` +
        'Move or remove them, or choose another --output.',
    );
  if (jobs.length > 0 && !overwrite)
    throw new RefusedError(
      `earlier splits would stay beside the new ones, and share their episodes:${listSome(jobs.map(({ plan }) => plan.output))}\n` +
        'Use --overwrite to remove them, or choose another --output.',
    );
  return jobs;
}

export async function removeSplit(job: Job, fsync: boolean | undefined): Promise<void> {
  takeOverDataset(homeOf(job));
  await removeDataset(homeOf(job), fsync);
  const work = workFolder(job, 'dataset');
  for (const folder of [work, job.folder]) await removeTree(folder);
  removeIfEmpty(dirname(work));
}
