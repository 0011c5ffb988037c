// Samples as objects, from batches and into them.
import { TempFolder } from '../../io/fs/temp-folder.js';
import { fromBytesText, toBytesText } from '../format/header.js';
import type { Producer } from '../output/deliver.js';
import { streamKind, type StreamTypes } from '../output/stream-kind.js';
import { type Batch, dataOf, fieldOf, keyOf, membersIn, release, spoolInto, startOf } from './batch.js';
import { BatchBuilder } from './builder.js';
import { checkSample, type Sample } from './sample.js';

/** Text is written as UTF-8. */
export type WritableSamples = AsyncIterable<Sample<Uint8Array | string>> | Iterable<Sample<Uint8Array | string>>;

export function sampleAt(batch: Batch, index: number): Sample {
  const { bytes } = batch;
  const fields = membersIn(batch, index).map(
    (member) => [fromBytesText(fieldOf(member)).toLowerCase(), Buffer.concat([...dataOf(bytes, member)])] as const,
  );
  release(bytes, startOf(batch, index), batch.ends[index]);
  return { key: fromBytesText(keyOf(batch, index)), fields: Object.fromEntries(fields) };
}

export async function* batchSamples(
  samples: WritableSamples,
  temp: TempFolder,
  signal?: AbortSignal,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  for await (const sample of samples) {
    signal?.throwIfAborted();
    const files = temp.files;
    for (const [field, data] of checkSample(sample))
      builder.addAnyMember(toBytesText(`${sample.key}.${field}`), data, spoolInto(temp));
    builder.endSample(0);
    if (builder.isFull || temp.files > files) yield builder.take();
  }
  if (!builder.isEmpty) yield builder.take();
}

/** Only the program that made the samples has them, so the job cannot be run from its plan. */
export const samplesKind = streamKind<StreamTypes<null, null> & { cache: { producer: Producer<null> } }>({
  name: 'samples',
  producerOf: (_, { cache }) => cache.producer!,
});
