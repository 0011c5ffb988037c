// The numbered shards of one job: builds each under a temporary name, publishes it, and knows which are done.
import { rmSync } from 'node:fs';
import { basename, dirname, isAbsolute } from 'node:path';
import { type ByteSink, openPlainFile } from '../../io/bytes/sink.js';
import { FILE_CONCURRENCY, mapLimited } from '../../io/concurrency.js';
import { countOf } from '../../io/counts.js';
import { ignoreMissing } from '../../io/errors.js';
import { locate, placeAt } from '../../io/locations/index.js';
import type { Claimant, ResultSlot } from '../../job/run/results.js';
import { recordsOf, shortHash } from '../../job/store/folder.js';
import { ResultRecords } from '../../job/store/result-records.js';
import type { Job, Run, Workspace } from '../../job/types.js';
import type { Batches } from '../batch/batch.js';
import { hasSidecars, readSizes } from '../inspect/index-files.js';
import { existingShards, movedTo, type Output, shardPlace, splitOutputOf } from './names.js';
import { SHARDS_PER_SPLIT, type Target, writeArchives, type WriteSettings } from './writer.js';
import { byFolder, meteredTarget, writeIndex, type WrittenShard } from './written.js';

const settled = (): Promise<void> => Promise.resolve();
const NOWHERE: ByteSink = { write: settled, commit: settled, abort: settled };
/** How many shards may be uploading to a bucket while the next is built. */
const UPLOADS_AT_ONCE = 4;

/** Where in the inputs a shard lies, so that a rerun can pass over it without reading them. */
export interface Bounds {
  /** The origins of its first sample, and of the next shard's. The last shard has no `to`. */
  from: number;
  to?: number;
  /** The command's counts before the input that holds `to`. The last shard has the final counts. */
  totals: unknown;
}

interface ShardWriting extends Omit<WriteSettings, 'open' | 'signal'> {
  /** The version of the inputs and settings. Without it, each shard is built, and its bytes show whether it is new. */
  version: string | undefined;
  onShard?: (shard: number) => void;
  boundsOf?: (from: number, to: number | undefined) => Bounds;
}

/** The version of a job's shards. It leaves out the plan's tasks, so that any plan for the same work finds them done. */
export function shardVersion({ plan }: Job, inputVersion: string): string {
  return shortHash(JSON.stringify([plan.settings, plan.seed, inputVersion]));
}

export class ShardStore {
  readonly output: Output;
  private readonly records: ResultRecords<Omit<WrittenShard, 'name'>, Bounds>;
  /** False if the shards go to a command. */
  private readonly canLook: boolean;

  constructor(
    private readonly run: Run,
    planned: Output,
  ) {
    const { plan } = run.job;
    this.output = isAbsolute(plan.output) ? movedTo(plan.output, planned) : planned;
    this.records = new ResultRecords(recordsOf(run.job));
    this.canLook = locate(this.output.name).isPlace();
  }

  /** The shard, if it is recorded and in place; with `version`, only if it was made from that. */
  async find(shard: number, version?: string): Promise<WrittenShard | undefined> {
    const { version: madeFrom, result, stored } = this.records.read(shard) ?? {};
    if (!result || madeFrom !== (version ?? madeFrom)) return undefined;
    const place = shardPlace(this.output, shard);
    const info = this.canLook ? await place.info().catch(ignoreMissing) : undefined;
    const isThere = info?.size === result.bytes && info.version === (stored ?? info.version);
    const split = splitOutputOf(this.output, shard)?.split;
    return isThere || !this.canLook ? { name: place.label, ...result, ...(split && { split }) } : undefined;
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
    return new Map(entries.filter((entry): entry is [number, Bounds] => entry[1] !== undefined));
  }

  /** Whether the index files were asked for, and are not there. */
  async lacksIndex(index: boolean | undefined): Promise<boolean> {
    if (!index) return false;
    const numbers = this.output.splits ? await existingShards(this.output) : [0];
    const folders = new Set(numbers.map((shard) => dirname(shardPlace(this.output, shard).name)));
    return (await Promise.all([...folders].map(hasSidecars))).includes(false);
  }

  async slots(): Promise<ResultSlot[]> {
    const { records, output } = this;
    const ids = records.ids();
    const { isBucket } = locate(output.name);
    const stored = new Map(isBucket ? ids.map((shard) => [shard, records.read(shard)?.stored]) : []);
    const existing = new Set(await existingShards(output));
    return mapLimited([...new Set([...existing, ...ids])], FILE_CONCURRENCY, async (shard) => {
      const place = shardPlace(output, shard);
      const ours = stored.get(shard);
      // A job folder outlives a prefix that is emptied and used again. Another task may be writing, so look twice.
      const isReplaced =
        ours !== undefined &&
        existing.has(shard) &&
        (await place.info())?.version !== ours &&
        records.read(shard)?.stored === ours;
      if (!isReplaced) return records.slot(shard, place);
      const takeOver = (): void => records.write(shard, { isForeign: true });
      return { place, conflict: () => 'it has been replaced since this job wrote it', takeOver };
    });
  }

  /** Builds and publishes the shards, but for those of this version that are there. */
  async write(samples: Batches, workspace: Workspace, writing: ShardWriting): Promise<void> {
    const { version, isForIndex } = writing;
    const uploads: Promise<void>[] = [];
    const open = async (shard: number, from: number): Promise<Target> => {
      writing.onShard?.(shard);
      if (version !== undefined && (await this.keeps([shard], version))) return { sink: NOWHERE, done: settled };
      const built = `${workspace.scratch}-${shard}`;
      const place = shardPlace(this.output, shard);
      const wants = { md5: isForIndex, crc: version === undefined };
      return meteredTarget(place, await openPlainFile(built), wants, async (result, crc, to) => {
        const notes = writing.boundsOf?.(from, to);
        const record = { version: version ?? `${result.bytes}:${crc}:${result.md5}`, result, notes };
        if (version === undefined && (await this.keeps([shard], record.version))) return rmSync(built);
        uploads.push(this.records.publish(shard, place, built, record, workspace));
        uploads.at(-1)!.catch(() => undefined); // thrown when it is waited for
        if (!place.isBucket || uploads.length > UPLOADS_AT_ONCE) await uploads.shift();
      });
    };
    await writeArchives(samples, { ...writing, open, signal: this.run.signal }).finally(() =>
      Promise.allSettled(uploads),
    );
    await Promise.all(uploads);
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
    for (const shard of this.records.ids()) if (!written.has(shard)) await this.discard(shard, workspace);
    await (index ? writeIndex(shards, this.run, workspace) : this.warnOfStaleIndex(shards));
    return shards;
  }

  /** The shard no longer counts as done. */
  forget(shard: number): void {
    if (this.records.read(shard)) this.records.forget(shard);
  }

  /** Warns when a run fails after it began `count` shards: an earlier run's later shards may repeat their samples. */
  warnOfOlder(count: number, version: string | undefined): void {
    const older = this.records.ids().filter((shard) => {
      const record = shard >= count - 1 ? this.records.read(shard) : undefined;
      return record?.result !== undefined && record.version !== version;
    });
    if (count > 1 && older.length > 0)
      this.run.onNotice?.(
        `warning: the output still has ${countOf(older.length, 'shards')} of an earlier run; use none of it until this command succeeds`,
      );
  }

  /** A shard from an earlier, longer run would double samples in the data set. We remove our own, and warn of others. */
  async discard(shard: number, claimant: Claimant): Promise<void> {
    const record = this.records.read(shard);
    const place = shardPlace(this.output, shard);
    if (!record) return;
    if (this.canLook && !record.isForeign) {
      claimant.assertClaim();
      this.run.onNotice?.(`removing ${place.label}, which an earlier run of this job wrote and this one does not`);
      await placeAt(place.name).remove();
      claimant.assertClaim();
      this.records.remove(shard);
    } else if ((await place.exists()) ?? true) {
      const shown = this.canLook ? place.label : `what "${place.label}" stored`;
      this.run.onNotice?.(`warning: ${shown} is left from before and is no part of this output; remove it`);
    }
  }

  async discardFrom(count: number, claimant: Claimant): Promise<void> {
    for (const shard of this.records.ids()) if (shard >= count) await this.discard(shard, claimant);
  }

  private async warnOfStaleIndex(shards: readonly WrittenShard[]): Promise<void> {
    for (const [folder, own] of this.canLook ? byFolder(shards) : []) {
      const sizes = await readSizes(folder);
      const stale = own.find(({ name, samples }) => (sizes?.[basename(name)] ?? samples) !== samples);
      if (stale)
        this.run.onNotice?.(`warning: the index files beside ${stale.name} are out of date; run "shardmill index"`);
    }
  }
}
