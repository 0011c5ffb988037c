// The part of `cat` that comes before any ordering: it reads shards, chooses samples, and runs the stages.
import { stillSettingsOf } from '../../image/settings.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { DEFAULT_OPEN_SHARDS } from '../../options/commands/cat.js';
import { type Batch, type Batches, keyOf, SAMPLES_PER_SPLIT, shardOf } from '../batch/batch.js';
import type { Collector } from '../batch/builder.js';
import { type Damage, describeDamage, type ReadSettings, type Shard, ShardReader } from '../batch/reader.js';
import { concatenate, interleave, mixByWeight } from '../order/combine.js';
import { Lane, randomIndexes, shuffled } from '../order/random.js';
import { filterSamples } from '../order/select.js';
import { hasStages, type StagePlan } from '../stages/build.js';
import { applyStages, type StageRun } from '../threads/apply.js';
import { shardOpener } from '../threads/read.js';
import { type Threads, withThreads } from '../threads/threads.js';
import type { KeyLists } from './key-lists.js';
import { type CatSettings, type CatSource, type CatTuning, namesIn } from './options.js';

/** What to read, and what to do to it. */
export interface CatWork {
  source: CatSource;
  stages: CatSettings;
  /** The seed that was given or drawn. */
  seed: number;
  tuning: CatTuning;
  control: Control;
  /** Set if the samples go to a caller, who sees for itself that there are none. */
  allowsNothing?: boolean;
  /** Set if results are published before the last sample is read. */
  publishesEarly?: boolean;
}

export type CatRun = CatWork & StageRun & Pick<ReadSettings, 'places'> & { lists: KeyLists };

export function labelsOf({ groups }: CatSource): string[] {
  const labels: string[] = [];
  for (const { index, label } of groups.flat()) labels[index] = label;
  return labels;
}

/** --join and --sort merge pieces of samples, so all stages but --fields come after them and see whole samples. */
function planStages({ stages, source }: CatRun): { beforeJoin: StagePlan; afterJoin: StagePlan } {
  if (source.pieces) return { beforeJoin: {}, afterJoin: {} };
  const { where, fields, map, split, splitBy, joinType, dropUndecodable } = stages;
  const attach = source.attach === undefined ? undefined : namesIn(source.attach);
  const plan = { attach, joinType, where, images: stillSettingsOf(stages), dropUndecodable, map, split, splitBy };
  return stages.join || stages.sort
    ? { beforeJoin: { fields }, afterJoin: plan }
    : { beforeJoin: { ...plan, fields }, afterJoin: {} };
}

export function stagesAfterJoin(samples: Batches, run: CatRun): Batches {
  const { afterJoin } = planStages(run);
  return hasStages(afterJoin)
    ? withThreads(run.control, (threads) => applyStages(samples, afterJoin, run, threads))
    : samples;
}

/** Whether samples pass from their shards to the first ordering as they are. */
export const readsPlainly = (run: CatRun): boolean =>
  !hasStages(planStages(run).beforeJoin) && !run.lists.filter(run.totals) && !run.stages.weights;

async function* inSplits(samples: Batches, pieces: NonNullable<CatSource['pieces']>): AsyncGenerator<Batch> {
  for await (const batch of samples)
    yield { ...batch, origins: batch.origins.map((one) => one + pieces[shardOf(one)].split * SAMPLES_PER_SPLIT) };
}

export function readChosen(run: CatRun, collector?: Collector): Batches {
  const { source, stages, seed, tuning, control, totals } = run;
  const onDamage = (damage: Damage): void => {
    totals.damaged.push(damage);
    control.onNotice?.(`skipping the rest of ${describeDamage(damage)}`);
  };
  const draw = randomIndexes(seed, Lane.Shards);
  const open = stages.workers ?? tuning.openShards ?? DEFAULT_OPEN_SHARDS;
  const keepKey = run.lists.filter(totals);
  const read = (shards: readonly Shard[], threads: Threads): Batches => {
    // The stages read ahead, so ending them early must also end a read that waits on an idle stream.
    const stopping = new AbortController();
    const { beforeJoin } = planStages(run);
    const settings: ReadSettings = {
      addsSource: stages.source ?? true,
      allowUnterminated: tuning.allowUnterminated,
      ignored: totals.ignored,
      spool: run.spool,
      places: run.places,
      onShard: (index) => run.onShard?.(index, 'reading'),
      onDamage: tuning.onError === 'skip' ? onDamage : undefined,
      signal: hasStages(beforeJoin)
        ? AbortSignal.any([stopping.signal, ...(control.signal ? [control.signal] : [])])
        : control.signal,
    };
    const openShard = run.places ? (shard: Shard) => new ShardReader(shard, settings) : shardOpener(settings, threads);
    const samples =
      typeof stages.shuffle === 'number'
        ? interleave(shuffled(shards, draw), open, openShard, collector)
        : concatenate(shards, open, openShard);
    if (source.pieces && stages.split) return inSplits(samples, source.pieces);
    const chosen = keepKey ? filterSamples(samples, (batch, i) => keepKey(keyOf(batch, i))) : samples;
    return hasStages(beforeJoin) ? applyStages(chosen, beforeJoin, run, threads, () => stopping.abort()) : chosen;
  };
  const onEnded = (group: number, mixed: number): void =>
    control.onNotice?.(
      `the input that starts with ${source.groups[group][0].label} ran out after ${countOf(mixed, 'samples')} of the mix; the others go on`,
    );
  return withThreads(control, (threads) =>
    stages.weights
      ? mixByWeight(
          source.groups.map((shards) => read(shards, threads)),
          stages.weights,
          onEnded,
        )
      : read(source.groups.flat(), threads),
  );
}
