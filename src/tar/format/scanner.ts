// Finds the entries of a tar archive in chunks of any size. It does no I/O.
import { FaultError } from '../../io/faults.js';
import {
  BLOCK,
  checksumHolds,
  fromBytesText,
  hasPrefix,
  holdsOnlyTimes,
  JunkCheck,
  misleadsPython,
  NAME_BYTES,
  padded,
  PAX_TIMES,
  readLink,
  readName,
  readPax,
  readSize,
  readText,
  readType,
  stopsPython,
  sumBlock,
  textLength,
  Type,
} from './header.js';
import { belongsToSample } from './names.js';

const MAX_EXTENSION_BYTES = 1 << 20;
const RECORD_BYTES = 10_240;
/** Links, devices, folders and FIFOs have no data, whatever their size says. */
export const hasNoData = (type: number): boolean => type >= 0x31 && type <= 0x36;

/** An archive entry. The scanner reuses one object for all, so a handler must copy what it keeps. */
export class Entry {
  type = 0;
  link = '';
  size = 0;
  dataOffset = 0;
  /** The header's own bytes are at `headerAt`, if they can be copied: together with `pax`, if that is set. */
  header: Buffer | undefined;
  headerAt = 0;
  pax: Buffer | undefined;
  /** The name's length, if `header` starts with all of it, or else -1. */
  plainLength = -1;
  /** A plain name becomes a string only when it is asked for. */
  text: string | undefined = '';

  get name(): string {
    return (this.text ??= this.header!.toString('latin1', this.headerAt, this.headerAt + this.plainLength));
  }
}

export interface EntryHandler {
  /** Whether it copies `Entry.header`, which is then given only if Python can read it. */
  readonly copiesHeaders?: boolean;
  /** Gives whether the handler wants the entry's data. */
  begin(entry: Entry): boolean;
  /** The data, and then its padding, in pieces. */
  data(chunk: Buffer, from: number, to: number): void;
  end(): void;
  /** Called before the chunks given to `data` are reused, so that the handler can copy what it borrowed. */
  settle?(): void;
  /** An end marker. Another archive may follow. */
  endArchive(): void;
}

/** The archive is cut or damaged at `offset`. */
export class ArchiveError extends FaultError {
  constructor(
    message: string,
    readonly offset: number,
  ) {
    super({ blame: 'input', message });
  }
}

export class Scanner {
  /** The offset of the next byte to be pushed. */
  offset = 0;
  private readonly entry = new Entry();
  private readonly carry = Buffer.alloc(BLOCK);
  private readonly carryView = new DataView(this.carry.buffer, this.carry.byteOffset);
  private readonly junk = new JunkCheck();
  private carried = 0;
  private dataLeft = 0;
  private wantsData = false;
  private zeroBlocks = 0;
  private archiveStart = 0;
  /** An extension header with its data, while it is being read. */
  private extension: Buffer | undefined;
  private pending: { records?: Map<string, string>; pax?: Buffer; name?: string; link?: string } | undefined;
  private readonly globals = new Map<string, string>();

  /**
   * `allowUnterminated` accepts a missing end marker, and more zeros than any usual writer leaves.
   * `onQuirk` is told of what we read well and Python's `tarfile` does not. It needs a handler that copies headers.
   */
  constructor(
    private readonly handler: EntryHandler,
    private readonly allowUnterminated = false,
    private readonly onQuirk?: (quirk: string) => void,
  ) {}

  /** How many of the next bytes are data that nobody wants. */
  get skippable(): number {
    return this.wantsData || this.extension ? 0 : this.dataLeft;
  }

  /** Advances as if the `skippable` bytes had been pushed. */
  skip(): void {
    this.offset += this.dataLeft;
    this.dataLeft = 0;
    this.handler.end();
  }

  push(chunk: Buffer): void {
    this.scan(chunk);
    this.handler.settle?.();
  }

  /** `push`, for a caller that settles the handler itself before the chunk is reused. */
  scan(chunk: Buffer): void {
    const view = new DataView(chunk.buffer, chunk.byteOffset, chunk.length);
    for (let at = 0; at < chunk.length;) {
      if (this.dataLeft > 0) at = this.readData(chunk, at);
      else if (this.carried === 0 && at + BLOCK <= chunk.length) {
        const before = this.offset;
        this.offset += BLOCK;
        this.readHeader(chunk, view, at);
        at += this.offset - before;
      } else {
        const count = chunk.copy(this.carry, this.carried, at);
        at += count;
        this.offset += count;
        this.carried = (this.carried + count) % BLOCK;
        if (this.carried === 0) this.readHeader(this.carry, this.carryView, 0);
        this.handler.settle?.();
      }
    }
    if (this.dataLeft > 0 && !this.extension) this.entry.text = this.entry.name; // its header is about to go
  }

  /** Throws unless the bytes so far were a whole archive. */
  finish(): void {
    const fail = (message: string): never => {
      throw new ArchiveError(message, this.offset);
    };
    if (this.offset === 0) fail('it is empty');
    if (this.dataLeft > 0 && !this.extension) fail(`it is cut short inside ${fromBytesText(this.entry.name)}`);
    const isInHeader = this.carry.subarray(0, this.carried).some((byte) => byte !== 0);
    if (isInHeader || this.extension || this.pending)
      fail(this.offset < BLOCK ? 'it is not a tar archive, or is cut short' : 'it is cut short inside a header');
    if (this.zeroBlocks >= 2) return this.checkZeros(this.offset - this.carried, true);
    if (!this.allowUnterminated)
      fail('it has no end marker, so it may be cut short; if tarpcat wrote it, pass --allow-unterminated');
    this.handler.endArchive();
  }

  /** An end marker is padded to a whole record, if at all. Larger records than tar's default are let pass at the end. */
  private checkZeros(end: number, isLast: boolean): void {
    const zeros = this.zeroBlocks * BLOCK;
    const length = end - this.archiveStart;
    const padsTo = (record: number): boolean => length % record === 0 && zeros < 2 * BLOCK + record;
    const isUsual =
      padsTo(BLOCK) ||
      padsTo(RECORD_BYTES) ||
      (isLast && (zeros < 2 * BLOCK + RECORD_BYTES || [64 << 10, 256 << 10, 1 << 20].some(padsTo)));
    if (!isUsual && !this.allowUnterminated) {
      throw new ArchiveError(
        `${zeros} bytes are zeros, more than an end marker, so members may be wiped; if its writer pads like that, pass --allow-unterminated`,
        end - zeros,
      );
    }
    this.archiveStart = end;
  }

  private damaged(message: string): ArchiveError {
    return new ArchiveError(message, this.offset - BLOCK);
  }

  private readData(chunk: Buffer, at: number): number {
    const end = Math.min(chunk.length, at + this.dataLeft);
    if (this.extension) chunk.copy(this.extension, this.extension.length - this.dataLeft, at, end);
    else if (this.wantsData) this.handler.data(chunk, at, end);
    this.dataLeft -= end - at;
    this.offset += end - at;
    if (this.dataLeft === 0) this.endData();
    return end;
  }

  private endData(): void {
    const { extension } = this;
    if (!extension) return this.handler.end();
    this.extension = undefined;
    const type = readType(extension, 0);
    const content = extension.subarray(BLOCK, BLOCK + readSize(extension, 0));
    if (type === Type.LongName) (this.pending ??= {}).name = readText(content, 0, content.length);
    else if (type === Type.LongLink) (this.pending ??= {}).link = readText(content, 0, content.length);
    else {
      const records = readPax(content);
      if (!records) throw this.damaged('a PAX header is malformed');
      if (type === Type.Pax) this.pending = { ...this.pending, records, pax: extension };
      else
        for (const keyword of ['path', 'size'])
          if (records.has(keyword)) this.globals.set(keyword, records.get(keyword)!);
    }
  }

  private readHeader(bytes: Buffer, view: DataView, at: number): void {
    const sum = sumBlock(view, at);
    if (sum === 0) {
      if (this.pending) throw this.damaged('an extended header has no member after it');
      if (++this.zeroBlocks === 2) {
        this.globals.clear();
        this.handler.endArchive();
      }
      return;
    }
    const size = readSize(bytes, at);
    if (!checksumHolds(bytes, at, sum) || Number.isNaN(size)) {
      throw this.damaged(
        this.offset === BLOCK ? 'it is not a tar archive' : 'a header is damaged: its checksum or size is wrong',
      );
    }
    if (this.zeroBlocks === 1) throw this.damaged('a header before this one is wiped with zeros');
    if (this.zeroBlocks > 0) {
      this.checkZeros(this.offset - BLOCK, false);
      this.onQuirk?.(`stops at the end marker before byte ${this.offset - BLOCK}, where another archive is joined on`);
    }
    this.zeroBlocks = 0;
    const type = readType(bytes, at);
    if (type === Type.Pax || type === Type.Global || type === Type.LongName || type === Type.LongLink) {
      if (size > MAX_EXTENSION_BYTES) throw this.damaged(`an extended header has ${size} bytes; the limit is 1 MiB`);
      if (this.onQuirk && stopsPython(bytes, at)) this.noteJunk();
      const isHere = at + BLOCK + padded(size) <= bytes.length;
      if (type === Type.Pax && !this.pending && isHere && holdsOnlyTimes(bytes, at + BLOCK, at + BLOCK + size)) {
        // Times are dropped, so this header is passed over without a copy.
        this.pending = {};
        this.offset += padded(size);
        return;
      }
      this.dataLeft = padded(size);
      this.extension = Buffer.allocUnsafe(BLOCK + this.dataLeft);
      bytes.copy(this.extension, 0, at, at + BLOCK);
    } else {
      this.beginEntry(bytes, view, at, type, size);
    }
    if (this.dataLeft === 0) this.endData();
  }

  private beginEntry(bytes: Buffer, view: DataView, at: number, type: number, size: number): void {
    const { entry } = this;
    entry.type = type;
    entry.size = size;
    const hasJunk = this.handler.copiesHeaders === true && this.junk.finds(bytes, view, at);
    entry.plainLength = hasJunk || hasPrefix(bytes, at) ? -1 : textLength(bytes, at, NAME_BYTES);
    entry.text = entry.plainLength > 0 && bytes !== this.carry ? undefined : readName(bytes, at);
    entry.link = type === Type.HardLink || type === Type.SymbolicLink ? readLink(bytes, at) : '';
    entry.dataOffset = this.offset;
    entry.header = hasJunk || misleadsPython(bytes, at) ? undefined : bytes;
    entry.headerAt = at;
    entry.pax = undefined;
    if (this.pending || this.globals.size > 0) this.applyExtensions(entry);
    if (entry.type === Type.Sparse)
      throw this.damaged(`${fromBytesText(entry.name)} is a sparse file; pack it again without --sparse`);
    const endsInSlash = entry.text?.endsWith('/') ?? bytes[at + entry.plainLength - 1] === 0x2f;
    if (type === Type.File && endsInSlash) entry.type = Type.Folder;
    if (hasJunk) this.noteJunk();
    else if (this.onQuirk) this.noteMisreading(misleadsPython(bytes, at));
    this.dataLeft = hasNoData(type) ? 0 : padded(entry.size);
    this.wantsData = this.handler.begin(entry);
  }

  private noteJunk(): void {
    this.onQuirk?.(`stops at the header at byte ${this.offset - BLOCK}, which has junk in place of a number`);
  }

  private noteMisreading(hasGnuTimes: boolean): void {
    const { entry } = this;
    const isLink = entry.type === Type.HardLink;
    if (!(isLink || (hasGnuTimes && entry.type === Type.File)) || !belongsToSample(entry.name)) return;
    const name = fromBytesText(entry.name);
    this.onQuirk?.(isLink ? `skips ${name}, which is a hard link` : `takes the times in ${name}'s header for a folder`);
  }

  private applyExtensions(entry: Entry): void {
    const { records, pax, name, link } = this.pending ?? {};
    this.pending = undefined;
    const size = records?.get('size') ?? this.globals.get('size');
    if (size && !/^\d{1,15}$/.test(size)) throw this.damaged('a PAX header has a malformed size');
    const path = records?.get('GNU.sparse.name') || records?.get('path') || name || this.globals.get('path');
    if (path || name !== undefined || this.globals.size > 0) [entry.text, entry.plainLength] = [path || entry.name, -1];
    entry.link = records?.get('linkpath') || link || entry.link;
    if (size) entry.size = Number(size);
    for (const keyword of records?.keys() ?? []) {
      if (keyword.startsWith('GNU.sparse.')) entry.type = Type.Sparse;
      if (!PAX_TIMES.includes(keyword)) entry.pax = pax;
    }
    const hasEmpty = size === '' || records?.get('path') === '';
    if (hasEmpty) this.onQuirk?.(`loses ${fromBytesText(entry.name)}, whose PAX header has an empty path or size`);
    if (name !== undefined || this.globals.size > 0) entry.header = undefined;
    else if (hasEmpty || (entry.pax && stopsPython(entry.pax, 0)))
      [entry.text, entry.plainLength, entry.header] = [entry.name, -1, undefined];
  }
}
