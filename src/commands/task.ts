// What the batch script runs: one task of a submitted array.
import { setTimeout as sleep } from 'node:timers/promises';
import { accessOf, inCall } from '../io/call.js';
import { type Control, StoppedBySignal } from '../io/control.js';
import { RefusedError } from '../io/errors.js';
import { readJson } from '../io/fs/files.js';
import { LocalRunner, type Tally } from '../job/run/local.js';
import { migrateJob } from '../job/migration/migrate.js';
import { openJob } from '../job/store/open.js';
import { pollSeconds, requeue } from '../job/slurm/client.js';
import { noteStart } from '../job/slurm/restarts.js';
import { type Submission, submissionFile } from '../job/slurm/submissions.js';
import { START_LINE } from '../job/status/ours.js';
import { readMarkers } from '../job/run/survey.js';
import { loadKind } from './kinds.js';

/** A file that another node has just written can stay unseen for a minute, so this looks again before it gives up. */
async function whenVisible<T>(look: () => T | undefined, problem: string, signal: AbortSignal | undefined): Promise<T> {
  for (let looks = 0; ; looks++) {
    const found = look();
    if (found !== undefined) return found;
    if (looks === 15) throw new RefusedError(problem);
    await sleep(pollSeconds() * 200, undefined, { signal });
  }
}

export const runSubmittedTask: typeof runArrayTask = (folder, number, control) =>
  inCall(control, () => runArrayTask(folder, number, control));

async function runArrayTask(folder: string, number: number, control: Control): Promise<Tally & { ok: boolean }> {
  const { SLURM_ARRAY_JOB_ID: array, SLURM_ARRAY_TASK_ID: index } = process.env;
  const { signal } = control;
  if (index === undefined)
    throw new RefusedError('this command is for our own batch scripts; in yours, use --task auto');
  control.onNotice?.(`${START_LINE} at ${new Date().toISOString()}`);
  try {
    const found = await whenVisible(
      () => openJob(folder),
      `cannot read ${folder}; is it on a shared file system?`,
      signal,
    );
    const kind = await loadKind(found);
    await migrateJob(folder, kind, { ...control, tuning: {}, cache: {} }, true);
    const path = submissionFile(folder, number, 'json');
    const submission = await whenVisible(
      () => readJson<Submission>(path),
      `cannot read ${path}; is the job folder on a shared file system?`,
      signal,
    );
    const current = (): ReturnType<typeof openJob> =>
      [openJob(folder)].find((job) => job?.plan.generation === submission.generation);
    const job = await whenVisible(current, 'the plan has changed since this task was submitted', signal);
    const rank = submission.ranks[Number(index)];
    const { firstRank } = job.plan.phases.findLast((phase) => phase.firstRank <= rank)!;
    // Slurm starts a dependent job even when it has forgotten that the earlier one failed.
    await whenVisible(
      () => firstRank === 0 || readMarkers(folder, firstRank).size === firstRank || undefined,
      'an earlier phase is not complete',
      signal,
    );
    noteStart(job, kind, rank, `${array}_${index}`);
    const { tuning } = submission;
    const tally = await inCall({ ...control, ...accessOf(tuning), cores: tuning.cores }, () =>
      new LocalRunner(kind, { ...control, job, tuning, cache: {} }).use((runner) => runner.runRank(rank)),
    );
    return { ok: tally.items.done === tally.items.total, ...tally };
  } catch (error) {
    // SIGTERM is a cancel, or a preemption after which Slurm requeues by itself.
    if (signal?.reason instanceof StoppedBySignal && signal.reason.signal === 'SIGUSR2') {
      control.onNotice?.('the time limit is near: all finished items are kept, and the task requeues itself');
      await requeue(`${array}_${index}`);
    }
    throw error;
  }
}
