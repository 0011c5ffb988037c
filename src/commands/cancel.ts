import { setTimeout as sleep } from 'node:timers/promises';
import { describeOwner, liveClaims } from '../job/store/claim.js';
import { scancel } from '../job/slurm/client.js';
import { isActive, viewQueue, viewSettledQueue } from '../job/slurm/submissions.js';
import { CANCEL } from '../options/commands/jobs.js';
import { checkOptions, type OptionsOf } from '../options/table.js';
import { openOwnJob } from './find-job.js';

export type CancelOptions = OptionsOf<typeof CANCEL>;

export interface CancelReport {
  ok: boolean;
  jobDir: string;
  /** The Slurm jobs that were cancelled. */
  jobIds: string[];
  /** Who else is running tasks of the job, such as a user's own batch script. These are left alone. */
  others: string[];
}

/** About two minutes. */
const MAX_LOOKS = 28;

/** Until they have left the queue, a retry would take them for running. */
async function waitUntilGone(folder: string, signal: AbortSignal | undefined): Promise<void> {
  for (let looks = 0; ; looks++) {
    const { isKnown, active } = await viewQueue(folder);
    if (!isKnown) throw new Error('scancel was sent, but squeue does not answer, so tasks may still run; cancel again');
    if (active.length === 0) return;
    if (looks === MAX_LOOKS)
      throw new Error(
        `scancel was sent, but Slurm still has ${active.map(({ job }) => job.id).join(', ')}; cancel again`,
      );
    await sleep(Math.min(5000, 200 * 2 ** looks), undefined, { signal });
  }
}

/** Ends the Slurm jobs that were submitted for a job, and no others. Finished items are kept. */
export async function cancel(given: CancelOptions): Promise<CancelReport> {
  const options = checkOptions(CANCEL, given);
  const { folder, plan } = openOwnJob(
    options,
    'cancel',
    'Its folder does not record its Slurm jobs; find them with squeue, and use scancel.',
  );
  const queue = await viewSettledQueue(folder, plan.generation, options);
  if (!queue.isKnown) throw new Error('squeue does not answer, so nothing was cancelled; try again');
  const claims = (await liveClaims(folder)).filter(({ name }) => !isActive(queue.attempts.get(Number(name))));
  const jobs = queue.active.map(({ job }) => job);
  await scancel(jobs.reverse());
  if (jobs.length > 0) await waitUntilGone(folder, options.signal);
  const others = [...new Set(claims.map(({ owner }) => describeOwner(owner)))];
  return { ok: others.length === 0, jobDir: folder, jobIds: jobs.reverse().map(({ id }) => id), others };
}
