import type { Control } from '../io/control.js';
import type { Failure } from '../job/types.js';
import type { Ignored } from '../tar/grouper.js';
import { checkShard, findMissingFields } from '../tar/inspect.js';
import { lookAtEach } from './shards/each.js';
import { findShards, type ShardInputOptions } from './shards/inputs.js';

export interface VerifyOptions extends ShardInputOptions, Control {
  /** Shards at a time. Default: twice the usable cores. */
  workers?: number;
}

export interface VerifyReport {
  ok: boolean;
  shards: number;
  samples: number;
  ignored: Ignored;
  failures: Failure[];
}

/** Checks shards for cuts, damage, returning keys, doubled extensions and missing fields. */
export async function verify(options: VerifyOptions): Promise<VerifyReport> {
  const shards = (await findShards(options)).flat();
  const settings = { allowUnterminated: options.allowUnterminated ?? false, signal: options.signal };
  const { results, failures } = await lookAtEach(shards, options, (shard) => checkShard(shard, settings));
  const all = [
    ...failures,
    ...results.flatMap(({ source, problems }) => problems.map((cause) => ({ source, cause }))),
    ...findMissingFields(results),
  ];
  const sum = (count: (check: (typeof results)[number]) => number): number =>
    results.reduce((total, check) => total + count(check), 0);
  const ignored = { dotFiles: sum((check) => check.ignored.dotFiles), other: sum((check) => check.ignored.other) };
  return {
    ok: all.length === 0,
    shards: shards.length,
    samples: sum((check) => check.samples),
    ignored,
    failures: all,
  };
}
