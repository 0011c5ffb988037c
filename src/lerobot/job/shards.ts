// Finds the datasets to merge, and checks them all.
import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { SHARDS } from '../../options/commands/lerobot.js';
import type { Checked as CheckedOptions } from '../../options/table.js';
import { mapLimited } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { listSome, RefusedError } from '../../io/errors.js';
import { listFolder } from '../../io/fs/files.js';
import { expandBraces } from '../../io/names.js';
import { openJob } from '../../job/store/open.js';
import { readPhase } from '../../job/store/plan.js';
import type { Failure, Warning } from '../../job/types.js';
import type { Checked, CheckRequest } from '../check/dataset.js';
import { type Dataset, renumberAnnotations } from '../format/dataset.js';
import { clashingColumns } from '../format/episodes-file.js';
import { chooseModel, listDifferences } from '../format/features.js';
import { type Info, SUBTASKS_PATH } from '../format/info.js';
import { renamingOf } from '../merge/reconcile.js';
import type { Workers } from './workers.js';

export type ShardOptions = CheckedOptions<typeof SHARDS>;

/** Tables whose rows the data refers to by number, so they cannot just be left out. */
const NUMBERED_TABLES = [SUBTASKS_PATH, 'meta/tasks_high_level.parquet'];
const MAX_LISTED_PROBLEMS = 1000;

export const shardFolder = (parent: string, number: number): string =>
  join(parent, `shard_${String(number).padStart(4, '0')}`);

/** The numbers of the shards in a folder. */
export const shardNumbersIn = (parent: string): number[] =>
  listFolder(parent)
    .flatMap((name) => /^shard_(\d{4,5})$/.exec(name)?.[1] ?? [])
    .map(Number);

/** How many shards a `to-video` job planned for the folder, if that job's own folder lies beside it. */
function plannedShards(shardsDir: string): number | undefined {
  const parent = dirname(shardsDir);
  const counts = new Set<number>();
  for (const name of listFolder(parent).filter((each) => each.endsWith('.job')))
    try {
      const job = openJob(join(parent, name));
      const items = job?.plan.kind === 'lerobot-to-video' ? readPhase<{ shardsDir?: string }>(job, 0) : [];
      if (items[0]?.data.shardsDir === shardsDir) counts.add(items.length);
    } catch {
      // A job that cannot be read, such as another user's, vouches for nothing.
    }
  return counts.size === 1 ? [...counts][0] : undefined;
}

/** A stored job may have no count, and then goes by the highest shard. */
type ShardRequest = ShardOptions & Control & { isStored?: boolean };

function countShards(shardsDir: string, numbers: readonly number[], isStored?: boolean): number {
  const seen = Math.max(...numbers) + 1;
  const planned = plannedShards(shardsDir) ?? 0;
  if (planned >= seen || isStored) return Math.max(planned, seen);
  throw new RefusedError(
    `--shards-dir needs --num-shards, or a missing last shard would go unnoticed. ` +
      `If ${shardFolder(shardsDir, seen - 1)} is the last, give --num-shards ${seen}`,
  );
}

function listShards({ shardsDir, numShards, isStored, onNotice }: ShardRequest): string[] {
  if (shardsDir === undefined && numShards !== undefined) throw new RefusedError('--num-shards needs --shards-dir');
  if (shardsDir === undefined) return [];
  const numbers = shardNumbersIn(shardsDir);
  if (numbers.length === 0) throw new RefusedError(`${shardsDir} has no shard_0000, or any other shard`);
  const count = numShards ?? countShards(shardsDir, numbers, isStored);
  const beyond = numbers.filter((number) => number >= count).length;
  if (beyond > 0)
    onNotice?.(`warning: --num-shards ${count} leaves out ${countOf(beyond, 'more shards')} in ${shardsDir}`);
  return Array.from({ length: count }, (_, number) => shardFolder(shardsDir, number));
}

/** The datasets' absolute paths, of which some may not exist. */
export async function findDatasets(options: ShardRequest & { cwd: string }): Promise<string[]> {
  const { inputs = [], shardsDir, cwd } = options;
  const named = await Promise.all(
    inputs.map(async (input) => (existsSync(resolve(cwd, input)) ? [input] : expandBraces(input))),
  );
  const shards = listShards({ ...options, shardsDir: shardsDir === undefined ? undefined : resolve(cwd, shardsDir) });
  const roots = [...shards, ...named.flat()].map((root) => resolve(cwd, root));
  if (roots.length === 0) throw new RefusedError('name the datasets to merge, or give --shards-dir');
  if (new Set(roots).size < roots.length)
    options.onNotice?.('warning: a dataset is named more than once, so its episodes will be doubled');
  return roots;
}

export interface Survey {
  datasets: Dataset[];
  /** Every problem of every dataset that cannot be merged. */
  problems: Failure[];
  warnings: Warning[];
}

/** The tables that differ, and cannot be merged. */
function clashingTables(dataset: Dataset, model: Dataset): string[] {
  const canRenumber = [dataset, model].every(({ subtasks, info }) => subtasks && 'subtask_index' in info.features);
  const isDropped =
    [dataset, model].every(({ info }) => !('subtask_index' in info.features)) && dataset.subtasks !== model.subtasks;
  return NUMBERED_TABLES.filter(
    (name) => dataset.extras[name] !== model.extras[name] && !(name === SUBTASKS_PATH && (canRenumber || isDropped)),
  );
}

export async function checkShards(
  roots: readonly string[],
  workers: Workers,
  control: Control,
  request: Omit<CheckRequest, 'root'> = {},
): Promise<Survey> {
  let done = 0;
  const checked = await mapLimited(roots, workers.most, async (root) => {
    const result = await workers.call('checkDataset', { ...request, root });
    control.onProgress?.({ unit: 'datasets checked', done: ++done, failed: 0, total: roots.length });
    return result;
  });
  const readable = checked.filter((one): one is Checked & { info: Info } => one.info !== undefined);
  const unknown = Object.keys(renamingOf(request) ?? {}).find(
    (name) => !checked.some(({ storedNames }) => storedNames.includes(name)),
  );
  if (unknown !== undefined && checked.every(({ info }) => info))
    throw new RefusedError(`no input has the feature ${unknown}, only ${checked[0].storedNames.join(', ')}`);
  const model = chooseModel(readable.filter(({ dataset }) => dataset)) ?? chooseModel(readable);
  const columns = new Map(checked.toReversed().flatMap(({ dataset }) => [...(dataset?.episodeColumns ?? [])]));
  const survey: Survey = { datasets: [], problems: [], warnings: [] };
  for (const one of checked) {
    const { root: source, info, dataset, errors } = one;
    const causes = [...errors];
    for (const name of dataset?.episodes.length && model?.dataset ? clashingTables(dataset, model.dataset) : [])
      causes.push(`its ${name} differs from that of ${model!.root}, and its numbers cannot be changed`);
    for (const words of info && model ? listDifferences(info, model.info) : [])
      causes.push(`it differs from ${model!.root}: ${words}`);
    for (const name of dataset ? clashingColumns(dataset, columns) : [])
      causes.push(`its episode column ${name} has another type than in an earlier dataset`);
    survey.problems.push(...causes.map((cause) => ({ source, cause })));
    if (causes.length > 0) continue;
    survey.datasets.push(dataset!);
    survey.warnings.push(...listWarnings(one));
  }
  const filled = survey.datasets.filter(({ episodes }) => episodes.length > 0);
  for (const name of new Set(filled.flatMap(({ extras }) => Object.keys(extras)))) {
    const { root: source, extras } = filled.find((dataset) => name in dataset.extras)!;
    const isMerged = name === SUBTASKS_PATH && 'subtask_index' in filled[0].info.features;
    if (!isMerged && filled.some((dataset) => dataset.extras[name] !== extras[name]))
      survey.warnings.push({ source, message: `${name} is not the same in all inputs, and is left out` });
  }
  const numberOf = new Map([...new Set(survey.datasets.flatMap(({ tasks }) => tasks))].map((task, i) => [task, i]));
  for (const dataset of filled)
    for (const key of renumberAnnotations(dataset, numberOf)?.keys ?? [])
      survey.warnings.push({ source: dataset.root, message: `${key} is taken for numbers of tasks, and renumbered` });
  return survey;
}

/** What to warn of in an input. Notes without a code are left out, since writing the dataset again mends them. */
export function listWarnings({ root: source, info, warnings, notes }: Checked): Survey['warnings'] {
  const splits = Object.keys(info?.splits ?? {}).filter((name) => name !== 'train');
  const messages = [
    ...warnings,
    ...notes.filter(({ code }) => code !== undefined).map(({ message }) => message),
    ...splits.map((name) => `its split "${name}" becomes part of "train"`),
  ];
  return messages.map((message) => ({ source, message }));
}

export function listProblems(problems: readonly Failure[]): string {
  const lines = problems.map(({ source, cause }) => `${source}: ${cause}`);
  return listSome(lines, MAX_LISTED_PROBLEMS);
}
