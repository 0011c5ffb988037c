// What was sent to Slurm. `submissions/<n>.json` maps one array's indexes to ranks and never changes; `<n>.sh` is its
// batch script; `<n>.id` is written once its job id is known. An array without one may be in the queue all the same.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Control } from '../../io/control.js';
import { listFolder, readJson, writeDurably } from '../../io/fs/files.js';
import { paths, rankName } from '../store/folder.js';
import type { Tuning } from '../types.js';
import { pollSeconds, type QueueRow, queryQueue, queryUser, type SlurmJob } from './client.js';

const CLOCK_SLACK_MS = 2000;
/** For this many polls after it was sent, an array that got no answer may still reach the queue. */
const LATE_POLLS = 6;

export interface Submission {
  generation: number;
  /** By array index. */
  ranks: number[];
  tuning: Tuning;
  script: string;
  /** Milliseconds since 1970. */
  at: number;
  /** Whose queue to search, and on which clusters, if the job id is missing. Default: ours, on the default one. */
  uid?: number;
  clusters?: string[];
}

type SubmittedArray = Submission & { job: SlurmJob };

/** A rank's latest attempt on Slurm. */
export interface Attempt {
  array: SubmittedArray;
  index: number;
  /** Absent if Slurm has forgotten the task, or did not answer. */
  row?: QueueRow;
}

export interface QueueView {
  attempts: Map<number, Attempt>;
  /** The arrays of any generation that have a task queued or running. */
  active: SubmittedArray[];
  /** False if Slurm did not answer. */
  isKnown: boolean;
  /** Whether an array that is not in the queue may still get there. */
  mayGrow: boolean;
}

export function submissionFile(folder: string, number: number, extension: 'json' | 'sh' | 'id'): string {
  return join(paths.submissions(folder), `${rankName(number)}.${extension}`);
}

export function submissionNumbers(folder: string): number[] {
  return listFolder(paths.submissions(folder))
    .flatMap((name) => (/^\d+\.json$/.test(name) ? [parseInt(name, 10)] : []))
    .sort((a, b) => a - b);
}

export const taskId = ({ array, index }: Attempt): string => `${array.job.id}_${index}`;
export const isActive = (attempt: Attempt | undefined): boolean => (attempt?.row?.activity ?? 'ended') !== 'ended';

/** Finds submissions in the queue by the paths of their scripts. Undefined if Slurm did not answer. */
export async function findJobs(submissions: readonly Submission[]): Promise<Map<Submission, SlurmJob> | undefined> {
  const jobs = new Map<Submission, SlurmJob>();
  const queues = new Map<string, QueueRow[]>();
  for (const submission of submissions) {
    const { script, at, uid = process.getuid!(), clusters = [undefined] } = submission;
    for (const cluster of clusters) {
      const rows = queues.get(`${uid} ${cluster}`) ?? (await queryUser(uid, cluster));
      if (!rows) return undefined;
      queues.set(`${uid} ${cluster}`, rows);
      const ours = rows.filter(({ command }) => command === script);
      // An array that has ended may be that of an earlier job folder at the same path.
      const row =
        ours.find(({ submittedAt }) => submittedAt >= at - CLOCK_SLACK_MS) ??
        ours.find(({ activity }) => activity !== 'ended');
      if (row) jobs.set(submission, { id: row.arrayId, cluster });
    }
  }
  return jobs;
}

function rememberJob(path: string, job: SlurmJob): void {
  try {
    writeDurably(path, JSON.stringify(job));
  } catch {
    // Whoever may only read the folder searches again next time.
  }
}

/** One call to squeue, or none if nothing was ever submitted. Arrays without a job id cost one more. */
export async function viewQueue(folder: string, generation?: number): Promise<QueueView> {
  const records = submissionNumbers(folder).flatMap((number) => {
    const submission = readJson<Submission>(submissionFile(folder, number, 'json'));
    const idFile = submissionFile(folder, number, 'id');
    return submission ? [{ submission, idFile, job: readJson<SlurmJob>(idFile) }] : [];
  });
  const found = await findJobs(records.filter(({ job }) => !job).map(({ submission }) => submission));
  const arrays = records.flatMap(({ submission, idFile, job: recorded }) => {
    const job = recorded ?? found?.get(submission);
    if (job && !recorded) rememberJob(idFile, job);
    return job ? [{ ...submission, job }] : [];
  });
  const isRecent = ({ at }: Submission): boolean => Math.abs(Date.now() - at) < LATE_POLLS * pollSeconds() * 1000;
  const mayGrow = records.some(({ submission, job }) => !job && !found?.has(submission) && isRecent(submission));
  const rows = await queryQueue(arrays.map(({ job }) => job));
  // Job ids come round again, so a row is ours only if it runs our script.
  const byTask = new Map(rows?.map((row) => [`${row.arrayId}_${row.index} ${row.command}`, row]));
  const view: QueueView = { attempts: new Map(), active: [], isKnown: Boolean(found && rows), mayGrow };
  for (const array of arrays) {
    const rowAt = (index: number): QueueRow | undefined => byTask.get(`${array.job.id}_${index} ${array.script}`);
    const attempts = array.ranks.map((_, index): Attempt => ({ array, index, row: rowAt(index) }));
    if (attempts.some(isActive)) view.active.push(array);
    if (array.generation === generation)
      for (const attempt of attempts) view.attempts.set(array.ranks[attempt.index], attempt);
  }
  return view;
}

/** For those who act on the queue: first waits for any array that may still arrive. */
export async function viewSettledQueue(folder: string, generation: number, control: Control): Promise<QueueView> {
  for (let looks = 0; ; looks++) {
    const view = await viewQueue(folder, generation);
    if (!view.isKnown || !view.mayGrow) return view;
    if (looks === 0) control.onNotice?.('an earlier sbatch got no answer; waiting up to 3 minutes for its tasks');
    await sleep(pollSeconds() * 200, undefined, { signal: control.signal });
  }
}
