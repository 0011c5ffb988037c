// Samples as objects, from batches and into them.
import { TempFolder } from '../io/temp-folder.js';
import { type Batch, BatchBuilder, dataOf, fieldOf, keyAt, membersOf, release, startOf } from './batch.js';
import { fromBytesText, toBytesText } from './header.js';
import { belongsToSample, keyLength } from './names.js';
import type { Producer } from './output/deliver.js';
import { streamKind, type StreamTypes } from './output/stream-kind.js';

export interface Sample<Data = Buffer> {
  key: string;
  /** By extension, such as `jpg` or `seg.png`. They are read in lower case. */
  fields: Record<string, Data>;
}

/** Text is written as UTF-8. */
export type WritableSamples = AsyncIterable<Sample<Uint8Array | string>> | Iterable<Sample<Uint8Array | string>>;

export function sampleAt(batch: Batch, index: number): Sample {
  const { bytes } = batch;
  const [start, end] = [startOf(batch, index), batch.ends[index]];
  const fields = membersOf(bytes, start, end).map(
    (member) => [fromBytesText(fieldOf(member)).toLowerCase(), Buffer.concat([...dataOf(bytes, member)])] as const,
  );
  release(bytes, start, end);
  return { key: fromBytesText(keyAt(bytes, start)), fields: Object.fromEntries(fields) };
}

function addSample(builder: BatchBuilder, { key, fields }: Sample<Uint8Array | string>, temp: TempFolder): void {
  const names = Object.keys(fields);
  if (names.length === 0) throw new Error(`the sample "${key}" has no fields`);
  if (new Set(names.map((field) => field.toLowerCase())).size < names.length)
    throw new Error(`the sample "${key}" has fields that differ only in case`);
  for (const [field, value] of Object.entries(fields)) {
    const name = toBytesText(`${key}.${field}`);
    if (field === '' || name.includes('\0') || keyLength(name) !== toBytesText(key).length || !belongsToSample(name))
      throw new Error(
        `a reader would not take "${key}.${field}" for the field "${field}" of "${key}"; a key has no dot after its last slash`,
      );
    if (typeof value !== 'string' && !(value instanceof Uint8Array))
      throw new Error(`${key}.${field} must be bytes or text`);
    const data =
      typeof value === 'string' ? Buffer.from(value) : Buffer.from(value.buffer, value.byteOffset, value.length);
    builder.addAnyMember(name, data, temp);
  }
  builder.endSample(0);
}

async function* batchesOf(
  samples: WritableSamples,
  temp: TempFolder,
  signal: AbortSignal | undefined,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  for await (const sample of samples) {
    signal?.throwIfAborted();
    const files = temp.files;
    addSample(builder, sample, temp);
    if (builder.isFull || temp.files > files) yield builder.take();
  }
  if (!builder.isEmpty) yield builder.take();
}

export const sampleProducer =
  (samples: WritableSamples, signal?: AbortSignal): Producer<null> =>
  (temp) =>
    Promise.resolve({ samples: batchesOf(samples, temp, signal), totals: null });

/** Only the program that made the samples has them, so the job cannot be run from its plan. */
export const samplesKind = streamKind<StreamTypes<null, null> & { cache: { producer: Producer<null> } }>({
  name: 'samples',
  producerOf: (_, { cache }) => cache.producer!,
});
