// What was sent to Slurm. `submissions/<n>.json` maps one array's indexes to ranks and never changes; `<n>.sh` is its
// batch script; `<n>.id` is written once sbatch has answered.
import { join } from 'node:path';
import { listFolder, readJson } from '../../io/files.js';
import { paths, rankName } from '../folder.js';
import type { Tuning } from '../types.js';
import { type QueueRow, queryQueue, type SlurmJob } from './client.js';

export interface Submission {
  generation: number;
  /** By array index. */
  ranks: number[];
  tuning: Tuning;
  script: string;
  /** Milliseconds since 1970. */
  at: number;
}

export type SubmittedArray = Submission & { job: SlurmJob };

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

/** One call to squeue, or none if nothing was ever submitted. */
export async function viewQueue(folder: string, generation?: number): Promise<QueueView> {
  const arrays = submissionNumbers(folder).flatMap((number): SubmittedArray[] => {
    const submission = readJson<Submission>(submissionFile(folder, number, 'json'));
    const job = readJson<SlurmJob>(submissionFile(folder, number, 'id'));
    return submission && job ? [{ ...submission, job }] : [];
  });
  const rows = await queryQueue(arrays.map(({ job }) => job));
  // Job ids come round again, so a row is ours only if it runs our script.
  const byTask = new Map(rows?.map((row) => [`${row.arrayId}_${row.index} ${row.command}`, row]));
  const view: QueueView = { attempts: new Map(), active: [], isKnown: rows !== undefined };
  for (const array of arrays) {
    const attempts = array.ranks.map((_, index): Attempt => ({
      array,
      index,
      row: byTask.get(`${array.job.id}_${index} ${array.script}`),
    }));
    if (attempts.some(isActive)) view.active.push(array);
    if (array.generation === generation)
      for (const attempt of attempts) view.attempts.set(array.ranks[attempt.index], attempt);
  }
  return view;
}
