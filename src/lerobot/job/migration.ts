// Keeps the finished work of jobs that were begun in format 1.
import { paths, shortHash } from '../../job/store/folder.js';
import { type DoneRecord, type Histories, readAllJournals } from '../../job/store/journal.js';
import { openJob } from '../../job/store/open.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job } from '../../job/types.js';
import type { MergePlan } from '../merge/plan.js';
import { versionOfFile } from './build.js';
import type { FileSizes, Publication } from './publication.js';

const journals = new WeakMap<Job, Histories>();

/** Format 1 recorded a shard of `to-video` in the journal alone. */
export function publicationInJournal(job: Job, id: string): Publication | undefined {
  if (job.plan.firstFormat !== 1) return undefined;
  // `job` may be the draft of the next generation, which has no journals yet.
  if (!journals.has(job)) journals.set(job, readAllJournals(paths.generation(openJob(job.folder)!)));
  const { version, result } = (journals.get(job)!.get(id)?.owner ?? {}) as Partial<DoneRecord>;
  return result ? { version: version!, files: result as FileSizes, replaces: [] } : undefined;
}

/** Format 1 named a merge's finished files by hashes in which a file's version was spelled `stamp`. */
export function rehashFinishedFiles(jobFolder: string, { videos, data, episodes }: MergePlan): void {
  const records = new ResultRecords<number>(jobFolder);
  for (const [id, [name, own]] of [...videos, ...data, ...episodes].entries()) {
    const result = records.find(id, shortHash(JSON.stringify([name, own]).replaceAll('"version":', '"stamp":')));
    if (result !== undefined) records.write(id, { version: versionOfFile(name, own), result });
  }
}
