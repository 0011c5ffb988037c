// Wires the stages of `cat` together.
import { rmSync } from 'node:fs';
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { Control } from '../../io/control.js';
import { locate } from '../../io/locations/index.js';
import type { TempFolder } from '../../io/temp-folder.js';
import type { Failure, Job } from '../../job/types.js';
import { readKeys } from '../../table/keys.js';
import { type Batch, type Batches, type Collector, type Reference, shardOf, spoolInto } from '../batch.js';
import { concatenate, interleave, mixByWeight } from '../combine.js';
import { type Ignored, noneIgnored } from '../grouper.js';
import { toBytesText } from '../header.js';
import type { Production, Stretch } from '../output/deliver.js';
import { Lane, randomIndexes, shuffled } from '../random.js';
import { type Damage, describeDamage, describeLoss, type ReadSettings, type Shard } from '../reader.js';
import { inArrivalOrder, type Pass, planPasses } from '../reorder.js';
import { filterByKey, filterByOrigin, parseFieldRules, rekey, selectFields, slice } from '../select.js';
import { ShuffleBuffer } from '../shuffle.js';
import { Sorter } from '../sorter.js';
import {
  type CatSettings,
  type CatSource,
  type CatTuning,
  DEFAULT_MEMORY_BYTES,
  DEFAULT_OPEN_SHARDS,
  type StageOptions,
} from './options.js';

/** Everything that was read and is not in the output, by cause. */
export interface CatTotals {
  /** Members that are in no sample. */
  ignored: Ignored;
  /** Shards that `onError: 'skip'` read only in part. */
  damaged: Damage[];
  /** Samples that `unique` removed. */
  duplicates: number;
  /** Pieces that `sort` or `join` made part of another sample. */
  merged: number;
  /** For each of `fields`, the samples that lack it. */
  lacking: Record<string, number>;
  /** Samples that had none of `fields`. */
  emptied: number;
}

export function newTotals(): CatTotals {
  return { ignored: noneIgnored(), damaged: [], duplicates: 0, merged: 0, lacking: {}, emptied: 0 };
}

/** Adds `more` to `totals`, and gives that. */
export function addTotals(totals: CatTotals, more: CatTotals): CatTotals {
  for (const name of ['dotFiles', 'other'] as const) totals.ignored[name] += more.ignored[name];
  for (const name of ['duplicates', 'merged', 'emptied'] as const) totals[name] += more[name];
  for (const [field, count] of Object.entries(more.lacking))
    totals.lacking[field] = (totals.lacking[field] ?? 0) + count;
  totals.damaged.push(...more.damaged);
  return totals;
}

export function gapsIn({ damaged }: CatTotals, { onError }: CatTuning): (Failure & { isAllowed: boolean })[] {
  return damaged.map((damage) => ({
    source: damage.source,
    cause: describeLoss(damage),
    isAllowed: onError === 'skip',
  }));
}

export const seedOf = ({ plan }: Job<CatSettings>): number => plan.settings.seed ?? plan.seed ?? 0;

export interface CatRun {
  source: CatSource;
  stages: StageOptions;
  /** The one that was given or drawn. */
  seed: number;
  tuning: CatTuning;
  control: Control;
  onShard?: ReadSettings['onShard'];
}

export const labelsOf = ({ groups }: CatSource): string[] => groups.flat().map(({ label }) => label);

export function passesOf(
  { source, stages, seed }: Pick<CatRun, 'source' | 'stages' | 'seed'>,
  totals: CatTotals,
): Pass[] {
  return planPasses({ ...stages, shuffleSeed: stages.shuffle === 'all' ? seed : undefined }, labelsOf(source), totals);
}

/** Undefined if every key is wanted. */
export async function loadKeyFilter({ keys, excludeKeys }: CatSource): Promise<((key: string) => boolean) | undefined> {
  const load = async (name: string | undefined): Promise<Set<string> | undefined> =>
    name === undefined ? undefined : new Set((await readKeys(locate(name))).map(toBytesText));
  const [wanted, unwanted] = [await load(keys), await load(excludeKeys)];
  return (wanted ?? unwanted) && ((key) => (wanted?.has(key) ?? true) && !unwanted?.has(key));
}

/** Reads shards and chooses samples and fields: all that comes before any ordering. */
export function readChosen(
  { source, stages, seed, tuning, control, onShard }: CatRun,
  keepKey: ((key: string) => boolean) | undefined,
  spool: (() => Reference) | undefined,
  totals: CatTotals,
  collector?: Collector,
): Batches {
  const onDamage = (damage: Damage): void => {
    totals.damaged.push(damage);
    control.onNotice?.(`skipping the rest of ${describeDamage(damage)}`);
  };
  const settings: ReadSettings = {
    addsSource: stages.source ?? true,
    allowUnterminated: tuning.allowUnterminated ?? false,
    ignored: totals.ignored,
    spool,
    onShard,
    onDamage: tuning.onError === 'skip' ? onDamage : undefined,
    signal: control.signal,
  };
  const draw = randomIndexes(seed, Lane.Shards);
  const open = stages.workers ?? tuning.openShards ?? DEFAULT_OPEN_SHARDS;
  const read = (shards: readonly Shard[]): Batches => {
    let samples: Batches =
      typeof stages.shuffle === 'number'
        ? interleave(shuffled(shards, draw), open, settings, collector)
        : concatenate(shards, open, settings);
    if (keepKey) samples = filterByKey(samples, keepKey);
    return stages.fields ? selectFields(samples, parseFieldRules(stages.fields), totals) : samples;
  };
  if (!stages.weights) return read(source.groups.flat());
  return mixByWeight(source.groups.map(read), stages.weights, (group, mixed) =>
    control.onNotice?.(
      `the input that starts with ${source.groups[group][0].label} ran out after ${mixed} samples of the mix; the others go on`,
    ),
  );
}

async function* drain(sorter: Sorter): AsyncGenerator<Batch> {
  yield* sorter.sorted();
  for (const { path } of sorter.runs) rmSync(path);
}

/** Stages that read no input have nothing else to notice an abort by. */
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

async function produceStretch(
  run: CatRun,
  temp: TempFolder,
  stretch: Stretch<CatTotals>,
): Promise<Production<CatTotals>> {
  const { from, to = Infinity } = stretch;
  const totals = structuredClone(stretch.totals) ?? newTotals();
  const before = new Map<number, CatTotals>();
  const shards = run.source.groups.flat().slice(shardOf(from), shardOf(to) + 1);
  const own = {
    ...run,
    source: { ...run.source, groups: [shards] },
    onShard: (index: number): void => void before.set(index, structuredClone(totals)),
  };
  const samples = readChosen(own, await loadKeyFilter(run.source), spoolInto(temp), totals);
  return {
    samples: from > 0 || to < Infinity ? filterByOrigin(samples, (origin) => origin >= from && origin < to) : samples,
    totals,
    totalsBefore: (origin) => before.get(shardOf(origin))!,
    labels: labelsOf(run.source),
  };
}

/** With `needsTotal`, everything is read before this returns, since the count must be known before the first shard. */
export async function produce(
  run: CatRun,
  temp: TempFolder,
  needsTotal: boolean,
  stretch?: Stretch<CatTotals>,
): Promise<Production<CatTotals>> {
  if (stretch) return produceStretch(run, temp, stretch);
  const { source, stages, seed, tuning, control } = run;
  const totals = newTotals();
  const spool = spoolInto(temp);
  const passes = passesOf(run, totals);
  const buffer =
    typeof stages.shuffle === 'number'
      ? new ShuffleBuffer(stages.shuffle, randomIndexes(seed, Lane.Buffer))
      : undefined;
  const countsApart =
    needsTotal && (buffer !== undefined || passes.length === 0 || passes.at(-1)!.reduce !== undefined);
  const memory = Math.floor((tuning.memory ?? DEFAULT_MEMORY_BYTES) / (passes.length + (countsApart ? 1 : 0)));
  const keepKey = await loadKeyFilter(source);
  // With no stage in between, samples go from their shards straight into the buffer, which saves a copy.
  const isDirect = !keepKey && !stages.fields && !stages.weights && passes.length === 0;
  let samples = readChosen(run, keepKey, spool, totals, isDirect ? buffer : undefined);
  let total: number | undefined;
  const order = async ({ sortKey, reduce }: Pass): Promise<number> => {
    const sorter = new Sorter(sortKey, memory, temp.newFile);
    await sorter.addAll(watched(samples, control, 'samples read'));
    samples = watched(drain(sorter), control);
    if (reduce) samples = reduce(samples);
    return sorter.count;
  };
  for (const pass of passes) total = countAfterSlice(await order(pass), stages);
  if (buffer && !isDirect) samples = buffer.shuffle(samples);
  if (stages.skip !== undefined || stages.count !== undefined)
    samples = slice(samples, stages.skip ?? 0, stages.count ?? Infinity);
  if (countsApart) total = await order(inArrivalOrder());
  if (stages.rekey) samples = rekey(samples, 0);
  return { samples, totals, total, labels: labelsOf(source) };
}
