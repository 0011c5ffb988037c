// A stream of samples on its way to an output.
import type { Control } from '../../io/control.js';
import { TempFolder } from '../../io/temp-folder.js';
import { reportOnce } from '../../job/report.js';
import type { JobReport } from '../../job/types.js';
import type { Batches } from '../batch.js';
import { defaultTempParent, type Output } from './names.js';
import type { OutputOptions } from './options.js';
import { writeSingle } from './single.js';
import { writeIndex, type WrittenShard } from './written.js';

/** A command's samples. `totals` is complete once they are all read. */
export interface Production<Totals> {
  samples: Batches;
  totals: Totals;
  /** The number of samples, if it was asked for. */
  total?: number;
  labels?: readonly string[];
}

export type Producer<Totals> = (temp: TempFolder, needsTotal: boolean) => Promise<Production<Totals>>;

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
  return reportOnce(output.label, options, async () => {
    const { samples, totals, labels } = await produce(temp, false);
    const shard = await writeSingle(samples, output, {
      ...options,
      wantsMd5: options.index,
      labels,
      onSamples: countSamples(options),
    });
    if (options.index) writeIndex([shard]);
    onDelivered({ shards: [shard], totals });
  }).finally(() => temp.remove());
}
