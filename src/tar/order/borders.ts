// Settles where shards begin, from the indexes of sorted runs, so that separate tasks can write them.
import type { Span } from '../../io/bytes/ranges.js';
import { inOrder, openRuns } from '../../io/sort/runs.js';
import { type Limits, Splitters } from '../output/writer.js';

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

interface BorderRequest {
  indexes: readonly Span[];
  limits: Limits;
  skip: number;
  /** How many samples to write, after those skipped. */
  count: number;
  stretches: number;
  memory: Buffer;
}

/** Yields now and then, so that the caller can be stopped. Its result is the stretches and the shards' numbers. */
export function* settleBorders({
  indexes,
  limits,
  skip,
  count,
  stretches: wanted,
  memory,
}: BorderRequest): Generator<void, { stretches: Stretch[]; shards: number[] }> {
  const cursors = openRuns(indexes, memory, true);
  const splitters = new Splitters(limits);
  const stretches: Stretch[] = [];
  const offsets = (): number[] => cursors.map(({ dataOffset }) => dataOffset);
  let sample = -skip;
  const shards: number[] = [];
  for (const { tag: origin, weight: tarBytes } of inOrder(cursors)) {
    if (sample === count) break;
    if (sample % 65_536 === 0) yield;
    if (sample >= 0) {
      const shard = splitters.shardStartedBy(tarBytes, origin);
      if (shard !== undefined) {
        if (sample >= (stretches.length * count) / wanted) {
          stretches.push({
            firstShard: shard,
            firstSample: sample,
            firstOrigin: origin,
            lastOrigin: 0,
            samples: 0,
            from: offsets(),
            to: [],
          });
        }
        shards.push(shard);
      }
      stretches.at(-1)!.samples++;
      stretches.at(-1)!.lastOrigin = origin;
    }
    sample++;
  }
  for (const [i, stretch] of stretches.entries()) stretch.to = stretches[i + 1]?.from ?? offsets();
  return { stretches, shards };
}
