// What the job kinds that make shards do alike when a plan is stored, converted or reported on.
import { listSome, RefusedError } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import { recordsOf } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import { allRanks } from '../../job/store/plan.js';
import type { Claimant, ResultSlot } from '../../job/run/results.js';
import { surveyTask } from '../../job/run/survey.js';
import type { Item, Run } from '../../job/types.js';
import { type Output, shardPlace, splitOutputOf } from '../../tar/output/names.js';
import { ShardStore, shardVersion } from '../../tar/output/store.js';
import { removeShelf } from '../mix/shelf.js';
import type { ItemResult } from '../report.js';
import { identityOf, type Video } from '../sources/video.js';
import { type Held, ShardContents } from './contents.js';
import type { ShardData } from './earlier.js';

/** The version in the record of the shard that an item wrote. */
const writtenVersion = (item: Item, result: ItemResult, { job }: Run): string =>
  result.version ?? shardVersion(job, item.version);

/** Whether the item's shard is in place, and the one that it took its videos from has been removed. */
export async function isShardIntact(item: Item<ShardData>, result: ItemResult, run: Run): Promise<boolean> {
  const { output, from } = item.data;
  const store = new ShardStore(run, output);
  if (from !== undefined && locate(output.name).isPlace() && (await store.find(from))) return false;
  return store.keeps(result.parts.map(Number), writtenVersion(item, result, run));
}

type Planned = Item<ShardData & { isOpenEnded?: true }>;
type Overwriting = Run & { tuning: { overwrite?: boolean } };

/** What a command has stored can be neither seen nor removed from here, so only the user can say that it is gone. */
export function describeLeftovers(output: Output, shards: readonly number[], { job }: Run): string | undefined {
  if (locate(output.name).isPlace()) return undefined;
  const records = new ResultRecords<unknown, { isGivenUp?: true }>(recordsOf(job));
  const left = shards.filter((shard) => {
    const record = records.read(shard);
    return record !== undefined && !record.notes?.isGivenUp;
  });
  if (left.length === 0) return undefined;
  const labels = left.sort((a, b) => a - b).map((shard) => shardPlace(output, shard).label);
  return (
    `an earlier run stored shards that are no part of this output, and may repeat its samples:${listSome(labels)}\n` +
    'Remove what these commands stored, and then use --overwrite.'
  );
}

/** The output's shards, before a plan is taken up. An open-ended item sees to the surplus itself, once it knows its count. */
export function listShards(items: readonly Planned[], run: Overwriting): Promise<ResultSlot[]> {
  const store = new ShardStore(run, items[0].data.output);
  if (!run.tuning.overwrite && !items.some(({ data }) => data.isOpenEnded)) {
    const planned = new Set(items.map(({ id }) => Number(id)));
    const surplus = new ResultRecords(recordsOf(run.job)).ids().filter((shard) => !planned.has(shard));
    const problem = describeLeftovers(store.output, surplus, run);
    if (problem) throw new RefusedError(problem);
  }
  return store.slots();
}

/** Removes the shards that no item has, but for those that are still to be copied from. */
export async function discardSurplus(items: readonly Planned[], run: Overwriting, claimant: Claimant): Promise<void> {
  const { output } = items[0].data;
  const contents = new ShardContents(run, output);
  const closed = items.filter(({ data }) => !data.isOpenEnded);
  const needed = new Set(closed.flatMap(({ id, data }) => [Number(id), data.from]));
  const isSurplus = (shard: number): boolean => !needed.has(shard);
  const splits = new Set(items.map(({ id }) => splitOutputOf(output, Number(id))));
  for (const shard of closed.length < items.length ? [] : contents.store.recorded().filter(isSurplus))
    // Nothing writes a new index for a split that has lost all its rows.
    await contents.store.discard(shard, claimant, splits.has(splitOutputOf(output, shard)) && undefined);
  claimant.assertClaim();
  for (const shard of contents.shards()) if (run.tuning.overwrite || isSurplus(shard)) contents.remove(shard);
  if (run.tuning.overwrite && !run.job.shelf) await removeShelf(run.job);
}

/** Format 1 had no notes of a shard's contents, so they are made from its item and its result. */
export async function noteOlderShards<Data extends ShardData, Result extends ItemResult>(
  run: Run,
  describe: (item: Item<Data>, result: Result) => [source: string, held: Held][],
): Promise<void> {
  const notes: Promise<void>[] = [];
  for (const rank of allRanks(run.job.plan))
    for (const [stored, record] of (await surveyTask(undefined, run, rank)).done) {
      const [item, result] = [stored as Item<Data>, record.result as Result];
      if (item.id === 'index' || !result.parts.includes(item.id)) continue;
      const skipped = new Set(result.sums.skipped.map(({ source }) => source));
      const damages = new Map(result.sums.damaged.map(({ source, cause }) => [source, cause]));
      const videos = describe(item, result).flatMap(([source, held]) =>
        skipped.has(source) ? [] : { ...held, damage: damages.get(source) },
      );
      const edition = { version: writtenVersion(item, result, run), videos };
      if (notes.push(new ShardContents(run, item.data.output).note(Number(item.id), edition)) === 256)
        await Promise.all(notes.splice(0));
    }
  await Promise.all(notes);
}

/** Those of an item's gone videos that have samples in its shard. */
export async function keptIn(
  { id, data }: Item<ShardData>,
  gone: readonly Video[],
  run: Run,
): Promise<{ source: string; output: string }[]> {
  if (gone.length === 0) return [];
  const contents = new ShardContents(run, data.output);
  const shards = await Promise.all([Number(id), data.from ?? []].flat().map((shard) => contents.find(shard)));
  const held = new Set(shards.flatMap((old) => old?.videos.flatMap((own) => (own.isEmpty ? [] : own.identity)) ?? []));
  const output = contents.labelOf(Number(id));
  const isUnnoted = run.job.records !== undefined;
  return gone
    .filter((video) => isUnnoted || video.data.kind === 'stream' || held.has(identityOf(video)))
    .map(({ source }) => ({ source, output }));
}
