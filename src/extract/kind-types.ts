// What the job kinds of `frames` and `clips` have in common.
import { listSome } from '../io/errors.js';
import type { Failure, Gap, Item, KindTypes, Run } from '../job/types.js';
import type { VideoRequest } from './sources/inputs.js';
import type { FramesSums, StreamResult } from './report.js';
import type { FramesSettings, FramesTuning } from './settings.js';

export interface FramesTypes<Data, Result, Inputs = VideoRequest> extends KindTypes {
  settings: FramesSettings;
  data: Data;
  result: Result;
  tuning: FramesTuning;
  inputs: Inputs;
  /** Hears what a stream did finish, though its item fails. */
  cache: { onFailedStream: (source: string, result: StreamResult, failures: Failure[]) => void };
}

export function gapsIn({ damaged, skipped }: Pick<FramesSums, 'damaged' | 'skipped'>, tuning: FramesTuning): Gap[] {
  return [
    ...damaged.map((failure) => ({ ...failure, isAllowed: tuning.allowDamaged ?? false })),
    ...skipped.map((failure) => ({ ...failure, isAllowed: tuning.onError === 'skip' })),
  ];
}

/** The result of an item that has many parts. It throws if any of them failed. */
export function conclude(
  item: Item,
  result: StreamResult,
  failures: Failure[],
  run: Run<FramesTypes<unknown, unknown>>,
): StreamResult {
  if (failures.length === 0) return result;
  run.cache.onFailedStream?.(item.source, result, failures);
  if (failures.length === 1 && failures[0].source === item.source) throw new Error(failures[0].cause);
  throw new Error(`a part of it failed:${listSome(failures.map(({ source, cause }) => `${source}: ${cause}`))}`);
}

/** `--overwrite` is for one run, and `retry` replaces only what the job wrote. */
export const retune = (earlier: FramesTuning): FramesTuning => ({ ...earlier, overwrite: undefined });
