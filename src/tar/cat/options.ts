// The settings of `cat`, and the checks between its options.
import { resolve } from 'node:path';
import { checkStillOptions, stillSettingsOf } from '../../image/settings.js';
import { RefusedError } from '../../io/errors.js';
import { shownName } from '../../io/redact.js';
import { atMostOne, refuseValue } from '../../options/checks.js';
import { type CAT, DEFAULT_OPEN_SHARDS, READING } from '../../options/commands/cat.js';
import { type Checked, type CheckedOf, type OptionsOf, type Settings, settingsOf } from '../../options/table.js';
import { MAX_SPLITS } from '../batch/batch.js';
import type { Shard } from '../batch/reader.js';
import type { SplitOptions } from '../output/options.js';
import { compileExpression } from '../stages/expression.js';
import { parseFieldRules } from '../stages/fields.js';
import { identifyModule } from '../stages/map.js';

export type CatOptions = OptionsOf<typeof CAT>;
export type CheckedCat = CheckedOf<typeof CAT>;
export type ReadOptions = Checked<typeof READING>;

/** What is done to the samples. docs/shards.md has the order. */
export type StageOptions = Omit<Settings<typeof READING>, keyof CatSource> &
  Omit<CatSource, 'groups' | 'module' | 'pieces'>;
type HoldOutOptions = Pick<CheckedCat, 'split' | 'splitBy'>;

/** What shapes the output. The plan stores it. */
export type CatSettings = StageOptions & SplitOptions & HoldOutOptions;
export type CatTuning = Pick<ReadOptions, 'onError' | 'memory' | 'allowUnterminated' | 'tmpDir'> & {
  openShards?: number;
};

/** The shards of each argument, and the key lists' names for opening. */
export interface CatSource {
  groups: Shard[][];
  keys?: Names;
  excludeKeys?: Names;
  attach?: Names;
  /** The path of the --map module, whose imports are inputs too. */
  module?: string;
  /**
   * Set if the shards are the pieces of one stream, or of one for each split, and are to be shuffled as that would be.
   * By a shard's index: how many samples of its stream come before it, and the number of its split.
   */
  pieces?: { before: number; split: number }[];
  /** Set if a job's runs are to hold the samples' places. Settle's shards must then have versions. */
  inPlace?: { sampleBytes: number };
}

/** The files of a flag that adds up. A job stores a single one as a string. */
export type Names = string | readonly string[];

export const namesIn = (names: Names = []): string[] => [names].flat();

/** Spells each name anew, drops repeats, and gives them as a job stores them. */
export function storedNames(names: Names | undefined, spell = (name: string): string => name): Names | undefined {
  const spelled = [...new Set(namesIn(names).map((name) => spell(name)))];
  return spelled.length > 1 ? spelled : spelled[0];
}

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

export function checkHoldOut(options: CheckedCat): HoldOutOptions {
  const { split, splitBy } = options;
  if (!split) return splitBy === undefined ? {} : refuseValue('--split-by', 'given with --split', splitBy);
  const names = Object.keys(split);
  if (names.length < 2 || names.length > MAX_SPLITS || !names.every((name) => /^\w[\w-]*$/.test(name)))
    refuseValue('--split', `2 to ${MAX_SPLITS} plain names with their shares, such as train=98,val=2`, names.join());
  if (splitBy !== undefined) compileExpression('--split-by', splitBy);
  const other = (['skip', 'count', 'rekey', 'shards', 'dummy'] as const).find(
    (name) => options[name] || options[name] === 0,
  );
  if (other)
    throw new RefusedError(`--split cannot be used with --${other}; run a second cat before it, or on each split`);
  return { split, splitBy };
}

function checkStageOptions(options: ReadOptions): void {
  const { keys, attach, where, fields, join, joinType } = options;
  checkStillOptions(options);
  if (keys?.length === 0) refuseValue('--keys', 'at least one file', keys);
  if (where !== undefined) compileExpression('--where', where);
  if (fields) parseFieldRules(fields);
  if (joinType && !join && !attach?.length) throw new RefusedError('--join-type needs --join or --attach');
  if (joinType === 'outer' && !join)
    throw new RefusedError('--attach adds no samples; for an outer join, pack the folder and use --join');
  if (options.dropUndecodable && !stillSettingsOf(options))
    throw new RefusedError('--drop-undecodable needs a flag that changes images, such as --short-side or --format');
  atMostOne({ '--sort': options.sort, '--shuffle': options.shuffle || undefined });
  if (options.weights && reorders(options))
    throw new RefusedError(
      '-s all, --sort, --join and --unique would undo --weights; pipe "cat --weights ... -c N" into a second cat',
    );
}

/**
 * Options that change nothing are left out, so that spelling out a default is no change of settings. The order of the
 * keys is part of each shard's version.
 */
export function checkStages(options: ReadOptions): StageOptions {
  checkStageOptions(options);
  const settings = settingsOf(READING, options);
  const { fields, join, sort, unique, shuffle, workers, seed, skip, count, rekey, ...stages } = settings;
  return {
    ...stages,
    source: stages.source ? undefined : stages.source,
    keys: storedNames(stages.keys, shownName),
    excludeKeys: storedNames(stages.excludeKeys, shownName),
    attach: storedNames(stages.attach, resolve),
    upscale: stages.upscale ? undefined : stages.upscale,
    map: stages.map && identifyModule(stages.map),
    joinType: stages.joinType === (join ? 'outer' : 'left') ? undefined : stages.joinType,
    fields,
    join,
    sort,
    unique,
    shuffle: shuffle || undefined,
    // Only a shuffle buffer interleaves the open shards.
    workers: shuffle && shuffle !== 'all' ? (workers ?? DEFAULT_OPEN_SHARDS) : undefined,
    seed: shuffle ? seed : undefined,
    skip: skip || undefined,
    count,
    rekey,
  };
}

export function tuningOf({ memory, allowUnterminated, onError, workers, tmpDir }: ReadOptions): CatTuning {
  return { memory, allowUnterminated, onError, openShards: workers, tmpDir };
}
