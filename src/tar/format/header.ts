// Reads and writes tar headers. Names are bytes, held in strings as Latin-1: one character to a byte.

export const BLOCK = 512;
export const NAME_BYTES = 100;
const SIZE_AT = 124;
const CHECKSUM_AT = 148;
const TYPE_AT = 156;
const LINK_AT = 157;
const MAGIC_AT = 257;
const DEVICE_AT = 329;
const PREFIX_AT = 345;
const MAX_OCTAL_SIZE = 8 ** 11 - 1;

export const Type = {
  File: 0x30,
  HardLink: 0x31,
  SymbolicLink: 0x32,
  Folder: 0x35,
  Pax: 0x78,
  Global: 0x67,
  LongName: 0x4c,
  LongLink: 0x4b,
  Sparse: 0x53,
};

export const padded = (size: number): number => Math.ceil(size / BLOCK) * BLOCK;
export const toBytesText = (text: string): string => Buffer.from(text).toString('latin1');
export const fromBytesText = (name: string): string => Buffer.from(name, 'latin1').toString();

export function textLength(bytes: Buffer, at: number, limit: number): number {
  let length = 0;
  while (length < limit && bytes[at + length] !== 0) length++;
  return length;
}

export const readText = (bytes: Buffer, at: number, limit: number): string =>
  bytes.toString('latin1', at, at + textLength(bytes, at, limit));

/** Whether `text` is at that offset. It makes no string. */
export function hasText(bytes: Buffer, at: number, text: string): boolean {
  for (let i = 0; i < text.length; i++) if (bytes[at + i] !== text.charCodeAt(i)) return false;
  return true;
}

/** Octal, or base 256 if the top bit is set. NaN if it is neither. */
function readNumber(bytes: Buffer, at: number, length: number): number {
  const end = at + length;
  let value = 0;
  if (bytes[at] === 0x80) {
    while (++at < end) value = value * 256 + bytes[at];
    return Number.isSafeInteger(value) ? value : NaN;
  }
  while (at < end && bytes[at] === 0x20) at++;
  for (; at < end && bytes[at] >= 0x30 && bytes[at] <= 0x37; at++) value = value * 8 + bytes[at] - 0x30;
  return at === end || bytes[at] === 0 || bytes[at] === 0x20 ? value : NaN;
}

export const readSize = (bytes: Buffer, at: number): number => readNumber(bytes, at + SIZE_AT, 12);
export const readLink = (bytes: Buffer, at: number): string => readText(bytes, at + LINK_AT, NAME_BYTES);

/** Old and contiguous files are plain files, and Solaris's extended header is PAX's. */
export function readType(bytes: Buffer, at: number): number {
  const type = bytes[at + TYPE_AT];
  return type === 0 || type === 0x37 ? Type.File : type === 0x58 ? Type.Pax : type;
}

const isPosix = (bytes: Buffer, at: number): boolean => bytes[at + MAGIC_AT] === 0x75 && bytes[at + MAGIC_AT + 5] === 0;

export const hasPrefix = (bytes: Buffer, at: number): boolean => bytes[at + PREFIX_AT] !== 0;

export function readName(bytes: Buffer, at: number): string {
  const name = readText(bytes, at, NAME_BYTES);
  return hasPrefix(bytes, at) && isPosix(bytes, at) ? `${readText(bytes, at + PREFIX_AT, 155)}/${name}` : name;
}

/** GNU keeps times where POSIX keeps a prefix, and Python takes them for one. */
export const misleadsPython = (bytes: Buffer, at: number): boolean => hasPrefix(bytes, at) && !isPosix(bytes, at);

/** Mode, owner, group, size, time, checksum and the two device numbers: where each starts and ends. */
const NUMBERS = [100, 108, 108, 116, 116, 124, 124, 136, 136, 148, 148, 156, 329, 337, 337, 345];

function isNumber(bytes: Buffer, at: number, end: number): boolean {
  if (bytes[at] === 0x80 || bytes[at] === 0xff) return true;
  while (at < end && bytes[at] === 0x20) at++;
  while (at < end && (bytes[at] & 0xf8) === 0x30) at++;
  while (at < end && bytes[at] === 0x20) at++;
  return at === end || bytes[at] === 0;
}

/** 0 if each of the four bytes is an octal digit or NUL. */
function oddBits(word: number): number {
  const digits = (word >>> 4) & 0x01010101;
  return (word & ~((digits << 3) - digits)) ^ ((digits << 5) | (digits << 4));
}

/** The same for a field's last four bytes, which may end in a space. */
const oddBitsAtEnd = (word: number): number =>
  oddBits(word & (word >>> 24 === 0x20 ? 0xffffff : word >>> 16 === 0x20 ? 0xffff : -1));

/** Whether a field for a number holds something else. Python takes such a header for the archive's end, in silence. */
export function stopsPython(bytes: Buffer, at: number): boolean {
  for (let i = 0; i < NUMBERS.length; i += 2) if (!isNumber(bytes, at + NUMBERS[i], at + NUMBERS[i + 1])) return true;
  return false;
}

/** `stopsPython` for header after header. It is quick while their mode, owner, group and device numbers stay the same. */
export class JunkCheck {
  private readonly good = new Int32Array(10);

  finds(bytes: Buffer, view: DataView, at: number): boolean {
    const { good } = this;
    let odd = 0;
    for (let i = 0; i < 6; i++) odd |= good[i] ^ view.getInt32(at + NAME_BYTES + 4 * i, true);
    for (let i = 0; i < 4; i++) odd |= good[6 + i] ^ view.getInt32(at + DEVICE_AT + 4 * i, true);
    for (let i = at + SIZE_AT; i < at + CHECKSUM_AT; i += 12)
      odd |=
        oddBits(view.getInt32(i, true)) |
        oddBits(view.getInt32(i + 4, true)) |
        oddBitsAtEnd(view.getInt32(i + 8, true));
    const sumEnd = view.getInt32(at + CHECKSUM_AT + 4, true);
    if ((odd | oddBits(view.getInt32(at + CHECKSUM_AT, true)) | oddBitsAtEnd(sumEnd)) === 0) return false;
    if (stopsPython(bytes, at)) return true;
    for (let i = 0; i < 6; i++) good[i] = view.getInt32(at + NAME_BYTES + 4 * i, true);
    for (let i = 0; i < 4; i++) good[6 + i] = view.getInt32(at + DEVICE_AT + 4 * i, true);
    return false;
  }
}

/** The sum of a block's bytes, 16 at a time, since most of a header is zeros. It is 0 only for a block of zeros. */
export function sumBlock(view: DataView, at: number): number {
  // Two sums of 16 bits, which 256 bytes each cannot overflow.
  let sums = 0;
  for (let i = at | 0, end = (at + BLOCK) | 0; i < end; i = (i + 16) | 0) {
    if (Object.is(view.getFloat64(i, true), 0) && Object.is(view.getFloat64(i + 8, true), 0)) continue;
    const a = view.getInt32(i, true);
    const b = view.getInt32(i + 4, true);
    const c = view.getInt32(i + 8, true);
    const d = view.getInt32(i + 12, true);
    const even = (a & 0xff00ff) + (b & 0xff00ff) + (c & 0xff00ff) + (d & 0xff00ff);
    const odd = ((a >>> 8) & 0xff00ff) + ((b >>> 8) & 0xff00ff) + ((c >>> 8) & 0xff00ff) + ((d >>> 8) & 0xff00ff);
    sums = (sums + even + odd) | 0;
  }
  return (sums & 0xffff) + (sums >>> 16);
}

export function checksumHolds(bytes: Buffer, at: number, sum: number): boolean {
  const i = at + CHECKSUM_AT;
  sum +=
    8 * 0x20 -
    (bytes[i] + bytes[i + 1] + bytes[i + 2] + bytes[i + 3]) -
    (bytes[i + 4] + bytes[i + 5] + bytes[i + 6] + bytes[i + 7]);
  const stated = readNumber(bytes, at + CHECKSUM_AT, 8);
  // Some old writers sum signed bytes.
  return stated === sum || stated === sum - 256 * bytes.subarray(at, at + BLOCK).filter((byte) => byte > 127).length;
}

/** Undefined if the records are malformed. */
export function readPax(bytes: Buffer): Map<string, string> | undefined {
  const records = new Map<string, string>();
  for (let at = 0; at < bytes.length && bytes[at] !== 0;) {
    const digits = /^\d+(?= )/.exec(bytes.toString('latin1', at, at + 12))?.[0] ?? '';
    const end = at + Number(digits);
    const record = bytes.toString('latin1', at + digits.length + 1, end);
    const equals = record.indexOf('=');
    if (end > bytes.length || equals < 1 || !record.endsWith('\n')) return undefined;
    records.set(record.slice(0, equals), record.slice(equals + 1, -1));
    at = end;
  }
  return records;
}

export const PAX_TIMES = ['mtime', 'atime', 'ctime'];
const TIME_RECORDS = PAX_TIMES.map((keyword) => ` ${keyword}=`);

/** Whether these bytes are short, well-formed PAX records of times alone, as Python writes before every member. */
export function holdsOnlyTimes(bytes: Buffer, at: number, end: number): boolean {
  const isDigit = (byte: number): boolean => byte >= 0x30 && byte <= 0x39;
  for (let length; at < end; at += length) {
    if (!isDigit(bytes[at]) || !isDigit(bytes[at + 1])) return false;
    length = 10 * (bytes[at] - 0x30) + bytes[at + 1] - 0x30;
    if (length < 10 || at + length > end || bytes[at + length - 1] !== 0x0a) return false;
    if (!TIME_RECORDS.some((text) => hasText(bytes, at + 2, text))) return false;
  }
  return true;
}

function paxRecord(keyword: string, value: string): string {
  const rest = ` ${keyword}=${value}\n`;
  return String(rest.length + String(rest.length + String(rest.length).length).length) + rest;
}

/** The header's fixed fields: read-only, owned by root and dated 1970, so that every run writes the same bytes. */
const TEMPLATE = Buffer.alloc(BLOCK);
TEMPLATE.write(
  '0000444\0' + '0000000\0'.repeat(2) + '\0'.repeat(12) + '00000000000\0' + ' '.repeat(8),
  NAME_BYTES,
  'latin1',
);
TEMPLATE.write('ustar\x0000', MAGIC_AT, 'latin1');
const TEMPLATE_SUM = TEMPLATE.reduce((sum, byte) => sum + byte, 0);

function writeOctal(out: Buffer, at: number, digits: number, value: number): number {
  let sum = 0;
  for (let i = at + digits - 1; i >= at; i--) {
    sum += out[i] = 0x30 + (value & 7);
    value = value > 0x7fffffff ? Math.floor(value / 8) : value >> 3;
  }
  return sum;
}

function writeBlock(out: Buffer, at: number, name: string, size: number, type: number): number {
  out.set(TEMPLATE, at);
  let sum = TEMPLATE_SUM + (out[at + TYPE_AT] = type) + writeOctal(out, at + SIZE_AT, 11, size);
  for (let i = 0; i < name.length && i < NAME_BYTES; i++) sum += out[at + i] = name.charCodeAt(i);
  writeOctal(out, at + CHECKSUM_AT, 6, sum);
  out[at + CHECKSUM_AT + 6] = 0;
  return at + BLOCK;
}

/** The most bytes that `writeHeader` can write for this name. */
export const headerRoom = (name: string): number => 4 * BLOCK + name.length;

/** Writes a file's header, with a PAX header before it only if needed. Gives the offset after it. */
export function writeHeader(out: Buffer, at: number, name: string, size: number): number {
  const isHuge = size > MAX_OCTAL_SIZE;
  const records =
    (name.length > NAME_BYTES ? paxRecord('path', name) : '') + (isHuge ? paxRecord('size', String(size)) : '');
  if (records !== '') {
    at = writeBlock(out, at, 'PaxHeader', records.length, Type.Pax);
    out.fill(0, at, at + padded(records.length)).write(records, at, 'latin1');
    at += padded(records.length);
  }
  return writeBlock(out, at, name, isHuge ? 0 : size, Type.File);
}

export function looksLikeTar(head: Buffer): boolean {
  return head.length >= BLOCK && checksumHolds(head, 0, sumBlock(new DataView(head.buffer, head.byteOffset), 0));
}
