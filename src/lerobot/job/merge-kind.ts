// The job that merges datasets. It has one item, whose data are their paths.
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { badInput } from '../../io/faults.js';
import { usedInputs } from '../../job/run/gone-inputs.js';
import { openJob } from '../../job/store/open.js';
import { readPhase } from '../../job/store/plan.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Item, JobKind, KindTypes, Run } from '../../job/types.js';
import type { Choice } from '../check/kept.js';
import type { Dataset } from '../format/dataset.js';
import { SUBTASKS_PATH } from '../format/info.js';
import type { MergePlan, Packing } from '../merge/plan.js';
import type { ReconcileOptions } from '../merge/reconcile.js';
import { encodedCameras, selectEpisodes } from '../merge/selection.js';
import { mergeAndPublish, planLoadable, totalsOf, versionOfDatasets } from './merging.js';
import { rehashFinishedFiles } from './migration.js';
import { outputSlot } from './output.js';
import { homeOf, type Incoming, isPublished } from './publication.js';
import { checkShards, findDatasets, listProblems, type ShardOptions, type Survey } from './shards.js';
import { withWorkers, type Workers } from './workers.js';

export const MERGE_RESOURCES = { cpusPerTask: 16, memPerCpu: '8192M', timeLimit: '0-08:00:00' };

/** With `episodes`, such as `1,4-9`, it is a selection from one dataset. */
type MergeSettings = Packing & ReconcileOptions & { episodes?: string };

function planWith(datasets: readonly Dataset[], settings: MergeSettings): MergePlan {
  const { episodes } = settings;
  return planLoadable(episodes === undefined ? datasets : [selectEpisodes(datasets[0], episodes)], settings);
}

interface MergeTypes extends KindTypes {
  settings: MergeSettings;
  data: string[];
  result: null;
  inputs: ShardOptions & { cwd: string; isSplit?: boolean };
  /** `survey` is of the item's datasets. */
  cache: { workers: Workers; survey: Promise<Survey>; plan: MergePlan };
}

/** Checks every dataset, and refuses unless a merge can go on. */
export async function surveyDatasets(
  roots: readonly string[],
  allowMissing: boolean | undefined,
  workers: Workers,
  control: Control,
  settings: Partial<MergeSettings> & Choice,
): Promise<Survey> {
  const survey = await checkShards(roots, workers, control, settings);
  const { datasets, problems, warnings } = survey;
  const isSelection = settings.episodes !== undefined;
  if (problems.length > 0 && isSelection)
    throw new RefusedError(
      `${roots[0]} cannot be used:${listSome(
        problems.map(({ cause }) => cause),
        100,
      )}`,
    );
  if (problems.length > 0 && !(allowMissing && datasets.length > 0)) {
    const advice = datasets.length > 0 ? '\nMend them, or use --allow-missing to merge the others.' : '';
    throw new RefusedError(
      `${roots.length - datasets.length} of ${countOf(roots.length, 'datasets')} cannot be merged:${listProblems(problems)}${advice}`,
    );
  }
  if (totalsOf(datasets).episodes === 0)
    throw new RefusedError(isSelection ? `${roots[0]} has no episode` : 'none of the datasets has an episode');
  for (const { source, message } of warnings) control.onNotice?.(`warning: ${source}: ${message}`);
  return survey;
}

/** An input that has lost its videos is as gone as one that was removed, and the merge has the only copy of them. */
export async function refuseDroppingMerged(jobFolder: string, { problems }: Survey): Promise<void> {
  const job = problems.length > 0 ? openJob(jobFolder) : undefined;
  if (job?.plan.kind !== mergeKind.name) return;
  const used = await usedInputs(mergeKind, readPhase(job, 0), { job, tuning: {}, cache: {} });
  const lost = used.filter((root) => problems.some(({ source }) => source === root));
  if (lost.length > 0)
    throw new RefusedError(
      `${job.plan.output} has the episodes of datasets that can no longer be merged:${listSome(lost)}\n` +
        'Mend them, choose another output, or use --overwrite to give those episodes up.',
    );
}

/** A selection that encodes has a version of its own, so that a result with pictures of other episodes is made again. */
function versionOf(datasets: readonly Dataset[], { episodes }: MergeSettings): string {
  const version = versionOfDatasets(datasets);
  if (!episodes) return version;
  try {
    return encodedCameras(selectEpisodes(datasets[0], episodes)).length > 0 ? `${version}e` : version;
  } catch (error) {
    if (error instanceof RefusedError) return version; // an episode is gone, which the run itself says
    throw error;
  }
}

export function planMergeJob({ datasets }: Survey, output: string, settings: MergeSettings): Item<string[]>[][] {
  const data = datasets.map(({ root }) => root);
  return [[{ id: 'merge', source: output, version: versionOf(datasets, settings), cost: 1, data }]];
}

export async function soundDatasets(roots: readonly string[], run: Run<MergeTypes>): Promise<Dataset[]> {
  const { datasets, problems } = await (run.cache.survey ??= withWorkers(run, (workers) =>
    checkShards(roots, workers, run, run.job.plan.settings),
  ));
  if (problems.length > 0) throw badInput(`some datasets are no longer sound:${listProblems(problems)}`);
  return datasets;
}

/** It goes by what the run has read already. If that makes no plan, the run itself says why. */
async function findIncoming({ cache, job }: Run<MergeTypes>): Promise<Incoming> {
  const plan =
    cache.plan ??
    (await cache.survey?.then(({ datasets }) => planWith(datasets, job.plan.settings)).catch(() => undefined));
  const incoming = new Map<string, string | undefined>(plan?.extras);
  return plan?.subtasks ? incoming.set(SUBTASKS_PATH, undefined) : incoming;
}

export const mergeKind: JobKind<MergeTypes> = {
  name: 'lerobot-merge',
  unit: 'datasets',
  writesFolder: true,
  versionOf: async ({ data }, run) => versionOf(await soundDatasets(data, run), run.job.plan.settings),
  async replan([[{ data }]], request, run) {
    const roots = request ? await findDatasets({ ...request, isStored: true, onNotice: run.onNotice }) : data;
    const survey = await withWorkers(run, (workers) =>
      surveyDatasets(roots, request?.allowMissing, workers, run, run.job.plan.settings),
    );
    for (const { source, cause } of survey.problems) run.onNotice?.(`left out: ${source}: ${cause}`);
    run.cache.survey = Promise.resolve({ ...survey, problems: [] });
    return planMergeJob(survey, run.job.plan.output, run.job.plan.settings);
  },
  async afterMigration(run) {
    const { job } = run;
    const [{ data, version }] = readPhase<string[]>(job, 0);
    if (new ResultRecords(job.folder).count === 0 || isPublished(homeOf(job), version)) return;
    // If the inputs can no longer be planned, no file is worth keeping, and the run itself says why.
    const plan = await soundDatasets(data, run)
      .then((datasets) => planWith(datasets, job.plan.settings))
      .catch(() => run.signal?.throwIfAborted());
    if (plan) rehashFinishedFiles(job.folder, plan);
  },
  inputsOf: ({ data }) => data,
  listResults: async (_, run) => [outputSlot(run.job, await findIncoming(run))],
  isIntact: ({ version }, _, { job }) => isPublished(homeOf(job), version),
  start: (run) => ({
    concurrency: 1,
    async run({ data, version }, workspace) {
      if (isPublished(homeOf(run.job), version)) return { result: null };
      const plan = run.cache.plan ?? planWith(await soundDatasets(data, run), run.job.plan.settings);
      await withWorkers(run, (workers) => mergeAndPublish(plan, version, workers, workspace, run));
      return { result: null };
    },
  }),
};
