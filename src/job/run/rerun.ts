// Runs a job from its folder alone, through the same steps as the command that made it.
import { tmpdir } from 'node:os';
import { RefusedError } from '../../io/errors.js';
import { ignoreInputFault } from '../../io/faults.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { Executor } from './executor.js';
import { describeLost, keepGone, listedInputs, replacesResults, usedInputs } from './gone-inputs.js';
import type { Launch } from '../store/launch.js';
import { openJob } from '../store/open.js';
import { readPhase } from '../store/plan.js';
import { runJob } from './run.js';
import type { Failure, Item, Job, JobKind, JobOptions, JobReport, KeptResult, Run } from '../types.js';

export interface RetryReport extends JobReport {
  /** What the output lacks, such as videos that `onError: 'skip'` left out. */
  gaps?: Failure[];
  /** For a `fanout` job, whose `items` are the nodes' parts of the manifest. */
  entries?: { total: number; done: number };
}

/**
 * What the command would plan now, unless that lacks inputs that results were made from. Users remove inputs that they
 * are done with, and the results are then the only copy.
 */
async function planAgain(
  kind: JobKind,
  inputs: unknown,
  run: Run,
  temp: TempFolder | undefined,
  kept: KeptResult[],
): Promise<Item[][]> {
  const planned = run.job.plan.phases.map((_, phase) => readPhase(run.job, phase));
  const replan = async (request: unknown): Promise<{ phases?: Item[][]; refusal?: unknown }> => {
    try {
      return { phases: (await kind.replan?.(planned, request, run, temp)) ?? planned };
    } catch (error) {
      if (!(error instanceof RefusedError)) ignoreInputFault(error);
      return { refusal: error };
    }
  };
  const { phases, refusal } = await replan(inputs);
  if (phases && !replacesResults(kind)) return phases;
  const now = phases && listedInputs(kind, phases.flat());
  const used = await usedInputs(kind, planned.flat(), run);
  const lost = now ? used.filter((name) => !now.has(name)) : await keepGone(used);
  if (lost.length === 0) return phases ?? Promise.reject(refusal);
  const problem = describeLost(lost);
  const before = listedInputs(kind, planned.flat());
  if ([...(now ?? [])].some((path) => !before.has(path)))
    throw new RefusedError(
      `${problem}There are new inputs too. Give those another output, or run the command with --overwrite to replace this one.`,
    );
  run.onNotice?.(`warning: ${problem}So this keeps to the inputs that were planned.`);
  for (const source of lost) kept.push({ source, output: run.job.plan.output });
  run.cache = {}; // it describes the plan that was just given up
  return (await replan(undefined)).phases ?? planned;
}

async function countEntries(
  kind: JobKind,
  items: readonly Item[],
  run: Run,
  areAllDone: boolean,
): Promise<RetryReport['entries']> {
  const now = { ...run, job: openJob(run.job.folder)!, cache: { ...run.cache, scan: undefined } };
  const sum = { total: 0, done: 0 };
  for (const item of items) {
    const { total, done } = areAllDone ? kind.progressOf!(item, now.job) : await kind.recount!(item, now);
    sum.total += total;
    sum.done += areAllDone ? total : done;
  }
  return sum;
}

export async function runAgain(
  job: Job,
  kind: JobKind,
  launch: Launch & { inputs: unknown },
  executor: Executor,
  options: Omit<JobOptions, 'overwrite' | 'fsync'> & { wait?: boolean },
): Promise<RetryReport> {
  const { folder, plan } = job;
  const { signal, onNotice, onProgress, dryRun, wait } = options;
  const tuning = kind.retune?.(launch.tuning, options.workers) ?? launch.tuning;
  const unchecked = new Set<string>();
  const run: Run = {
    job,
    tuning,
    cache: {},
    signal,
    onNotice,
    onProgress,
    onUnchecked: (label) => void unchecked.add(label),
  };
  const temp = dryRun ? new TempFolder(tmpdir()) : undefined;
  const gaps: Failure[] = [];
  const kept: KeptResult[] = [];
  try {
    const phases = await planAgain(kind, launch.inputs, run, temp, kept);
    const progress = kind.watch?.(phases[0], executor, options);
    const report = await runJob(
      {
        kind,
        folder,
        executor: { ...executor, tasks: plan.tasksPerPhase },
        spec: {
          output: plan.output,
          settings: plan.settings,
          phases,
          inputs: launch.inputs,
          drawsSeed: plan.seed !== undefined,
        },
        tuning,
        cache: Object.assign(run.cache, progress?.cache),
        unchecked,
        onResult(item, result, isEarlier) {
          if (isEarlier) progress?.addEarlier(item);
          for (const { source, cause } of kind.gapsOf?.(item, result, run) ?? []) gaps.push({ source, cause });
        },
      },
      {
        signal,
        onNotice,
        onProgress: progress?.onProgress ?? onProgress,
        dryRun,
        wait,
        workers: options.workers ?? tuning.workers,
        cores: options.cores,
        fsync: tuning.fsync,
      },
    );
    const entries =
      kind.recount && (await countEntries(kind, phases.flat(), run, report.ok && !dryRun && !report.slurm));
    return {
      ...(kept.length > 0 && { kept }),
      ...report,
      ...(gaps.length > 0 && { gaps }),
      ...(entries && { entries }),
    };
  } finally {
    await temp?.remove();
  }
}
