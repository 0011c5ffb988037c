// A stream of samples on its way to an output.
import type { Control } from '../../io/control.js';
import { explainFull, TempFolder } from '../../io/fs/temp-folder.js';
import { locate } from '../../io/locations/index.js';
import { reportOnce } from '../../job/run/report.js';
import type { JobReport } from '../../job/types.js';
import type { Batches } from '../batch/batch.js';
import { defaultTempParent, type Output } from './names.js';
import type { OutputOptions } from './options.js';
import { writeSingle } from './single.js';
import { dropStaleIndexes } from './stale-index.js';
import { withoutFeatures, writeIndex, type WrittenShard } from './written.js';

/** A command's samples. `totals` is complete once they are all read. */
export interface Production<Totals> {
  samples: Batches;
  totals: Totals;
  /** The number of samples, if it was asked for. */
  total?: number;
  labels?: readonly string[];
  /** For a range: the totals as they were before the input that holds this origin. */
  totalsBefore?: (origin: number) => Totals;
}

/** The samples from one origin up to another. `totals` are the counts before the input that holds the first. */
export interface OriginRange<Totals> {
  from: number;
  to?: number;
  totals?: Totals;
}

export type Producer<Totals> = (
  temp: TempFolder,
  needsTotal: boolean,
  range?: OriginRange<Totals>,
) => Production<Totals> | Promise<Production<Totals>>;

export interface Delivered<Totals> {
  shards: WrittenShard[];
  totals: Totals;
}

export const countSamples =
  (control: Control) =>
  (done: number): void =>
    control.onProgress?.({ unit: 'samples', done, failed: 0 });

/** Takes a stream of samples to one archive. */
export async function deliverSingle<Totals>(
  produce: Producer<Totals>,
  output: Output,
  options: OutputOptions,
  onDelivered: (delivered: Delivered<Totals>) => void,
): Promise<JobReport> {
  const temp = new TempFolder(options.tmpDir ?? defaultTempParent(output));
  const deliver = async (): Promise<void> => {
    const { samples, totals, labels } = await produce(temp, false);
    const writing = { ...options, isForIndex: options.index, labels, onSamples: countSamples(options) };
    const shard = await writeSingle(samples, output, writing);
    if (locate(output.name).isPlace()) await dropStaleIndexes(output, output.name, options.index ?? false, options);
    if (options.index) await writeIndex([shard], options);
    onDelivered({ shards: [withoutFeatures(shard)], totals });
  };
  const explain = (error: unknown): Promise<never> =>
    Promise.reject(temp.files > 0 ? explainFull(error, temp.parent) : error);
  return reportOnce(output.label, options, () => deliver().catch(explain)).finally(() => temp.remove());
}
