import { resolve } from 'node:path';
import { inCall } from '../io/call.js';
import { chooseExecutor } from '../job/run/executor.js';
import { secondsSince } from '../job/run/report.js';
import { runJob } from '../job/run/run.js';
import { chooseJobFolder } from '../job/store/folder.js';
import type { Warning } from '../job/types.js';
import { exportKind } from '../lerobot/export/kind.js';
import { FIXED_PACKING, planExport } from '../lerobot/export/plan.js';
import { MERGE_RESOURCES, planMergeJob, surveyDatasets } from '../lerobot/job/merge-kind.js';
import { type DatasetReport, totalsOf } from '../lerobot/job/merging.js';
import { checkDatasetOutput } from '../lerobot/job/output.js';
import { withNewWorkers } from '../lerobot/job/workers.js';
import { findEncoder } from '../lerobot/merge/own-frames.js';
import { checkReconciling } from '../lerobot/merge/reconcile.js';
import { LEROBOT_EXPORT } from '../options/commands/lerobot.js';
import { checkOptions, type OptionsOf } from '../options/table.js';

export type LerobotExportOptions = OptionsOf<typeof LEROBOT_EXPORT>;

export interface LerobotExportReport extends DatasetReport {
  /** How many videos are encoded again, since their episode's packets do not decode alone. */
  encodedVideos: number;
  warnings: Warning[];
}

/** Writes a LeRobot dataset as v2.1, which has a data file and a video of each camera for every episode. */
export function lerobotExport(options: LerobotExportOptions): Promise<LerobotExportReport> {
  return inCall({ ...options }, () => exportDataset(options));
}

async function exportDataset(given: LerobotExportOptions): Promise<LerobotExportReport> {
  const started = performance.now();
  const options = checkOptions(LEROBOT_EXPORT, given);
  const input = resolve(options.input);
  // An empty choice of episodes has the check find each one's cuts and statistics.
  const settings = { to: options.to, ...FIXED_PACKING, ...checkReconciling(options), episodes: '' };
  const executor = chooseExecutor(options, MERGE_RESOURCES);
  const output = checkDatasetOutput(options.output, [input]);
  const folder = chooseJobFolder(exportKind, output, options);
  return withNewWorkers(options.workers, options.signal, async (workers) => {
    const survey = await surveyDatasets([input], false, workers, options, settings);
    const { datasets, warnings } = survey;
    const plan = planExport(datasets[0]);
    // Compute nodes may have an ffmpeg that the login node lacks.
    const encoded = executor.at === 'slurm' ? [] : plan.encoded;
    for (const [camera, feature] of new Map(encoded.map((video) => [video.camera, video.feature])))
      await findEncoder(camera, feature);
    for (const message of plan.warnings) {
      warnings.push({ source: input, message });
      options.onNotice?.(`warning: ${input}: ${message}`);
    }
    const spec = {
      output,
      settings,
      inputs: { inputs: [input], cwd: '/' },
      phases: planMergeJob(survey, output, settings),
    };
    const cache = { workers, survey: Promise.resolve(survey) };
    const report = await runJob({ kind: exportKind, folder, executor, spec, cache }, options);
    const encodedVideos = plan.encoded.length;
    return { ...report, seconds: secondsSince(started), ...totalsOf(datasets), encodedVideos, warnings };
  });
}
