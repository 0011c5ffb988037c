// The numbered shards of one job: builds each under a temporary name, publishes it, and knows which are done.
import { realpathSync, rmSync } from 'node:fs';
import { basename, dirname, isAbsolute } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { compressFor } from '../../io/compress.js';
import { statIfExists } from '../../io/files.js';
import type { Found } from '../../io/locations/location.js';
import { type ByteSink, openPlainFile } from '../../io/sink.js';
import { shortHash } from '../../job/folder.js';
import { readLaunch } from '../../job/launch.js';
import { ResultRecords } from '../../job/result-records.js';
import type { ResultSlot } from '../../job/results.js';
import type { Job, Run, Workspace } from '../../job/types.js';
import { hasSidecars, readSizes } from '../sidecars.js';
import type { Target } from '../writer.js';
import { existingShards, type Output, shardPlace } from './names.js';
import { metered, writeIndex, type WrittenShard } from './written.js';

const settled = (): Promise<void> => Promise.resolve();
const NOWHERE: ByteSink = { write: settled, commit: settled, abort: settled };

/** What the version of a job's shards is made from, so that any plan for the same work finds them done. */
export function shardVersion({ plan }: Job, inputVersion: string): string {
  return shortHash(JSON.stringify([plan.settings, plan.seed, inputVersion]));
}

/**
 * For an output below an input folder: tells the shards that this same command wrote earlier from its inputs. Under
 * any other command they are inputs, which must not be overwritten.
 */
export function ownShardFilter(jobFolder: string, output: Output, inputs: unknown): (found: Found) => boolean {
  if (!isDeepStrictEqual(readLaunch(jobFolder).inputs, JSON.parse(JSON.stringify(inputs)))) return () => false;
  const records = new ResultRecords(jobFolder);
  const own = existingShards(output).filter((shard) => !(records.read(shard) ?? { isForeign: true }).isForeign);
  const places = new Map(own.map((shard) => shardPlace(output, shard).name).map((path) => [basename(path), path]));
  return ({ location: { path = '' }, treePath }) => {
    const place = treePath === '' ? undefined : places.get(basename(path));
    return place !== undefined && realpathSync(dirname(path)) === realpathSync(dirname(place));
  };
}

export class ShardStore {
  readonly output: Output;
  private readonly records: ResultRecords<Omit<WrittenShard, 'name'>>;

  constructor(
    private readonly run: Run,
    planned: Output,
  ) {
    const { folder, plan } = run.job;
    // A job folder may have been moved together with its shards.
    this.output = isAbsolute(plan.output) ? { ...planned, name: plan.output, label: plan.output } : planned;
    this.records = new ResultRecords(folder);
  }

  /** The shard, if it is recorded and in place; with `version`, only if it was made from that. */
  find(shard: number, version?: string): WrittenShard | undefined {
    const result = this.records.find(shard, version);
    const { path, label } = shardPlace(this.output, shard);
    return result && (path === undefined || statIfExists(path)?.size === result.bytes)
      ? { name: label, ...result }
      : undefined;
  }

  /** Whether an earlier run's shards can stand. */
  keeps(shards: readonly number[], version?: string): boolean {
    if (!shards.every((shard) => this.find(shard, version))) return false;
    if (shards.length > 0 && !isAbsolute(this.output.name)) this.run.onUnchecked?.(this.output.label);
    return true;
  }

  /** Whether the index files were asked for, and are not there. */
  lacksIndex(index: boolean | undefined): boolean {
    return index === true && !hasSidecars(dirname(this.output.name));
  }

  slots(): ResultSlot[] {
    const shards = new Set([...existingShards(this.output), ...this.records.ids()]);
    return [...shards].map((shard) => this.records.slot(shard, shardPlace(this.output, shard)));
  }

  /**
   * Builds a shard, unless one of this `version` is there. Without a version, the inputs cannot be told from an earlier
   * run's, and the shard's own bytes decide whether it must be published again.
   */
  async open(shard: number, workspace: Workspace, version: string | undefined, md5?: boolean): Promise<Target> {
    if (version !== undefined && this.keeps([shard], version)) return { sink: NOWHERE, done: settled };
    const built = `${workspace.scratch}-${shard}`;
    const place = shardPlace(this.output, shard);
    const meter = metered(await openPlainFile(built), { md5, crc: version === undefined });
    const done = async (samples: number): Promise<void> => {
      const { crc, ...sums } = meter.reading();
      const record = { version: version ?? `${sums.bytes}:${crc}:${sums.md5}`, result: { samples, ...sums } };
      if (this.keeps([shard], record.version)) rmSync(built);
      else await this.records.publish(shard, place, built, record, workspace);
    };
    return { sink: compressFor(place, meter.sink), done };
  }

  /** The last step of a sharded output. It checks the record of every shard. */
  finish(count: number, version: string | undefined, index: boolean | undefined, workspace: Workspace): WrittenShard[] {
    if (count === 0) throw new Error('there are no samples, so no shard was written');
    const shards = Array.from({ length: count }, (_, shard) => {
      const found = this.find(shard, version);
      if (!found) throw new Error(`shard ${shard} is missing or was changed`);
      return found;
    });
    workspace.assertClaim();
    this.discardFrom(count);
    if (index) writeIndex(shards);
    else this.warnOfStaleIndex(shards);
    return shards;
  }

  /** The shard no longer counts as done. */
  forget(shard: number): void {
    if (this.records.read(shard)) this.records.forget(shard);
  }

  /** For a run that ends early: what lies beyond the `count` shards that it has begun may overlap with them. */
  warnOfOlder(count: number, version: string | undefined): void {
    const older = this.records
      .ids()
      .filter((shard) => shard >= count - 1 && this.find(shard) && !(version && this.find(shard, version)));
    if (count > 1 && older.length > 0)
      this.run.onNotice?.(
        `warning: ${older.length} shards are still those of an earlier run; use none until this command succeeds`,
      );
  }

  /** A shard from an earlier, longer run would double samples in the data set. Ours is removed; another is named. */
  discard(shard: number): void {
    const record = this.records.read(shard);
    const place = shardPlace(this.output, shard);
    if (!record) return;
    if (place.path !== undefined && !record.isForeign) {
      this.run.onNotice?.(`removing ${place.path}, which an earlier run of this job wrote and this one does not`);
      rmSync(place.path, { force: true });
      this.records.remove(shard);
    } else if (place.exists() ?? true) {
      const shown = place.path ?? `what "${place.label}" stored`;
      this.run.onNotice?.(`warning: ${shown} is left from before and is no part of this output; remove it`);
    }
  }

  discardFrom(count: number): void {
    for (const shard of this.records.ids()) if (shard >= count) this.discard(shard);
  }

  private warnOfStaleIndex(shards: readonly WrittenShard[]): void {
    const sizes = isAbsolute(this.output.name) ? readSizes(dirname(this.output.name)) : undefined;
    const stale = shards.find(({ name, samples }) => (sizes?.[basename(name)] ?? samples) !== samples);
    if (stale)
      this.run.onNotice?.(`warning: the index files beside ${stale.name} are out of date; run "shardmill index"`);
  }
}
