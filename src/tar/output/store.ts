// The numbered shards of one job: publishes each once it is built, and knows which are done.
import { rmSync, statSync } from 'node:fs';
import { dirname, isAbsolute } from 'node:path';
import { FILE_CONCURRENCY, forEachLimited, mapLimited } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { ignoreMissing, listSome } from '../../io/errors.js';
import { fileVersion } from '../../io/fs/files.js';
import { locate, placeAt } from '../../io/locations/index.js';
import type { LocationInfo } from '../../io/locations/location.js';
import { type Claimant, NOT_OURS, type ResultSlot } from '../../job/run/results.js';
import { recordsOf, shortHash } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job, Run, Workspace } from '../../job/types.js';
import type { Batches } from '../batch/batch.js';
import { CARD, hasSidecars } from '../inspect/index-files.js';
import { Backlog } from './backlog.js';
import { buildShards, type BuiltShard, type Measures, type ShardBuilder, type ShardOrder } from './build.js';
import { existingShards, movedTo, onShelf, type Output, shardPlace, splitOutputOf } from './names.js';
import { bearsStamp, type Stamp } from './ownership.js';
import { dropStaleIndexes } from './stale-index.js';
import { sentByThread } from './upload.js';
import { SHARDS_PER_SPLIT, type WriteSettings } from './writer.js';
import { folderOfSplits, type MeasuredShard, withoutFeatures, writeIndex, type WrittenShard } from './written.js';

const REPLACED = 'it has been replaced since this job wrote it';

/** Where in the inputs a shard lies, so that a rerun can pass over it without reading them. */
export interface Bounds {
  /** The origins of its first sample, and of the next shard's. The last shard has no `to`. */
  from: number;
  to?: number;
  /** The command's counts before the input that holds `to`. The last shard has the final counts. */
  totals: unknown;
}

interface Notes extends Partial<Bounds> {
  /** The file that the record is for. */
  stamp?: Stamp;
  /** During an upload: the file that it replaces, which a kill may leave in place. */
  earlier?: Stamp;
  /** The user has asked for it to be made again, or to go. */
  isGivenUp?: true;
}

type ShardRecord = NonNullable<ReturnType<ResultRecords<Measures, Notes>['read']>>;

function stampOf({ notes, result, stored }: ShardRecord = {}): Stamp | undefined {
  const stamp = notes?.stamp ?? (result && { bytes: result.bytes, md5: result.md5 });
  return stamp && { ...stamp, version: stored ?? stamp.version };
}

interface ShardWriting extends Omit<WriteSettings, 'open' | 'signal'> {
  /** The version of the inputs and settings. Without it, each shard is built, and its bytes show whether it is new. */
  version: string | undefined;
  onShard?: (shard: number) => void;
  boundsOf?: (from: number, to: number | undefined) => Bounds;
}

const inTheWay = (label: string, conflict: string): Error =>
  new Error(`${label} is in the way, and ${conflict}; remove it, or use --overwrite`);

/** The version of a job's shards. It leaves out the plan's tasks, so that any plan for the same work finds them done. */
export function shardVersion({ plan }: Job, inputVersion: string): string {
  return shortHash(JSON.stringify([plan.settings, plan.seed, inputVersion]));
}

export class ShardStore {
  /** The job's output, wherever it has moved. `output` is where these shards go, which may be a shelf. */
  readonly planned: Output;
  readonly output: Output;
  private readonly records: ResultRecords<Measures, Notes>;
  /** False if the shards go to a command. */
  private readonly canLook: boolean;
  /** The shards that this run has built and put in place. */
  private readonly accepted = new Set<number>();
  /** The last shard that was handed to a command. */
  private sending: Promise<void> = Promise.resolve();

  constructor(
    private readonly run: Run,
    planned: Output,
  ) {
    const { plan, shelf } = run.job;
    this.planned = isAbsolute(plan.output) ? movedTo(plan.output, planned) : planned;
    this.output = shelf ? onShelf(shelf.pattern, planned) : this.planned;
    this.records = new ResultRecords(shelf?.records ?? recordsOf(run.job));
    this.canLook = locate(this.output.name).isPlace();
  }

  /** The shard, if it is recorded and in place; with `version`, only if it was made from that. */
  async find(shard: number, version?: string): Promise<MeasuredShard | undefined> {
    const record = this.records.read(shard);
    const { version: madeFrom, result } = record ?? {};
    if (!result || madeFrom !== (version ?? madeFrom)) return undefined;
    const place = shardPlace(this.output, shard);
    const info = await this.infoOf(shard);
    const isThere =
      (info !== undefined && (await bearsStamp(place, info, stampOf(record)!))) ||
      (await this.run.job.shelf?.holds(shard, madeFrom));
    const split = splitOutputOf(this.output, shard)?.split;
    return isThere || !this.canLook ? { name: place.label, ...result, ...(split && { split }) } : undefined;
  }

  /** The numbers of the shards that have a record. */
  recorded(): number[] {
    return this.records.ids();
  }

  /** The numbers of the shards that `finish` gave. */
  numbersOf(shards: readonly WrittenShard[]): number[] {
    const next = new Map(this.output.splits?.map(({ split }, i) => [split, i * SHARDS_PER_SPLIT]));
    return shards.map(({ split = '' }) => next.set(split, (next.get(split) ?? 0) + 1).get(split)! - 1);
  }

  /** Whether all these shards of an earlier run can be kept. */
  async keeps(shards: readonly number[], version?: string): Promise<boolean> {
    if ((await mapLimited(shards, FILE_CONCURRENCY, (shard) => this.find(shard, version))).includes(undefined))
      return false;
    if (shards.length > 0 && !this.canLook) this.run.onUnchecked?.(this.output.label);
    return true;
  }

  /** The numbers of the shards of this version that can be kept, in order. */
  async findAll(version: string): Promise<number[]> {
    const shards = this.records.ids().sort((a, b) => a - b);
    const stand = await mapLimited(shards, FILE_CONCURRENCY, (shard) => this.keeps([shard], version));
    return shards.filter((_, i) => stand[i]);
  }

  /** The bounds of the shards that `findAll` gives, as far as they were recorded. */
  async findBounded(version: string): Promise<Map<number, Bounds>> {
    const entries = (await this.findAll(version)).map((shard) => [shard, this.records.read(shard)?.notes] as const);
    return new Map(entries.filter((entry): entry is [number, Bounds] => entry[1]?.from !== undefined));
  }

  /** Whether the index files were asked for, and are not there. */
  async lacksIndex(index: boolean | undefined): Promise<boolean> {
    if (!index) return false;
    const numbers = this.output.splits ? await existingShards(this.output) : [0];
    const folders = new Set(numbers.map((shard) => dirname(shardPlace(this.output, shard).name)));
    const parent = folderOfSplits(this.output.splits ?? []);
    if (parent !== undefined && !(await hasSidecars(parent, [CARD]))) return true;
    return (await Promise.all([...folders].map((folder) => hasSidecars(folder)))).includes(false);
  }

  async slots(): Promise<ResultSlot[]> {
    const { records, output } = this;
    const existing = new Set(await existingShards(output));
    return mapLimited([...new Set([...existing, ...records.ids()])], FILE_CONCURRENCY, async (shard) => {
      const place = shardPlace(output, shard);
      const { info, conflict } = existing.has(shard) ? await this.examine(shard) : {};
      if (conflict === undefined) return { place, conflict: () => undefined, takeOver: () => this.forget(shard) };
      // --overwrite gives leave to replace this file, and not whatever has its name later.
      const stamp = info && { bytes: info.size, version: info.version };
      const takeOver = (): void => records.write(shard, { isForeign: true, notes: { stamp } });
      return { place, conflict: () => conflict, takeOver };
    });
  }

  /** What `buildShards` needs, on whichever thread it runs. */
  order({ scratch }: Workspace, { limits, version, isForIndex, labels }: ShardWriting): ShardOrder {
    const needsCrc = this.canLook || version === undefined;
    return { output: this.output, scratch, limits, isForIndex, labels, needsCrc };
  }

  /** Publishes and records a shard. Without a version, one with the same bytes that is in place stays. */
  accept(built: BuiltShard, version: string | undefined, workspace: Workspace, notes?: Bounds): Promise<void> {
    const { shard, path, result, crc } = built;
    const record = { version: version ?? `${result.bytes}:${crc}:${result.md5}`, result, notes };
    const publish = async (): Promise<void> => {
      if (version === undefined && (await this.keeps([shard], record.version))) rmSync(path);
      else await this.publish(shard, path, record, crc, workspace);
      this.accepted.add(shard);
    };
    if (this.canLook) return publish();
    return (this.sending = this.sending.then(publish, publish));
  }

  /** Builds and publishes the shards, but for those of this version that are there. */
  async write(samples: Batches | ShardBuilder, workspace: Workspace, writing: ShardWriting): Promise<void> {
    const { version, onShard, boundsOf, onSamples } = writing;
    const backlog = new Backlog(locate(this.output.name));
    const isKept = (shard: number): Promise<boolean> | boolean => {
      onShard?.(shard);
      return version !== undefined && this.keeps([shard], version);
    };
    const onBuilt = (built: BuiltShard): Promise<void> =>
      backlog.add(this.accept(built, version, workspace, boundsOf?.(built.from, built.to)), built.result.bytes);
    const { signal } = this.run;
    const build: ShardBuilder = typeof samples === 'function' ? samples : (...how) => buildShards(samples, ...how);
    await backlog.after(build(this.order(workspace, writing), { isKept, onBuilt, onSamples, signal }));
  }

  /**
   * Has `build` make `count` shards, `lanes` at a time, and publishes each when it is built.
   * After an error it starts no more, and throws that of the first shard.
   */
  async buildAll(
    count: number,
    lanes: number,
    workspace: Workspace,
    build: (shard: number) => Promise<BuiltShard[]>,
  ): Promise<void> {
    const backlog = new Backlog(locate(this.output.name));
    const errors: unknown[] = [];
    let before: Promise<unknown> = Promise.resolve();
    const make = async (shard: number, turn: Promise<unknown>): Promise<void> => {
      const all = await build(shard);
      if (!this.canLook) await turn; // commands get the shards in order
      for (const built of all) await backlog.add(this.accept(built, undefined, workspace), built.result.bytes);
    };
    const building = forEachLimited([...Array(count).keys()], lanes, (shard) => {
      const made = make(shard, before);
      before = Promise.all([before, made]).then(() => undefined);
      before.catch((error: unknown) => error);
      return made.catch((error: unknown) => Promise.reject((errors[shard] = error)));
    });
    await backlog.after(building.catch(() => Promise.reject(errors.find(Boolean))));
  }

  /** The last step of a sharded output. It checks the record of every shard. */
  async finish(
    numbers: readonly number[],
    version: string | undefined,
    index: boolean | undefined,
    workspace: Workspace,
  ): Promise<WrittenShard[]> {
    if (numbers.length === 0) throw new Error('there are no samples, so no shard was written');
    const existing = new Set(await existingShards(this.output));
    const shards = await mapLimited(numbers, FILE_CONCURRENCY, async (shard) => {
      const found = (existing.has(shard) || !this.canLook) && (await this.find(shard, version));
      if (!found) throw new Error(`${shardPlace(this.output, shard).label} is missing or was changed`);
      return found;
    });
    const written = new Set(numbers);
    this.failOnLeftovers(this.records.ids().filter((shard) => !written.has(shard)));
    const indexed = new Set(index ? shards.map(({ name }) => dirname(name)) : []);
    for (const shard of new Set([...this.records.ids(), ...existing])) {
      if (written.has(shard)) continue;
      const { name, label } = shardPlace(this.output, shard);
      if (!this.records.read(shard)) throw inTheWay(label, NOT_OURS);
      await this.discard(shard, workspace, indexed.has(dirname(name)));
    }
    if (index) await writeIndex(shards, this.run, workspace);
    return shards.map(withoutFeatures);
  }

  /** The shard no longer counts as done. */
  forget(shard: number): void {
    const record = this.records.read(shard);
    if (!record) return;
    const notes: Notes = { stamp: stampOf(record), earlier: record.notes?.earlier, isGivenUp: true };
    this.records.write(shard, { isForeign: record.isForeign, notes });
  }

  /** Warns when a run fails after it began `count` shards: those that an earlier run left may repeat their samples. */
  warnOfOlder(count: number, version: string | undefined): void {
    const older = this.records.ids().filter((shard) => {
      const record = this.accepted.has(shard) ? undefined : this.records.read(shard);
      return record?.result !== undefined && record.version !== version;
    });
    if (count > 1 && older.length > 0)
      this.run.onNotice?.(
        `warning: the output still has ${countOf(older.length, 'shards')} of an earlier run; use none of it until this command succeeds`,
      );
  }

  /** Removes a shard of an earlier run, which would double samples. It throws if another file has taken its place. */
  async discard(shard: number, claimant: Claimant, isIndexedLater = this.hasIndex): Promise<void> {
    const record = this.records.read(shard);
    const { name, label } = shardPlace(this.output, shard);
    if (!record) return;
    if (!this.canLook) {
      this.run.onNotice?.(
        `warning: what "${label}" stored is left from before and is no part of this output; remove it`,
      );
      claimant.assertClaim();
      if (record.notes?.isGivenUp) this.records.remove(shard);
      return;
    }
    const { info, conflict } = await this.examine(shard);
    if (conflict) throw inTheWay(label, conflict);
    if (info && record.isForeign && !stampOf(record)) throw inTheWay(label, NOT_OURS);
    claimant.assertClaim();
    await this.dropIndexes(shard, isIndexedLater, claimant);
    const cause = record.isForeign
      ? 'matches the output and is no part of it'
      : 'an earlier run of this job wrote and this one does not';
    if (info) this.run.onNotice?.(`removing ${label}, which ${cause}`);
    claimant.assertClaim();
    await placeAt(name).remove();
    claimant.assertClaim();
    this.records.remove(shard);
  }

  async discardFrom(count: number, claimant: Claimant): Promise<void> {
    const later = this.records.ids().filter((shard) => shard >= count);
    this.failOnLeftovers(later);
    for (const shard of later) await this.discard(shard, claimant);
  }

  /** What a command has stored can be neither seen nor removed from here, so only the user can say that it is gone. */
  private failOnLeftovers(shards: readonly number[]): void {
    const left = this.canLook ? [] : shards.filter((shard) => !this.records.read(shard)?.notes?.isGivenUp);
    const labels = left.sort((a, b) => a - b).map((shard) => shardPlace(this.output, shard).label);
    if (labels.length > 0)
      throw new Error(
        `an earlier run stored shards that are no part of this output, and may repeat its samples:${listSome(labels)}
` + 'Remove what these commands stored, and then use --overwrite.',
      );
  }

  private get hasIndex(): boolean {
    return (this.run.job.plan.settings as { index?: boolean }).index ?? false;
  }

  private async infoOf(shard: number): Promise<LocationInfo | undefined> {
    return this.canLook ? shardPlace(this.output, shard).info().catch(ignoreMissing) : undefined;
  }

  /** What is at a shard's place, and either its stamp or why it is not the job's to replace. */
  private async examine(shard: number): Promise<{ info?: LocationInfo; stamp?: Stamp; conflict?: string }> {
    const place = shardPlace(this.output, shard);
    // A shard is recorded before it appears, so the record is read second: another task may be writing.
    const info = await this.infoOf(shard);
    const record = this.records.read(shard);
    if (!record) return { info, conflict: info || (await place.exists()) ? NOT_OURS : undefined };
    const stamps = [stampOf(record), record.notes?.earlier].filter((stamp) => stamp !== undefined);
    // An empty file, as a power cut leaves one, holds nothing to lose.
    // A release kept nothing of a shard that it was about to replace.
    if (!info?.size || (stamps.length === 0 && this.run.job.plan.firstFormat === 1))
      return { info, stamp: info && { bytes: info.size, version: info.version } };
    for (const stamp of stamps)
      if (await bearsStamp(place, info, stamp).catch(ignoreMissing))
        return { info, stamp: { ...stamp, version: info.version } };
    if ((await this.infoOf(shard))?.version !== info.version) return this.examine(shard);
    return { info, conflict: record.isForeign || stamps.length === 0 ? NOT_OURS : REPLACED };
  }

  private dropIndexes(shard: number, isIndexedLater: boolean, claimant: Claimant): Promise<void> {
    const { output, run } = this;
    return dropStaleIndexes(splitOutputOf(output, shard) ?? output, shardPlace(output, shard).name, isIndexedLater, {
      onNotice: run.onNotice,
      claimant,
    });
  }

  private async publish(
    shard: number,
    built: string,
    record: ShardRecord & { result: Measures },
    crc: number,
    workspace: Workspace,
  ): Promise<void> {
    const place = shardPlace(this.output, shard);
    if (!this.canLook) return this.records.publish(shard, place, built, record, workspace);
    const before = this.records.read(shard);
    // With no record, publishing itself refuses a file that has appeared.
    const { stamp: earlier, conflict } = before ? await this.examine(shard) : {};
    if (conflict) throw inTheWay(place.label, conflict);
    const { bytes } = record.result;
    const last = earlier ?? stampOf(before);
    workspace.assertClaim();
    if (last?.crc !== crc || last.bytes !== bytes) await this.dropIndexes(shard, this.hasIndex, workspace);
    const stamp = { bytes, crc, version: place.canRename ? fileVersion(statSync(built)) : undefined };
    const notes = { ...record.notes, stamp };
    const destination = sentByThread(place, bytes, workspace);
    await this.records.publish(shard, destination, built, { ...record, notes }, workspace, { stamp, earlier });
  }
}
