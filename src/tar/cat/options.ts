// The options of `cat`, checked.
import { resolve } from 'node:path';
import {
  atMostOne,
  checkTmpDir,
  checkWorkers,
  oneOf,
  positiveNumber,
  refuseValue,
  wholeNumber,
} from '../../options/checks.js';
import { RefusedError } from '../../io/errors.js';
import { shownName } from '../../io/redact.js';
import type { ClusterOptions } from '../../job/run/executor.js';
import { checkStillOptions, type StillOptions, stillSettingsOf } from '../../image/settings.js';
import { MAX_SPLITS } from '../batch/batch.js';
import type { ShardInputOptions } from '../inputs.js';
import type { OutputOptions, SplitOptions } from '../output/options.js';
import type { Shard } from '../batch/reader.js';
import { compileExpression } from '../stages/expression.js';
import { parseFieldRules } from '../stages/fields.js';
import { identifyModule } from '../stages/map.js';

/** What is done to the samples. docs/shards.md has the order. */
export interface StageOptions extends StillOptions {
  /** How many shards are open at once. With a shuffle buffer they are interleaved, so it shapes the output. Default: 8. */
  workers?: number;
  /** False leaves out the `__source__` member that names each sample's shard. Default: true. */
  source?: boolean;
  /** Mixes the input arguments in these proportions. */
  weights?: readonly number[];
  /** Files of keys, one a line or in the `key` column of a CSV or parquet file: only these, and not these. */
  keys?: Names;
  excludeKeys?: Names;
  /** A folder whose files `<key>.<ext>` become fields. */
  attach?: Names;
  /** A JavaScript expression over `key`, `json`, `txt`, `cls`, `fields`, `sizes` and `read(field)`. */
  where?: string;
  /** Leaves out, and lists, each sample with an image that cannot be decoded. */
  dropUndecodable?: boolean;
  /** A module whose default export takes a `Sample`, and gives one, several or null. */
  map?: string;
  /** The fields to keep: `jpg`, `jpg|png` for the first that is there, or `image:jpg` to rename. */
  fields?: readonly string[];
  /** Makes one sample of the fields that share a key. The output is in key order. */
  join?: boolean;
  /** Keeps the keys of all input arguments, of the first, or of any. Default: `outer`, and for `attach` `left`. */
  joinType?: 'inner' | 'left' | 'outer';
  /** Orders by key, and gathers members that were not adjacent. */
  sort?: boolean;
  /** Keeps the first of the samples that are equal in this. */
  unique?: 'key' | 'content' | `field:${string}`;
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

interface HoldOutOptions {
  /** Each split's name and share, such as `{ train: 98, val: 2 }`. The output has `{split}` in its name. */
  split?: Record<string, number>;
  /** An expression as for `where`. Samples for which it is equal go to one split. Default: `key`. */
  splitBy?: string;
}

export interface CatOptions extends ReadOptions, HoldOutOptions, OutputOptions, ClusterOptions {
  /** Writes nothing, and gives each sample's key and source to `onNotice`. */
  dummy?: boolean;
}

/** What shapes the output. The plan stores it. */
export type CatSettings = StageOptions & SplitOptions & HoldOutOptions;
export type CatTuning = Pick<CatOptions, 'onError' | 'memory' | 'allowUnterminated' | 'tmpDir'> & {
  openShards?: number;
};

/** The shards of each argument, and the key lists' names for opening. */
export interface CatSource {
  groups: Shard[][];
  keys?: Names;
  excludeKeys?: Names;
  attach?: Names;
}

/** The files of a flag that adds up. A job stores a single one as a string. */
export type Names = string | readonly string[];

export const namesIn = (names: Names = []): string[] => [names].flat();

/** Spells each name anew, drops repeats, and gives them as a job stores them. */
export function storedNames(names: Names | undefined, spell = (name: string): string => name): Names | undefined {
  const spelled = [...new Set(namesIn(names).map((name) => spell(name)))];
  return spelled.length > 1 ? spelled : spelled[0];
}

export const DEFAULT_OPEN_SHARDS = 8;
export const DEFAULT_MEMORY_BYTES = 2 ** 30;
const MIN_MEMORY_BYTES = 1 << 20;

export const reorders = ({ shuffle, sort, join, unique }: StageOptions): boolean =>
  shuffle === 'all' || Boolean(sort || join || unique);

/** Whether the samples come in input order, with no stage that counts them. */
export const keepsOrder = (settings: CatSettings): boolean =>
  !reorders(settings) &&
  (settings.split ??
    settings.shuffle ??
    settings.weights ??
    settings.skip ??
    settings.count ??
    settings.rekey ??
    settings.shards) === undefined;

/** Whether a stage looks inside samples, which is work that must not be done twice. */
export const looksInside = (settings: CatSettings): boolean =>
  (settings.attach ?? settings.where ?? settings.map ?? settings.split ?? stillSettingsOf(settings)) !== undefined;

function checkContentStages(options: ReadOptions): StageOptions {
  const { attach, where, map, join, dropUndecodable } = options;
  const images = checkStillOptions(options);
  const joinType = oneOf('--join-type', options.joinType, ['inner', 'left', 'outer']);
  if (where !== undefined) compileExpression('--where', where);
  if (joinType && !join && attach === undefined) throw new RefusedError('--join-type needs --join or --attach');
  if (joinType === 'outer' && !join)
    throw new RefusedError('--attach adds no samples; for an outer join, pack the folder and use --join');
  if (dropUndecodable && !stillSettingsOf(images))
    throw new RefusedError('--drop-undecodable needs a flag that changes images, such as --short-side or --format');
  return {
    attach: storedNames(attach, resolve),
    where,
    ...images,
    dropUndecodable: dropUndecodable || undefined,
    map: map === undefined ? undefined : identifyModule(map),
    joinType: joinType === (join ? 'outer' : 'left') ? undefined : joinType,
  };
}

export function checkHoldOut(options: CatOptions): HoldOutOptions {
  const { split, splitBy } = options;
  if (!split) return splitBy === undefined ? {} : refuseValue('--split-by', 'given with --split', splitBy);
  const names = Object.keys(split);
  if (names.length < 2 || names.length > MAX_SPLITS || !names.every((name) => /^\w[\w-]*$/.test(name)))
    refuseValue('--split', `2 to ${MAX_SPLITS} plain names with their shares, such as train=98,val=2`, names.join());
  for (const share of Object.values(split)) positiveNumber('each share of --split', share ?? NaN);
  if (splitBy !== undefined) compileExpression('--split-by', splitBy);
  const other = (['skip', 'count', 'rekey', 'shards', 'dummy'] as const).find(
    (name) => options[name] || options[name] === 0,
  );
  if (other)
    throw new RefusedError(`--split cannot be used with --${other}; run a second cat before it, or on each split`);
  return { split, splitBy: splitBy === 'key' ? undefined : splitBy };
}

/** Options that change nothing are left out, so that spelling out a default is no change of settings. */
export function checkStages(options: ReadOptions): StageOptions {
  const shuffle = options.shuffle === 'all' ? 'all' : wholeNumber('--shuffle', options.shuffle, 0) || undefined;
  const stages: StageOptions = {
    source: options.source === false ? false : undefined,
    weights: options.weights?.map((weight) => positiveNumber('each of --weights', weight)),
    keys: storedNames(options.keys, shownName),
    excludeKeys: storedNames(options.excludeKeys, shownName),
    ...checkContentStages(options),
    fields: options.fields,
    join: options.join || undefined,
    sort: options.sort || undefined,
    unique: options.unique,
    shuffle,
    workers: typeof shuffle === 'number' ? (options.workers ?? DEFAULT_OPEN_SHARDS) : undefined,
    seed: shuffle === undefined ? undefined : wholeNumber('--seed', options.seed, 0),
    skip: wholeNumber('--skip', options.skip, 0) || undefined,
    count: wholeNumber('--count', options.count, 0),
    rekey: options.rekey || undefined,
  };
  if (!/^(key|content|field:[^/]+)$/.test(stages.unique ?? 'key'))
    refuseValue('--unique', 'key or content or field:NAME', stages.unique);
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
