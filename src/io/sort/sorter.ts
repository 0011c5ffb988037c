// Sorts any amount of keyed byte records in bounded memory: what does not fit goes to disk as sorted runs.
import { BufferedWriter } from '../bytes/buffered-writer.js';
import type { Span } from '../bytes/ranges.js';
import { openPlainFile } from '../bytes/sink.js';
import { sortByKeys } from './key-order.js';
import { HEAD_BYTES, mergeRuns, type SortedRecord, writeRecordHead } from './runs.js';

/** The most that one buffer can hold is 4 GiB, and larger runs gain nothing. */
const MAX_ARENA_BYTES = 2 ** 31 - 1;
/** What the tables cost for each record, besides its key. */
const TABLE_BYTES = 160;
const MAX_LETTER_BYTES = 3;

export class RecordSorter {
  count = 0;
  readonly runs: Span[] = [];
  readonly indexes: Span[] = [];
  /** Records in the format of a run, in the order of arrival. The system lends its pages only as they are used. */
  private readonly arena: Buffer;
  private starts: number[] = [];
  private filled = 0;
  private tableBytes = 0;

  /** `writes` says which files a spill makes. An index is a run without the records' data. */
  constructor(
    memoryBytes: number,
    private readonly newFile: () => string,
    private readonly writes: 'runs' | 'indexes' | 'both' = 'runs',
  ) {
    this.arena = Buffer.allocUnsafeSlow(Math.min(memoryBytes, MAX_ARENA_BYTES));
  }

  /**
   * `key` is bytes in a string, as Latin-1, and no two records may have the same. A promise comes back only if memory
   * is full. It must be awaited before the next call, and before `bytes` change. `tag` and `weight` are the
   * caller's own numbers, which an index holds too.
   */
  add(key: string, bytes: Buffer, start = 0, end = bytes.length, tag = 0, weight = 0): Promise<void> | undefined {
    const at = this.filled;
    const size = HEAD_BYTES + key.length + end - start;
    const fits = at + this.tableBytes + size <= this.arena.length;
    if (!fits && at > 0) return this.spill().then(() => this.add(key, bytes, start, end, tag, weight));
    const out = fits ? this.arena : Buffer.allocUnsafe(size);
    bytes.copy(out, writeRecordHead(out, at, key, end - start, tag, weight), start, end);
    this.count++;
    if (!fits) return this.writeRun(out, Uint32Array.of(0));
    this.note(key, size);
    return undefined;
  }

  /** `add`, for data that is read with `text`. */
  addText(key: string, text: string, tag = 0): Promise<void> | undefined {
    const { arena, filled } = this;
    const start = filled + HEAD_BYTES + key.length;
    if (start + this.tableBytes + MAX_LETTER_BYTES * text.length > arena.length)
      return this.add(key, Buffer.from(text), undefined, undefined, tag);
    const length = arena.write(text, start);
    this.count++;
    this.note(key, writeRecordHead(arena, filled, key, length, tag, 0) + length - filled);
    return undefined;
  }

  /** Writes what is in memory as a run. */
  async spill(): Promise<void> {
    if (this.starts.length > 0) await this.writeRun(this.arena, this.takeOrder());
  }

  /** The records in the order of their keys. They can be read once. */
  async sorted(): Promise<Iterable<SortedRecord>> {
    if (this.runs.length === 0) return this.fromMemory();
    await this.spill();
    return mergeRuns(this.runs, this.arena);
  }

  private note(key: string, size: number): void {
    this.starts.push(this.filled);
    this.filled += size;
    this.tableBytes += TABLE_BYTES + key.length;
  }

  private *fromMemory(): Generator<SortedRecord> {
    const { arena } = this;
    let start = 0;
    let end = 0;
    const record: SortedRecord = {
      key: '',
      tag: 0,
      length: 0,
      copyTo: (out) => out.append(arena, start, end),
      text: () => arena.toString('utf8', start, end),
    };
    for (const head of this.takeOrder()) {
      start = head + HEAD_BYTES + arena.readUInt32LE(head);
      end = start + arena.readUInt32LE(head + 4);
      record.key = arena.toString('latin1', head + HEAD_BYTES, start);
      record.tag = arena.readDoubleLE(head + 8);
      record.length = end - start;
      yield record;
    }
  }

  /** Empties the tables, and gives where their records start, in the order of the keys. */
  private takeOrder(): Uint32Array {
    const starts = new Uint32Array(this.starts);
    this.starts = [];
    this.filled = this.tableBytes = 0;
    sortByKeys(this.arena, starts);
    return starts;
  }

  private async writeRun(bytes: Buffer, starts: Uint32Array): Promise<void> {
    if (this.writes !== 'indexes') this.runs.push(await this.writeFile(bytes, starts, true));
    if (this.writes !== 'runs') this.indexes.push(await this.writeFile(bytes, starts, false));
  }

  private async writeFile(bytes: Buffer, starts: Uint32Array, hasData: boolean): Promise<Span> {
    const path = this.newFile();
    const writer = new BufferedWriter(await openPlainFile(path));
    try {
      for (let i = 0; i < starts.length; i++) {
        const start = starts[i];
        const end = start + HEAD_BYTES + bytes.readUInt32LE(start) + (hasData ? bytes.readUInt32LE(start + 4) : 0);
        if (!writer.tryWrite(bytes, start, end)) await writer.write(bytes, start, end);
      }
      await writer.commit();
    } catch (error) {
      await writer.abort();
      throw Object.assign(error as Error, { path });
    }
    return { path, offset: 0, size: writer.length };
  }
}
