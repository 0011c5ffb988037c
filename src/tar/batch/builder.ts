// Builds batches, whose format batch.ts describes.
import { writeFileSync } from 'node:fs';
import type { Span } from '../../io/bytes/ranges.js';
import {
  type Batch,
  LARGE_MEMBER_BYTES,
  type Member,
  readSpan,
  type Reference,
  REFERENCE_BYTES,
  release,
  startOf,
} from './batch.js';
import { headerRoom, padded, writeHeader } from '../format/header.js';

export const BATCH_BYTES = 1 << 20;
const MAX_SAMPLE_BYTES = 1 << 30;

/** Takes samples one at a time, and gives batches. */
export interface Collector {
  readonly isFull: boolean;
  readonly isEmpty: boolean;
  copySample(batch: Batch, sample: number): void;
  take(): Batch;
  /** Gives the samples that it still holds when the input ends. */
  drain?(): Iterable<Batch>;
}

export function spareFrom(spares: ArrayBuffer[], least: number): Buffer {
  const spare = spares.pop();
  return spare && spare.byteLength >= least
    ? Buffer.from(spare)
    : Buffer.allocUnsafeSlow(Math.max(least, 2 * BATCH_BYTES));
}

export class BatchBuilder implements Collector {
  private bytes: Buffer = Buffer.allocUnsafeSlow(64 << 10);
  private ends: number[] = [];
  private origins: number[] = [];
  private length = 0;
  /** How many bytes `take` handed out. The next addition overwrites them. */
  private taken = 0;
  /** Bytes that come after `length`, and are not copied yet. */
  private borrowed: Buffer | undefined;
  private borrowedFrom = 0;
  private borrowedTo = 0;

  /** With `spares`, each batch takes its buffer with it, and the next is built in one of those. */
  constructor(private readonly spares?: ArrayBuffer[]) {
    if (spares) this.bytes = spareFrom(spares, 0);
  }

  get isFull(): boolean {
    return (this.ends.at(-1) ?? 0) >= (this.spares ? (3 * BATCH_BYTES) / 4 : BATCH_BYTES);
  }

  get isEmpty(): boolean {
    return this.ends.length === 0;
  }

  append(source: Buffer, from: number, to: number): void {
    this.makeRoom(to - from);
    this.length += source.copy(this.bytes, this.length, from, to);
  }

  /** Like `append`, but neighbouring pieces are copied in one go. The source must not change before `settle`. */
  borrow(source: Buffer, from: number, to: number): void {
    if (source !== this.borrowed || from !== this.borrowedTo) {
      this.settle();
      this.borrowed = source;
      this.borrowedFrom = from;
    }
    this.borrowedTo = to;
  }

  settle(): void {
    const source = this.borrowed;
    this.borrowed = undefined;
    if (source) this.append(source, this.borrowedFrom, this.borrowedTo);
  }

  /** Gives the next bytes for the caller to fill. */
  reserve(count: number): Buffer {
    this.makeRoom(count);
    return this.bytes.subarray(this.length, (this.length += count));
  }

  addHeader(name: string, size: number): void {
    this.makeRoom(headerRoom(name));
    this.length = writeHeader(this.bytes, this.length, name, size);
  }

  addReference(reference: Reference): void {
    this.reserve(REFERENCE_BYTES).fill(0).write(JSON.stringify(reference));
  }

  /** Adds a file's bytes as the data of the header that was just added. */
  addSpan(span: Span): void {
    if (span.size > LARGE_MEMBER_BYTES) return this.addReference(span);
    for (const piece of readSpan(span)) this.append(piece, 0, piece.length);
    this.reserve(padded(span.size) - span.size).fill(0);
  }

  /** Adds a member of at most `LARGE_MEMBER_BYTES`. */
  addMember(name: string, data: Buffer): void {
    this.addHeader(name, data.length);
    this.makeRoom(padded(data.length));
    this.bytes.set(data, this.length);
    this.bytes.fill(0, this.length + data.length, (this.length += padded(data.length)));
  }

  /** Adds a member of any size. Large data goes to a temporary file. */
  addAnyMember(name: string, data: Buffer, spool: () => Reference): void {
    if (data.length <= LARGE_MEMBER_BYTES) return this.addMember(name, data);
    const reference = { ...spool(), size: data.length };
    writeFileSync(reference.path, data);
    this.addHeader(name, data.length);
    this.addReference(reference);
  }

  /** Copies a member, under a new header if it gets a `name`. */
  copyMember(source: Buffer, member: Member, name?: string): void {
    if (name !== undefined) this.addHeader(name, member.size);
    this.append(source, name === undefined ? member.start : member.dataAt, member.end);
  }

  endSample(origin: number): void {
    this.ends.push(this.length - this.taken + (this.borrowed ? this.borrowedTo - this.borrowedFrom : 0));
    this.origins.push(origin);
  }

  copySample(batch: Batch, sample: number): void {
    this.append(batch.bytes, startOf(batch, sample), batch.ends[sample]);
    this.endSample(batch.origins[sample]);
  }

  /** The whole samples so far. One that is not yet ended stays. */
  take(): Batch {
    this.makeRoom(0);
    const { bytes, ends, origins } = this;
    this.taken = ends.at(-1) ?? 0;
    this.ends = [];
    this.origins = [];
    if (this.spares) {
      this.bytes = spareFrom(this.spares, this.length - this.taken);
      this.length = bytes.copy(this.bytes, 0, this.taken, this.length);
      this.taken = 0;
    }
    return { bytes, ends, origins };
  }

  /**
   * `take`, for a builder without spares that last borrowed from a buffer which it may write to. If most of the bytes lie
   * there, the others are put before them, and the batch is valid for as long as that buffer.
   */
  takeInPlace(): Batch {
    const { borrowed, ends, origins } = this;
    const copied = this.length - this.taken;
    const end = ends.at(-1) ?? 0;
    const at = (borrowed?.byteOffset ?? 0) + this.borrowedFrom - copied;
    if (!borrowed || at < 0 || end <= 2 * copied) return this.take();
    const bytes = Buffer.from(borrowed.buffer, at, end);
    this.bytes.copy(bytes, 0, this.taken, this.length);
    this.borrowedFrom += end - copied;
    this.length = this.taken = 0;
    this.ends = [];
    this.origins = [];
    this.settle();
    return { bytes, ends, origins };
  }

  /** Takes back the sample that is not yet ended. */
  dropSample(): void {
    this.makeRoom(0);
    const start = this.ends.at(-1) ?? 0;
    release(this.bytes, start, this.length);
    this.length = start;
  }

  private makeRoom(count: number): void {
    this.settle();
    if (this.taken > 0) {
      this.bytes.copyWithin(0, this.taken, this.length);
      this.length -= this.taken;
      this.taken = 0;
    }
    if (this.length + count <= this.bytes.length) return;
    if (this.length + count > MAX_SAMPLE_BYTES)
      throw new Error('a sample has more than 1 GiB in members of under 8 MiB');
    const doubled = Math.max(2 * (this.length + count), this.length > BATCH_BYTES / 4 ? 2 * BATCH_BYTES : 0);
    // Jump to the limit, since one more doubling would hold 1.5 times as much at once. Unwritten pages cost no memory.
    const larger = Buffer.allocUnsafeSlow(doubled > MAX_SAMPLE_BYTES / 4 ? MAX_SAMPLE_BYTES : doubled);
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }
}
