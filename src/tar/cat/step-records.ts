// What the plan and the journals hold for the steps of `cat` in many tasks.
import type { Span } from '../../io/bytes/ranges.js';
import { readResults } from '../../job/run/survey.js';
import type { Item, Job, KindTypes, Run } from '../../job/types.js';
import type { Stretch } from '../order/borders.js';
import type { Delivered } from '../output/deliver.js';
import type { Output } from '../output/names.js';
import { shardVersion } from '../output/store.js';
import type { CatInputs, CatRequest } from './inputs.js';
import type { CatSettings, CatSource, CatTuning } from './options.js';
import type { CatTotals } from './totals.js';

export interface ScatterStep {
  step: 'scatter';
  /** The source, cut down to the one shard that this step reads. */
  source: CatSource;
}

export interface SettleStep {
  step: 'settle';
  source: CatSource;
  /** How many stretches to make. */
  stretch: number;
}

export type Step = { output: Output; work: string } & (
  ScatterStep | SettleStep | { step: 'write'; stretch: number } | { step: 'finish' }
);

/** The result of each step. */
export interface StepResults {
  scatter: Sorted;
  settle: Settlement;
  write: { shards: number[] };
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

/** An item's version is that of the inputs, and after a space the number of tasks if the item depends on it. */
export const shardVersionOf = (job: Job, item: Item): string => shardVersion(job, item.version.split(' ')[0]);

export const readSettlement = async (run: Run): Promise<Settlement> =>
  (await readResults<Step, Settlement>(run, 1))[0].result;

export interface Sorted {
  runs: Span[];
  indexes: Span[];
  count: number;
  totals: CatTotals;
  /** The path of the file that holds its `Matches`, if there are lists of keys. */
  matches?: string;
}

export interface Settlement {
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
export interface Borders {
  source: CatSource;
  runs: string[];
  total: number;
  stretches: Stretch[];
}
