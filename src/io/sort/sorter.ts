// Sorts any amount of keyed byte records in bounded memory: what does not fit goes to disk as sorted runs.
import { BufferedWriter } from '../bytes/buffered-writer.js';
import type { Span } from '../bytes/ranges.js';
import { openPlainFile } from '../bytes/sink.js';
import { HEAD_BYTES, mergeRuns, type SortedRecord, writeRecordHead } from './runs.js';

/** The most that one buffer can hold is 4 GiB, and larger runs gain nothing. */
const MAX_ARENA_BYTES = 2 ** 31 - 1;
/** What the tables cost for each record, besides its key. */
const TABLE_BYTES = 160;

type Piece = [start: number, end: number];

export class RecordSorter {
  count = 0;
  readonly runs: Span[] = [];
  readonly indexes: Span[] = [];
  /** Records in the format of a run, in the order of arrival. The system lends its pages only as they are used. */
  private readonly arena: Buffer;
  private keys: string[] = [];
  private ends: number[] = [];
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
    const at = this.ends.at(-1) ?? 0;
    const size = HEAD_BYTES + key.length + end - start;
    const fits = at + this.tableBytes + size <= this.arena.length;
    if (!fits && at > 0) return this.spill().then(() => this.add(key, bytes, start, end, tag, weight));
    const out = fits ? this.arena : Buffer.allocUnsafe(size);
    bytes.copy(out, writeRecordHead(out, at, key, end - start, tag, weight), start, end);
    this.count++;
    if (!fits) return this.writeRun(out, [[0, size]]);
    this.keys.push(key);
    this.ends.push(at + size);
    this.tableBytes += TABLE_BYTES + key.length;
    return undefined;
  }

  /** Writes what is in memory as a run. */
  async spill(): Promise<void> {
    const { ends } = this;
    const records = this.takeOrder().map((index): Piece => [index === 0 ? 0 : ends[index - 1], ends[index]]);
    if (records.length > 0) await this.writeRun(this.arena, records);
  }

  /** The records in the order of their keys. They can be read once. */
  async sorted(): Promise<Iterable<SortedRecord>> {
    if (this.runs.length === 0) return this.fromMemory();
    await this.spill();
    return mergeRuns(this.runs, this.arena);
  }

  private *fromMemory(): Generator<SortedRecord> {
    const { arena, keys, ends } = this;
    let start = 0;
    let end = 0;
    const record: SortedRecord = {
      key: '',
      tag: 0,
      copyTo: (out) => out.append(arena, start, end),
      text: () => arena.toString('utf8', start, end),
    };
    for (const index of this.takeOrder()) {
      const head = index === 0 ? 0 : ends[index - 1];
      record.key = keys[index];
      record.tag = arena.readDoubleLE(head + 8);
      start = head + HEAD_BYTES + record.key.length;
      end = ends[index];
      yield record;
    }
  }

  /** Empties the tables, and gives the indexes that their records had, in the order of the keys. */
  private takeOrder(): number[] {
    const { keys } = this;
    this.keys = [];
    this.ends = [];
    this.tableBytes = 0;
    return [...keys.keys()].sort((a, b) => (keys[a] < keys[b] ? -1 : 1));
  }

  private async writeRun(bytes: Buffer, records: readonly Piece[]): Promise<void> {
    const withoutData = ([start]: Piece): Piece => [start, start + HEAD_BYTES + bytes.readUInt32LE(start)];
    if (this.writes !== 'indexes') this.runs.push(await this.writeFile(bytes, records));
    if (this.writes !== 'runs') this.indexes.push(await this.writeFile(bytes, records.map(withoutData)));
  }

  private async writeFile(bytes: Buffer, pieces: readonly Piece[]): Promise<Span> {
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
