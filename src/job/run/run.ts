// The one call through which a command has its items done.
import { randomUUID } from 'node:crypto';
import { currentCall } from '../../io/call.js';
import { listSome } from '../../io/errors.js';
import { execute, type Execution } from './execute.js';
import type { Executor } from './executor.js';
import { paths } from '../store/folder.js';
import { saveLaunch } from '../store/launch.js';
import { servicesOf } from '../store/services.js';
import type { OnResult } from './local.js';
import { openJob } from '../store/open.js';
import type { PlanRequest } from './draft.js';
import { prepareJob, previewJob, refuseIfRunning } from './prepare.js';
import { readMarkers } from './survey.js';
import { secondsSince } from './report.js';
import { refuseUnsubmittable } from '../slurm/script.js';
import { previewScripts } from '../slurm/submit.js';
import type { Job, JobKind, JobOptions, JobReport, JobSpec, KindTypes, Run } from '../types.js';

const DEFAULT_SLURM_TASKS = 32;

export interface JobRequest<T extends KindTypes> {
  kind: JobKind<T>;
  folder: string;
  /** Default: here. */
  executor?: Executor;
  spec: JobSpec<T>;
  /** With `adopt`, results that the job did not write are handed to the kind, not refused. */
  tuning?: Run<T>['tuning'] & { adopt?: boolean };
  cache?: Run<T>['cache'];
  /** What planning could not check. */
  unchecked?: Set<string>;
  onStart?: (job: Job<T['settings']>) => void;
  onResult?: OnResult<T>;
}

/** The number of tasks for each phase. Unless the user asks for more, a new job gets no more than are `useful`. */
export function tasksFor(folder: string, executor: Executor, useful = Infinity): number {
  if (executor.tasks !== undefined) return executor.tasks;
  const earlier = openJob(folder)?.plan.tasksPerPhase ?? 1;
  return executor.at === 'slurm' && earlier === 1 ? Math.min(DEFAULT_SLURM_TASKS, useful) : earlier;
}

async function previewExecution(request: PlanRequest, executor: Executor): Promise<Execution> {
  const { job, unfinished, done } = await previewJob(request);
  const preview = { ok: true, items: { total: job.plan.itemCount, done, alreadyDone: done, failed: 0 }, failures: [] };
  if (executor.at !== 'slurm') return preview;
  const scripts = await previewScripts(job, unfinished, executor.resources);
  return {
    ...preview,
    slurm: { jobIds: [], submitted: 0, alreadyActive: 0, logs: paths.slurmLogs(job.folder), scripts },
  };
}

export async function runJob<T extends KindTypes>(
  request: JobRequest<T>,
  options: JobOptions & { wait?: boolean },
): Promise<JobReport> {
  const started = performance.now();
  const { folder, spec, kind, cache = {}, unchecked = new Set(), executor = { at: 'here', resources: {} } } = request;
  const { signal, onNotice, onProgress, fsync = true, dryRun = false } = options;
  const tuning = {
    ...request.tuning,
    ...currentCall().access,
    workers: options.workers,
    cores: options.cores,
    fsync,
    runId: randomUUID(),
  };
  const context = {
    signal,
    onNotice,
    onProgress,
    tuning,
    cache,
    onUnchecked: (label: string) => void unchecked.add(label),
  };
  const save = (): void =>
    saveLaunch(
      folder,
      executor,
      tuning,
      spec.inputs,
      servicesOf(spec, () => spec.phases),
    );
  const finish = (execution: Execution & Pick<JobReport, 'kept'>): JobReport => {
    const report = { ...execution, dryRun, output: spec.output, jobDir: folder, seconds: secondsSince(started) };
    if (unchecked.size === 0) return report;
    onNotice?.(
      `warning: earlier results were kept unchecked, since there is no telling whether these have changed:${listSome([...unchecked], 3)}\nThe command with --overwrite replaces them, from the inputs that are there now.`,
    );
    return { ...report, unchecked: [...unchecked] };
  };
  if (executor.at === 'slurm') refuseUnsubmittable(folder);
  const planRequest: PlanRequest = {
    folder,
    spec,
    kind,
    tasks: tasksFor(folder, executor),
    existing: options.overwrite ? 'overwrite' : request.tuning?.adopt ? 'adopt' : 'refuse',
    isShare: executor.at === 'share',
    run: context,
    onPlanned: save,
  };
  if (dryRun) return finish(await previewExecution(planRequest, executor));
  if (executor.at === 'here') await refuseIfRunning(folder);
  const run: Run = { ...context, job: await prepareJob(planRequest) };
  save();
  request.onStart?.(run.job);
  // Only a flag makes a gap acceptable, so a rerun without it does not call a part the whole.
  let hasGaps = false;
  const execution = await execute(kind, run, executor, options.wait ?? false, (item, result, isEarlier) => {
    hasGaps ||= kind.gapsOf?.(item, result, run as Run<T>).some(({ isAllowed }) => !isAllowed) ?? false;
    request.onResult?.(item, result, isEarlier);
  });
  if (executor.at === 'share' && options.overwrite && execution.items.alreadyDone > 0)
    onNotice?.(
      'warning: with --task, --overwrite keeps what is finished under the same settings; remove the job folder to redo that',
    );
  const isOnlySubmitted = execution.slurm !== undefined && !execution.slurm.hasEnded;
  const isComplete = execution.ok && readMarkers(folder, run.job.plan.worldSize).size === run.job.plan.worldSize;
  const flaw = isComplete ? await kind.findFlaw?.(run as Run<T>) : undefined;
  if (flaw) Object.assign(execution, { ok: false, failures: [{ source: spec.output, cause: flaw }] });
  const kept = executor.at === 'share' ? [] : ((await kind.listKept?.(spec.phases.flat(), run as Run<T>)) ?? []);
  return finish({ ...execution, ...(kept.length > 0 && { kept }), ok: execution.ok && (isOnlySubmitted || !hasGaps) });
}

/** Whether a report is of the whole job's end, and not of a dry run, a submission or one `--task`. */
export function isFinalReport({ dryRun, slurm }: JobReport, executor: Executor): boolean {
  return !dryRun && executor.at !== 'share' && (slurm === undefined || slurm.hasEnded === true);
}
