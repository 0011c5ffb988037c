// What `cat` and `pack` share: the output's options, and taking a stream of samples to one archive or to shards.
import { randomUUID } from 'node:crypto';
import { dirname } from 'node:path';
import { atMostOne, wholeNumber } from '../../io/checks.js';
import type { Control } from '../../io/control.js';
import { describeError, errorCode, RefusedError } from '../../io/errors.js';
import { isFileName } from '../../io/source.js';
import { TempFolder } from '../../io/temp-folder.js';
import { chooseJobFolder, shortHash } from '../../job/folder.js';
import { reportWithoutJob } from '../../job/report.js';
import { type JobRequest, runJob } from '../../job/run.js';
import type { Item, Job, JobKind, JobOptions, JobReport, Tuning } from '../../job/types.js';
import type { Samples } from '../../tar/batch.js';
import { writeSidecars } from '../../tar/sidecars.js';
import { type Limits, writeArchives } from '../../tar/writer.js';
import { checkOutput, defaultTempParent, type Output } from './output.js';
import { writeSingle } from './single.js';
import { ShardStore, type WrittenShard } from './store.js';

export interface SplitOptions {
  /** The most samples in a shard. */
  maxCount?: number;
  /** The most bytes in a shard's tar, before compression. */
  maxSize?: number;
  /** This many shards, with equal counts. */
  shards?: number;
  /** Writes the wids and open_clip index files beside the output. */
  index?: boolean;
}

export interface OutputOptions extends SplitOptions, JobOptions {
  /** A file, `-` for stdout or `pipe:CMD`. With `%06d` in it, numbered shards. Default: `-`. */
  output?: string;
  /** For temporary files. Default: beside the output, or the system's if it is no file. */
  tmpDir?: string;
}

export interface WriteReport extends JobReport {
  samples: number;
  bytes: number;
  shards: WrittenShard[];
}

/** A command's samples. `totals` is complete once they are all read. */
export interface Production<Totals> {
  samples: Samples;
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

export type DeliveryTuning = Tuning & { tmpDir?: string };

export interface Delivery {
  output: Output;
  split: SplitOptions;
}

export function checkDelivery(options: OutputOptions): Delivery {
  const output = checkOutput(options.output ?? '-');
  const maxCount = wholeNumber('--max-count', options.maxCount, 1);
  const maxSize = wholeNumber('--max-size', options.maxSize, 1);
  const shards = wholeNumber('--shards', options.shards, 1);
  atMostOne({ '--shards': shards, [maxCount ? '--max-count' : '--max-size']: maxCount ?? maxSize });
  const splits = (maxCount ?? maxSize ?? shards) !== undefined;
  if (splits && !output.isPattern)
    throw new RefusedError("splitting needs a number in the output's name, such as -o 'train-%06d.tar'");
  if (options.index && !isFileName(output.name)) throw new RefusedError('--index needs an output that is a file');
  return { output, split: { maxCount, maxSize, shards, index: options.index || undefined } };
}

export function limitsOf(
  { maxCount, maxSize, shards }: SplitOptions,
  total: number | undefined,
  control: Control,
): Limits {
  if (shards === undefined) return { maxCount, maxSize };
  if (total! < shards)
    control.onNotice?.(`there are only ${total} samples, so there will be ${total} shards, not ${shards}`);
  return { even: { shards, total: total! } };
}

function writeIndex(output: Output, shards: readonly WrittenShard[]): void {
  writeSidecars(
    dirname(output.name),
    shards.map(({ name, samples, bytes, md5 }) => ({ path: name, samples, fileBytes: bytes, md5: md5! })),
  );
}

/** The last step of a sharded output. It checks the record of every shard. */
export function finishShards(
  store: ShardStore,
  output: Output,
  count: number,
  split: SplitOptions,
  stamp?: string,
): WrittenShard[] {
  if (count === 0) throw new Error('there are no samples, so no shard was written');
  const shards = Array.from({ length: count }, (_, shard) => store.find(shard, stamp));
  if (shards.includes(undefined)) throw new Error(`shard ${shards.indexOf(undefined)} is missing or was changed`);
  store.discardFrom(count);
  if (split.index) writeIndex(output, shards as WrittenShard[]);
  else store.checkSidecars(shards as WrittenShard[]);
  return shards as WrittenShard[];
}

/** Stands for all that shards are made from, so that any plan for the same work finds them done. */
export function shardStamp({ plan }: Job, inputStamp: string): string {
  return shortHash(JSON.stringify([plan.settings, plan.seed, inputStamp]));
}

const countSamples =
  (control: Control) =>
  (done: number): void =>
    control.onProgress?.({ unit: 'samples', done, failed: 0 });

export interface StreamData<Source> {
  output: Output;
  source: Source;
  /** Absent if the inputs may give other samples each time. */
  inputStamp?: string;
}

/** A job of one item, the whole stream, that resumes by shard. */
export function streamKind<Settings extends SplitOptions, Source, Totals>(
  producerFor: (job: Job<Settings>, source: Source, tuning: DeliveryTuning, control: Control) => Producer<Totals>,
): JobKind<Settings, StreamData<Source>, Delivered<Totals>> {
  return {
    unit: 'streams',
    isIntact(job, { data }, { shards }): boolean {
      const store = new ShardStore(job.folder, data!.output);
      return shards.every(({ name }, shard) => store.find(shard)?.name === name);
    },
    start: (job, tuning: DeliveryTuning, control) => ({
      concurrency: 1,
      async run({ data }, scratch) {
        const { output, source, inputStamp } = data!;
        const { settings } = job.plan;
        const store = new ShardStore(job.folder, output, { ...control, fsync: tuning.fsync, wantsMd5: settings.index });
        const stamp = inputStamp && shardStamp(job, inputStamp);
        const temp = new TempFolder(tuning.tmpDir ?? dirname(scratch));
        let count = 0;
        try {
          const { samples, totals, total, labels } = await producerFor(
            job,
            source,
            tuning,
            control,
          )(temp, settings.shards !== undefined);
          await writeArchives(samples, {
            limits: limitsOf(settings, total, control),
            open: (shard) => store.open(shard, `${scratch}-${count++}`, stamp),
            labels,
            onSamples: countSamples(control),
            signal: control.signal,
          });
          return { result: { shards: finishShards(store, output, count, settings, stamp), totals } };
        } catch (error) {
          store.warnOfOlder(count, stamp);
          throw error;
        } finally {
          await temp.remove();
        }
      },
    }),
  };
}

export function streamItem<Source>(data: StreamData<Source>): Item<StreamData<Source>> {
  return { id: 'stream', source: data.output.label, stamp: data.inputStamp ?? randomUUID(), cost: 1, data };
}

/** Runs a job whose results are numbered shards. */
export function runShardJob<Settings, Data, Result>(
  request: JobRequest<Settings, Data, Result>,
  output: Output,
  options: JobOptions,
  shardCount?: number,
): Promise<JobReport> {
  const store = new ShardStore(request.folder, output, options);
  if (!options.overwrite) store.refuseForeign();
  const onPlanned = (): void => {
    if (options.overwrite) store.forgetAll();
    if (shardCount !== undefined) store.discardFrom(shardCount);
  };
  return runJob({ ...request, onPlanned }, options);
}

export function sumShards(shards: WrittenShard[] = []): Pick<WriteReport, 'samples' | 'bytes' | 'shards'> {
  const sum = (field: 'samples' | 'bytes'): number => shards.reduce((total, shard) => total + shard[field], 0);
  return { samples: sum('samples'), bytes: sum('bytes'), shards };
}

/** Gives work that is no job a job's report: one item, done or failed. A refusal, an abort or a closed pipe is thrown. */
export async function reportOnce(output: string, options: JobOptions, work: () => Promise<void>): Promise<JobReport> {
  const started = performance.now();
  const dryRun = options.dryRun ?? false;
  const failures: JobReport['failures'] = [];
  try {
    if (!dryRun) await work();
  } catch (error) {
    options.signal?.throwIfAborted();
    if (error instanceof RefusedError || errorCode(error) === 'EPIPE') throw error;
    failures.push({ source: output, cause: describeError(error) });
  }
  const items = { total: 1, done: dryRun ? 0 : 1 - failures.length, alreadyDone: 0, failed: failures.length };
  return reportWithoutJob(output, started, { dryRun, items, failures });
}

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
    if (options.index) writeIndex(output, [shard]);
    onDelivered({ shards: [shard], totals });
  }).finally(() => temp.remove());
}

/** Takes one stream to its output: as a job if that is numbered shards. */
export async function deliverStream<Source, Totals>(
  producer: Producer<Totals>,
  output: Output,
  job: Pick<JobRequest<SplitOptions, StreamData<Source>, Delivered<Totals>>, 'spec' | 'kind'>,
  options: OutputOptions,
): Promise<{ report: WriteReport; totals?: Totals }> {
  let delivered: Delivered<Totals> | undefined;
  const keep = (result: Delivered<Totals>): void => void (delivered = result);
  const report = output.isPattern
    ? await runShardJob(
        { ...job, folder: chooseJobFolder(job.spec, options), onResult: (_, result) => keep(result) },
        output,
        options,
      )
    : await deliverSingle(producer, output, options, keep);
  return { report: { ...report, ...sumShards(delivered?.shards) }, totals: delivered?.totals };
}
