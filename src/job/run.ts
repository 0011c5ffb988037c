// The one call through which a command has its items done.
import { wholeNumber } from '../io/checks.js';
import { execute, type Outcome, saveLaunch } from './execute.js';
import { paths } from './folder.js';
import type { LocalRun } from './local.js';
import { openJob } from './plan.js';
import { type PlanRequest, prepareJob, previewJob, refuseIfRunning } from './prepare.js';
import { secondsSince } from './report.js';
import { refuseUnsubmittable } from './slurm/script.js';
import { previewScripts } from './slurm/submit.js';
import type { Job, JobKind, JobOptions, JobReport, JobSpec } from './types.js';
import type { Venue } from './venue.js';

const DEFAULT_SLURM_TASKS = 32;

export interface JobRequest<Settings, Data, Result> {
  folder: string;
  /** Default: here. */
  venue?: Venue;
  spec: JobSpec<Settings, Data>;
  kind: JobKind<Settings, Data, Result>;
  /** Results that the job did not write are handed to the kind, not refused. */
  adopt?: boolean;
  /** The kind's own additions to the tuning. */
  tuning?: object;
  onPlanned?: () => void;
  onStart?: (job: Job) => void;
  onResult?: LocalRun<Data, Result>['onResult'];
}

/** The number of tasks for each stage. */
export function tasksFor(folder: string, venue: Venue): number {
  if (venue.tasks !== undefined) return venue.tasks;
  const earlier = openJob(folder)?.plan.tasksPerStage ?? 1;
  return venue.at === 'slurm' && earlier === 1 ? DEFAULT_SLURM_TASKS : earlier;
}

export function reportOf(outcome: Outcome, { folder, plan }: Job, started: number, dryRun = false): JobReport {
  return {
    ...outcome,
    dryRun,
    output: plan.output,
    jobDir: folder,
    seconds: secondsSince(started),
  };
}

export async function previewOutcome(
  job: Job,
  venue: Venue,
  unfinished: ReadonlySet<number>,
  done: number,
): Promise<Outcome> {
  const outcome = { ok: true, items: { total: job.plan.itemCount, done, alreadyDone: done, failed: 0 }, failures: [] };
  if (venue.at !== 'slurm') return outcome;
  const scripts = await previewScripts(job, unfinished, venue.resources);
  return {
    ...outcome,
    slurm: { jobIds: [], submitted: 0, alreadyActive: 0, logs: paths.slurmLogs(job.folder), scripts },
  };
}

export async function runJob<Settings, Data, Result>(
  request: JobRequest<Settings, Data, Result>,
  options: JobOptions & { wait?: boolean },
): Promise<JobReport> {
  const started = performance.now();
  const { folder, spec, kind, venue = { at: 'here', resources: {} } } = request;
  const { signal, onNotice, onProgress, fsync } = options;
  const tuning = { ...request.tuning, workers: wholeNumber('--workers', options.workers, 1, 1024), fsync };
  if (venue.at === 'slurm') refuseUnsubmittable(folder);
  const planRequest: PlanRequest = {
    folder,
    spec,
    kind,
    tasks: tasksFor(folder, venue),
    existing: options.overwrite ? 'overwrite' : request.adopt ? 'adopt' : 'refuse',
    isShare: venue.at === 'share',
    signal,
    onPlanned(): void {
      if (venue.at === 'share') saveLaunch(folder, venue, tuning);
      request.onPlanned?.();
    },
  };
  if (options.dryRun) {
    const { job, unfinished, done } = await previewJob(planRequest);
    return reportOf(await previewOutcome(job, venue, unfinished, done), job, started, true);
  }
  if (venue.at === 'here') await refuseIfRunning(folder);
  const job = await prepareJob(planRequest);
  request.onStart?.(job);
  const outcome = await execute(job, kind, venue, options.wait ?? false, {
    signal,
    onNotice,
    onProgress,
    onResult: request.onResult,
    tuning,
  });
  if (venue.at === 'share' && options.overwrite && outcome.items.alreadyDone > 0)
    onNotice?.(
      'warning: with --task, --overwrite keeps what is finished under the same settings; remove the job folder to redo that',
    );
  return reportOf(outcome, job, started);
}
