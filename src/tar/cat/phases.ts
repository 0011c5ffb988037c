// `cat` to numbered shards, in phases, on the threads of one process. steps.ts runs the same phases as a cluster's tasks.
//
// 1. Scatter (scatter.ts): each step reads some inputs, and stores a record of each sample in sorted runs with an index.
// 2. Settle (settle.ts): one step merges the indexes, and fixes the shard borders.
// 3. Write (write.ts): each step merges its stretch of the runs into whole shards.
// 4. Finish: the store checks every shard's record.
//
// If the order is kept there is nothing to merge, so the first three overlap, and records go once they are written.
import { mkdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { stillSettingsOf } from '../../image/settings.js';
import { mapAhead } from '../../io/concurrency.js';
import { readJson } from '../../io/fs/files.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import { DEFAULT_MEMORY_BYTES } from '../../options/commands/cat.js';
import { shardOf } from '../batch/batch.js';
import { PartSettler, type PartStretch } from '../order/part-borders.js';
import type { OriginRange } from '../output/deliver.js';
import type { Built, ShardBuilder } from '../output/build.js';
import { holdSharp } from '../threads/apply.js';
import type { Crew } from '../threads/crew.js';
import { Relay, startInTurn } from '../threads/turns.js';
import { addTotals, type CatTotals, newTotals } from '../totals.js';
import { KeyLists, type Matches } from './key-lists.js';
import { failIfNothingIsLeft } from './nothing-left.js';
import type { CatWork } from './reading.js';
import type { Part, StepWork } from './scatter.js';
import { type Group, type Spread, STEPS_PER_CORE } from './spread.js';
import { answerWriter, mergeStretches } from './stretches.js';

/** What a write step reads its records through, when it has nothing to merge. */
const WINDOW_BYTES = 1 << 20;

class Phases {
  private readonly memory: number;
  private readonly step: StepWork;

  constructor(
    private readonly work: CatWork,
    private readonly spread: Spread,
    private readonly crew: Crew,
    folder: string,
  ) {
    const { source, stages, seed, tuning } = work;
    const { isInPlace } = spread;
    this.memory = tuning.memory ?? DEFAULT_MEMORY_BYTES;
    const share = { memory: this.memory, cores: spread.cores };
    this.step = { source, stages, seed, tuning, folder, ...share, isBrief: true, isInPlace };
  }

  async sorted(): Promise<Built<CatTotals>> {
    const { work, crew, memory, spread } = this;
    const { source, stages, control } = work;
    const { cores } = spread;
    let done = 0;
    const onRead = (more: number): void =>
      control.onProgress?.({ unit: 'samples read', done: (done += more), failed: 0 });
    const steps = startInTurn(spread.groups, spread.lanes, cores, (group, signal) =>
      crew.onThread('scatter', this.stepFor(group), onRead, signal),
    );
    const scattered = [];
    try {
      for (const result of steps.results) scattered.push(await result);
    } finally {
      await steps.stop();
    }
    const settling = { ...this.step, scattered, tasks: 1, most: STEPS_PER_CORE * cores };
    const { runs, stretches, total, totals } = await crew.onThread('settle', settling);
    const merging = { source, stages, runs, stretches, memory, cores, send: crew.onThread.bind(crew) };
    return { totals, total, samples: (order, building) => mergeStretches(merging, order, building) };
  }

  inOrder(range: OriginRange<CatTotals> | undefined): Built<CatTotals> {
    const { work, crew } = this;
    const inputs = work.source.groups.flat();
    const totals = addTotals(newTotals(), range?.totals ?? newTotals());
    const before = new Map<number, CatTotals>();
    const build: ShardBuilder = async (order, building) => {
      const settler = new PartSettler(order.limits, work.stages.skip ?? 0, range);
      const stopping = new AbortController();
      const write = async (stretch: PartStretch): Promise<PartStretch> => {
        const writing = {
          order: { ...order, limits: { ...order.limits, firstShard: stretch.firstShard } },
          records: stretch.spans.map((span) => [span]),
          inputs: inputs.slice(shardOf(stretch.firstOrigin), shardOf(stretch.lastOrigin) + 1),
          firstKey: work.stages.rekey ? stretch.firstSample : undefined,
          memory: WINDOW_BYTES,
          lanes: this.spread.cores,
        };
        const answer = answerWriter(building, undefined, stretch.nextOrigin);
        return crew.onThread('writeStretch', writing, answer, stopping.signal).then(() => stretch);
      };
      const noting = { totals, before, onSamples: building.onSamples };
      const stretches = this.settleInOrder(settler, range, noting, stopping.signal);
      for await (const { spent } of mapAhead(stretches, this.spread.cores, write, () => stopping.abort()))
        await Promise.all(spent.map((path) => rm(path)));
    };
    return { totals, totalsBefore: (origin) => before.get(shardOf(origin))!, samples: build };
  }

  private stepFor({ shards, bytes, cores }: Group): StepWork {
    const { source, memory, isInPlace } = this.step;
    const share = memory / Math.min(this.spread.lanes, this.spread.groups.length);
    // A place is small beside its sample, and each large buffer costs a collection of the whole heap.
    const enough = isInPlace ? WINDOW_BYTES + bytes / 4 : Infinity;
    return {
      ...this.step,
      source: { ...source, groups: [shards] },
      memory: Math.floor(Math.min(share, enough)),
      cores,
    };
  }

  /** Fills `before` with the counts before each input in which a shard begins. The last stretch comes once `totals` is whole. */
  private async *settleInOrder(
    settler: PartSettler,
    { from = 0, to = Infinity }: Partial<OriginRange<CatTotals>> = {},
    {
      totals,
      before,
      onSamples,
    }: { totals: CatTotals; before: Map<number, CatTotals>; onSamples?: (done: number) => void },
    signal: AbortSignal,
  ): AsyncGenerator<PartStretch> {
    const { work, crew, spread } = this;
    const isWanted = ({ index }: { index: number }): boolean => index >= shardOf(from) && index <= shardOf(to);
    const groups = spread.groups
      .map((group) => ({ ...group, shards: group.shards.filter(isWanted) }))
      .filter(({ shards }) => shards.length > 0);
    const lists = await KeyLists.load(work.source);
    const relay = new Relay<Part>(spread.aheadBytes!);
    let count = 0;
    const steps = startInTurn(groups, spread.lanes, spread.cores, (group, stop, index) => {
      const onPart = (part: Part): Promise<void> => {
        onSamples?.((count += part.table.length / 3));
        return relay.put(index, part, part.bytes);
      };
      return crew.onThread('scatterInOrder', this.stepFor(group), onPart, stop);
    });
    for (const [index, result] of steps.results.entries())
      void Promise.allSettled([result]).then(() => relay.end(index));
    signal.addEventListener('abort', () => void steps.stop());
    try {
      signal.throwIfAborted();
      for (const [index, result] of steps.results.entries()) {
        for await (const part of relay.take(index)) {
          const onShard = (origin: number): void => {
            const input = shardOf(origin);
            if (!before.has(input)) before.set(input, [totals, part.before.get(input)!].reduce(addTotals, newTotals()));
          };
          const { ended, isUsed } = settler.add(part, onShard);
          if (!isUsed) await rm(part.path);
          yield* ended;
        }
        const { totals: own, matches } = await result;
        addTotals(totals, own);
        if (matches) lists.addMatches(readJson<Matches>(matches)!);
      }
    } finally {
      await steps.stop();
    }
    if (from === 0 && to === Infinity) {
      lists.noteUnmatched(totals);
      failIfNothingIsLeft({ ...work, lists, totals }, count);
    }
    yield* settler.end();
  }
}

export async function produceInPhases(
  work: CatWork,
  spread: Spread,
  crew: Crew,
  temp: TempFolder,
  range?: OriginRange<CatTotals>,
): Promise<Built<CatTotals>> {
  const folder = temp.newFile();
  mkdirSync(folder);
  if (stillSettingsOf(work.stages)) await holdSharp();
  const phases = new Phases(work, spread, crew, folder);
  return spread.aheadBytes === undefined ? phases.sorted() : phases.inOrder(range);
}
