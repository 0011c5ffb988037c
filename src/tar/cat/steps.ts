// The steps of `cat` in many tasks. phased-kind.ts explains them.
import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Span } from '../../io/bytes/ranges.js';
import { countOf, formatCount } from '../../io/counts.js';
import { readJson, removeTree, writeDurably } from '../../io/fs/files.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { sumOf } from '../../io/lists.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { readResults } from '../../job/run/survey.js';
import type { Item, Job, KindTypes, Run, Workspace } from '../../job/types.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { type Batches, originOf, type Reference, shardOf, spoolInto } from '../batch/batch.js';
import type { Damage } from '../batch/reader.js';
import { settleBorders, type Stretch } from '../order/borders.js';
import { inArrivalOrder, inInputOrder, type Pass, splitBySplit } from '../order/reorder.js';
import { filterSamples, rekey, rekeyedTarBytes, slice } from '../order/select.js';
import { mergeSamples, sortSamples } from '../order/sorter.js';
import type { Delivered } from '../output/deliver.js';
import type { Output } from '../output/names.js';
import { limitsOf } from '../output/options.js';
import { ShardStore, shardVersion } from '../output/store.js';
import { addTotals, type CatTotals, isProvisional, newTotals } from '../totals.js';
import type { CatInputs, CatRequest } from './inputs.js';
import { KeyLists, type Matches } from './key-lists.js';
import { failIfNothingIsLeft } from './nothing-left.js';
import { type CatSettings, type CatSource, type CatTuning, looksInside } from './options.js';
import { countAfterSlice, passesOf, watched, workOf } from './pipeline.js';
import { type CatRun, labelsOf, readChosen } from './reading.js';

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

interface Sorted {
  runs: Span[];
  indexes: Span[];
  count: number;
  totals: CatTotals;
  /** The path of the file that holds its `Matches`, if there are lists of keys. */
  matches?: string;
}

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

/** The last pass leaves the samples in their final order. There is no pass if the writers can read the inputs again. */
function passesFor(run: CatRun): Pass[] {
  const passes = passesOf(run);
  if (passes.at(-1)?.reduce) passes.push(inArrivalOrder());
  if (passes.length === 0 && looksInside(run.stages)) passes.push(inInputOrder);
  return run.stages.split ? [...passes.slice(0, -1), splitBySplit(passes.at(-1)!)] : passes;
}

const keepInto = (newFile: () => string) => (): Reference => ({ path: newFile(), offset: 0, size: 0 });

export class Steps {
  private readonly settings: CatSettings;
  private readonly memory: number;
  private lists: Promise<KeyLists> | undefined;

  constructor(private readonly run: Run<CatPhasesTypes>) {
    this.settings = run.job.plan.settings;
    this.memory = run.tuning.memory ?? DEFAULT_MEMORY_BYTES;
  }

  do(item: Item<Step>, workspace: Workspace): Promise<CatPhasesTypes['result']> {
    const { id, data } = item;
    switch (data.step) {
      case 'scatter':
        return this.scatter(data.source, freshFolder(join(data.work, id), workspace));
      case 'settle':
        return this.settle(data, freshFolder(join(data.work, 'settle'), workspace));
      case 'write':
        return this.write(item, data.stretch, workspace);
      case 'finish':
        return this.finish(item, workspace);
    }
  }

  private async scatter(source: CatSource, newFile: () => string): Promise<Sorted> {
    const run = await this.runFor(source, newTotals(), keepInto(newFile));
    const [pass] = passesFor(run);
    run.lists.takeMatches(); // forgets those of an earlier step
    const sorted = await this.sort(readChosen(pass ? run : { ...run, spool: undefined }), pass, newFile, this.memory);
    const found = run.lists.takeMatches();
    const matches = Object.keys(found).length > 0 ? newFile() : undefined;
    if (matches) writeDurably(matches, JSON.stringify(found));
    return { ...sorted, totals: run.totals, matches };
  }

  private async settle({ source, stretch }: SettleStep, newFile: () => string): Promise<Settlement> {
    const scattered = (await readResults<Step, Sorted>(this.run, 0)).map(({ result }) => result);
    const totals = scattered.map((part) => part.totals).reduce(addTotals, newTotals());
    const windows = Buffer.allocUnsafeSlow(Math.min(this.memory / 2, 1 << 30) | 0);
    let sorted = {
      runs: scattered.flatMap(({ runs }) => runs),
      indexes: scattered.flatMap(({ indexes }) => indexes),
      count: sumOf(scattered, ({ count }) => count),
    };
    const indexes = sorted.indexes.map(({ path }) => path);
    const run = await this.runFor(source, totals, keepInto(newFile));
    const passes = passesFor(run);
    for (const { matches } of scattered) if (matches) run.lists.addMatches(readJson<Matches>(matches)!);
    for (const [i, { reduce }] of passes.entries()) {
      if (!reduce) continue;
      const reduced = reduce(watched(mergeSamples(sorted.runs, windows), this.run));
      sorted = await this.sort(reduced, passes[i + 1], newFile, windows.length);
    }
    if (scattered.every(({ matches }) => matches)) run.lists.noteUnmatched(totals);
    failIfNothingIsLeft(run, sorted.count);
    const { settings } = this;
    const total = countAfterSlice(sorted.count, settings);
    const limits = limitsOf(settings, total, this.run);
    const share = { limits, skip: settings.skip ?? 0, count: total, tasks: stretch };
    const { stretches, shards } = await settleBorders(sorted.indexes, windows, share, this.run.signal);
    const path = newFile();
    const runs = sorted.runs.map((each) => each.path);
    writeDurably(path, JSON.stringify({ source, runs, total, stretches } satisfies Borders));
    return { path, indexes, shards: shards.length, numbers: settings.split && shards, totals };
  }

  private async write(item: Item<Step>, number: number, workspace: Workspace): Promise<StepResults['write']> {
    const store = new ShardStore(this.run, item.data.output);
    const { settings } = this;
    const { path, totals } = await readSettlement(this.run);
    const borders = readJson<Borders>(path);
    if (!borders) throw new Error(`cannot read ${path}; is it on a file system that all nodes share?`);
    const stretch = borders.stretches[number] as Stretch | undefined;
    const shards: number[] = [];
    const result = { shards, isProvisional: isProvisional(totals) || undefined };
    if (!stretch) return result;
    const temp = new TempFolder(dirname(workspace.scratch));
    let written = 0;
    try {
      const samples = await this.readStretch(borders, stretch, totals.damaged, temp);
      await store.write(settings.rekey ? rekey(samples, stretch.firstSample) : samples, workspace, {
        limits: { ...limitsOf(settings, borders.total, {}), firstShard: stretch.firstShard },
        version: shardVersionOf(this.run.job, item, isProvisional(totals)),
        isForIndex: settings.index,
        onShard: (shard) => shards.push(shard),
        labels: labelsOf(borders.source),
        onSamples: (count) => (written = count),
      });
    } finally {
      await temp.remove();
    }
    if (written === stretch.samples) return result;
    for (const shard of shards) await store.discard(shard, workspace);
    throw new Error(
      `the inputs gave ${countOf(written, 'samples')}, and gave ${formatCount(stretch.samples)} when they were counted; if they have changed, use --overwrite`,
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

  private async runFor(source: CatSource, totals: CatTotals, spool: () => Reference): Promise<CatRun> {
    const lists = await (this.lists ??= KeyLists.load(source));
    return { ...workOf(source, this.run), lists, totals, labels: labelsOf(source), spool };
  }

  /** With no pass, the samples are only counted. */
  private async sort(
    samples: Batches,
    pass: Pass | undefined,
    newFile: () => string,
    memory: number,
  ): Promise<Omit<Sorted, 'totals'>> {
    const tarBytes = this.settings.rekey ? rekeyedTarBytes : undefined;
    const sorter = new RecordSorter(memory, newFile, pass ? 'both' : 'indexes');
    await sortSamples(watched(samples, this.run), sorter, (pass ?? inInputOrder).sortKey, tarBytes);
    await sorter.spill();
    return { runs: sorter.runs, indexes: sorter.indexes, count: sorter.count };
  }

  private async readStretch(
    { source, runs }: Borders,
    stretch: Stretch,
    damaged: readonly Damage[],
    temp: TempFolder,
  ): Promise<Batches> {
    if (runs.length > 0) {
      const parts = runs
        .map((path, i) => ({ path, offset: stretch.from[i], size: stretch.to[i] - stretch.from[i] }))
        .filter(({ size }) => size > 0);
      return watched(mergeSamples(parts, Buffer.allocUnsafeSlow(Math.min(this.memory, 1 << 30))), this.run);
    }
    const shards = source.groups.flat().slice(shardOf(stretch.firstOrigin), shardOf(stretch.lastOrigin) + 1);
    const samples = readChosen(await this.runFor({ ...source, groups: [shards] }, newTotals(), spoolInto(temp)));
    // A shard that was damaged when it was counted may give more now.
    const kept = new Map(damaged.map(({ source: label, samplesKept }) => [label, samplesKept]));
    const ends = new Map(shards.map(({ index, label }) => [index, originOf(index, kept.get(label) ?? Infinity)]));
    const isCounted = (origin: number): boolean =>
      origin >= stretch.firstOrigin && origin <= stretch.lastOrigin && origin < ends.get(shardOf(origin))!;
    const counted = filterSamples(samples, ({ origins }, i) => isCounted(origins[i]));
    return slice(counted, 0, stretch.samples);
  }
}

/** Empties a folder, and gives a function that names files in it. No name is ever used again, so none can be stale. */
function freshFolder(folder: string, workspace: Workspace): () => string {
  workspace.assertClaim();
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  return () => join(folder, randomUUID());
}
