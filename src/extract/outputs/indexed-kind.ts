// Adds a last phase to a job that makes shards, in which one task writes the index files.
import { existsSync } from 'node:fs';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { paths, shortHash } from '../../job/store/folder.js';
import { ranksOf } from '../../job/store/plan.js';
import { readResults, surveyTask } from '../../job/run/survey.js';
import type { Item, JobKind, Run } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { ShardStore } from '../../tar/output/store.js';
import { writeIndex, type WrittenShard } from '../../tar/output/written.js';
import { findMixedCaptions } from '../captions/empty-captions.js';
import { type ExtractKind, type ExtractTypes, gapsIn, retune } from '../kind-types.js';
import { VideoProgress } from '../progress.js';
import type { ItemResult } from '../report.js';
import type { ExtractSettings } from '../settings.js';

type Types = ExtractTypes<{ output: Output }, ItemResult, unknown>;

const isIndexItem = ({ id }: Item): boolean => id === 'index';

export function phasesOf<Data extends { output: Output }>(
  items: Item<Data>[],
  { index }: ExtractSettings,
): Item<Data>[][] {
  const data = { output: items[0].data.output } as Data;
  return index ? [items, [{ id: 'index', source: 'the index files', version: 'any', cost: 1, data }]] : [items];
}

async function findShards({ data }: Item<Types['data']>, run: Run): Promise<WrittenShard[]> {
  const store = new ShardStore(run, data.output);
  const results = await readResults<unknown, Types['result']>(run, 0);
  return mapLimited(
    results.flatMap(({ result }) => result.parts.map(Number)),
    FILE_CONCURRENCY,
    async (shard) => (await store.find(shard)) ?? Promise.reject(new Error(`shard ${shard} is missing or was changed`)),
  );
}

const versionOfIndex = (shards: readonly WrittenShard[]): string => shortHash(shards.map(({ md5 }) => md5).join());

export function withIndex<T extends Types>(shards: JobKind<T> & Pick<ExtractKind<T>, 'countVideos'>): ExtractKind<T> {
  /** The index is out of date while any shard is still to be made, or to be made again. */
  async function isIndexCurrent(item: Item<Types['data']>, version: unknown, run: Run<T>): Promise<boolean> {
    // A dry run's plan is not stored, and so cannot be surveyed.
    if (!existsSync(paths.generation(run.job))) return false;
    if (await new ShardStore(run, item.data.output).lacksIndex(true)) return false;
    for (const rank of ranksOf(run.job.plan.phases[0])) {
      const { items, done } = await surveyTask(shards, run, rank);
      if (done.size < items.length) return false;
    }
    return versionOfIndex(await findShards(item, run)) === version;
  }
  const countVideos = (item: Item<T['data']>): number | undefined =>
    isIndexItem(item) ? 0 : shards.countVideos!(item);
  return {
    ...shards,
    summarize: (item, result) => (isIndexItem(item) ? undefined : result),
    retune,
    versionOf: async (item, run) => (isIndexItem(item) ? item.version : shards.versionOf(item, run)),
    inputsOf: (item) => (isIndexItem(item) ? [] : (shards.inputsOf?.(item) ?? [])),
    countVideos,
    watch: (items, executor, control) => new VideoProgress({ countVideos }, items, executor, control),
    async findFlaw(run) {
      const sums = { withText: 0, withoutText: 0 };
      for (const rank of ranksOf(run.job.plan.phases[0]))
        for (const { result } of (await surveyTask(undefined, run, rank)).done.values()) {
          sums.withText += (result as ItemResult).sums.textSums?.withText ?? 0;
          sums.withoutText += (result as ItemResult).sums.textSums?.withoutText ?? 0;
        }
      return findMixedCaptions(sums);
    },
    listKept(items, run) {
      const ofShards = items.filter((item) => !isIndexItem(item));
      return shards.listKept!(ofShards, run);
    },
    listResults(items, run) {
      const ofShards = items.filter((item) => !isIndexItem(item));
      return shards.listResults!(ofShards, run);
    },
    onPlanned(items, run, claimant) {
      const ofShards = items.filter((item) => !isIndexItem(item));
      return shards.onPlanned?.(ofShards, run, claimant);
    },
    isIntact: (item, result, run) =>
      isIndexItem(item) ? isIndexCurrent(item, result, run) : shards.isIntact!(item, result, run),
    mustRepeat: (item, result, run) => !isIndexItem(item) && shards.mustRepeat!(item, result, run),
    gapsOf: (item, result, run) => (isIndexItem(item) ? [] : gapsIn(result.sums, run.tuning)),
    async start(run) {
      const runner = await shards.start(run);
      return {
        ...runner,
        async run(item, workspace) {
          if (!isIndexItem(item)) return runner.run(item, workspace);
          const written = await findShards(item, run);
          if (written.length > 0) await writeIndex(written, run, workspace);
          return { result: versionOfIndex(written) as unknown as T['result'] };
        },
      };
    },
  };
}
