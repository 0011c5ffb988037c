// Samples as objects, for programs that put a stage of their own between reading and writing.
import { tmpdir } from 'node:os';
import { TempFolder } from '../io/fs/temp-folder.js';
import { eachWithStreams, type WithInputStreams, type WithStreams, withStreams } from '../io/locations/stream.js';
import { drawSeed } from '../job/store/plan.js';
import { READ_SAMPLES } from '../options/commands/cat.js';
import { WRITE_SAMPLES } from '../options/commands/pack.js';
import { checkOptions, type OptionsOf } from '../options/table.js';
import type { Batch } from '../tar/batch/batch.js';
import type { Sample } from '../tar/batch/sample.js';
import { batchSamples, sampleAt, samplesKind, type WritableSamples } from '../tar/batch/samples.js';
import { catRequestOf, checkTempSpace, findCatInputs } from '../tar/cat/inputs.js';
import { checkStages, tuningOf } from '../tar/cat/options.js';
import { produce } from '../tar/cat/pipeline.js';
import type { Producer } from '../tar/output/deliver.js';
import { checkDelivery } from '../tar/output/options.js';
import { deliverStream } from '../tar/output/stream-kind.js';
import type { WriteReport } from '../tar/output/written.js';
import { refuseUnfinishedAttachments } from './attached-jobs.js';

export type ReadSamplesOptions = OptionsOf<typeof READ_SAMPLES>;
export type WriteSamplesOptions = OptionsOf<typeof WRITE_SAMPLES>;

/** The samples that `cat` would write with these options. A damaged shard throws. Leaving the loop stops the reading. */
export async function* readSamples(options: WithInputStreams<ReadSamplesOptions>): AsyncGenerator<Sample> {
  for await (const batch of eachWithStreams(options, readBatches))
    for (let index = 0; index < batch.ends.length; index++) yield sampleAt(batch, index);
}

async function* readBatches(given: ReadSamplesOptions): AsyncGenerator<Batch> {
  const options = checkOptions(READ_SAMPLES, given);
  const tuning = tuningOf(options);
  const stages = checkStages(options);
  const inputs = await findCatInputs(catRequestOf(options), stages, tuning);
  const { source } = inputs;
  const seed = stages.seed ?? drawSeed();
  if (stages.shuffle !== undefined && stages.seed === undefined) options.onNotice?.(`shuffling with seed ${seed}`);
  await refuseUnfinishedAttachments(stages, options.signal);
  const temp = new TempFolder(tuning.tmpDir ?? tmpdir());
  checkTempSpace(inputs, { ...stages, ...tuning }, temp.parent);
  try {
    yield* (await produce({ source, stages, seed, tuning, control: options, allowsNothing: true }, temp, false))
      .samples;
  } finally {
    await temp.remove();
  }
}

/** Writes one archive or numbered shards, as `cat` does. If `samples` throws, the report has that as its failure. */
export function writeSamples(
  samples: WritableSamples,
  options: WithStreams<WriteSamplesOptions>,
): Promise<WriteReport> {
  return withStreams(options, (named: WriteSamplesOptions) => deliverSamples(samples, named));
}

async function deliverSamples(samples: WritableSamples, given: WriteSamplesOptions): Promise<WriteReport> {
  const options = checkOptions(WRITE_SAMPLES, given);
  const delivery = checkDelivery(options);
  const producer: Producer<null> = (temp) => ({ samples: batchSamples(samples, temp, options.signal), totals: null });
  const job = { kind: samplesKind, source: null, cache: { producer }, needsStdin: true };
  return (await deliverStream(producer, job, delivery, options)).report;
}
