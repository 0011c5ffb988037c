// The one call through which a command has its items done.
import { wholeNumber } from '../io/checks.js';

import { type LocalRun, runLocally } from './local.js';
import { allRanks } from './plan.js';
import { type PlanRequest, prepareJob, previewJob, refuseIfRunning } from './prepare.js';
import type { Job, JobKind, JobOptions, JobReport, JobSpec } from './types.js';

export interface JobRequest<Settings, Data, Result> {
  folder: string;
  spec: JobSpec<Settings, Data>;
  kind: JobKind<Settings, Data, Result>;
  /** Results that the job did not write are handed to the kind, not refused. */
  adopt?: boolean;
  /** The kind's own additions to the tuning. */
  tuning?: object;
  onPlanned?: PlanRequest['onPlanned'];
  onStart?: (job: Job) => void;
  onResult?: LocalRun<Data, Result>['onResult'];
}

export async function runJob<Settings, Data, Result>(
  { folder, spec, kind, adopt, tuning, onPlanned, onStart, onResult }: JobRequest<Settings, Data, Result>,
  options: JobOptions,
): Promise<JobReport> {
  const started = performance.now();
  const { signal, onNotice, onProgress, fsync, dryRun = false } = options;
  const workers = wholeNumber('--workers', options.workers, 1, 1024);

  const existing = options.overwrite ? 'overwrite' : adopt ? 'adopt' : 'refuse';
  const request: PlanRequest = { folder, spec, kind, existing, signal, onPlanned };
  const frame = (): Pick<JobReport, 'dryRun' | 'output' | 'jobDir' | 'seconds'> => ({
    dryRun,
    output: spec.output,
    jobDir: folder,
    seconds: Math.round(performance.now() - started) / 1000,
  });
  if (dryRun) {
    const { job, done } = await previewJob(request);
    const items = { total: job.plan.itemCount, done: done.size, alreadyDone: done.size, failed: 0 };
    return { ok: true, ...frame(), items, failures: [] };
  }
  await refuseIfRunning(folder);
  const job = await prepareJob(request);
  onStart?.(job);
  const run = { signal, onNotice, onProgress, onResult, tuning: { ...tuning, workers, fsync } };
  const tally = await runLocally(job, kind, allRanks(job.plan), job.plan.itemCount, run);
  return { ok: tally.items.done === tally.items.total, ...frame(), ...tally };
}
