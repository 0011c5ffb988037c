import { wholeNumber } from '../../io/checks.js';
import { RefusedError } from '../../io/errors.js';
import { chooseJobFolder } from '../../job/folder.js';
import { secondsSince } from '../../job/report.js';
import { runJob } from '../../job/run.js';
import type { Failure, JobKind, JobOptions, JobReport } from '../../job/types.js';
import { chooseVenue, type ClusterOptions } from '../../job/venue.js';
import type { MergePlan, Packing } from '../../lerobot/merge-plan.js';
import {
  checkPacking,
  type DatasetTotals,
  mergeAndPublish,
  type PackingOptions,
  planLoadable,
  stampOf,
  totalsOf,
} from './merging.js';
import { checkOutput, disown, findForeign, isPublished } from './output.js';
import { checkShards, findDatasets, listProblems, type ShardOptions } from './shards.js';
import { Threads } from './threads.js';

export interface LerobotMergeOptions
  extends ShardOptions, PackingOptions, JobOptions, Omit<ClusterOptions, 'task' | 'tasks'> {
  /** A folder that is new, empty, or this job's own. */
  output: string;
  /** The format does not store it. It is given back in the report. */
  outputRepoId?: string;
  /** Merges the datasets that pass the check. The report lists the others. */
  allowMissing?: boolean;
}

export interface LerobotMergeReport extends JobReport, DatasetTotals {
  outputRepoId: string | null;
  /** How many are in the output. */
  datasets: number;
  /** Each problem of each dataset that `allowMissing` left out. */
  skipped: Failure[];
  warnings: { source: string; message: string }[];
}

const RESOURCES = { cpusPerTask: 16, memPerCpu: '8192M', timeLimit: '0-08:00:00' };
const JOB_NAME = 'aggregate_video_shards';

/** `ready` spares a run in this process a second check. */
export function mergeKind(ready?: { plan: MergePlan; threads: Threads }): JobKind<Packing, string[], null> {
  return {
    unit: 'merges',
    isIntact: (job, { stamp }) => isPublished(job, stamp),
    start(job, tuning, control) {
      const threads = ready?.threads ?? new Threads(tuning.workers, control.signal);
      const replan = async (roots: string[], stamp: string): Promise<MergePlan> => {
        const { datasets, problems } = await checkShards(roots, threads, control);
        if (problems.length > 0) throw new Error(`some datasets are no longer sound:${listProblems(problems)}`);
        if (stampOf(datasets) !== stamp)
          throw new Error('a dataset has changed since the merge was planned; run the merge command again');
        return planLoadable(datasets, job.plan.settings);
      };
      return {
        concurrency: 1,
        async run({ data, stamp }) {
          if (!isPublished(job, stamp))
            await mergeAndPublish(job, ready?.plan ?? (await replan(data!, stamp)), stamp, threads, tuning, control);
          return { result: null };
        },
        close: () => threads.close(),
      };
    },
  };
}

/** Merges LeRobot v3.0 datasets into one. Every input is checked before anything is written. */
export async function lerobotMerge(options: LerobotMergeOptions): Promise<LerobotMergeReport> {
  const started = performance.now();
  const settings = checkPacking(options);
  const venue = chooseVenue(options, RESOURCES);
  const roots = await findDatasets(options);
  const output = checkOutput(options.output, roots);
  const jobName = options.jobName ?? (options.logsDir === undefined ? undefined : JOB_NAME);
  const folder = chooseJobFolder({ kind: 'lerobot-merge', output }, { ...options, jobName });
  const foreign = !options.overwrite && findForeign(folder, output);
  if (foreign) throw new RefusedError(foreign);

  const threads = new Threads(wholeNumber('--workers', options.workers, 1, 1024), options.signal);
  try {
    const { datasets, problems, warnings } = await checkShards(roots, threads, options);
    if (problems.length > 0 && !(options.allowMissing && datasets.length > 0)) {
      const advice = datasets.length > 0 ? '\nMend them, or use --allow-missing to merge the others.' : '';
      throw new RefusedError(
        `${roots.length - datasets.length} of ${roots.length} datasets cannot be merged:${listProblems(problems)}${advice}`,
      );
    }
    const totals = totalsOf(datasets);
    if (totals.episodes === 0) throw new RefusedError('none of the datasets has an episode');
    for (const { source, message } of warnings) options.onNotice?.(`warning: ${source}: ${message}`);
    const item = {
      id: 'merge',
      source: output,
      stamp: stampOf(datasets),
      cost: 1,
      data: datasets.map(({ root }) => root),
    };
    const report = await runJob(
      {
        folder,
        venue,
        spec: { kind: 'lerobot-merge', output, settings, stages: [[item]] },
        kind: mergeKind({ plan: planLoadable(datasets, settings), threads }),
        onPlanned: () => options.overwrite && disown(folder, output),
      },
      options,
    );
    const seconds = secondsSince(started);
    return {
      ...report,
      seconds,
      outputRepoId: options.outputRepoId ?? null,
      datasets: datasets.length,
      ...totals,
      skipped: problems,
      warnings,
    };
  } finally {
    await threads.close();
  }
}
