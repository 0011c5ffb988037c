// Samples as objects, for programs that put a stage of their own between reading and writing.
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import type { Control } from '../io/control.js';
import { TempFolder } from '../io/temp-folder.js';
import { drawSeed } from '../job/plan.js';
import {
  type Batch,
  BatchBuilder,
  dataOf,
  fieldOf,
  keyAt,
  LARGE_MEMBER_BYTES,
  membersOf,
  release,
  startOf,
} from '../tar/batch.js';
import { fromBytesText, toBytesText } from '../tar/header.js';
import { belongsToSample, keyLength } from '../tar/names.js';
import { checkCatTuning, type ReadOptions } from './cat/options.js';
import { produce } from './cat/pipeline.js';
import { checkTempSpace, findCatInputs } from './cat/prepare.js';
import {
  checkDelivery,
  deliverStream,
  type OutputOptions,
  type Producer,
  type SplitOptions,
  streamItem,
  streamKind,
  type WriteReport,
} from './shards/deliver.js';

export interface Sample<Data = Buffer> {
  key: string;
  /** By extension, such as `jpg` or `seg.png`. They are read in lower case. */
  fields: Record<string, Data>;
}

export interface ReadSamplesOptions extends ReadOptions, Control {
  /** For what ordering cannot hold in memory. Default: the system's. */
  tmpDir?: string;
}

export type WriteSamplesOptions = Omit<OutputOptions, 'shards' | 'workers'> & { output: string };

/** Text is written as UTF-8. */
type Writable = AsyncIterable<Sample<Uint8Array | string>> | Iterable<Sample<Uint8Array | string>>;

export function sampleAt(batch: Batch, index: number): Sample {
  const { bytes } = batch;
  const [start, end] = [startOf(batch, index), batch.ends[index]];
  const fields = membersOf(bytes, start, end).map(
    (member) => [fromBytesText(fieldOf(member)).toLowerCase(), Buffer.concat([...dataOf(bytes, member)])] as const,
  );
  release(bytes, start, end);
  return { key: fromBytesText(keyAt(bytes, start)), fields: Object.fromEntries(fields) };
}

/** The samples that `cat` would write with these options. A damaged shard throws. Leaving the loop stops the reading. */
export async function* readSamples(options: ReadSamplesOptions): AsyncGenerator<Sample> {
  const tuning = checkCatTuning(options);
  const inputs = await findCatInputs(options);
  const { source, stages } = inputs;
  const seed = stages.seed ?? drawSeed();
  if (stages.shuffle !== undefined && stages.seed === undefined) options.onNotice?.(`shuffling with seed ${seed}`);
  const temp = new TempFolder(tuning.tmpDir ?? tmpdir());
  checkTempSpace(inputs, tuning, temp.parent, false);
  try {
    const { samples } = await produce({ source, stages, seed, tuning, control: options }, temp, false);
    for await (const batch of samples)
      for (let index = 0; index < batch.ends.length; index++) yield sampleAt(batch, index);
  } finally {
    await temp.remove();
  }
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
    if (data.length <= LARGE_MEMBER_BYTES) builder.addMember(name, data);
    else {
      const path = temp.newFile();
      writeFileSync(path, data);
      builder.addHeader(name, data.length);
      builder.addReference({ path, offset: 0, size: data.length, isTemporary: true });
    }
  }
  builder.endSample(0);
}

async function* batchesOf(samples: Writable, temp: TempFolder, signal: AbortSignal | undefined): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  for await (const sample of samples) {
    signal?.throwIfAborted();
    const files = temp.files;
    addSample(builder, sample, temp);
    if (builder.isFull || temp.files > files) yield builder.take();
  }
  if (!builder.isEmpty) yield builder.take();
}

const producerOf =
  (samples: Writable, signal?: AbortSignal): Producer<null> =>
  (temp) =>
    Promise.resolve({ samples: batchesOf(samples, temp, signal), totals: null });

/** Only the program that made the samples can make them again, so this serves `status` alone. */
export const samplesStream = streamKind<SplitOptions, null, null>(() => producerOf([]));

/** Writes one archive or numbered shards, as `cat` does. If `samples` throws, the report has that as its failure. */
export async function writeSamples(samples: Writable, options: WriteSamplesOptions): Promise<WriteReport> {
  const { output, split } = checkDelivery({ ...options, shards: undefined });
  const producer = producerOf(samples, options.signal);
  const spec = {
    kind: 'samples',
    output: output.label,
    settings: split,
    needsStdin: true,
    stages: [[streamItem({ output, source: null })]],
  };
  return (
    await deliverStream(producer, output, { spec, kind: streamKind<SplitOptions, null, null>(() => producer) }, options)
  ).report;
}
