// Settles where shards begin, from the indexes of sorted runs, so that separate tasks can write them.
import type { Span } from '../../io/bytes/ranges.js';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { inOrder, openRuns } from '../../io/sort/runs.js';
import { type Limits, Splitter } from '../output/writer.js';

/** A stretch of whole shards, for one thread to write. */
export interface Stretch {
  /** The task that it belongs to. Releases that gave each task one stretch stored none. */
  task?: number;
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

interface Share {
  limits: Limits;
  skip: number;
  count: number;
  tasks: number;
  /** About how many stretches to make. It changes no task's shards, so a rerun on other cores finds them as they were. */
  parts?: number;
}

/** Shares `count` samples, after the first `skip`, among at most `tasks` tasks. `shards` are the shards' numbers. */
export async function settleBorders(
  indexes: readonly Span[],
  memory: Buffer,
  { limits, skip, count, tasks, parts = 1 }: Share,
  signal: AbortSignal | undefined,
): Promise<{ stretches: Stretch[]; shards: number[] }> {
  const cursors = openRuns(indexes, memory, true);
  const splitter = new Splitter(limits);
  const stretches: Stretch[] = [];
  const offsets = (): number[] => cursors.map(({ dataOffset }) => dataOffset);
  let sample = -skip;
  let task = -1;
  const shards: number[] = [];
  for (const { tag: origin, weight: tarBytes } of inOrder(cursors)) {
    if (sample === count) break;
    if (sample % 65_536 === 0) await yieldToEventLoop(signal);
    if (sample >= 0) {
      const shard = splitter.shardStartedBy(tarBytes, origin);
      if (shard !== undefined) shards.push(shard);
      const beginsTask = shard !== undefined && sample >= ((task + 1) * count) / tasks;
      if (beginsTask) task++;
      if (shard !== undefined && (beginsTask || sample >= (stretches.length * count) / parts)) {
        const start = { task, firstShard: shard, firstSample: sample, firstOrigin: origin };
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
