// Runs a job from its folder alone, through the same steps as the command that made it.
import { tmpdir } from 'node:os';
import { TempFolder } from '../io/temp-folder.js';
import type { Executor } from './executor.js';
import type { Launch } from './launch.js';
import { readPhase } from './plan.js';
import { runJob } from './run.js';
import type { Failure, Job, JobKind, JobOptions, JobReport, Run } from './types.js';

export interface RetryReport extends JobReport {
  /** What the output lacks, such as videos that `onError: 'skip'` left out. */
  gaps?: Failure[];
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
  try {
    const planned = plan.phases.map((_, phase) => readPhase(job, phase));
    const phases = (await kind.replan?.(planned, launch.inputs, run, temp)) ?? planned;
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
        cache: run.cache,
        unchecked,
        onResult(item, result) {
          for (const { source, cause } of kind.gapsOf?.(item, result, run) ?? []) gaps.push({ source, cause });
        },
      },
      { signal, onNotice, onProgress, dryRun, wait, workers: options.workers ?? tuning.workers, fsync: tuning.fsync },
    );
    return gaps.length > 0 ? { ...report, gaps } : report;
  } finally {
    await temp?.remove();
  }
}
