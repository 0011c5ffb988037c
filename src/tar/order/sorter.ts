// Samples as the records of the external sort. A record's tag is the sample's origin, and its weight is the sample's
// length in the archive that it will end in.
import type { Span } from '../../io/bytes/ranges.js';
import { mergeRuns, type SortedRecord, windowsFor } from '../../io/sort/runs.js';
import type { RecordSorter } from '../../io/sort/sorter.js';
import { type Batch, type Batches, startOf, type tarBytesOf } from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';
import { isPlace, type PlaceNotes, type PlaceReader } from '../batch/places.js';

/** A sample's place in the order, as bytes in a string. No two samples may have the same one. */
export type SortKey = (bytes: Buffer, start: number, end: number, origin: number) => string;

/** `places` gives a record the place of its sample, if that has one, and not the bytes. */
export async function sortSamples(
  samples: Batches,
  sorter: RecordSorter,
  sortKey: SortKey,
  { tarBytes, places }: { tarBytes?: typeof tarBytesOf; places?: Pick<PlaceNotes, 'place' | 'take'> } = {},
): Promise<void> {
  for await (const batch of samples) {
    const { bytes, ends, origins } = batch;
    for (let sample = 0; sample < ends.length; sample++) {
      const start = startOf(batch, sample);
      const end = ends[sample];
      const key = sortKey(bytes, start, end, origins[sample]);
      const weight = tarBytes?.(bytes, start, end);
      const length = places?.take(origins[sample]);
      const spilling = length
        ? sorter.add(key, places!.place, 0, length, origins[sample], weight)
        : sorter.add(key, bytes, start, end, origins[sample], weight);
      if (spilling) await spilling;
    }
  }
}

export function* batchesOf(records: Iterable<SortedRecord>, places?: PlaceReader): Generator<Batch> {
  const builder = new BatchBuilder();
  let origin = 0;
  const fromPlace = {
    append: (place: Buffer, at: number, end: number): void => places!.copy(place, at, end, origin, builder),
    reserve: (count: number): Buffer => builder.reserve(count), // never asked for so few bytes
  };
  for (const record of records) {
    origin = record.tag;
    record.copyTo(isPlace(record.length) ? fromPlace : builder);
    builder.endSample(origin);
    if (builder.isFull) yield builder.take();
  }
  if (!builder.isEmpty) yield builder.take();
}

/** Merges the runs of each list, and gives one list after another. */
export function mergeSamples(lists: readonly Span[][], memory: number, places: PlaceReader): Iterable<Batch> {
  function* records(): Generator<SortedRecord> {
    for (const runs of lists) yield* mergeRuns(runs, windowsFor(runs, memory));
  }
  return batchesOf(records(), places);
}
