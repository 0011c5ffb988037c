// What a new plan needs to know of the one before it: where each group of videos is, and which have samples there.
import { listSome, RefusedError } from '../../io/errors.js';
import { openJob } from '../../job/store/open.js';
import { readPhase } from '../../job/store/plan.js';
import type { Item, Job, Run } from '../../job/types.js';
import type { Output } from '../../tar/output/names.js';
import { cuttingOf } from '../shots/view.js';
import { type OldShard, ShardContents } from './contents.js';

/** What the items of all kinds of shards have. */
export interface ShardData {
  output: Output;
  /** The shard whose videos this one takes over. That is removed once this one is published. */
  from?: number;
  /** The job's classes, by number. Only its first item has them. */
  classes?: string[];
}

const SHARDS_CACHED = 256;

export const refuseLoss = (sources: readonly string[], reason: string, advice = 'Bring them back'): RefusedError =>
  new RefusedError(
    `these videos are gone, and their samples cannot stay, since ${reason}:${listSome(sources)}\n` +
      `${advice}, choose another output, or use --overwrite to make everything anew without them.`,
  );

/** For a new video with a gone one's file name, size and time. Those may agree by chance, so neither is given up. */
export const refuseMoved = (gone: string, now: string): RefusedError =>
  new RefusedError(
    `${gone} seems to have moved to ${now}, so its samples would be there twice.\n` +
      'Move it back, or use --overwrite to make everything anew from the videos that are there now. ' +
      'If it is another video, give it another file name.',
  );

export const refuseUncopyable = (sources: readonly string[], { label }: OldShard): RefusedError =>
  refuseLoss(sources, `${label} must be written again and cannot be copied from`);

export class EarlierPlan<Data extends ShardData> {
  /** In the order of their shards. */
  readonly items: Item<Data>[];
  private readonly sources: Map<number, number | undefined>;
  private readonly contents: ShardContents;
  private readonly found = new Map<number, Promise<{ old?: OldShard; identities: Set<string> }>>();

  constructor(readonly job: Job) {
    this.items = readPhase<Data>(job, 0).sort((a, b) => Number(a.id) - Number(b.id));
    this.sources = new Map(this.items.map(({ id, data }) => [Number(id), data.from]));
    const run: Run = { job, tuning: {}, cache: {} };
    this.contents = new ShardContents(run, this.items[0].data.output);
  }

  /** The shard that an item's videos are in. That is not its own if they were to move there, and have not yet. */
  async homeOf({ id, data: { from } }: Item<Data>): Promise<number> {
    const source = from === undefined ? undefined : await this.look(from);
    if (!source?.old) return Number(id);
    const { identities } = await this.look(Number(id));
    return [...source.identities].some((identity) => identities.has(identity)) ? Number(id) : from!;
  }

  /** Whether the item's shard is there and recorded. */
  async hasShard({ id }: Item<Data>): Promise<boolean> {
    return (await this.contents.store.find(Number(id))) !== undefined;
  }

  /** Whether a video of the item has samples. A folder in an older format has no notes until it is converted. */
  async holds(item: Item<Data>, identity: string): Promise<boolean> {
    if (this.job.records) return this.hasShard(item);
    for (const shard of [item.data.from ?? [], Number(item.id)].flat())
      if ((await this.look(shard)).identities.has(identity)) return true;
    return false;
  }

  /** The version that a video's samples were made from, as `versionLetters` gives it. Undefined if it has none. */
  async heldVersion({ id, data: { from } }: Item<Data>, identity: string): Promise<string | undefined> {
    for (const shard of [Number(id), from ?? []].flat()) {
      const held = (await this.look(shard)).old?.videos.findLast((own) => own.identity === identity);
      if (held && !held.isEmpty) return held.version;
    }
    return undefined;
  }

  /** Refuses to plan an item whose gone videos would lose their samples. */
  async assertCanKeep(home: number, gone: readonly string[], isChanged: boolean): Promise<void> {
    const old = gone.length > 0 ? (await this.look(home)).old : undefined;
    if (old && old.name === undefined && (isChanged || this.contents.canRead)) throw refuseUncopyable(gone, old);
  }

  /** An item keeps its `from` while that number is free, so that tasks that start later come to the same plan. */
  lastingFrom(shard: number, count: number): number | undefined {
    const from = this.sources.get(shard);
    return from !== undefined && from >= count ? from : undefined;
  }

  private look(shard: number): Promise<{ old?: OldShard; identities: Set<string> }> {
    if (!this.found.has(shard)) {
      if (this.found.size === SHARDS_CACHED) this.found.delete(this.found.keys().next().value!);
      const looking = this.contents.find(shard).then((old) => ({
        old,
        identities: new Set(old?.videos.flatMap(({ identity, isEmpty }) => (isEmpty ? [] : identity))),
      }));
      this.found.set(shard, looking);
    }
    return this.found.get(shard)!;
  }
}

/** Reads from the plan of the job in `folder`, if that is of this kind. It is for what outlasts --overwrite. */
export function fromStoredPlan<Data extends ShardData, T>(
  folder: string | undefined,
  kind: string,
  read: (items: Item<Data>[], job: Job) => T,
): T | undefined {
  while (folder !== undefined) {
    const job = cuttingOf(openJob(folder));
    try {
      return job?.plan.kind === kind ? read(readPhase<Data>(job, 0), job) : undefined;
    } catch {
      // Another --task may have stored its plan meanwhile. A damaged one is reported when it is built on.
      if (openJob(folder)?.plan.generation === job?.plan.generation) break;
    }
  }
  return undefined;
}

export const storedClassesOf = (items: readonly Item<ShardData>[]): string[] | undefined =>
  items.find(({ data }) => data.classes)?.data.classes;

/**
 * Has `plan` build on the job in `folder`, if that is of this kind and is to be kept. Another --task may store its
 * plan meanwhile, and remove the files that this was reading.
 */
export async function withEarlierPlan<Data extends ShardData, T>(
  { folder, kind, overwrite }: { folder: string; kind: string; overwrite?: boolean },
  plan: (earlier: EarlierPlan<Data> | undefined) => Promise<T>,
): Promise<T> {
  for (;;) {
    const job = overwrite ? undefined : cuttingOf(openJob(folder));
    const isCurrent = (): boolean => overwrite || openJob(folder)?.plan.generation === job?.plan.generation;
    try {
      const planned = await plan(job?.plan.kind === kind ? new EarlierPlan<Data>(job) : undefined);
      if (isCurrent()) return planned;
    } catch (error) {
      if (isCurrent()) throw error;
    }
  }
}
