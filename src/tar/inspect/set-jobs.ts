// Finds the jobs that wrote into a folder of shards, and what their records say.
import { basename, dirname, isAbsolute, join } from 'node:path';
import { errorCode } from '../../io/errors.js';
import { listFolder } from '../../io/fs/files.js';
import { isInside } from '../../io/names.js';
import { outputHash, recordsOf, stateFolder } from '../../job/store/folder.js';
import { openJob } from '../../job/store/open.js';
import { allRanks, readItems } from '../../job/store/plan.js';
import { ResultRecords } from '../../job/store/result-records.js';
import { readMarkers } from '../../job/run/survey.js';
import type { Job } from '../../job/types.js';
import { isShardName } from '../format/names.js';
import { type Output, shardPlace } from '../output/names.js';
import { ShardStore } from '../output/store.js';

interface WritingJob {
  folder: string;
  isComplete: boolean;
  /** The output of each split, or the job's only one. */
  outputs: Output[];
  /** The paths of the shards that it has finished. */
  recorded: string[];
}

function storeOf(job: Job): ShardStore | undefined {
  for (const rank of allRanks(job.plan)) {
    for (const { data } of readItems(job, rank)) {
      const output = (data as { output?: Output } | undefined)?.output;
      if (output?.isPattern) return new ShardStore({ job, tuning: {}, cache: {} }, output);
    }
  }
  return undefined;
}

/** A folder that may not be listed counts as empty, since this also looks above the one being checked. */
function jobFoldersIn(folder: string): string[] {
  try {
    const names = listFolder(folder).filter((name) => name.endsWith('.job') && isShardName(name.slice(0, -4)));
    return names.map((name) => join(folder, name));
  } catch (error) {
    if (errorCode(error) === 'EACCES') return [];
    throw error;
  }
}

/** The job of `cat --split` lies above the splits. */
function jobsOnDisk(root: string, folders: readonly string[]): Job[] {
  const found = folders.flatMap(jobFoldersIn);
  for (let at = root; at !== dirname(at); at = dirname(at))
    found.push(...jobFoldersIn(dirname(at)).filter((folder) => basename(folder).includes('{split}')));
  return found.flatMap((folder) => openJob(folder) ?? []);
}

/** The jobs in the state folder that write shards. An unreadable plan is skipped, since it may be for any output. */
function jobsForBuckets(): Job[] {
  return listFolder(stateFolder()).flatMap((name) => {
    try {
      const job = openJob(join(stateFolder(), name));
      return job && isShardName(job.plan.output) && name.endsWith(outputHash(job.plan.output)) ? [job] : [];
    } catch {
      return [];
    }
  });
}

/** `folders` are `root` and those below it. */
export async function findWritingJobs(root: string, folders: readonly string[]): Promise<WritingJob[]> {
  const found: WritingJob[] = [];
  const isOnDisk = isAbsolute(root);
  for (const job of isOnDisk ? jobsOnDisk(root, folders) : jobsForBuckets()) {
    const store = storeOf(job);
    const outputs = (store ? (store.output.splits ?? [store.output]) : []).filter(({ name }) => isInside(name, root));
    if (!store || outputs.length === 0) continue;
    const records = new ResultRecords<object>(recordsOf(job));
    const recorded: string[] = [];
    // A job folder outlives a prefix that is emptied and used again.
    let isCurrent = isOnDisk;
    for (const shard of records.ids()) {
      const { name } = shardPlace(store.output, shard);
      if (!records.find(shard) || !isInside(name, root)) continue;
      recorded.push(name);
      isCurrent ||= (await store.find(shard)) !== undefined;
    }
    const isComplete = readMarkers(job.folder, job.plan.worldSize).size === job.plan.worldSize;
    if (isCurrent) found.push({ folder: job.folder, isComplete, outputs, recorded });
  }
  return found;
}
