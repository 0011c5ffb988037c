// Wires the parts of `cat` together: reading, the passes that order, and what counts.
import { rmSync } from 'node:fs';
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import type { Job } from '../../job/types.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { type Batch, type Batches, shardOf, spoolInto } from '../batch/batch.js';
import { Lane, randomIndexes } from '../order/random.js';
import { inArrivalOrder, inInputOrder, type Pass, planPasses, splitBySplit } from '../order/reorder.js';
import { filterSamples, rekey, slice } from '../order/select.js';
import { ShuffleBuffer } from '../order/shuffle.js';
import { batchesOf, sortSamples } from '../order/sorter.js';
import type { OriginRange, Production } from '../output/deliver.js';
import { addTotals, type CatTotals, newTotals } from '../totals.js';
import { KeyLists } from './key-lists.js';
import { afterFirstMatch, failIfNothingIsLeft } from './nothing-left.js';
import { type CatSettings, type CatSource, type CatTuning, looksInside, type StageOptions } from './options.js';
import { type CatRun, type CatWork, labelsOf, readChosen, readsPlainly, stagesAfterJoin } from './reading.js';

export const seedOf = ({ plan }: Job<CatSettings>): number => plan.settings.seed ?? plan.seed ?? 0;

export function workOf(source: CatSource, run: Control & { job: Job<CatSettings>; tuning: CatTuning }): CatWork {
  const { job, tuning } = run;
  return { source, stages: job.plan.settings, seed: seedOf(job), tuning, control: run, publishesEarly: true };
}

function passesOf(run: CatRun): Pass[] {
  const { source, stages, seed, totals, labels } = run;
  const sides = source.groups.flatMap((shards, side) => shards.map(() => side));
  const afterJoin = (samples: Batches): Batches => stagesAfterJoin(samples, run);
  return planPasses({ ...stages, seed, labels, sides, afterJoin, pieces: source.pieces }, totals);
}

/** The same, with a last pass that leaves the samples in runs in their final order. It may be spared if writers `canReread`. */
export function passesIntoRuns(run: CatRun, canReread: boolean): Pass[] {
  const passes = passesOf(run);
  if (passes.at(-1)?.reduce) passes.push(inArrivalOrder());
  if (passes.length === 0 && (!canReread || looksInside(run.stages))) passes.push(inInputOrder);
  return run.stages.split ? [...passes.slice(0, -1), splitBySplit(passes.at(-1)!)] : passes;
}

/** The memory for samples that wait for the first match of --attach. */
const HELD_BYTES = 64 << 20;

/** Follows all the samples that the filters keep, and judges the filters at the end. */
function concluded(samples: Batches, run: CatRun, temp: TempFolder): Batches {
  async function* counted(): AsyncGenerator<Batch> {
    let count = 0;
    for await (const batch of samples) {
      count += batch.ends.length;
      yield batch;
    }
    run.lists.noteUnmatched(run.totals);
    failIfNothingIsLeft(run, count);
  }
  const hold = async (early: Batches): Promise<Batches> => {
    const sorter = new RecordSorter(Math.min(HELD_BYTES, run.tuning.memory ?? HELD_BYTES), temp.newFile);
    await sortSamples(watched(early, run.control, 'samples read'), sorter, inArrivalOrder().sortKey);
    return watched(drain(sorter), run.control);
  };
  const mustMatchFirst = run.stages.count !== undefined || (run.publishesEarly && run.source.attach);
  return mustMatchFirst ? afterFirstMatch(counted(), run, hold) : counted();
}

async function* drain(sorter: RecordSorter): AsyncGenerator<Batch> {
  yield* batchesOf(await sorter.sorted());
  for (const { path } of sorter.runs) rmSync(path);
}

/** Checks for an abort between batches, since a sort or merge reads no input that would notice one. */
export async function* watched(
  samples: Batches | Iterable<Batch>,
  control: Control,
  unit?: string,
): AsyncGenerator<Batch> {
  let done = 0;
  for await (const batch of samples) {
    await yieldToEventLoop(control.signal);
    done += batch.ends.length;
    if (unit) control.onProgress?.({ unit, done, failed: 0 });
    yield batch;
  }
}

export function countAfterSlice(total: number, { skip = 0, count = Infinity }: StageOptions): number {
  return Math.min(count, Math.max(0, total - skip));
}

/** Notes the totals as each input begins. `totalsBefore` gives those before the input that holds an origin. */
export function trackTotals(
  totals: CatTotals,
): Pick<CatRun, 'onShard'> & { totalsBefore: (origin: number) => CatTotals } {
  // Reading runs ahead of the stages, so the totals at each shard's start are noted once for each of the two.
  const before = { reading: new Map<number, CatTotals>(), stages: new Map<number, CatTotals>() };
  const onShard: CatRun['onShard'] = (index, step) => {
    if (!before[step].has(index)) before[step].set(index, structuredClone(totals));
  };
  const totalsBefore = (origin: number): CatTotals => {
    const read = before.reading.get(shardOf(origin))!;
    const staged = before.stages.get(shardOf(origin)) ?? read;
    const { keys, excludeKeys } = read.dropped;
    const dropped = { ...staged.dropped, keys, excludeKeys };
    return { ...staged, ignored: read.ignored, damaged: read.damaged, dropped };
  };
  return { onShard, totalsBefore };
}

function produceRange(run: CatRun, temp: TempFolder, range: OriginRange<CatTotals>): Production<CatTotals> {
  const { from, to = Infinity } = range;
  const { source, totals, labels } = run;
  if (range.totals) addTotals(totals, range.totals);
  const { onShard, totalsBefore } = trackTotals(totals);
  const shards = source.groups.flat().slice(shardOf(from), shardOf(to) + 1);
  const all = readChosen({ ...run, source: { ...source, groups: [shards] }, onShard });
  const samples =
    from > 0 || to < Infinity
      ? filterSamples(all, ({ origins }, i) => origins[i] >= from && origins[i] < to)
      : concluded(all, run, temp);
  return { samples, totals, totalsBefore, labels };
}

/** With `needsTotal`, everything is read before this returns, since the count must be known before the first shard. */
export async function produce(
  work: CatWork,
  temp: TempFolder,
  needsTotal: boolean,
  range?: OriginRange<CatTotals>,
): Promise<Production<CatTotals>> {
  const { source, stages, seed, tuning, control } = work;
  const lists = await KeyLists.load(source);
  const totals = newTotals();
  const run = { ...work, lists, totals, labels: labelsOf(source), spool: spoolInto(temp) };
  if (range) return produceRange(run, temp, range);
  const passes = passesOf(run);
  const buffer =
    typeof stages.shuffle === 'number'
      ? new ShuffleBuffer(stages.shuffle, randomIndexes(seed, Lane.Buffer))
      : undefined;
  const countsApart =
    needsTotal && (buffer !== undefined || passes.length === 0 || passes.at(-1)!.reduce !== undefined);
  const memory = Math.floor((tuning.memory ?? DEFAULT_MEMORY_BYTES) / (passes.length + (countsApart ? 1 : 0)));
  // With no stage in between, samples go from their shards straight into the buffer, which saves a copy.
  const isDirect = readsPlainly(run) && passes.length === 0;
  let samples = readChosen(run, isDirect ? buffer : undefined);
  const conclude = (all: Batches): Batches => concluded(all, run, temp);
  const gathers = stages.join || stages.sort;
  if (!gathers) samples = conclude(samples);
  let total: number | undefined;
  const order = async ({ sortKey, reduce }: Pass): Promise<number> => {
    const sorter = new RecordSorter(memory, temp.newFile);
    await sortSamples(watched(samples, control, 'samples read'), sorter, sortKey);
    samples = watched(drain(sorter), control);
    if (reduce) samples = gathers ? conclude(reduce(samples)) : reduce(samples);
    return sorter.count;
  };
  for (const pass of passes) total = countAfterSlice(await order(pass), stages);
  if (buffer && !isDirect) samples = buffer.shuffle(samples);
  if (stages.skip !== undefined || stages.count !== undefined)
    samples = slice(samples, stages.skip ?? 0, stages.count ?? Infinity);
  if (countsApart) total = await order(inArrivalOrder());
  if (stages.rekey) samples = rekey(samples, 0);
  return { samples, totals, total, labels: run.labels };
}
