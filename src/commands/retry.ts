import { locateProgram } from '../io/child.js';
import { wholeNumber } from '../io/checks.js';
import { RefusedError } from '../io/errors.js';
import { execute, readLaunch } from '../job/execute.js';
import { type JobLocator, locateJob } from '../job/locate.js';
import { allRanks, openJob } from '../job/plan.js';
import { refuseIfRunning } from '../job/prepare.js';
import { previewOutcome, reportOf } from '../job/run.js';
import { readExecutor } from '../job/status/datatrove.js';
import { findUnfinished, surveyTask } from '../job/survey.js';
import type { Job, JobOptions, JobReport } from '../job/types.js';
import { chooseVenue, type ClusterOptions } from '../job/venue.js';
import { loadKind } from './kinds.js';

/** What is not given stays as it was in the last run. */
export type RetryOptions = JobLocator &
  Omit<ClusterOptions, 'task' | 'tasks'> &
  Omit<JobOptions, 'overwrite' | 'fsync'>;

/** `verb` is what cannot be done to a datatrove job, and `instead` what to do. */
export function openOwnJob(locator: JobLocator, verb: string, instead: string): Job {
  const folder = locateJob(locator);
  const job = openJob(folder);
  if (job) return job;
  readExecutor(folder);
  throw new RefusedError(`cannot ${verb} ${folder}: it is a datatrove job. ${instead}`);
}

/** Runs what is unfinished of a job's plan, and nothing else. */
export async function retry(options: RetryOptions): Promise<JobReport> {
  const started = performance.now();
  const job = openOwnJob(
    options,
    'retry',
    'Its pipeline is pickled Python code, which only datatrove can run. Start its own script again: that skips the finished ranks.',
  );
  if (job.plan.needsStdin)
    throw new RefusedError("this job's input was stdin or a program's own samples, which are gone; run it again");
  const kind = await loadKind(job);
  const launch = readLaunch(job.folder);
  if (job.plan.kind === 'fanout' && options.workers !== undefined && launch.tuning.workers === undefined)
    throw new RefusedError(
      '--workers would hide the GPUs from this job; run its fanout command again to change its workers',
    );
  const slurm = options.slurm ?? (launch.onSlurm && locateProgram('sbatch') ? true : undefined);
  const venue = chooseVenue(
    { ...options, slurm, partition: options.partition ?? (launch.onSlurm ? launch.resources.partition : undefined) },
    launch.resources,
  );
  if (options.dryRun) {
    let done = 0;
    for (const rank of allRanks(job.plan)) done += (await surveyTask(job, kind, rank)).done.size;
    return reportOf(await previewOutcome(job, venue, await findUnfinished(job, kind), done), job, started, true);
  }
  if (venue.at === 'here') await refuseIfRunning(job.folder);
  const tuning = {
    ...launch.tuning,
    workers: wholeNumber('--workers', options.workers, 1, 1024) ?? launch.tuning.workers,
  };
  const { signal, onNotice, onProgress } = options;
  return reportOf(
    await execute(job, kind, venue, options.wait ?? false, { signal, onNotice, onProgress, tuning }),
    job,
    started,
  );
}
