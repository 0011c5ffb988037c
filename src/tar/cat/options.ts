// The options of `cat`, checked.
import {
  atMostOne,
  checkTmpDir,
  checkWorkers,
  oneOf,
  positiveNumber,
  refuseValue,
  wholeNumber,
} from '../../io/checks.js';
import { RefusedError } from '../../io/errors.js';
import { shownName } from '../../io/redact.js';
import type { ClusterOptions } from '../../job/executor.js';
import type { ShardInputOptions } from '../inputs.js';
import type { OutputOptions, SplitOptions } from '../output/options.js';
import type { Shard } from '../reader.js';
import { parseFieldRules } from '../select.js';

/** What is done to the samples, in the order of these options. */
export interface StageOptions {
  /** How many shards are open at once. With a shuffle buffer they are interleaved, so it shapes the output. Default: 8. */
  workers?: number;
  /** False leaves out the `__source__` member that names each sample's shard. Default: true. */
  source?: boolean;
  /** Mixes the input arguments in these proportions. */
  weights?: readonly number[];
  /** Files of keys, one a line or in the `key` column of a CSV or parquet file: only these, and not these. */
  keys?: string;
  excludeKeys?: string;
  /** The fields to keep: `jpg`, `jpg|png` for the first that is there, or `image:jpg` to rename. */
  fields?: readonly string[];
  /** Makes one sample of the fields that share a key. The output is in key order. */
  join?: boolean;
  /** Orders by key, and gathers members that were not adjacent. */
  sort?: boolean;
  /** Keeps the first of the samples that are equal in this. */
  unique?: 'key' | 'content';
  /** The size of a shuffle buffer, in samples, or `all` for an exact shuffle. */
  shuffle?: number | 'all';
  /** Default: drawn at random, and reported. */
  seed?: number;
  skip?: number;
  /** Stops after this many samples. */
  count?: number;
  /** Numbers the samples afresh, from 000000000. */
  rekey?: boolean;
}

export interface ReadOptions extends StageOptions, ShardInputOptions {
  /** `skip` keeps the whole samples of a damaged shard and goes on. The report lists each loss. Default: `fail`. */
  onError?: 'fail' | 'skip';
  /** Bytes that ordering may use before it goes to disk. Default: 1 GiB. */
  memory?: number;
}

export interface CatOptions extends ReadOptions, OutputOptions, ClusterOptions {
  /** Writes nothing, and gives each sample's key and source to `onNotice`. */
  dummy?: boolean;
}

/** What shapes the output. The plan stores it. */
export type CatSettings = StageOptions & SplitOptions;
export type CatTuning = Pick<CatOptions, 'onError' | 'memory' | 'allowUnterminated' | 'tmpDir'> & {
  openShards?: number;
};

/** The shards of each argument, and the key lists' names for opening. */
export interface CatSource {
  groups: Shard[][];
  keys?: string;
  excludeKeys?: string;
}

export const DEFAULT_OPEN_SHARDS = 8;
export const DEFAULT_MEMORY_BYTES = 2 ** 30;
const MIN_MEMORY_BYTES = 1 << 20;

export const reorders = ({ shuffle, sort, join, unique }: StageOptions): boolean =>
  shuffle === 'all' || Boolean(sort || join || unique);

/** Whether the samples come in input order, with no stage that counts them. */
export const keepsOrder = (settings: CatSettings): boolean =>
  !reorders(settings) &&
  (settings.shuffle ?? settings.weights ?? settings.skip ?? settings.count ?? settings.rekey ?? settings.shards) ===
    undefined;

/** Options that change nothing are left out, so that spelling out a default is no change of settings. */
export function checkStages(options: ReadOptions): StageOptions {
  const shuffle = options.shuffle === 'all' ? 'all' : wholeNumber('--shuffle', options.shuffle, 0) || undefined;
  const stages: StageOptions = {
    source: options.source === false ? false : undefined,
    weights: options.weights?.map((weight) => positiveNumber('each of --weights', weight)),
    keys: options.keys && shownName(options.keys),
    excludeKeys: options.excludeKeys && shownName(options.excludeKeys),
    fields: options.fields,
    join: options.join || undefined,
    sort: options.sort || undefined,
    unique: oneOf('--unique', options.unique, ['key', 'content']),
    shuffle,
    workers: typeof shuffle === 'number' ? (options.workers ?? DEFAULT_OPEN_SHARDS) : undefined,
    seed: shuffle === undefined ? undefined : wholeNumber('--seed', options.seed, 0),
    skip: wholeNumber('--skip', options.skip, 0) || undefined,
    count: wholeNumber('--count', options.count, 0),
    rekey: options.rekey || undefined,
  };
  if (stages.fields) parseFieldRules(stages.fields);
  atMostOne({ '--sort': stages.sort, '--shuffle': shuffle });
  if (stages.weights && reorders(stages)) {
    throw new RefusedError(
      '-s all, --sort, --join and --unique would undo --weights; pipe "cat --weights ... -c N" into a second cat',
    );
  }
  return stages;
}

export function checkCatTuning(options: ReadOptions & { tmpDir?: string }): CatTuning {
  const { memory, allowUnterminated } = options;
  if (memory !== undefined && !(Number.isSafeInteger(memory) && memory >= MIN_MEMORY_BYTES))
    refuseValue('--memory', '1M or more', memory);
  const onError = oneOf('--on-error', options.onError, ['fail', 'skip']);
  const openShards = checkWorkers(options);
  return { memory, allowUnterminated, onError, openShards, tmpDir: checkTmpDir(options) };
}
