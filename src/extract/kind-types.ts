// What the job kinds of `frames` and `clips` have in common.
import { listSome } from '../io/errors.js';
import type { Failure, Gap, Item, JobKind, KindTypes, Run } from '../job/types.js';
import type { VideoRequest } from './sources/inputs.js';
import type { Video } from './sources/video.js';
import type { ItemResult, Sums } from './report.js';
import type { ExtractSettings, ExtractTuning } from './settings.js';

export interface ExtractTypes<Data, Result, Inputs = VideoRequest> extends KindTypes {
  settings: ExtractSettings;
  data: Data;
  result: Result;
  tuning: ExtractTuning;
  inputs: Inputs;
  /** `onFailedParts` gets what a failed item did finish, so that the report can count its parts one by one. */
  cache: {
    onFailedParts: (source: string, result: ItemResult, failures: Failure[]) => void;
    /** Called as each video of a shard is done. */
    onVideo: (isFailed: boolean) => void;
    /** By item, a manifest's videos that were found to be gone. */
    gone: Map<string, Video[]>;
  };
}

export interface ExtractKind<T extends KindTypes = KindTypes> extends JobKind<T> {
  /** What an item has made, from its stored result. Undefined for the index files, which the report does not count. */
  summarize(item: Item<T['data']>, result: T['result']): ItemResult | undefined;
  /** Corrects the report's sums by the result that `summarize` passes over. */
  finishSums?(sums: Sums, result: T['result']): void;
  /** For a shard: how many videos it has, if that is known before they are read. */
  countVideos?(item: Item<T['data']>): number | undefined;
}

export function gapsIn({ damaged, skipped }: Pick<Sums, 'damaged' | 'skipped'>, tuning: ExtractTuning): Gap[] {
  return [
    ...damaged.map((failure) => ({ ...failure, isAllowed: tuning.allowDamaged ?? false })),
    ...skipped.map((failure) => ({ ...failure, isAllowed: tuning.onError === 'skip' })),
  ];
}

/** The result of an item that has many parts. It throws if any of them failed. */
export function conclude(
  item: Item,
  result: ItemResult,
  failures: Failure[],
  run: Run<ExtractTypes<unknown, unknown, unknown>>,
): ItemResult {
  if (failures.length === 0) return result;
  run.cache.onFailedParts?.(item.source, result, failures);
  if (failures.length === 1 && failures[0].source === item.source) throw new Error(failures[0].cause);
  throw new Error(`a part of it failed:${listSome(failures.map(({ source, cause }) => `${source}: ${cause}`))}`);
}

/** `--overwrite` is for one run, and `retry` replaces only what the job wrote. */
export const retune = (earlier: ExtractTuning): ExtractTuning => ({ ...earlier, overwrite: undefined });
