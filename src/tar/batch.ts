// Samples in flight.
//
// A batch is one buffer of whole samples, in tar format, and a table of where each ends. A member has at most one PAX
// header. The data of a large member stays in a file, and a reference of fixed size stands in its place, so no stage
// needs memory for it. A batch is valid until the next one is asked for: that lets every stage reuse one buffer.
// Between threads, a batch's buffer changes owner, and is sent back for the next.
import { rmSync, writeFileSync } from 'node:fs';
import { readAt, withFile } from '../io/files.js';
import type { Span } from '../io/ranges.js';
import {
  BLOCK,
  headerRoom,
  padded,
  readName,
  readPax,
  readSize,
  readText,
  readType,
  Type,
  writeHeader,
} from './header.js';
import { keyLength } from './names.js';

export const LARGE_MEMBER_BYTES = 8 << 20;
const REFERENCE_BYTES = 8192;
const BATCH_BYTES = 1 << 20;
const MAX_SAMPLE_BYTES = 1 << 30;
const PIECE_BYTES = 1 << 20;

export interface Batch {
  bytes: Buffer;
  /** Sample i is from `ends[i - 1]`, or 0, to `ends[i]`. */
  ends: number[];
  /** Where each sample came from: see `originOf`. */
  origins: number[];
}

export type Batches = AsyncIterable<Batch>;

/** A number that orders samples as the inputs have them. */
export const originOf = (shard: number, sample: number): number => shard * 2 ** 32 + sample;
export const shardOf = (origin: number): number => Math.floor(origin / 2 ** 32);
/** Under --split, the top bits of a sample's number say which split it is in. */
export const [MAX_SPLITS, SAMPLES_PER_SPLIT] = [32, 2 ** 27];
export const splitOf = (origin: number): number => Math.floor(origin / SAMPLES_PER_SPLIT) % MAX_SPLITS;
export const startOf = (batch: Batch, sample: number): number => (sample === 0 ? 0 : batch.ends[sample - 1]);

/** `isTemporary` data is removed once its member is written or dropped. */
export type Reference = Span & { isTemporary?: boolean };

/** Gives places for the large members of a stream. */
export const spoolInto = (temp: { newFile(): string }) => (): Reference => ({
  path: temp.newFile(),
  offset: 0,
  size: 0,
  isTemporary: true,
});

export interface Member {
  name: string;
  size: number;
  /** Offsets in the batch: of the first header, of the data or its reference, and of the next member. */
  start: number;
  dataAt: number;
  end: number;
}

const storedBytes = (size: number): number => (size > LARGE_MEMBER_BYTES ? REFERENCE_BYTES : padded(size));

function memberAt(bytes: Buffer, start: number): Member {
  let at = start;
  let records: Map<string, string> | undefined;
  if (readType(bytes, at) === Type.Pax) {
    const length = readSize(bytes, at);
    records = readPax(bytes.subarray(at + BLOCK, at + BLOCK + length));
    at += BLOCK + padded(length);
  }
  const size = Number(records?.get('size') || readSize(bytes, at));
  return {
    name: records?.get('path') || readName(bytes, at),
    size,
    start,
    dataAt: at + BLOCK,
    end: at + BLOCK + storedBytes(size),
  };
}

export function membersOf(bytes: Buffer, start: number, end: number): Member[] {
  const members: Member[] = [];
  for (let at = start; at < end; at = members[members.length - 1].end) members.push(memberAt(bytes, at));
  return members;
}

export function keyAt(bytes: Buffer, start: number): string {
  const { name } = memberAt(bytes, start);
  return name.slice(0, keyLength(name));
}

export const hasLongNames = (bytes: Buffer, start: number, end: number): boolean =>
  membersOf(bytes, start, end).some(({ name }) => name.length > 100);

/** As it is spelled. Readers lower-case it. */
export const fieldOf = ({ name }: Member): string => name.slice(keyLength(name) + 1);

export function referenceOf(bytes: Buffer, member: Member): Reference | undefined {
  if (member.size <= LARGE_MEMBER_BYTES) return undefined;
  return JSON.parse(Buffer.from(readText(bytes, member.dataAt, REFERENCE_BYTES), 'latin1').toString()) as Reference;
}

/** Whether a sample of this length in a batch can hold a reference. */
const mayHoldReference = (length: number): boolean => length > REFERENCE_BYTES;

/** A sample's length in an archive. */
export function tarBytesOf(bytes: Buffer, start: number, end: number): number {
  if (!mayHoldReference(end - start)) return end - start;
  return membersOf(bytes, start, end).reduce(
    (sum, member) => sum + member.dataAt - member.start + padded(member.size),
    0,
  );
}

export function* readSpan({ path, offset, size }: Span): Generator<Buffer> {
  for (let done = 0; done < size; done += PIECE_BYTES) {
    const length = Math.min(PIECE_BYTES, size - done);
    const piece = withFile(path, (fd) => readAt(fd, offset + done, length));
    if (piece.length < length) throw new Error(`${path} got shorter while it was read`);
    yield piece;
  }
}

/** A member's data, in pieces. */
export function dataOf(bytes: Buffer, member: Member): Iterable<Buffer> {
  const reference = referenceOf(bytes, member);
  return reference ? readSpan(reference) : [bytes.subarray(member.dataAt, member.dataAt + member.size)];
}

/** To be called for members that go no further. */
export function release(bytes: Buffer, start: number, end: number): void {
  if (!mayHoldReference(end - start)) return;
  for (const member of membersOf(bytes, start, end)) {
    const reference = referenceOf(bytes, member);
    if (reference?.isTemporary) rmSync(reference.path, { force: true });
  }
}

/** Takes samples one at a time, and gives batches. */
export interface Collector {
  readonly isFull: boolean;
  readonly isEmpty: boolean;
  copySample(batch: Batch, sample: number): void;
  take(): Batch;
  /** What it held back. */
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
  /** The bytes up to here were handed out, and give way at the next addition. */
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

  /** The data for a header that was just added. */
  addSpan(span: Span): void {
    if (span.size > LARGE_MEMBER_BYTES) return this.addReference(span);
    for (const piece of readSpan(span)) this.append(piece, 0, piece.length);
    this.reserve(padded(span.size) - span.size).fill(0);
  }

  /** For data that is not large. */
  addMember(name: string, data: Buffer): void {
    this.addHeader(name, data.length);
    this.makeRoom(padded(data.length));
    this.bytes.set(data, this.length);
    this.bytes.fill(0, this.length + data.length, (this.length += padded(data.length)));
  }

  /** Data that is large goes to a temporary file. */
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
    // Doubling on would hold one and a half times the limit at once. Pages that are never written cost no memory.
    const larger = Buffer.allocUnsafeSlow(doubled > MAX_SAMPLE_BYTES / 4 ? MAX_SAMPLE_BYTES : doubled);
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }
}
