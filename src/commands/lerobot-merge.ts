import { inCall } from '../io/call.js';
import { LEROBOT_MERGE, PACKING } from '../options/commands/lerobot.js';
import { checkOptions, type OptionsOf, settingsOf } from '../options/table.js';
import { chooseExecutor } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { secondsSince } from '../job/run/report.js';
import { runJob } from '../job/run/run.js';
import type { Failure, Warning } from '../job/types.js';
import {
  MERGE_RESOURCES,
  mergeKind,
  planMergeJob,
  refuseDroppingMerged,
  surveyDatasets,
} from '../lerobot/job/merge-kind.js';
import { type DatasetReport, planLoadable, totalsOf } from '../lerobot/job/merging.js';
import { checkDatasetOutput } from '../lerobot/job/output.js';
import { findDatasets } from '../lerobot/job/shards.js';
import { withNewWorkers } from '../lerobot/job/workers.js';
import { checkReconciling } from '../lerobot/merge/reconcile.js';

export type LerobotMergeOptions = OptionsOf<typeof LEROBOT_MERGE>;

export interface LerobotMergeReport extends DatasetReport {
  outputRepoId: string | null;
  /** How many are in the output. */
  datasets: number;
  /** Each problem of each dataset that `allowMissing` left out. */
  skipped: Failure[];
  warnings: Warning[];
}

/** The name under `--logs-dir`, as in lerobot's aggregation script. */
const JOB_NAME = 'aggregate_video_shards';

/** Merges LeRobot datasets of v2.0, v2.1 or v3.0 into one of v3.0. Every input is checked before anything is written. */
export function lerobotMerge(options: LerobotMergeOptions): Promise<LerobotMergeReport> {
  return inCall({ ...options }, () => mergeDatasets(options));
}

async function mergeDatasets(given: LerobotMergeOptions): Promise<LerobotMergeReport> {
  const started = performance.now();
  const options = checkOptions(LEROBOT_MERGE, given);
  const settings = { ...settingsOf(PACKING, options), ...checkReconciling(options) };
  const executor = chooseExecutor(options, MERGE_RESOURCES);
  const { inputs: named, shardsDir, numShards, allowMissing } = options;
  const inputs = { inputs: named, shardsDir, numShards, allowMissing, cwd: process.cwd() };
  const roots = await findDatasets({ ...options, ...inputs });
  const output = checkDatasetOutput(options.output, roots);
  const jobName = options.jobName ?? (options.logsDir === undefined ? undefined : JOB_NAME);
  const folder = chooseJobFolder(mergeKind, output, { ...options, jobName });
  return withNewWorkers(options.workers, options.signal, async (workers) => {
    const survey = await surveyDatasets(roots, allowMissing, workers, options, settings);
    if (!options.overwrite) await refuseDroppingMerged(folder, survey);
    const { datasets, problems, warnings } = survey;
    const spec = { output, settings, inputs, phases: planMergeJob(survey, output, settings) };
    const cache = {
      workers,
      survey: Promise.resolve({ ...survey, problems: [] }),
      plan: planLoadable(datasets, settings),
    };
    const report = await runJob({ kind: mergeKind, folder, executor, spec, cache }, options);
    return {
      ...report,
      seconds: secondsSince(started),
      outputRepoId: options.outputRepoId ?? null,
      datasets: datasets.length,
      ...totalsOf(datasets),
      skipped: problems,
      warnings,
    };
  });
}
