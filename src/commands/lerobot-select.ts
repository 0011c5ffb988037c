import { resolve } from 'node:path';
import { inCall } from '../io/call.js';
import { LEROBOT_SELECT, PACKING } from '../options/commands/lerobot.js';
import { checkOptions, type OptionsOf, settingsOf } from '../options/table.js';
import { chooseExecutor } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { secondsSince } from '../job/run/report.js';
import { runJob } from '../job/run/run.js';
import type { Warning } from '../job/types.js';
import { checkChoice, chooseEpisodes, sumSplits } from '../lerobot/job/choice.js';
import { MERGE_RESOURCES, mergeKind, planMergeJob, surveyDatasets } from '../lerobot/job/merge-kind.js';
import { type DatasetReport, planLoadable, totalsOf } from '../lerobot/job/merging.js';
import { findOldSplits, removeSplit } from '../lerobot/job/old-splits.js';
import { checkDatasetOutput } from '../lerobot/job/output.js';
import { withNewWorkers } from '../lerobot/job/workers.js';
import { findEncoder } from '../lerobot/merge/own-frames.js';
import { checkReconciling } from '../lerobot/merge/reconcile.js';
import { encodedCameras, formatRanges, listCompromises, selectEpisodes } from '../lerobot/merge/selection.js';

export type LerobotSelectOptions = OptionsOf<typeof LEROBOT_SELECT>;

/** Under `split`, it sums up the splits, and has the job folder of the first. */
export interface LerobotSelectReport extends DatasetReport {
  splits?: Record<string, DatasetReport>;
  warnings: Warning[];
}

/** Writes some episodes of a LeRobot dataset as a new one. Video is copied wherever that brings no picture of another episode. */
export function lerobotSelect(options: LerobotSelectOptions): Promise<LerobotSelectReport> {
  return inCall({ ...options }, () => selectFromDataset(options));
}

async function selectFromDataset(given: LerobotSelectOptions): Promise<LerobotSelectReport> {
  const started = performance.now();
  const options = checkOptions(LEROBOT_SELECT, given);
  const input = resolve(options.input);
  const common = { ...settingsOf(PACKING, options), ...checkReconciling(options) };
  const executor = chooseExecutor(options, MERGE_RESOURCES);
  const outputs = checkChoice(options).map(([split, name]) => ({ split, output: checkDatasetOutput(name, [input]) }));
  const jobFolderOf = (split: string, output: string, onNotice?: (text: string) => void): string => {
    const jobName = options.jobName && [options.jobName, split].filter(Boolean).join('-');
    return chooseJobFolder(mergeKind, output, { ...options, jobName, onNotice });
  };
  const inUse = [input, ...outputs.map(({ output }) => output)];
  const oldSplits = options.split
    ? await findOldSplits({ pattern: resolve(options.output), inUse, jobFolderOf, overwrite: options.overwrite })
    : [];
  return withNewWorkers(options.workers, options.signal, async (workers) => {
    const episodes = options.episodes?.map((range) => range.join('-')).join() ?? '';
    const choice = { ...common, episodes, excluded: options.excludeEpisodes };
    const survey = await surveyDatasets([input], false, workers, options, choice);
    const { datasets, warnings } = survey;
    const requests = chooseEpisodes(options, datasets[0]).map((numbers, i) => {
      const { split, output } = outputs[i];
      const settings = { ...common, episodes: formatRanges(numbers) };
      const chosen = selectEpisodes(datasets[0], settings.episodes);
      const plan = planLoadable([chosen], settings);
      for (const message of listCompromises(chosen)) {
        warnings.push({ source: output, message });
        options.onNotice?.(`warning: ${output}: ${message}`);
      }
      const folder = jobFolderOf(split, output, options.onNotice);
      const inputs = { inputs: [input], cwd: '/', isSplit: split !== '' };
      const spec = { output, settings, inputs, phases: planMergeJob(survey, output, settings) };
      const cache = { workers, survey: Promise.resolve(survey), plan };
      return { request: { kind: mergeKind, folder, executor, spec, cache }, totals: totalsOf([chosen]), chosen };
    });
    // Compute nodes may have an ffmpeg that the login node lacks.
    for (const camera of new Set(
      executor.at === 'slurm' ? [] : requests.flatMap(({ chosen }) => encodedCameras(chosen)),
    ))
      await findEncoder(camera, datasets[0].info.features[camera]);
    // A refusal of any split must come before one is removed or written.
    for (const { request } of requests.slice(oldSplits.length > 0 ? 0 : 1))
      await runJob(request, { ...options, dryRun: true });
    for (const job of oldSplits) {
      options.onNotice?.(`${options.dryRun ? 'would remove' : 'removing'} the earlier split ${job.plan.output}`);
      if (!options.dryRun) await removeSplit(job, options.fsync);
    }
    const reports: DatasetReport[] = [];
    for (const { request, totals } of requests) reports.push({ ...(await runJob(request, options)), ...totals });
    const splits = options.split && Object.fromEntries(reports.map((report, i) => [outputs[i].split, report]));
    const report = splits ? { ...sumSplits(reports, resolve(options.output)), splits } : reports[0];
    return { ...report, seconds: secondsSince(started), warnings };
  });
}
