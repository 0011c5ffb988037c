// The job that merges datasets. It has one item, whose data are their paths.
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { badInput } from '../../io/faults.js';
import type { Item, JobKind, KindTypes, Run } from '../../job/types.js';
import type { CheckRequest } from '../check/dataset.js';
import type { Dataset } from '../format/dataset.js';
import type { MergePlan, Packing } from '../merge/plan.js';
import type { ReconcileOptions } from '../merge/reconcile.js';
import { selectEpisodes } from '../merge/selection.js';
import { mergeAndPublish, planLoadable, totalsOf, versionOfDatasets } from './merging.js';
import { datasetSlot, isPublished } from './output.js';
import { checkShards, findDatasets, listProblems, type ShardOptions, type Survey } from './shards.js';
import { Threads, withThreads } from './threads.js';

export const MERGE_RESOURCES = { cpusPerTask: 16, memPerCpu: '8192M', timeLimit: '0-08:00:00' };

type MergeRequest = ShardOptions & { cwd: string };

/** With `episodes`, such as `1,4-9`, it is a selection from one dataset. */
type MergeSettings = Packing & ReconcileOptions & { episodes?: string };

const requestOf = ({
  renameFeature,
  dropFeature,
  robotType,
  episodes,
}: Partial<MergeSettings>): Omit<CheckRequest, 'root'> => ({
  renameFeature,
  dropFeature,
  robotType,
  isSelected: episodes !== undefined,
});

function planWith(datasets: readonly Dataset[], settings: MergeSettings): MergePlan {
  const { episodes } = settings;
  return planLoadable(episodes === undefined ? datasets : [selectEpisodes(datasets[0], episodes)], settings);
}

interface MergeTypes extends KindTypes {
  settings: MergeSettings;
  data: string[];
  result: null;
  inputs: MergeRequest;
  /** `survey` is of the item's datasets. */
  cache: { threads: Threads; survey: Promise<Survey>; plan: MergePlan };
}

/** Checks every dataset, and refuses unless a merge can go on. */
export async function surveyDatasets(
  roots: readonly string[],
  allowMissing: boolean | undefined,
  threads: Threads,
  control: Control,
  settings: Partial<MergeSettings>,
): Promise<Survey> {
  const survey = await checkShards(roots, threads, control, requestOf(settings));
  const { datasets, problems, warnings } = survey;
  if (problems.length > 0 && !(allowMissing && datasets.length > 0)) {
    const advice = datasets.length > 0 ? '\nMend them, or use --allow-missing to merge the others.' : '';
    throw new RefusedError(
      `${roots.length - datasets.length} of ${countOf(roots.length, 'datasets')} cannot be merged:${listProblems(problems)}${advice}`,
    );
  }
  if (totalsOf(datasets).episodes === 0) throw new RefusedError('none of the datasets has an episode');
  for (const { source, message } of warnings) control.onNotice?.(`warning: ${source}: ${message}`);
  return survey;
}

export function planMergeJob({ datasets }: Survey, output: string): Item<string[]>[][] {
  return [
    [
      {
        id: 'merge',
        source: output,
        version: versionOfDatasets(datasets),
        cost: 1,
        data: datasets.map(({ root }) => root),
      },
    ],
  ];
}

async function soundDatasets(roots: readonly string[], run: Run<MergeTypes>): Promise<Dataset[]> {
  const { datasets, problems } = await (run.cache.survey ??= withThreads(run, (threads) =>
    checkShards(roots, threads, run, requestOf(run.job.plan.settings)),
  ));
  if (problems.length > 0) throw badInput(`some datasets are no longer sound:${listProblems(problems)}`);
  return datasets;
}

export const mergeKind: JobKind<MergeTypes> = {
  name: 'lerobot-merge',
  unit: 'merges',
  writesFolder: true,
  versionOf: async ({ data }, run) => versionOfDatasets(await soundDatasets(data, run)),
  async replan([[{ data }]], request, run) {
    const roots = request ? await findDatasets({ ...request, onNotice: run.onNotice }) : data;
    const survey = await withThreads(run, (threads) =>
      surveyDatasets(roots, request?.allowMissing, threads, run, run.job.plan.settings),
    );
    for (const { source, cause } of survey.problems) run.onNotice?.(`left out: ${source}: ${cause}`);
    run.cache.survey = Promise.resolve({ ...survey, problems: [] });
    return planMergeJob(survey, run.job.plan.output);
  },
  inputsOf: ({ data }) => data,
  listResults: (_, { job }) => [datasetSlot(job)],
  isIntact: ({ version }, _, { job }) => isPublished(job, version),
  start: (run) => ({
    concurrency: 1,
    async run({ data, version }, workspace) {
      if (isPublished(run.job, version)) return { result: null };
      const plan = run.cache.plan ?? planWith(await soundDatasets(data, run), run.job.plan.settings);
      await withThreads(run, (threads) => mergeAndPublish(plan, version, threads, workspace, run));
      return { result: null };
    },
  }),
};
