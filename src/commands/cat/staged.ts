// The job kind for `cat` to shards in many tasks. It gives the bytes of a local run, in four stages:
//
// 1. Scatter: each input shard becomes sorted runs with an index. If the order is kept, the index alone: a count.
// 2. Settle: one task merges the indexes and fixes the shard borders. Joining and removing duplicates change what
//    there is to write, so for those it first merges the runs themselves into new ones.
// 3. Write: each task merges its stretch of the runs, or reads its stretch of the inputs again.
// 4. Finish: one task checks every shard's record, and removes the runs.
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { readJson, removeTree, writeDurably } from '../../io/files.js';
import { isFileName } from '../../io/source.js';
import { TempFolder } from '../../io/temp-folder.js';
import { paths, shortHash } from '../../job/folder.js';
import { readResults } from '../../job/survey.js';
import type { Item, Job, JobKind } from '../../job/types.js';
import { type Reference, type Samples, shardOf } from '../../tar/batch.js';
import { settleBorders, type Stretch } from '../../tar/borders.js';
import type { Span } from '../../tar/listing.js';
import type { Shard } from '../../tar/reader.js';
import { inArrivalOrder, inInputOrder, type Pass } from '../../tar/reorder.js';
import { mergeRuns } from '../../tar/runs.js';
import { filterByOrigin, rekey, rekeyedTarBytes, slice } from '../../tar/select.js';
import { Sorter } from '../../tar/sorter.js';
import { writeArchives } from '../../tar/writer.js';
import { type Delivered, finishShards, limitsOf, shardStamp } from '../shards/deliver.js';
import type { Output } from '../shards/output.js';
import { ShardStore } from '../shards/store.js';
import { type CatSettings, type CatSource, type CatTuning, DEFAULT_MEMORY_BYTES } from './options.js';
import {
  addTotals,
  type CatRun,
  type CatTotals,
  countAfterSlice,
  labelsOf,
  loadKeyFilter,
  newTotals,
  passesOf,
  readChosen,
  watched,
} from './pipeline.js';
import type { CatInputs } from './prepare.js';
import { seedOf } from './stream.js';

/** `source` has only the one shard for a scatter, and is absent for the steps that get it from the settlement. */
interface Step {
  step: 'scatter' | 'settle' | 'write' | 'finish';
  output: Output;
  work: string;
  inputStamp: string;
  source?: CatSource;
  /** For settle, how many there are; for write, which. */
  stretch?: number;
}

interface Sorted {
  runs: Span[];
  indexes: Span[];
  count: number;
  totals: CatTotals;
}

interface Settlement {
  /** Of the file that holds the `Borders`. */
  path: string;
  indexes: string[];
  shards: number;
  totals: CatTotals;
}

interface Borders {
  source: CatSource;
  runs: string[];
  total: number;
  stretches: Stretch[];
}

type StepResult = Sorted | Settlement | Delivered<CatTotals> | { shards: number[] };

/** It must be on a file system that all nodes share. */
export function workFolder(jobFolder: string, output: Output, tmpDir: string | undefined): string {
  const parent = tmpDir ?? (isFileName(output.name) ? dirname(output.name) : paths.staged(jobFolder));
  return join(parent, `.shardmill-${shortHash(jobFolder)}.work`);
}

export function stagesFor(inputs: CatInputs, output: Output, work: string, tasks: number): Item<Step>[][] {
  const { source, stages, sizes, stamp } = inputs;
  if (typeof stages.shuffle === 'number')
    throw new RefusedError('a shuffle buffer is one stream, which tasks cannot share; use -s all');
  if (stages.weights)
    throw new RefusedError(
      'a mix by --weights is one stream, which tasks cannot share; run it without the cluster flags',
    );
  if (inputs.needsStdin) throw new RefusedError('tasks cannot share stdin; name the shards');
  const item = (step: Step['step'], number: number, label: string, more: Partial<Step> = {}, cost = 1): Item<Step> => ({
    id: `${step} ${String(number).padStart(7, '0')}`,
    source: label,
    stamp: step === 'scatter' ? stamp : `${stamp} ${tasks}`,
    cost,
    data: { step, output, work, inputStamp: stamp, ...more },
  });
  const scatter = (shard: Shard): Item<Step> =>
    item('scatter', shard.index, shard.label, { source: { ...source, groups: [[shard]] } }, sizes[shard.index]);
  return [
    source.groups.flat().map(scatter),
    [item('settle', 0, 'the shard borders', { source, stretch: tasks })],
    Array.from({ length: tasks }, (_, stretch) =>
      item('write', stretch, `stretch ${stretch} of the shards`, { stretch }),
    ),
    [item('finish', 0, 'the last check')],
  ];
}

class Steps {
  private readonly memory: number;
  private keyFilter: ReturnType<typeof loadKeyFilter> | undefined;

  constructor(
    private readonly job: Job<CatSettings>,
    private readonly tuning: CatTuning,
    private readonly control: Control,
  ) {
    this.memory = tuning.memory ?? DEFAULT_MEMORY_BYTES;
  }

  async scatter({ source, work }: Step, id: string): Promise<Sorted> {
    const totals = newTotals();
    const newFile = await freshFolder(join(work, id));
    const [pass] = passesOf(this.runFor(source!), totals);
    const spool = pass && ((): Reference => ({ path: newFile(), offset: 0, size: 0 }));
    return { ...(await this.sort(await this.read(source!, spool, totals), pass, newFile, this.memory)), totals };
  }

  async settle({ source, work, stretch }: Step): Promise<Settlement> {
    const scattered = (await readResults<Step, Sorted>(this.job, 0)).map(({ result }) => result);
    const totals = scattered.map((part) => part.totals).reduce(addTotals, newTotals());
    const newFile = await freshFolder(join(work, 'settle'));
    const windows = Buffer.allocUnsafeSlow(Math.min(this.memory / 2, 1 << 30) | 0);
    let sorted = {
      runs: scattered.flatMap(({ runs }) => runs),
      indexes: scattered.flatMap(({ indexes }) => indexes),
      count: scattered.reduce((sum, { count }) => sum + count, 0),
    };
    const indexes = sorted.indexes.map(({ path }) => path);
    const passes = passesOf(this.runFor(source!), totals);
    for (const [i, { reduce }] of passes.entries()) {
      if (reduce)
        sorted = await this.sort(
          reduce(watched(mergeRuns(sorted.runs, windows), this.control)),
          passes[i + 1] ?? inArrivalOrder(),
          newFile,
          windows.length,
        );
    }
    const { settings } = this.job.plan;
    const total = countAfterSlice(sorted.count, settings);
    const limits = limitsOf(settings, total, this.control);
    const settling = settleBorders({
      indexes: sorted.indexes,
      limits,
      skip: settings.skip ?? 0,
      count: total,
      stretches: stretch!,
      memory: windows,
    });
    let progress = settling.next();
    for (; !progress.done; progress = settling.next()) await setImmediate(undefined, { signal: this.control.signal });
    const path = newFile();
    writeDurably(
      path,
      JSON.stringify({
        source: source!,
        runs: sorted.runs.map((run) => run.path),
        total,
        stretches: progress.value.stretches,
      } satisfies Borders),
    );
    return { path, indexes, shards: progress.value.shards, totals };
  }

  async write({ output, inputStamp, stretch: number }: Step, scratch: string): Promise<{ shards: number[] }> {
    const { settings } = this.job.plan;
    const { path } = await this.settlement();
    const borders = readJson<Borders>(path);
    if (!borders) throw new Error(`cannot read ${path}; is it on a file system that all nodes share?`);
    const stretch = borders.stretches[number!] as Stretch | undefined;
    const shards: number[] = [];
    if (!stretch) return { shards };
    const temp = new TempFolder(dirname(scratch));
    const store = this.store(output);
    let written = 0;
    try {
      const samples = await this.readStretch(borders, stretch, temp);
      await writeArchives(settings.rekey ? rekey(samples, stretch.firstSample) : samples, {
        limits: { ...limitsOf(settings, borders.total, {}), firstShard: stretch.firstShard },
        open: (shard) => store.open(shard, `${scratch}-${shards.push(shard)}`, shardStamp(this.job, inputStamp)),
        labels: labelsOf(borders.source),
        onSamples: (count) => (written = count),
        signal: this.control.signal,
      });
    } finally {
      await temp.remove();
    }
    if (written === stretch.samples) return { shards };
    for (const shard of shards) store.discard(shard);
    throw new Error(
      `the inputs gave ${written} samples where ${stretch.samples} were counted; if they have changed, use --overwrite`,
    );
  }

  async finish({ output, work, inputStamp }: Step): Promise<Delivered<CatTotals>> {
    const { shards: count, totals } = await this.settlement();
    await readResults(this.job, 2);
    const shards = finishShards(
      this.store(output),
      output,
      count,
      this.job.plan.settings,
      shardStamp(this.job, inputStamp),
    );
    await removeTree(work);
    return { shards, totals };
  }

  private runFor(source: CatSource): CatRun {
    return {
      source,
      stages: this.job.plan.settings,
      seed: seedOf(this.job),
      tuning: this.tuning,
      control: this.control,
    };
  }

  private store(output: Output): ShardStore {
    return new ShardStore(this.job.folder, output, {
      ...this.control,
      fsync: this.tuning.fsync,
      wantsMd5: this.job.plan.settings.index,
    });
  }

  private async settlement(): Promise<Settlement> {
    return (await readResults<Step, Settlement>(this.job, 1))[0].result;
  }

  private async read(source: CatSource, spool: (() => Reference) | undefined, totals: CatTotals): Promise<Samples> {
    return readChosen(this.runFor(source), await (this.keyFilter ??= loadKeyFilter(source)), spool, totals);
  }

  /** With no pass, the samples are only counted. */
  private async sort(
    samples: Samples,
    pass: Pass | undefined,
    newFile: () => string,
    memory: number,
  ): Promise<Omit<Sorted, 'totals'>> {
    const measure = this.job.plan.settings.rekey ? rekeyedTarBytes : undefined;
    const sorter = new Sorter((pass ?? inInputOrder).sortKey, memory, newFile, {
      writes: pass ? 'both' : 'index',
      measure,
    });
    await sorter.addAll(watched(samples, this.control));
    await sorter.spill();
    return { runs: sorter.runs, indexes: sorter.indexes, count: sorter.count };
  }

  private async readStretch({ source, runs }: Borders, stretch: Stretch, temp: TempFolder): Promise<Samples> {
    if (runs.length > 0) {
      const parts = runs.map((path, i) => ({ path, offset: stretch.from[i], size: stretch.to[i] - stretch.from[i] }));
      return watched(
        mergeRuns(
          parts.filter(({ size }) => size > 0),
          Buffer.allocUnsafeSlow(Math.min(this.memory, 1 << 30)),
        ),
        this.control,
      );
    }
    const shards = source.groups.flat().slice(shardOf(stretch.firstOrigin), shardOf(stretch.lastOrigin) + 1);
    const samples = await this.read(
      { ...source, groups: [shards] },
      () => ({ path: temp.newFile(), offset: 0, size: 0, isTemporary: true }),
      newTotals(),
    );
    return slice(
      filterByOrigin(samples, (origin) => origin >= stretch.firstOrigin && origin <= stretch.lastOrigin),
      0,
      stretch.samples,
    );
  }
}

/** Empties a folder, and gives a function that names files in it. No name is ever used again, so none can be stale. */
async function freshFolder(folder: string): Promise<() => string> {
  await removeTree(folder);
  mkdirSync(folder, { recursive: true });
  return () => join(folder, randomUUID());
}

function areShardsIntact(job: Job, { output, inputStamp }: Step, shards: readonly number[]): boolean {
  const store = new ShardStore(job.folder, output);
  return shards.every((shard) => store.find(shard, shardStamp(job, inputStamp)));
}

const finishedJobs = new WeakMap<Job, Promise<boolean>>();

/** Once every shard is in place, the runs are no longer needed. */
function isOutputWhole(job: Job, step: Step): Promise<boolean> {
  const check = async (): Promise<boolean> =>
    areShardsIntact(job, step, [...Array((await readResults<Step, Settlement>(job, 1))[0].result.shards).keys()]);
  if (!finishedJobs.has(job))
    finishedJobs.set(
      job,
      check().catch(() => false),
    );
  return finishedJobs.get(job)!;
}

export const catInStages: JobKind<CatSettings, Step, StepResult> = {
  unit: 'steps',
  isIntact(job, { data }, result) {
    const step = data!;
    if (step.step === 'write') return areShardsIntact(job, step, (result as { shards: number[] }).shards);
    if (step.step === 'finish') return areShardsIntact(job, step, [...(result as Delivered<CatTotals>).shards.keys()]);
    const files =
      'runs' in result
        ? [...result.runs, ...result.indexes].map(({ path }) => path)
        : [(result as Settlement).path, ...(result as Settlement).indexes];
    return files.every((path) => existsSync(path)) || isOutputWhole(job, step);
  },
  start(job, tuning, control) {
    const steps = new Steps(job, tuning, control);
    const run = (step: Step, id: string, scratch: string): Promise<StepResult> =>
      step.step === 'scatter'
        ? steps.scatter(step, id)
        : step.step === 'write'
          ? steps.write(step, scratch)
          : steps[step.step](step);
    return { concurrency: 1, run: async ({ id, data }, scratch) => ({ result: await run(data!, id, scratch) }) };
  },
};
