// The third phase of `cat`: makes whole shards from a stretch of the records.
import type { Span } from '../../io/bytes/ranges.js';
import { PlaceReader } from '../batch/places.js';
import type { Shard } from '../batch/reader.js';
import { rekey } from '../order/select.js';
import { mergeSamples } from '../order/sorter.js';
import { buildShards, type BuiltShard, type ShardOrder } from '../output/build.js';
import type { TwoWayLine } from '../threads/errands.js';
import { ticker } from '../threads/ticker.js';
import { watched } from './pipeline.js';
import { labelsOf } from './reading.js';

export interface Writing {
  order: ShardOrder;
  /** The runs of each list are merged, and the lists follow each other. */
  records: Span[][];
  /** The inputs that its samples may come from. */
  inputs: Shard[];
  /** The new key of its first sample, under --rekey. */
  firstKey?: number;
  memory: number;
  /** How many stretches are written at once. */
  lanes: number;
}

/** `begins` is answered with whether that shard is kept, and `built` once there is room for the next. */
export type WritingNews = { begins: number } | { built: BuiltShard } | { samples: number };

/** Gives the number of samples. */
export async function writeStretch(writing: Writing, line: TwoWayLine<WritingNews>): Promise<number> {
  const { order, records, inputs, firstKey } = writing;
  const places = new PlaceReader(inputs, writing.lanes);
  const samples = watched(mergeSamples(records, writing.memory, places), line);
  const tick = ticker((count) => line.tell({ samples: count }));
  let written = 0;
  await buildShards(
    firstKey === undefined ? samples : rekey(samples, firstKey),
    { ...order, labels: labelsOf({ groups: [inputs] }) },
    {
      signal: line.signal,
      isKept: async (shard) => (await line.ask({ begins: shard })) === true,
      async onBuilt(built) {
        places.check();
        await line.ask({ built });
      },
      onSamples: (count) => tick((written = count)),
    },
  ).finally(() => places.check()); // a changed input is the cause of whatever else went wrong
  tick(written, true);
  return written;
}
