// The kinds of job that have one item, a whole stream of samples, and resume by shard.
import { dirname } from 'node:path';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { type JobRequest, runJob } from '../../job/run/run.js';
import { chooseJobFolder } from '../../job/store/folder.js';
import type { Item, JobKind, KindTypes, Run, Workspace } from '../../job/types.js';
import type { Built } from './build.js';
import { countSamples, type Delivered, deliverSingle, type Producer, type Production } from './deliver.js';
import type { Output } from './names.js';
import { type Delivery, limitsOf, type OutputOptions, type SplitOptions } from './options.js';
import { type Bounds, ShardStore, shardVersion } from './store.js';
import { sumShards, type WriteReport } from './written.js';

type Data<Source> = { output: Output; source: Source };

type ShardProducer<Totals> = (
  ...given: Parameters<Producer<Totals>>
) => Production<Totals> | Promise<Production<Totals> | Built<Totals>>;

export interface StreamTypes<Source, Totals> extends KindTypes {
  settings: SplitOptions;
  data: Data<Source>;
  result: Delivered<Totals>;
  tuning: { tmpDir?: string; onError?: 'fail' | 'skip' };
}

interface StreamDefinition<T extends StreamTypes<unknown, unknown>> extends Pick<
  JobKind<T>,
  'name' | 'replan' | 'inputsOf' | 'gapsOf' | 'onPlanned' | 'otherKind'
> {
  /** Absent if the kind replaces `start`. */
  producerOf?(source: T['data']['source'], run: Run<T>, workspace: Workspace): ShardProducer<T['result']['totals']>;
  /** Whether its producer can give any range of the samples, so that a rerun reads only for the missing shards. */
  givesRanges?(settings: T['settings']): boolean;
  /** The source's version. It has none if it may give other samples each time. */
  versionOf?(source: T['data']['source']): Promise<string | undefined>;
}

export function streamItem<Source>(output: Output, source: Source, version = ''): Item<Data<Source>> {
  return { id: 'stream', source: output.label, version, cost: 1, data: { output, source } };
}

export function streamKind<T extends StreamTypes<unknown, unknown>>(definition: StreamDefinition<T>): JobKind<T> {
  const write = async ({ data }: Item<T['data']>, workspace: Workspace, run: Run<T>): Promise<T['result']> => {
    const { job, tuning } = run;
    const { settings } = job.plan;
    const store = new ShardStore(run, data.output);
    // What can be read of a damaged input may differ from run to run.
    const inputVersion = tuning.onError === 'skip' ? undefined : await definition.versionOf?.(data.source);
    const version = inputVersion && shardVersion(job, inputVersion);
    const temp = new TempFolder(tuning.tmpDir ?? dirname(workspace.scratch));
    const canSkip = version !== undefined && definition.givesRanges?.(settings);
    const kept = canSkip ? await store.findBounded(version) : new Map<number, Bounds>();
    const produce = definition.producerOf!(data.source, run, workspace);
    const needsTotal = settings.shards !== undefined;
    const numbers: number[] = [];
    let count = 0;
    try {
      let next: Omit<Bounds, 'from'> = { to: 0, totals: undefined };
      while (next.to !== undefined) {
        if (kept.has(count)) {
          numbers.push(count);
          next = kept.get(count++)!;
          continue;
        }
        const to = [...kept].find(([shard]) => shard > count)?.[1].from;
        const range = canSkip ? { from: next.to, to, totals: next.totals } : undefined;
        const { samples, totals, total, labels, totalsBefore } = await produce(temp, needsTotal, range);
        const boundsOf = (from: number, end = to): Bounds => ({
          from,
          to: end,
          totals: end === undefined ? totals : totalsBefore!(end),
        });
        await store.write(samples, workspace, {
          limits: { ...limitsOf(settings, total, run), firstShard: count },
          version,
          isForIndex: settings.index,
          onShard: (shard) => (count = numbers.push(shard)),
          boundsOf: canSkip ? boundsOf : undefined,
          labels,
          onSamples: countSamples(run),
        });
        if (to !== undefined && kept.get(count)?.from !== to)
          throw new Error('the inputs gave other samples than before; use --overwrite');
        next = { to, totals };
      }
      numbers.sort((a, b) => a - b);
      return { shards: await store.finish(numbers, version, settings.index, workspace), totals: next.totals };
    } catch (error) {
      store.warnOfOlder(count, version);
      throw error;
    } finally {
      await temp.remove();
    }
  };
  return {
    ...definition,
    unit: 'streams',
    versionOf: async ({ data }) => definition.versionOf?.(data.source),
    mustRepeat: ({ version }) => version === '' || !definition.versionOf,
    listResults: ([{ data }], run) => new ShardStore(run, data.output).slots(),
    async isIntact({ data }, { shards }, run) {
      const store = new ShardStore(run, data.output);
      return !(await store.lacksIndex(run.job.plan.settings.index)) && store.keeps(store.numbersOf(shards));
    },
    start: (run) => ({
      concurrency: 1,
      run: async (item, workspace) => ({ result: await write(item, workspace, run) }),
    }),
  };
}

/** Takes a source that has no version to its output: as a job if that is numbered shards. */
export async function deliverStream<T extends StreamTypes<unknown, unknown>>(
  producer: Producer<T['result']['totals']>,
  job: Pick<JobRequest<T>, 'kind' | 'cache'> & {
    source: T['data']['source'];
    needsStdin?: boolean;
    /** May refuse to go on from what the job's folder holds. It is not asked under --overwrite. */
    checkEarlier?: (folder: string) => Promise<void>;
  },
  { output, split }: Delivery,
  options: OutputOptions,
): Promise<{ report: WriteReport; totals?: T['result']['totals'] }> {
  const { kind, cache, source, needsStdin } = job;
  let delivered: T['result'] | undefined;
  const keep = (result: T['result']): void => void (delivered = result);
  const spec = { output: output.label, settings: split, needsStdin, phases: [[streamItem(output, source)]] };
  const request = { kind, spec, cache, tuning: { tmpDir: options.tmpDir } };
  const folder = output.isPattern && chooseJobFolder(kind, output.label, options);
  if (folder && !options.overwrite) await job.checkEarlier?.(folder);
  const report = folder
    ? await runJob<T>({ ...request, folder, onResult: (_, result) => keep(result) }, options)
    : await deliverSingle(producer, output, options, keep);
  return { report: { ...report, ...sumShards(delivered?.shards) }, totals: delivered?.totals };
}
