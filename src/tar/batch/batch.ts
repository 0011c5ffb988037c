// Samples in flight.
//
// A batch is one buffer of whole samples, in tar format, and a table of where each ends. A member has at most one PAX
// header. The data of a large member stays in a file, and a reference of fixed size stands in its place, so no stage
// needs memory for it. A batch is valid until the next one is asked for: that lets every stage reuse one buffer.
// Between threads, a batch's buffer changes owner, and is sent back for the next.
import { rmSync } from 'node:fs';
import type { Span } from '../../io/bytes/ranges.js';
import { readAt, withFile } from '../../io/fs/files.js';
import { BLOCK, padded, readName, readPax, readSize, readText, readType, Type } from '../format/header.js';
import { keyLength } from '../format/names.js';

export const LARGE_MEMBER_BYTES = 8 << 20;
export const REFERENCE_BYTES = 8192;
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
export const MAX_SPLITS = 32;
export const SAMPLES_PER_SPLIT = 2 ** 27;
export const splitOf = (origin: number): number => Math.floor(origin / SAMPLES_PER_SPLIT) % MAX_SPLITS;
export const startOf = (batch: Batch, sample: number): number => (sample === 0 ? 0 : batch.ends[sample - 1]);

/** Some of a batch's samples, in its memory. */
export function partOf(batch: Batch, from: number, to: number): Batch {
  const start = startOf(batch, from);
  const ends = batch.ends.slice(from, to).map((end) => end - start);
  return { bytes: batch.bytes.subarray(start, batch.ends[to - 1]), ends, origins: batch.origins.slice(from, to) };
}

/** `isTemporary` data is removed once its member is written or dropped. */
export type Reference = Span & { isTemporary?: boolean };

/** Gives temporary files for the large members of a stream. */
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

export const membersIn = (batch: Batch, sample: number): Member[] =>
  membersOf(batch.bytes, startOf(batch, sample), batch.ends[sample]);

export function keyAt(bytes: Buffer, start: number): string {
  const { name } = memberAt(bytes, start);
  return name.slice(0, keyLength(name));
}

export const keyOf = (batch: Batch, sample: number): string => keyAt(batch.bytes, startOf(batch, sample));

export const hasLongNames = (bytes: Buffer, start: number, end: number): boolean =>
  membersOf(bytes, start, end).some(({ name }) => name.length > 100);

/** A member's field, as the archive spells it. Readers lower-case it. */
export const fieldOf = ({ name }: Member): string => name.slice(keyLength(name) + 1);
export const lowerField = (member: Member): string => fieldOf(member).toLowerCase();

export function referenceOf(bytes: Buffer, member: Member): Reference | undefined {
  if (member.size <= LARGE_MEMBER_BYTES) return undefined;
  return JSON.parse(Buffer.from(readText(bytes, member.dataAt, REFERENCE_BYTES), 'latin1').toString()) as Reference;
}

/** Whether a sample of this length in a batch can hold a reference. */
const mayHoldReference = (length: number): boolean => length > REFERENCE_BYTES;

/** Whether these members have neither a PAX header nor a reference, which shows without reading their names. */
function isPlain(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start, size; at < end; at += BLOCK + padded(size)) {
    size = readSize(bytes, at);
    if (size > LARGE_MEMBER_BYTES || readType(bytes, at) === Type.Pax) return false;
  }
  return true;
}

/** A sample's length in an archive. */
export function tarBytesOf(bytes: Buffer, start: number, end: number): number {
  if (!mayHoldReference(end - start) || isPlain(bytes, start, end)) return end - start;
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

/** Removes the temporary files of members that are written or dropped. */
export function release(bytes: Buffer, start: number, end: number): void {
  if (!mayHoldReference(end - start) || isPlain(bytes, start, end)) return;
  for (const member of membersOf(bytes, start, end)) {
    const reference = referenceOf(bytes, member);
    if (reference?.isTemporary) rmSync(reference.path, { force: true });
  }
}
