// The second phase of `cat`: merges the indexes of the runs, and fixes where each shard begins.
import { rmSync } from 'node:fs';
import { readJson } from '../../io/fs/files.js';
import { sumOf } from '../../io/lists.js';
import { windowsFor } from '../../io/sort/runs.js';
import { PlaceReader } from '../batch/places.js';
import { settleBorders, type Stretch } from '../order/borders.js';
import { mergeSamples } from '../order/sorter.js';
import { limitsOf } from '../output/options.js';
import type { Line } from '../threads/errands.js';
import { addTotals, type CatTotals, newTotals } from '../totals.js';
import type { Matches } from './key-lists.js';
import { failIfNothingIsLeft } from './nothing-left.js';
import { countAfterSlice, passesIntoRuns, watched } from './pipeline.js';
import { type Runs, runOf, type Scattered, sortIntoRuns, type StepWork } from './scatter.js';

export interface Settled {
  runs: string[];
  /** The samples that are to be written. */
  total: number;
  stretches: Stretch[];
  shards: number[];
  totals: CatTotals;
}

/** Each stretch has two numbers for each run, so with very many runs there are only as many as there must be. */
const MAX_BORDERS = 1 << 20;

type Settling = StepWork & {
  scattered: (Runs & Scattered)[];
  tasks: number;
  /** How many stretches would be of use. */
  most: number;
};

/** Joining and removing duplicates change what there is to write, so for those it first merges the runs into new ones. */
export async function settle(work: Settling, line: Line): Promise<Settled> {
  const { scattered, stages, tasks, most } = work;
  const totals = scattered.map((part) => part.totals).reduce(addTotals, newTotals());
  const memory = Math.floor(work.memory / 2);
  let sorted: Runs = {
    runs: scattered.flatMap(({ runs }) => runs),
    indexes: scattered.flatMap(({ indexes }) => indexes),
    count: sumOf(scattered, ({ count }) => count),
  };
  const run = await runOf({ ...work, isInPlace: false }, line, totals);
  const passes = passesIntoRuns(run, true);
  for (const { matches } of scattered) if (matches) run.lists.addMatches(readJson<Matches>(matches)!);
  for (const [i, { reduce }] of passes.entries()) {
    if (!reduce) continue;
    const places = new PlaceReader(work.source.groups.flat());
    const { runs } = sorted;
    const reduced = reduce(watched(mergeSamples([runs], memory, places), run.control));
    const sorting = { ...work, memory };
    sorted = await sortIntoRuns(reduced, passes[i + 1], run, sorting).finally(() => places.check());
    if (work.isBrief) for (const { path } of runs) rmSync(path);
  }
  if (scattered.every(({ matches }) => matches)) run.lists.noteUnmatched(totals);
  failIfNothingIsLeft(run, sorted.count);
  const total = countAfterSlice(sorted.count, stages);
  const affordable = sorted.runs.length > 0 ? Math.floor(MAX_BORDERS / sorted.runs.length) : 1;
  const parts = Math.min(most, affordable);
  const share = { limits: limitsOf(stages, total, {}), skip: stages.skip ?? 0, count: total, tasks, parts };
  const borders = await settleBorders(sorted.indexes, windowsFor(sorted.indexes, memory), share, line.signal);
  return { ...borders, runs: sorted.runs.map(({ path }) => path), total, totals };
}
