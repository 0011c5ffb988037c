// Groups an archive's entries into samples.
import { closeSync, openSync, writeFileSync } from 'node:fs';
import { LARGE_MEMBER_BYTES, originOf, type Reference } from './batch.js';
import { BatchBuilder } from './builder.js';
import type { PlaceNotes } from './places.js';
import { BLOCK, fromBytesText, hasText, Type } from '../format/header.js';
import { MemberSpans } from '../format/listing.js';
import { belongsToSample, isDotFile, keyLength, SOURCE_FIELD } from '../format/names.js';
import { ArchiveError, type Entry, type EntryHandler } from '../format/scanner.js';

/** Members that are in no sample. Folders are not counted. */
export interface Ignored {
  dotFiles: number;
  /** Names without an extension, metadata such as `__len__`, and symbolic links. */
  other: number;
}

export const noneIgnored = (): Ignored => ({ dotFiles: 0, other: 0 });

export function addIgnored(sum: Ignored, more: Ignored): void {
  sum.dotFiles += more.dotFiles;
  sum.other += more.other;
}

interface GrouperSettings {
  shard: number;
  /** The content of a `__source__` member for samples that have none. */
  source: Buffer | undefined;
  /** The archive's path, if it is an uncompressed file in which large members can stay. */
  path: string | undefined;
  /** Gives a file for a stream's large member. Without it, such data is dropped. */
  spool: (() => Reference) | undefined;
  ignored: Ignored;
  places?: PlaceNotes;
  spares?: ArrayBuffer[];
}

const MANY_FIELDS = 32;

export class Grouper implements EntryHandler {
  readonly copiesHeaders = true;
  readonly builder: BatchBuilder;
  samples = 0;
  lastGoodKey: string | undefined;
  private key: string | undefined;
  /** The open sample's fields, in lower case. It becomes a set only for unusually many, where that is quicker. */
  private fields: string[] | Set<string> = [];
  /** How the names of a sample's members last ended, in order. */
  private readonly usual: { ending: string; field: string }[] = [];
  private listing: MemberSpans | undefined;
  private spoolFd: number | undefined;

  constructor(private readonly settings: GrouperSettings) {
    this.builder = new BatchBuilder(settings.spares);
    settings.places?.beginShard();
  }

  begin(entry: Entry): boolean {
    if (!this.continuesAsUsual(entry) && !this.addName(entry)) return false;
    this.settings.places?.member(entry);
    return entry.type === Type.HardLink ? this.addLink(entry) : this.addFile(entry);
  }

  data(chunk: Buffer, from: number, to: number): void {
    if (this.spoolFd === undefined) this.builder.borrow(chunk, from, to);
    else writeFileSync(this.spoolFd, chunk.subarray(from, to));
  }

  settle(): void {
    this.builder.settle();
  }

  end(): void {
    if (this.spoolFd !== undefined) closeSync(this.spoolFd);
    this.spoolFd = undefined;
  }

  /** Ends the open sample. */
  endArchive(): void {
    if (this.key === undefined) return;
    const { source, shard } = this.settings;
    this.settings.places?.endSample(originOf(shard, this.samples), !!source && !this.hasField(SOURCE_FIELD));
    if (source && !this.hasField(SOURCE_FIELD)) this.builder.addMember(`${this.key}.${SOURCE_FIELD}`, source);
    this.builder.endSample(originOf(shard, this.samples++));
    this.lastGoodKey = this.key;
    this.key = undefined;
    this.fields = [];
  }

  /** Gives whether the member belongs to a sample, which is then the open one. */
  private addName({ name, type }: Entry): boolean {
    if (type === Type.Folder) return false;
    const isFile = type === Type.File || type === Type.HardLink;
    const length = keyLength(name);
    if (!isFile || !belongsToSample(name, length)) {
      this.settings.ignored[isDotFile(name) ? 'dotFiles' : 'other']++;
      return false;
    }
    const field = name.slice(length + 1).toLowerCase();
    // A field that comes twice starts a second sample with the same key. The writer refuses those, unless rekeyed.
    if (length !== this.key?.length || !name.startsWith(this.key) || this.hasField(field)) {
      this.endArchive();
      this.key = name.slice(0, length);
    }
    if (this.fields instanceof Set) this.fields.add(field);
    else if (this.fields.push(field) === MANY_FIELDS) this.fields = new Set(this.fields);
    else if (this.fields.length > 1) this.usual[this.fields.length - 2] = { ending: name.slice(length), field };
    return true;
  }

  /** `addName` without making a string, for a file that has the open key and the field that was next in earlier samples. */
  private continuesAsUsual({ type, header, headerAt, plainLength }: Entry): boolean {
    const { key, fields, usual } = this;
    if (key === undefined || type !== Type.File || !Array.isArray(fields) || fields.length > usual.length) return false;
    const { ending, field } = usual[fields.length - 1];
    // A name that starts with an underscore may be metadata.
    if (plainLength !== key.length + ending.length || header![headerAt] === 0x5f) return false;
    if (!hasText(header!, headerAt, key) || !hasText(header!, headerAt + key.length, ending) || fields.includes(field))
      return false;
    fields.push(field);
    return true;
  }

  private hasField(field: string): boolean {
    return this.fields instanceof Set ? this.fields.has(field) : this.fields.includes(field);
  }

  private addFile(entry: Entry): boolean {
    const { size, header, headerAt, pax, dataOffset } = entry;
    const { builder, settings } = this;
    if (header && pax) builder.append(pax, 0, pax.length);
    if (header) builder.borrow(header, headerAt, headerAt + BLOCK);
    else builder.addHeader(entry.name, size);
    if (size <= LARGE_MEMBER_BYTES) return true;
    const spooled = settings.path === undefined ? settings.spool?.() : undefined;
    builder.addReference({ path: settings.path ?? '', offset: dataOffset, ...spooled, size });
    if (spooled) this.spoolFd = openSync(spooled.path, 'w');
    return spooled !== undefined;
  }

  private addLink(entry: Entry): boolean {
    const { path } = this.settings;
    if (path === undefined) {
      const advice = 'which a stream cannot go back for; read the archive as an uncompressed file';
      throw new ArchiveError(
        `${fromBytesText(entry.name)} is a hard link to earlier data, ${advice}`,
        entry.dataOffset - BLOCK,
      );
    }
    const span = (this.listing ??= new MemberSpans(path)).resolve(entry);
    this.builder.addHeader(entry.name, span.size);
    this.builder.addSpan(span);
    return false;
  }
}
