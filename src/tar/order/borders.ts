// Settles where shards begin, from the indexes of sorted runs, so that separate tasks can write them.
import type { Span } from '../../io/bytes/ranges.js';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { inOrder, openRuns } from '../../io/sort/runs.js';
import { type Limits, Splitter } from '../output/writer.js';

/** A stretch of whole shards, for one task to write. */
export interface Stretch {
  firstShard: number;
  /** The first sample's number in the output, and where it came from. */
  firstSample: number;
  firstOrigin: number;
  lastOrigin: number;
  samples: number;
  /** The byte offsets at which the stretch begins and ends in each run. */
  from: number[];
  to: number[];
}

/** Shares `count` samples, after the first `skip`, among at most `tasks` stretches. `shards` are the shards' numbers. */
export async function settleBorders(
  indexes: readonly Span[],
  memory: Buffer,
  { limits, skip, count, tasks }: { limits: Limits; skip: number; count: number; tasks: number },
  signal: AbortSignal | undefined,
): Promise<{ stretches: Stretch[]; shards: number[] }> {
  const cursors = openRuns(indexes, memory, true);
  const splitter = new Splitter(limits);
  const stretches: Stretch[] = [];
  const offsets = (): number[] => cursors.map(({ dataOffset }) => dataOffset);
  let sample = -skip;
  const shards: number[] = [];
  for (const { tag: origin, weight: tarBytes } of inOrder(cursors)) {
    if (sample === count) break;
    if (sample % 65_536 === 0) await yieldToEventLoop(signal);
    if (sample >= 0) {
      const shard = splitter.shardStartedBy(tarBytes, origin);
      if (shard !== undefined) shards.push(shard);
      if (shard !== undefined && sample >= (stretches.length * count) / tasks) {
        const start = { firstShard: shard, firstSample: sample, firstOrigin: origin };
        stretches.push({ ...start, lastOrigin: 0, samples: 0, from: offsets(), to: [] });
      }
      stretches.at(-1)!.samples++;
      stretches.at(-1)!.lastOrigin = origin;
    }
    sample++;
  }
  for (const [i, stretch] of stretches.entries()) stretch.to = stretches[i + 1]?.from ?? offsets();
  return { stretches, shards };
}
