// The job kind for `cat` to shards in many tasks. It has the phases that phases.ts explains, with a scatter step for each
// input shard. If the order is kept and no stage looks inside the samples, that step only counts them, and each write
// step reads its stretch of the inputs again.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { RefusedError } from '../../io/errors.js';
import { sumOf } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { paths, shortHash } from '../../job/store/folder.js';
import { readPhase } from '../../job/store/plan.js';
import type { Item, JobKind } from '../../job/types.js';
import type { Shard } from '../batch/reader.js';
import type { Output } from '../output/names.js';
import { ShardStore } from '../output/store.js';
import { gapsIn, isProvisional, newTotals } from '../totals.js';
import { recordAttachments } from './attached-files.js';
import { type CatInputs, examineSource, findCatInputsAgain } from './inputs.js';
import type { StageOptions } from './options.js';
import { CAT_STEP_LABELS } from './step-labels.js';
import {
  type CatPhasesTypes,
  readSettlement,
  type SettleStep,
  shardsOf,
  shardVersionOf,
  type Step,
  type StepResults,
  Steps,
} from './steps.js';

/** Where the steps keep their sorted runs. It must be on a file system that all nodes share. */
export function workFolder(jobFolder: string, output: Output, tmpDir: string | undefined): string {
  const { path } = locate(output.name);
  const parent = tmpDir ?? (path ? dirname(path) : paths.copies(jobFolder));
  return join(parent, `.shardmill-${shortHash(jobFolder)}.work`);
}

export function refuseUnsharable(inputs: CatInputs, stages: StageOptions): void {
  if (typeof stages.shuffle === 'number')
    throw new RefusedError('a shuffle buffer is one stream, which tasks cannot share; use -s all');
  if (stages.weights)
    throw new RefusedError(
      'a mix by --weights is one stream, which tasks cannot share; run it without the cluster flags',
    );
  if (inputs.needsStdin) throw new RefusedError("tasks cannot share stdin or a program's stream; name the shards");
}

/** How many tasks are worth starting: one for each input shard, or for each 256 MiB of input. */
export const usefulTasks = ({ sizes }: CatInputs): number =>
  Math.max(1, sizes.length, Math.ceil(sumOf(sizes, (size) => size ?? 0) / 2 ** 28));

export function planPhases(inputs: CatInputs, output: Output, work: string, tasks: number): Item<Step>[][] {
  const { source, sizes, version } = inputs;
  const item = (number: number, label: string, data: Step, cost = 1): Item<Step> => ({
    id: `${data.step} ${String(number).padStart(7, '0')}`,
    source: label,
    version: data.step === 'scatter' ? version : `${version} ${tasks}`,
    cost,
    data,
  });
  const scatter = (shard: Shard): Item<Step> => {
    const own = { ...source, groups: [[shard]] };
    return item(shard.index, shard.label, { step: 'scatter', output, work, source: own }, sizes[shard.index]);
  };
  const write = (stretch: number): Item<Step> =>
    item(stretch, `${CAT_STEP_LABELS.write} ${stretch} of the shards`, { step: 'write', output, work, stretch });
  return [
    source.groups.flat().map(scatter),
    [item(0, CAT_STEP_LABELS.settle, { step: 'settle', output, work, source, stretch: tasks })],
    Array.from({ length: tasks }, (_, stretch) => write(stretch)),
    [item(0, CAT_STEP_LABELS.finish, { step: 'finish', output, work })],
  ];
}

/** Narrows a result to its step's type, or gives undefined for another step's. */
export function resultOf<Name extends Step['step']>(
  name: Name,
  item: Item<Step>,
  result: CatPhasesTypes['result'],
): StepResults[Name] | undefined {
  return item.data.step === name ? (result as StepResults[Name]) : undefined;
}

const mayGrow = (result: CatPhasesTypes['result']): boolean =>
  'totals' in result ? isProvisional(result.totals) : result.isProvisional === true;

export const catPhasedKind: JobKind<CatPhasesTypes> = {
  name: 'cat-phased',
  command: 'cat',
  otherKind: async (): Promise<JobKind> => (await import('./stream-kind.js')).catStreamKind,
  unit: 'steps',
  async versionOf({ data, version }, { job, cache, onUnchecked }) {
    if (data.step === 'scatter') {
      // A scatter step checks only its own shard. The later steps check all inputs.
      const [[shard]] = data.source.groups;
      const info = shard.version === undefined ? undefined : await locate(shard.name).info();
      return info && (info.version === shard.version ? version : info.version);
    }
    const inputs = await (cache.inputs ??= examineSource(readPhase<SettleStep>(job, 1)[0].data.source));
    const lists = new Set([inputs.source.keys, inputs.source.excludeKeys].flat());
    for (const { name, label } of inputs.streams) if (lists.has(name)) onUnchecked?.(label);
    return `${inputs.version} ${job.plan.tasksPerPhase}`;
  },
  async replan(planned, request, run) {
    const settle = planned[1][0].data as SettleStep;
    const inputs = await findCatInputsAgain(settle, request, run);
    return planPhases(inputs, settle.output, settle.work, run.job.plan.tasksPerPhase);
  },
  inputsOf: ({ data }) => (data.step === 'scatter' ? [data.source.groups[0][0].name] : []),
  listResults: ([{ data }], run) => new ShardStore(run, data.output).slots(),
  async isIntact(item, result, run) {
    const store = new ShardStore(run, item.data.output);
    const keeps = (shards: number[]): Promise<boolean> =>
      store.keeps(shards, shardVersionOf(run.job, item, mayGrow(result)));
    const finished = resultOf('finish', item, result);
    // The work folder is back if an earlier step was redone.
    const hasLeftovers = !mayGrow(result) && existsSync(item.data.work);
    if (finished && (hasLeftovers || (await store.lacksIndex(run.job.plan.settings.index)))) return false;
    const shards = finished ? store.numbersOf(finished.shards) : resultOf('write', item, result)?.shards;
    if (shards) return keeps(shards);
    const sorted = resultOf('scatter', item, result);
    const settled = resultOf('settle', item, result);
    const files = sorted
      ? [...sorted.runs, ...sorted.indexes].map(({ path }) => path).concat(sorted.matches ?? [])
      : [settled!.path, ...settled!.indexes];
    if (files.every((path) => existsSync(path))) return true;
    // Once every shard is in place, the runs are no longer needed.
    return (run.cache.isWhole ??= readSettlement(run).then(
      (settlement) => !mayGrow(settlement) && keeps(shardsOf(settlement)),
      () => false,
    ));
  },
  onPlanned: (_, { job }) => recordAttachments(job),
  mustRepeat: (_, result) => mayGrow(result),
  gapsOf: (item, result, { tuning }) => gapsIn(resultOf('finish', item, result)?.totals ?? newTotals(), tuning),
  start(run) {
    const steps = new Steps(run);
    return {
      concurrency: steps.lanes,
      async run(item, workspace) {
        const result = await steps.do(item, workspace);
        run.cache.inputs = undefined; // they may have changed meanwhile
        return { result };
      },
    };
  },
};
