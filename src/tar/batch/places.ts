// Where samples lie in plain files, so that they can be put in order without a copy.
//
// A place is the offset of a sample's first byte, whether it gets a `__source__`, and the runs of bytes that it is made
// of, counted from that offset. It is shorter than any sample, so a record may hold either.
import { closeSync, fstatSync, openSync } from 'node:fs';
import { blameInput, concerning, inputChanged } from '../../io/faults.js';
import { fileVersion, readAt } from '../../io/fs/files.js';
import { openFileLimit } from '../../io/fs/open-files.js';
import { locate } from '../../io/locations/index.js';
import { BLOCK, padded, Type } from '../format/header.js';
import { SOURCE_FIELD } from '../format/names.js';
import type { Entry } from '../format/scanner.js';
import { keyAt, LARGE_MEMBER_BYTES, shardOf } from './batch.js';
import type { BatchBuilder } from './builder.js';

const RUNS_AT = 9;
const MAX_RUNS = 60;
const MAX_SPAN_BYTES = 16 << 20;
/** Far more than the stages read ahead. Older notes are of samples that were dropped. */
const MAX_NOTED = 1 << 21;
const READ_AHEAD_BYTES = 512 << 10;
/** A sample this soon after the last one is a sign that the file is being read in order. */
const NEAR_BYTES = 32 << 10;
const MAX_OPEN_FILES = 1024;

export const isPlace = (length: number): boolean => length < BLOCK;

/** Notes places while shards are read one after another. A sample whose bytes are not those of its file gets none. */
export class PlaceNotes {
  /** What `take` fills. */
  readonly place = Buffer.alloc(BLOCK);
  /** For each sample: its origin, whether it gets a source, how many offsets follow, and those. */
  private noted: number[] = [];
  private next = 0;
  private offsets: number[] = [];
  private count = 0;
  private isVerbatim = true;
  private lastEnd = 0;

  beginShard(): void {
    this.count = this.lastEnd = 0;
    this.isVerbatim = true;
  }

  member({ type, size, dataOffset, header, pax }: Entry): void {
    const from = dataOffset - BLOCK - (pax?.length ?? 0);
    if (type !== Type.File || !header || size > LARGE_MEMBER_BYTES || (pax && from !== this.lastEnd))
      this.isVerbatim = false;
    this.lastEnd = dataOffset + padded(size);
    if (this.count > 0 && this.offsets[this.count - 1] === from) this.count--;
    else this.offsets[this.count++] = from;
    this.offsets[this.count++] = this.lastEnd;
  }

  endSample(origin: number, getsSource: boolean): void {
    const { offsets, count } = this;
    if (this.isVerbatim && count <= 2 * MAX_RUNS && offsets[count - 1] - offsets[0] <= MAX_SPAN_BYTES) {
      while (this.noted.length - this.next > MAX_NOTED) this.next += 3 + this.noted[this.next + 2];
      if (2 * this.next > this.noted.length) [this.noted, this.next] = [this.noted.slice(this.next), 0];
      this.noted.push(origin, Number(getsSource), count);
      for (let i = 0; i < count; i++) this.noted.push(offsets[i]);
    }
    this.count = 0;
    this.isVerbatim = true;
  }

  /** Puts a sample's place into `place` and gives its length, or 0 if it has none. It forgets all earlier samples. */
  take(origin: number): number {
    const { noted, place } = this;
    while (this.next < noted.length && noted[this.next] < origin) this.next += 3 + noted[this.next + 2];
    const at = this.next;
    if (at >= noted.length || noted[at] !== origin) return 0;
    const start = noted[at + 3];
    place.writeDoubleLE(start);
    place[RUNS_AT - 1] = noted[at + 1];
    for (let i = 0; i < noted[at + 2]; i++) place.writeUInt32LE(noted[at + 3 + i] - start, RUNS_AT + 4 * i);
    return RUNS_AT + 4 * noted[at + 2];
  }
}

interface Input {
  name: string;
  label: string;
  index: number;
  version?: string;
}

/** Reads samples from their places. They are to be trusted only after `check`. */
export class PlaceReader {
  private readonly inputs: Map<number, Input>;
  private readonly open = new Map<number, { fd: number; input: Input; source: Buffer }>();
  private readonly mostOpen: number;
  private buffer = Buffer.allocUnsafeSlow(READ_AHEAD_BYTES);
  /** The bytes that `buffer` has, and the end of the last sample. */
  private readonly held = { shard: -1, from: 0, to: 0, used: 0 };
  private source: Buffer = Buffer.alloc(0);

  /** `lanes` readers are at work at once, and together take a quarter of the files that the process may open. */
  constructor(inputs: readonly Input[], lanes = 1) {
    this.mostOpen = Math.min(MAX_OPEN_FILES, Math.ceil(openFileLimit() / 4 / lanes));
    this.inputs = new Map(inputs.map((input) => [input.index, input]));
  }

  /** Adds the sample whose place is in `place`, from `at` to `end`. */
  copy(place: Buffer, at: number, end: number, origin: number, builder: BatchBuilder): void {
    const offset = place.readDoubleLE(at);
    const start = this.load(shardOf(origin), offset, offset + place.readUInt32LE(end - 4));
    for (let run = at + RUNS_AT; run < end; run += 8)
      builder.append(this.buffer, start + place.readUInt32LE(run), start + place.readUInt32LE(run + 4));
    if (place[at + RUNS_AT - 1]) builder.addMember(`${keyAt(this.buffer, start)}.${SOURCE_FIELD}`, this.source);
  }

  /** Closes the files, and throws if one is no longer what its places were noted in. */
  check(): void {
    const files = [...this.open.values()];
    this.open.clear();
    try {
      for (const { fd, input } of files)
        if (fileVersion(fstatSync(fd)) !== input.version) throw concerning(input.label, inputChanged());
    } finally {
      for (const { fd } of files) closeSync(fd);
    }
  }

  /** Brings these bytes into the buffer, and gives where they are in it. */
  private load(shard: number, from: number, to: number): number {
    const { held } = this;
    const isNext = shard === held.shard && from >= held.used;
    const isNear = isNext && from - held.used <= NEAR_BYTES;
    held.used = to;
    if (isNext && to <= held.to) return from - held.from;
    if (to - from > this.buffer.length) this.buffer = Buffer.allocUnsafeSlow(Math.min(2 * (to - from), MAX_SPAN_BYTES));
    const { fd, input, source } = this.open.get(shard) ?? this.openFile(shard);
    try {
      const { length } = readAt(fd, from, Math.max(to - from, isNear ? READ_AHEAD_BYTES : 0), this.buffer);
      if (length < to - from) throw inputChanged();
      held.to = from + length;
    } catch (error) {
      throw concerning(input.label, blameInput(error));
    }
    held.shard = shard;
    held.from = from;
    this.source = source;
    return 0;
  }

  private openFile(shard: number): { fd: number; input: Input; source: Buffer } {
    if (this.open.size === this.mostOpen) this.check();
    const input = this.inputs.get(shard)!;
    try {
      const file = { fd: openSync(locate(input.name).path!, 'r'), input, source: Buffer.from(input.label) };
      this.open.set(shard, file);
      return file;
    } catch (error) {
      throw concerning(input.label, blameInput(error));
    }
  }
}
