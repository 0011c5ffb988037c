// Orders any amount of samples in bounded memory: what does not fit goes to disk as sorted runs.
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import type { Span } from '../../io/bytes/ranges.js';
import { openPlainFile } from '../../io/bytes/sink.js';
import { type Batch, type Batches, startOf, tarBytesOf } from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';
import { HEAD_BYTES, mergeRuns, writeRecordHead } from './runs.js';

/** A sample's place in the order, as bytes in a string. No two samples may have the same. */
export type SortKey = (bytes: Buffer, start: number, end: number, origin: number) => string;

/** The most that one buffer can hold is 4 GiB, and larger runs gain nothing. */
const MAX_ARENA_BYTES = 2 ** 31 - 1;
/** What the tables cost for each sample, besides its sort key. */
const TABLE_BYTES = 160;

interface SorterSettings {
  /** Default: runs only. */
  writes?: 'both' | 'index';
  /** A sample's length in the archive that it will end in. */
  tarBytes?: typeof tarBytesOf;
}

export class Sorter {
  count = 0;
  readonly runs: Span[] = [];
  readonly indexes: Span[] = [];
  /** Records in the format of a run, in the order of arrival. The system lends its pages only as they are used. */
  private readonly arena: Buffer;
  private keys: string[] = [];
  private ends: number[] = [];
  private tableBytes = 0;

  constructor(
    private readonly sortKey: SortKey,
    memoryBytes: number,
    private readonly newFile: () => string,
    private readonly settings: SorterSettings = {},
  ) {
    this.arena = Buffer.allocUnsafeSlow(Math.min(memoryBytes, MAX_ARENA_BYTES));
  }

  async addAll(samples: Batches | Iterable<Batch>): Promise<void> {
    for await (const batch of samples) {
      for (let sample = 0; sample < batch.ends.length; sample++, this.count++) {
        const start = startOf(batch, sample);
        const end = batch.ends[sample];
        const origin = batch.origins[sample];
        const key = this.sortKey(batch.bytes, start, end, origin);
        const size = HEAD_BYTES + key.length + end - start;
        if ((this.ends.at(-1) ?? 0) + this.tableBytes + size > this.arena.length) await this.spill();
        const out = size > this.arena.length ? Buffer.allocUnsafe(size) : this.arena;
        const at = this.ends.at(-1) ?? 0;
        const tarBytes = (this.settings.tarBytes ?? tarBytesOf)(batch.bytes, start, end);
        batch.bytes.copy(out, writeRecordHead(out, at, key, end - start, origin, tarBytes), start, end);
        if (out === this.arena) {
          this.keys.push(key);
          this.ends.push(at + size);
          this.tableBytes += TABLE_BYTES + key.length;
        } else await this.writeRun(out, [[0, size]]);
      }
    }
  }

  /** Writes what is in memory as a run. */
  async spill(): Promise<void> {
    if (this.keys.length > 0) await this.writeRun(this.arena, [...this.takeRecords()]);
  }

  async *sorted(): AsyncGenerator<Batch> {
    if (this.runs.length > 0) {
      await this.spill();
      return yield* mergeRuns(this.runs, this.arena);
    }
    const builder = new BatchBuilder();
    for (const [start, end] of this.takeRecords()) {
      builder.append(this.arena, end - this.arena.readUInt32LE(start + 4), end);
      builder.endSample(this.arena.readDoubleLE(start + 8));
      if (builder.isFull) yield builder.take();
    }
    if (!builder.isEmpty) yield builder.take();
  }

  private *takeRecords(): Generator<[start: number, end: number]> {
    const { keys, ends } = this;
    this.keys = [];
    this.ends = [];
    this.tableBytes = 0;
    for (const index of [...keys.keys()].sort((a, b) => (keys[a] < keys[b] ? -1 : 1))) {
      yield [index === 0 ? 0 : ends[index - 1], ends[index]];
    }
  }

  private async writeRun(bytes: Buffer, records: readonly [number, number][]): Promise<void> {
    const { writes } = this.settings;
    if (writes !== 'index') this.runs.push(await this.writeFile(bytes, records));
    const withoutSample = ([start]: [number, number]): [number, number] => [
      start,
      start + HEAD_BYTES + bytes.readUInt32LE(start),
    ];
    if (writes) this.indexes.push(await this.writeFile(bytes, records.map(withoutSample)));
  }

  private async writeFile(bytes: Buffer, pieces: readonly [number, number][]): Promise<Span> {
    const path = this.newFile();
    const writer = new BufferedWriter(await openPlainFile(path));
    try {
      for (const [start, end] of pieces) if (!writer.tryWrite(bytes, start, end)) await writer.write(bytes, start, end);
      await writer.commit();
    } catch (error) {
      await writer.abort();
      throw Object.assign(error as Error, { path });
    }
    return { path, offset: 0, size: writer.length };
  }
}
