// Builds numbered shards under scratch names. It needs no job, so it can run on any thread; store.ts publishes them.
import { type ByteSink, openPlainFile } from '../../io/bytes/sink.js';
import type { Batch, Batches } from '../batch/batch.js';
import type { Production } from './deliver.js';
import { type Output, shardPlace } from './names.js';
import { type Target, writeArchives, type WriteSettings } from './writer.js';
import { type MeasuredShard, meteredTarget } from './written.js';

const settled = (): Promise<void> => Promise.resolve();
const NOWHERE: ByteSink = { write: settled, commit: settled, abort: settled };

/** What `ShardStore.order` gives. It is plain data. */
export interface ShardOrder extends Pick<WriteSettings, 'limits' | 'isForIndex' | 'labels'> {
  output: Output;
  /** Shard N is built at this path with `-N` added. */
  scratch: string;
  needsCrc: boolean;
}

export type Measures = Omit<MeasuredShard, 'name'>;

/** What `ShardStore.accept` takes. It is plain data. */
export interface BuiltShard {
  shard: number;
  path: string;
  result: Measures;
  crc: number;
  /** The origins of its first sample, and of the next shard's if the same call built that. */
  from: number;
  to?: number;
}

export interface Building extends Pick<WriteSettings, 'signal' | 'onSamples'> {
  /** Asked as each shard begins. The samples of one that is kept go nowhere. */
  isKept?: (shard: number) => Promise<boolean> | boolean;
  /** The next shard waits for it. */
  onBuilt?: (built: BuiltShard) => Promise<void> | void;
}

/** Builds the shards of an order in some other way than from one stream, such as on many threads. */
export type ShardBuilder = (order: ShardOrder, building: Building) => Promise<unknown>;

/** A `Production` whose samples never pass through this thread. */
export type Built<Totals> = Omit<Production<Totals>, 'samples'> & { samples: ShardBuilder };

export async function buildShards(
  samples: Batches | Iterable<Batch>,
  order: ShardOrder,
  { isKept, onBuilt, signal, onSamples }: Building = {},
): Promise<BuiltShard[]> {
  const all: BuiltShard[] = [];
  const wants = { md5: order.isForIndex, crc: order.needsCrc };
  const open = async (shard: number, from: number): Promise<Target> => {
    if (await isKept?.(shard)) return { sink: NOWHERE, done: settled };
    const path = `${order.scratch}-${shard}`;
    return meteredTarget(shardPlace(order.output, shard), await openPlainFile(path), wants, (result, crc, to) => {
      const built = { shard, path, result, crc, from, to };
      if (onBuilt) return onBuilt(built);
      return void all.push(built);
    });
  };
  await writeArchives(samples, { ...order, open, signal, onSamples });
  return all;
}
