// Sorted runs of records on disk, and their merge. A record is a head (key length, data length, tag, weight), the key
// and the data. A run's index is the same records without the data. Unfinished jobs hold such files, so the layout stays.
import { readSync } from 'node:fs';
import type { Span } from '../bytes/ranges.js';
import { withFile } from '../fs/files.js';
import { siftDown } from '../heap.js';

export const HEAD_BYTES = 24;
const MIN_WINDOW_BYTES = 4 << 10;
const MAX_WINDOW_BYTES = 1 << 20;

/** Takes a record's data. Large data is read from the disk straight into what `reserve` gives. */
interface Collector {
  append(source: Buffer, from: number, to: number): void;
  reserve(count: number): Buffer;
}

/** It is valid until the next one is asked for. */
export interface SortedRecord {
  key: string;
  tag: number;
  /** Of the data. */
  length: number;
  copyTo(out: Collector): void;
  /** The data, which the caller wrote as UTF-8. */
  text(): string;
}

/** Gives the offset after the key, where the data goes. */
export function writeRecordHead(
  out: Buffer,
  at: number,
  key: string,
  length: number,
  tag: number,
  weight: number,
): number {
  out.writeUInt32LE(key.length, at);
  out.writeUInt32LE(length, at + 4);
  out.writeDoubleLE(tag, at + 8);
  out.writeDoubleLE(weight, at + 16);
  return at + HEAD_BYTES + out.write(key, at + HEAD_BYTES, 'latin1');
}

/** Reads a run one record at a time. It holds no file open, so any number of runs can be merged at once. */
class RunCursor implements SortedRecord {
  key = '';
  tag = 0;
  weight = 0;
  length = 0;
  /** The record's offset in its run. After the last record, it is the run's end. */
  dataOffset = 0;
  private recordBytes = 0;
  private next: number;
  private windowStart = 0;
  private windowEnd = 0;

  constructor(
    private readonly run: Span,
    private window: Buffer,
    private readonly isIndex: boolean,
  ) {
    this.next = run.offset;
  }

  /** Gives false after the last record. */
  advance(): boolean {
    const offset = this.next;
    this.dataOffset += this.recordBytes;
    this.recordBytes = 0;
    if (offset >= this.run.offset + this.run.size) return false;
    const head = this.load(offset, HEAD_BYTES);
    const keyLength = this.window.readUInt32LE(head);
    this.length = this.window.readUInt32LE(head + 4);
    this.tag = this.window.readDoubleLE(head + 8);
    this.weight = this.window.readDoubleLE(head + 16);
    const key = this.load(offset + HEAD_BYTES, keyLength);
    this.key = this.window.toString('latin1', key, key + keyLength);
    this.recordBytes = HEAD_BYTES + keyLength + this.length;
    this.next = offset + this.recordBytes - (this.isIndex ? this.length : 0);
    return true;
  }

  copyTo(out: Collector): void {
    const start = this.next - this.length;
    if (this.length > this.window.length) this.read(out.reserve(this.length), start, this.length);
    else {
      const at = this.load(start, this.length);
      out.append(this.window, at, at + this.length);
    }
  }

  text(): string {
    const at = this.load(this.next - this.length, this.length);
    return this.window.toString('utf8', at, at + this.length);
  }

  /** Brings these bytes of the file into the window, and gives where they are in it. */
  private load(position: number, count: number): number {
    if (position + count > this.windowEnd) {
      if (count > this.window.length) this.window = Buffer.allocUnsafeSlow(count);
      const wanted = Math.min(this.window.length, this.run.offset + this.run.size - position);
      this.read(this.window, position, Math.max(count, wanted));
      this.windowStart = position;
      this.windowEnd = position + wanted;
    }
    return position - this.windowStart;
  }

  private read(target: Buffer, position: number, count: number): void {
    withFile(this.run.path, (fd) => {
      for (let filled = 0, got; filled < count; filled += got) {
        got = readSync(fd, target, filled, count - filled, position + filled);
        if (got === 0) throw new Error(`the temporary file ${this.run.path} is cut short`);
      }
    });
  }
}

/** A buffer for `openRuns`: as much of `memory` as these runs can use. */
export function windowsFor(runs: readonly Span[], memory: number): Buffer {
  const largest = runs.reduce((most, { size }) => Math.max(most, size), MIN_WINDOW_BYTES);
  return Buffer.allocUnsafeSlow(
    Math.floor(Math.min(memory, 1 << 30, runs.length * Math.min(largest, MAX_WINDOW_BYTES))),
  );
}

/** Cursors whose windows share `memory`. */
export function openRuns(runs: readonly Span[], memory: Buffer, areIndexes = false): RunCursor[] {
  const size = Math.min(MAX_WINDOW_BYTES, Math.floor(memory.length / runs.length));
  const windowOf = (i: number): Buffer =>
    size >= MIN_WINDOW_BYTES ? memory.subarray(i * size, (i + 1) * size) : Buffer.allocUnsafeSlow(MIN_WINDOW_BYTES);
  return runs.map((run, i) => new RunCursor(run, windowOf(i), areIndexes));
}

const hasLesserKey = (a: RunCursor, b: RunCursor): boolean => a.key < b.key;

/** Gives the cursor at the least key, until all runs have ended. No two keys may be equal. */
export function* inOrder(cursors: readonly RunCursor[]): Generator<RunCursor> {
  const heap = cursors.filter((cursor) => cursor.advance()).sort((a, b) => (a.key < b.key ? -1 : 1));
  while (heap.length > 0) {
    yield heap[0];
    if (!heap[0].advance()) {
      const last = heap.pop()!;
      if (heap.length === 0) return;
      heap[0] = last;
    }
    siftDown(heap, hasLesserKey);
  }
}

export const mergeRuns = (runs: readonly Span[], memory: Buffer): Iterable<SortedRecord> =>
  inOrder(openRuns(runs, memory));
