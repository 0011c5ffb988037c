// The steps of `cat` in many tasks. phased-kind.ts explains them.
import { mkdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { stillSettingsOf } from '../../image/settings.js';
import { MIN_CORES_TO_SPREAD, usableCores } from '../../io/concurrency.js';
import { countOf, formatCount } from '../../io/counts.js';
import { readJson, removeTree, writeDurably } from '../../io/fs/files.js';
import { flushInGroup } from '../../io/fs/flush.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { sumOf } from '../../io/lists.js';
import { locate } from '../../io/locations/index.js';
import { readResults } from '../../job/run/survey.js';
import { readPhase } from '../../job/store/plan.js';
import type { Item, Job, KindTypes, Run, Workspace } from '../../job/types.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { type Batches, originOf, shardOf, spoolInto } from '../batch/batch.js';
import type { Damage } from '../batch/reader.js';
import type { Stretch } from '../order/borders.js';
import { filterSamples, rekey, slice } from '../order/select.js';
import type { ShardBuilder } from '../output/build.js';
import type { Delivered } from '../output/deliver.js';
import type { Output } from '../output/names.js';
import { limitsOf } from '../output/options.js';
import { ShardStore, shardVersion } from '../output/store.js';
import { holdSharp } from '../threads/apply.js';
import { type Crew, crewOf } from '../threads/crew.js';
import { type CatTotals, isProvisional } from '../totals.js';
import type { CatInputs, CatRequest } from './inputs.js';
import type { CatSettings, CatSource, CatTuning } from './options.js';
import { seedOf } from './pipeline.js';
import { labelsOf, readChosen } from './reading.js';
import { newFileIn, type Runs, runOf, type Scattered, type StepWork } from './scatter.js';
import { sortingLanes, threadBytes } from './spread.js';
import { mergeStretches } from './stretches.js';

/** A scatter step's source is cut down to the one shard that it reads. Settle's `stretch` is how many to make. */
export type Step = { output: Output; work: string } & (
  | { step: 'scatter'; source: CatSource }
  | { step: 'settle'; source: CatSource; stretch: number }
  | { step: 'write'; stretch: number }
  | { step: 'finish' }
);
export type SettleStep = Step & { step: 'settle' };

/** The result of each step. */
export interface StepResults {
  scatter: Sorted;
  settle: Settlement;
  write: { shards: number[]; isProvisional?: boolean };
  finish: Delivered<CatTotals>;
}

export interface CatPhasesTypes extends KindTypes {
  settings: CatSettings;
  data: Step;
  result: StepResults[Step['step']];
  tuning: CatTuning;
  inputs: CatRequest;
  cache: { inputs: Promise<CatInputs>; isWhole: Promise<boolean> };
}

/** An item's version is that of the inputs, and after a space the number of tasks if the item depends on it.
Shards that `mayGrow`, once a skipped input can be read, have none. */
export const shardVersionOf = (job: Job, item: Item, mayGrow: boolean): string | undefined =>
  mayGrow ? undefined : shardVersion(job, item.version.split(' ')[0]);

export const readSettlement = async (run: Run): Promise<Settlement> =>
  (await readResults<Step, Settlement>(run, 1))[0].result;

type Sorted = Runs & Scattered;

interface Settlement {
  /** The path of the file that holds the `Borders`. */
  path: string;
  indexes: string[];
  shards: number;
  /** The shards' numbers, under --split. Otherwise they count from 0. */
  numbers?: number[];
  totals: CatTotals;
}

export const shardsOf = ({ shards, numbers }: Settlement): number[] => numbers ?? [...Array(shards).keys()];

/** Where each task's stretch lies in the runs. It is too large for a journal, so it has a file of its own. */
interface Borders {
  source: CatSource;
  runs: string[];
  total: number;
  stretches: Stretch[];
}

const stretchesOf = (task: number, { stretches }: Borders): Stretch[] =>
  stretches.filter((stretch, i) => (stretch.task ?? i) === task);

export class Steps {
  /** How many steps may scatter at once. They share the memory and the cores, and any other step has them all. */
  readonly lanes: number = 1;
  private readonly settings: CatSettings;
  private readonly memory: number;
  private readonly cores = usableCores();
  private readonly alone = pLimit(1);
  /** The bytes that its steps have taken on. */
  private bytes = 0;

  constructor(private readonly run: Run<CatPhasesTypes>) {
    const { settings, phases } = run.job.plan;
    this.settings = settings;
    this.memory = run.tuning.memory ?? DEFAULT_MEMORY_BYTES;
    if (this.cores < MIN_CORES_TO_SPREAD || (settings.keys ?? settings.excludeKeys ?? settings.attach)) return;
    const items = readPhase(run.job, 0);
    const most = Math.min(this.cores, Math.ceil(items.length / phases[0].tasks));
    this.lanes = sortingLanes(
      sumOf(items, ({ cost }) => cost),
      this.memory,
      most,
    );
  }

  do(item: Item<Step>, workspace: Workspace): Promise<CatPhasesTypes['result']> {
    const { id, data } = item;
    switch (data.step) {
      case 'scatter':
        return inFreshFolder(join(data.work, id), workspace, (folder) => this.scatter(data.source, folder, workspace));
      case 'settle':
        return inFreshFolder(join(data.work, 'settle'), workspace, (folder) => this.settle(data, folder, workspace));
      case 'write':
        return this.alone(() => this.write(item, data.stretch, workspace));
      case 'finish':
        return this.finish(item, workspace);
    }
  }

  private workFor(source: CatSource, folder: string, lanes = 1): StepWork {
    const { job, tuning } = this.run;
    const share = { memory: Math.floor(this.memory / lanes), cores: Math.ceil(this.cores / lanes) };
    return {
      source,
      stages: this.settings,
      seed: seedOf(job),
      tuning,
      folder,
      ...share,
      isInPlace: source.inPlace !== undefined,
    };
  }

  /** Steps go to threads once there has been enough work to pay for them. */
  private senderFor(bytes: number, workspace: Workspace): Crew['onThread'] {
    const crew = workspace.shared(crewOf);
    const pays = this.cores >= MIN_CORES_TO_SPREAD && (this.bytes += bytes) >= threadBytes(this.settings);
    return pays ? crew.onThread.bind(crew) : crew.here;
  }

  private async scatter(source: CatSource, folder: string, workspace: Workspace): Promise<Sorted> {
    const work = this.workFor(source, folder, this.lanes);
    if (this.lanes === 1) return workspace.shared(crewOf).here('scatter', work);
    const infos = await Promise.all(
      source.groups.flat().map(({ name }) =>
        locate(name)
          .info()
          .catch(() => undefined),
      ),
    );
    if (stillSettingsOf(this.settings)) await holdSharp();
    return this.senderFor(
      sumOf(infos, (info) => info?.size ?? Infinity),
      workspace,
    )('scatter', work);
  }

  private async settle({ source, stretch }: SettleStep, folder: string, workspace: Workspace): Promise<Settlement> {
    const scattered = (await readResults<Step, Sorted>(this.run, 0)).map(({ result }) => result);
    const most = this.cores < MIN_CORES_TO_SPREAD ? 1 : stretch * this.cores;
    const settling = { ...this.workFor(source, folder), scattered, tasks: stretch, most };
    const bytes = sumOf(
      scattered.flatMap(({ runs }) => runs),
      ({ size }) => size,
    );
    const send = this.senderFor(this.lanes > 1 ? bytes : 0, workspace);
    if (stillSettingsOf(this.settings)) await holdSharp();
    const { runs, total, stretches, shards, totals } = await send('settle', settling);
    limitsOf(this.settings, total, this.run); // for its notice
    const path = newFileIn(folder);
    writeDurably(path, JSON.stringify({ source, runs, total, stretches } satisfies Borders));
    const indexes = scattered.flatMap((part) => part.indexes.map((index) => index.path));
    return { path, indexes, shards: shards.length, numbers: this.settings.split && shards, totals };
  }

  private async write(item: Item<Step>, number: number, workspace: Workspace): Promise<StepResults['write']> {
    const store = new ShardStore(this.run, item.data.output);
    const { settings, memory } = this;
    const { path, totals } = await readSettlement(this.run);
    const borders = readJson<Borders>(path);
    if (!borders) throw new Error(`cannot read ${path}; is it on a file system that all nodes share?`);
    const { source, runs } = borders;
    const stretches = stretchesOf(number, borders);
    const shards: number[] = [];
    const result = { shards, isProvisional: isProvisional(totals) || undefined };
    if (stretches.length === 0) return result;
    const bytesOf = ({ from, to, samples }: Stretch): number =>
      source.inPlace ? samples * source.inPlace.sampleBytes : sumOf([...to.keys()], (i) => to[i] - from[i]);
    const send = this.senderFor(sumOf(stretches, bytesOf), workspace);
    // Commands get a task's shards in order.
    const cores = locate(store.output.name).isPlace() ? this.cores : 1;
    const merge: ShardBuilder = (order, building) =>
      mergeStretches({ source, stages: settings, runs, stretches, memory, cores, send }, order, building);
    const temp = new TempFolder(dirname(workspace.scratch));
    let written = 0;
    try {
      const samples = runs.length > 0 ? merge : await this.readAgain(source, stretches[0], totals.damaged, temp);
      await store.write(samples, workspace, {
        limits: { ...limitsOf(settings, borders.total, {}), firstShard: stretches[0].firstShard },
        version: shardVersionOf(this.run.job, item, isProvisional(totals)),
        isForIndex: settings.index,
        onShard: (shard) => shards.push(shard),
        labels: labelsOf(source),
        onSamples: (count) => (written = count),
      });
    } finally {
      await temp.remove();
    }
    shards.sort((a, b) => a - b);
    const counted = sumOf(stretches, ({ samples }) => samples);
    if (written === counted) return result;
    for (const shard of shards) await store.discard(shard, workspace);
    throw new Error(
      `the inputs gave ${countOf(written, 'samples')}, and gave ${formatCount(counted)} when they were counted; if they have changed, use --overwrite`,
    );
  }

  private async finish(item: Item<Step>, workspace: Workspace): Promise<StepResults['finish']> {
    const store = new ShardStore(this.run, item.data.output);
    const settlement = await readSettlement(this.run);
    const mayGrow = isProvisional(settlement.totals);
    const version = shardVersionOf(this.run.job, item, mayGrow);
    await readResults(this.run, 2);
    const shards = await store.finish(shardsOf(settlement), version, this.settings.index, workspace);
    workspace.assertClaim();
    // The next run reads only the skipped inputs again, and needs the runs of the others.
    if (!mayGrow) await removeTree(item.data.work);
    return { shards, totals: settlement.totals };
  }

  /** A stretch of samples that were only counted. */
  private async readAgain(
    source: CatSource,
    stretch: Stretch,
    damaged: readonly Damage[],
    temp: TempFolder,
  ): Promise<Batches> {
    const shards = source.groups.flat().slice(shardOf(stretch.firstOrigin), shardOf(stretch.lastOrigin) + 1);
    const run = await runOf(this.workFor({ ...source, groups: [shards] }, temp.parent), this.run);
    const samples = readChosen({ ...run, spool: spoolInto(temp) });
    // A shard that was damaged when it was counted may give more now.
    const kept = new Map(damaged.map(({ source: label, samplesKept }) => [label, samplesKept]));
    const ends = new Map(shards.map(({ index, label }) => [index, originOf(index, kept.get(label) ?? Infinity)]));
    const isCounted = (origin: number): boolean =>
      origin >= stretch.firstOrigin && origin <= stretch.lastOrigin && origin < ends.get(shardOf(origin))!;
    const counted = filterSamples(samples, ({ origins }, i) => isCounted(origins[i]));
    const own = slice(counted, 0, stretch.samples);
    return this.settings.rekey ? rekey(own, stretch.firstSample) : own;
  }
}

/** Runs a step in an empty folder. Its files are on the disk before its record, which a later run trusts. */
async function inFreshFolder<T>(
  folder: string,
  workspace: Workspace,
  step: (folder: string) => Promise<T>,
): Promise<T> {
  workspace.assertClaim();
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const result = await step(folder);
  if (workspace.fsync) await flushInGroup([folder], true);
  return result;
}
