// Makes one stream of samples from several: one after another, by turns, or by weight.
import { locate } from '../../io/locations/index.js';
import type { Batch, Batches } from '../batch/batch.js';
import { BatchBuilder, type Collector } from '../batch/builder.js';
import type { BatchSource, OpenShard, Shard } from '../batch/reader.js';

/** Walks a stream one sample at a time. Only the end of a batch costs a promise. */
class Cursor {
  private readonly iterator: AsyncIterator<Batch>;
  private batch: Batch | undefined;
  private next = 0;

  constructor(samples: Batches) {
    this.iterator = samples[Symbol.asyncIterator]();
  }

  get isReady(): boolean {
    return this.next < (this.batch?.ends.length ?? 0);
  }

  /** Gives false at the end of the stream. */
  async refill(): Promise<boolean> {
    while (!this.isReady) {
      const result = await this.iterator.next();
      if (result.done) return false;
      this.batch = result.value;
      this.next = 0;
    }
    return true;
  }

  moveTo(builder: Collector): void {
    builder.copySample(this.batch!, this.next++);
  }

  async close(): Promise<void> {
    await this.iterator.return?.();
  }
}

/** Reads shards in order, with `open` of them started at once. */
export async function* concatenate(
  shards: readonly Shard[],
  open: number,
  openShard: OpenShard,
): AsyncGenerator<Batch> {
  const readers: BatchSource[] = [];
  try {
    for (let next = 0; next < shards.length || readers.length > 0; readers.shift()) {
      while (next < shards.length && readers.length < open) readers.push(openShard(shards[next++]));
      yield* readers[0];
    }
  } finally {
    await Promise.all(readers.map((reader) => reader.close()));
  }
}

/** Takes a sample from each of `open` shards in turn. A shard that ends hands its turn to the next one. */
export async function* interleave(
  shards: readonly Shard[],
  open: number,
  openShard: OpenShard,
  builder: Collector = new BatchBuilder(),
): AsyncGenerator<Batch> {
  // Shards of one size end together, so the next remote ones are asked for early, or their latencies would add up.
  const early: BatchSource[] = [];
  let next = 0;
  const start = (): { reader: BatchSource; cursor: Cursor } => {
    const reader = early.shift() ?? openShard(shards[next++]);
    while (next < shards.length && early.length < open && locate(shards[next].name).isRemote)
      early.push(openShard(shards[next++]));
    return { reader, cursor: new Cursor(reader) };
  };
  const slots = shards.slice(0, open).map(start);
  try {
    for (let turn = 0; slots.length > 0; turn %= slots.length) {
      const { cursor } = slots[turn];
      // The samples collected so far go out before a read that may fail or wait.
      if (builder.isFull || (!cursor.isReady && !builder.isEmpty)) yield builder.take();
      if (cursor.isReady || (await cursor.refill())) {
        cursor.moveTo(builder);
        turn++;
      } else if (early.length > 0 || next < shards.length) slots[turn] = start();
      else slots.splice(turn, 1);
    }
    yield* builder.drain?.() ?? [];
  } finally {
    await Promise.all(slots.map(({ reader, cursor }) => cursor.close().finally(() => reader.close())));
    await Promise.all(early.map((reader) => reader.close()));
  }
}

/** Keeps each stream's fraction of the samples as near to its weight as whole samples allow. When one ends, the others go on. */
export async function* mixByWeight(
  streams: readonly Batches[],
  weights: readonly number[],
  onEnded: (stream: number, mixed: number) => void,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  const lanes = streams.map((samples, index) => ({ cursor: new Cursor(samples), index, taken: 0 }));
  const due = ({ index, taken }: (typeof lanes)[number]): number => (taken + 0.5) / weights[index];
  try {
    for (let mixed = 0; lanes.length > 0;) {
      const lane = lanes.reduce((best, other) => (due(other) < due(best) ? other : best));
      if (builder.isFull || (!lane.cursor.isReady && !builder.isEmpty)) yield builder.take();
      if (lane.cursor.isReady || (await lane.cursor.refill())) {
        lane.cursor.moveTo(builder);
        lane.taken++;
        mixed++;
      } else {
        lanes.splice(lanes.indexOf(lane), 1);
        if (lanes.length > 0) onEnded(lane.index, mixed);
      }
    }
  } finally {
    await Promise.all(lanes.map(({ cursor }) => cursor.close()));
  }
}
