// The numbered shards of one job: builds each under a temporary name, publishes it, and knows which are done.
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { basename, dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { chunksOf, untilAborted } from '../../io/chunks.js';
import { isCommand } from '../../io/command.js';
import { compressFor } from '../../io/compress.js';
import type { Control } from '../../io/control.js';
import { describeError, ifExists, listSome, RefusedError } from '../../io/errors.js';
import { flushToDisk, rename } from '../../io/files.js';
import { type ByteSink, openPlainFile, openSink } from '../../io/sink.js';
import { openSource } from '../../io/source.js';
import { Parts } from '../../job/parts.js';
import { readSizes } from '../../tar/sidecars.js';
import type { Target } from '../../tar/writer.js';
import { existingShards, fillPattern, type Output, shardName } from './output.js';

export interface WrittenShard {
  /** A path, or a command less its credentials. */
  name: string;
  samples: number;
  /** As stored, after any compression. */
  bytes: number;
  /** Only with an index. */
  md5?: string;
}

export interface StoreSettings extends Control {
  fsync?: boolean;
  wantsMd5?: boolean;
}

const UPLOAD_TRIES = 4;
const FIRST_PAUSE_MS = 500;
const settled = (): Promise<void> => Promise.resolve();
const NOWHERE: ByteSink = { write: settled, commit: settled, abort: settled };

/** Measures the bytes that pass through it. */
export function metered(
  inner: ByteSink,
  wants: { md5?: boolean; crc?: boolean },
): { sink: ByteSink; reading(): { bytes: number; crc: number; md5?: string } } {
  const hash = wants.md5 ? createHash('md5') : undefined;
  let [bytes, crc] = [0, 0];
  const write = (chunk: Buffer): Promise<void> => {
    const written = inner.write(chunk);
    bytes += chunk.length;
    hash?.update(chunk);
    if (wants.crc) crc = crc32(chunk, crc);
    return written;
  };
  return { sink: { ...inner, write }, reading: () => ({ bytes, crc, md5: hash?.digest('hex') }) };
}

export class ShardStore {
  private readonly parts: Parts<Omit<WrittenShard, 'name'>>;

  constructor(
    jobFolder: string,
    private readonly output: Output,
    private readonly settings: StoreSettings = {},
  ) {
    this.parts = new Parts(jobFolder);
  }

  /** The shard, if it is recorded and in place; with `stamp`, only if it was made from that. */
  find(shard: number, stamp?: string): WrittenShard | undefined {
    const part = this.parts.read(shard);
    if (!part?.result || part.stamp === undefined || part.stamp !== (stamp ?? part.stamp)) return undefined;
    const name = shardName(this.output, shard);
    if (isCommand(name)) return { name: fillPattern(this.output.label, shard), ...part.result };
    return ifExists(() => fs.statSync(name).size) === part.result.bytes ? { name, ...part.result } : undefined;
  }

  /**
   * Builds a shard at `scratch`. `stamp` stands for all that it is made from. Without one, the inputs cannot be told
   * from an earlier run's, and the shard's own bytes decide whether it must be published again.
   */
  async open(shard: number, scratch: string, stamp: string | undefined): Promise<Target> {
    if (stamp !== undefined && this.find(shard, stamp)) return { sink: NOWHERE, done: settled };
    const { fsync, wantsMd5 } = this.settings;
    const meter = metered(await openPlainFile(scratch, fsync), { md5: wantsMd5, crc: stamp === undefined });
    const done = async (samples: number): Promise<void> => {
      const { bytes, crc, md5 } = meter.reading();
      const part = { stamp: stamp ?? `${bytes}:${crc}:${md5}`, result: { samples, bytes, md5 } };
      if (!this.find(shard, part.stamp)) await this.publish(shard, scratch, () => this.parts.write(shard, part, fsync));
      fs.rmSync(scratch, { force: true });
    };
    return { sink: compressFor(this.output.name, meter.sink), done };
  }

  refuseForeign(): void {
    const foreign = existingShards(this.output).filter((shard) => !this.parts.read(shard));
    if (foreign.length === 0) return;
    const names = listSome(foreign.map((shard) => shardName(this.output, shard)));
    throw new RefusedError(
      `files that this job did not write match the output:${names}\nUse --overwrite to replace them.`,
    );
  }

  /** The shard no longer counts as done. */
  forget(shard: number): void {
    const part = this.parts.read(shard);
    if (part) this.parts.write(shard, { isForeign: part.isForeign });
  }

  /** For a run that ends early: what lies beyond the `count` shards that it has begun may overlap with them. */
  warnOfOlder(count: number, stamp: string | undefined): void {
    const older = this.parts
      .ids()
      .filter((shard) => shard >= count - 1 && this.find(shard) && !(stamp && this.find(shard, stamp)));
    if (count > 1 && older.length > 0)
      this.settings.onNotice?.(
        `warning: ${older.length} shards are still those of an earlier run; use none until this command succeeds`,
      );
  }

  /** For --overwrite: nothing counts as done, and whatever matches the pattern may be replaced. */
  forgetAll(): void {
    for (const shard of this.parts.ids()) this.forget(shard);
    for (const shard of existingShards(this.output))
      if (!this.parts.read(shard)) this.parts.write(shard, { isForeign: true });
  }

  /** Warns if index files beside the shards describe earlier ones. */
  checkSidecars(shards: readonly WrittenShard[]): void {
    const sizes = isCommand(this.output.name) ? undefined : readSizes(dirname(this.output.name));
    const stale = shards.find(({ name, samples }) => (sizes?.[basename(name)] ?? samples) !== samples);
    if (stale)
      this.settings.onNotice?.(`warning: the index files beside ${stale.name} are out of date; run "shardmill index"`);
  }

  /** A shard from an earlier, longer run would double samples in the data set. Ours is removed; another is named. */
  discard(shard: number): void {
    const [part, name] = [this.parts.read(shard), shardName(this.output, shard)];
    if (!part) return;
    if (!isCommand(name) && !part.isForeign) {
      this.settings.onNotice?.(`removing ${name}, which an earlier run of this job wrote and this one does not`);
      fs.rmSync(name, { force: true });
      this.parts.remove(shard);
    } else if (isCommand(name) || fs.existsSync(name)) {
      const shown = isCommand(name) ? `what "${fillPattern(this.output.label, shard)}" stored` : name;
      this.settings.onNotice?.(`warning: ${shown} is left from before and is no part of this output; remove it`);
    }
  }

  discardFrom(count: number): void {
    for (const shard of this.parts.ids()) if (shard >= count) this.discard(shard);
  }

  private async publish(shard: number, built: string, record: () => void): Promise<void> {
    const name = shardName(this.output, shard);
    if (isCommand(name)) {
      this.parts.write(shard, {});
      await this.upload(built, shard);
      return record();
    }
    if (fs.existsSync(name) && !this.parts.read(shard))
      throw new Error(`${name} appeared during the run, and this job did not write it`);
    fs.rmSync(name, { force: true });
    record();
    rename(built, name);
    if (this.settings.fsync) flushToDisk(dirname(name));
  }

  private async upload(path: string, shard: number): Promise<void> {
    const { signal, onNotice } = this.settings;
    for (let attempt = 1; ; attempt++) {
      const sink = await openSink(shardName(this.output, shard));
      try {
        for await (const chunk of chunksOf(await openSource(path))) await untilAborted(sink.write(chunk), signal);
        return await untilAborted(sink.commit(), signal);
      } catch (error) {
        await sink.abort();
        signal?.throwIfAborted();
        const cause = `${fillPattern(this.output.label, shard)}: ${describeError(error)}`;
        if (attempt === UPLOAD_TRIES) throw new Error(`${cause} (tried ${UPLOAD_TRIES} times)`);
        onNotice?.(`trying again: ${cause}`);
      }
      await sleep(FIRST_PAUSE_MS * 2 ** (attempt - 1), undefined, { signal });
    }
  }
}
