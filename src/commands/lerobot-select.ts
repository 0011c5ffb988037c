import { resolve } from 'node:path';
import { LEROBOT_SELECT, PACKING } from '../options/commands/lerobot.js';
import { checkOptions, type OptionsOf, settingsOf } from '../options/table.js';
import { chooseExecutor } from '../job/run/executor.js';
import { chooseJobFolder } from '../job/store/folder.js';
import { secondsSince } from '../job/run/report.js';
import { runJob } from '../job/run/run.js';
import type { Warning } from '../job/types.js';
import { MERGE_RESOURCES, mergeKind, planMergeJob, surveyDatasets } from '../lerobot/job/merge-kind.js';
import { planLoadable, totalsOf } from '../lerobot/job/merging.js';
import { checkDatasetOutput } from '../lerobot/job/output.js';
import { checkChoice, chooseEpisodes, type DatasetReport, sumSplits } from '../lerobot/job/select.js';
import { newWorkers } from '../lerobot/job/workers.js';
import { checkReconciling } from '../lerobot/merge/reconcile.js';
import { formatRanges, listLeftovers, selectEpisodes } from '../lerobot/merge/selection.js';

export type LerobotSelectOptions = OptionsOf<typeof LEROBOT_SELECT>;

/** Under `split`, it sums up the splits, and has the job folder of the first. */
export interface LerobotSelectReport extends DatasetReport {
  splits?: Record<string, DatasetReport>;
  warnings: Warning[];
}

/** Writes some episodes of a LeRobot dataset as a new one. Video is copied, not encoded again. */
export async function lerobotSelect(given: LerobotSelectOptions): Promise<LerobotSelectReport> {
  const started = performance.now();
  const options = checkOptions(LEROBOT_SELECT, given);
  const input = resolve(options.input);
  const common = { ...settingsOf(PACKING, options), ...checkReconciling(options) };
  const executor = chooseExecutor(options, MERGE_RESOURCES);
  const outputs = checkChoice(options).map(([split, name]) => ({
    split,
    output: checkDatasetOutput(name, [input]),
  }));
  const workers = newWorkers(options.workers, options.signal);
  try {
    const survey = await surveyDatasets([input], false, workers, options, { ...common, episodes: '' });
    const { datasets, warnings } = survey;
    const requests = chooseEpisodes(options, datasets[0]).map((numbers, i) => {
      const { split, output } = outputs[i];
      const settings = { ...common, episodes: formatRanges(numbers) };
      const chosen = selectEpisodes(datasets[0], settings.episodes);
      const plan = planLoadable([chosen], settings);
      const videoFrames = [...plan.videos.values()]
        .flatMap(({ sources }) => sources)
        .reduce((sum, { frames }) => sum + frames, 0);
      for (const message of listLeftovers(chosen, videoFrames)) {
        warnings.push({ source: output, message });
        options.onNotice?.(`warning: ${output}: ${message}`);
      }
      const jobName = options.jobName && [options.jobName, split].filter(Boolean).join('-');
      const folder = chooseJobFolder(mergeKind, output, { ...options, jobName });
      const spec = { output, settings, inputs: { inputs: [input], cwd: '/' }, phases: planMergeJob(survey, output) };
      const cache = { workers, survey: Promise.resolve(survey), plan };
      return { request: { kind: mergeKind, folder, executor, spec, cache }, totals: totalsOf([chosen]) };
    });
    // A refusal of a later split must come before any is written.
    for (const { request } of requests.slice(1)) await runJob(request, { ...options, dryRun: true });
    const reports: DatasetReport[] = [];
    for (const { request, totals } of requests) reports.push({ ...(await runJob(request, options)), ...totals });
    const splits = options.split && Object.fromEntries(reports.map((report, i) => [outputs[i].split, report]));
    const report = splits ? { ...sumSplits(reports, resolve(options.output)), splits } : reports[0];
    return { ...report, seconds: secondsSince(started), warnings };
  } finally {
    await workers.close();
  }
}
