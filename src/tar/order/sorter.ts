// Samples as the records of the external sort. A record's tag is the sample's origin, and its weight is the sample's
// length in the archive that it will end in.
import type { Span } from '../../io/bytes/ranges.js';
import { mergeRuns, type SortedRecord } from '../../io/sort/runs.js';
import type { RecordSorter } from '../../io/sort/sorter.js';
import { type Batch, type Batches, startOf, tarBytesOf } from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';

/** A sample's place in the order, as bytes in a string. No two samples may have the same one. */
export type SortKey = (bytes: Buffer, start: number, end: number, origin: number) => string;

export async function sortSamples(
  samples: Batches,
  sorter: RecordSorter,
  sortKey: SortKey,
  tarBytes = tarBytesOf,
): Promise<void> {
  for await (const batch of samples) {
    const { bytes, ends, origins } = batch;
    for (let sample = 0; sample < ends.length; sample++) {
      const start = startOf(batch, sample);
      const end = ends[sample];
      const key = sortKey(bytes, start, end, origins[sample]);
      const spilling = sorter.add(key, bytes, start, end, origins[sample], tarBytes(bytes, start, end));
      if (spilling) await spilling;
    }
  }
}

export function* batchesOf(records: Iterable<SortedRecord>): Generator<Batch> {
  const builder = new BatchBuilder();
  for (const record of records) {
    record.copyTo(builder);
    builder.endSample(record.tag);
    if (builder.isFull) yield builder.take();
  }
  if (!builder.isEmpty) yield builder.take();
}

export const mergeSamples = (runs: readonly Span[], memory: Buffer): Iterable<Batch> =>
  batchesOf(mergeRuns(runs, memory));
