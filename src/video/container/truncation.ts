// Tells a cut file by its container's own sizes. Demuxers read up to a cut and often say nothing.
import type { RangeReader } from '../../io/bytes/ranges.js';
import { aviBytes, findBrokenChain } from './avi.js';
import { topBoxes } from './mp4-boxes.js';

const TS_SYNC = 0x47;
const PACKETS_PER_READ = 4096;
const PADDING = 0x1fff;

function mp4Bytes(file: RangeReader): number {
  let stated = 0;
  for (const box of topBoxes(file)) if (['moov', 'moof', 'mdat'].includes(box.type)) stated = box.end;
  return stated;
}

/** Fragments are found by walking from box to box, and a reader takes zeros for the end. */
function findWipedFragment(file: RangeReader): string | undefined {
  let isFragmented = false;
  for (const { type, start } of topBoxes(file)) {
    isFragmented ||= type === 'moof';
    if (isFragmented && type === '\0\0\0\0') return `it has zeros at byte ${start - 8}, where a fragment is due`;
  }
  return undefined;
}

/** Undefined for a Matroska file that was written to a pipe, and so states no size. */
function matroskaBytes(head: Buffer): number | undefined {
  const segment = head.indexOf(Buffer.from('18538067', 'hex'));
  if (segment < 0 || segment + 12 > head.length || head.readUInt32BE(0) !== 0x1a45dfa3) return 0;
  const width = Math.clz32(head[segment + 4]) - 23;
  if (width > 8) return 0;
  const mask = (1n << BigInt(7 * width)) - 1n;
  const length = (head.readBigUInt64BE(segment + 4) >> BigInt(64 - 8 * width)) & mask;
  return length === mask ? undefined : segment + 4 + width + Number(length);
}

/** The length of a transport stream's packets, of which the last 188 bytes are the packet itself. */
function transportPacketBytes(head: Buffer): number | undefined {
  return [188, 192].find((bytes) => [1, 2, 3, 4].every((i) => head[i * bytes - 188] === TS_SYNC));
}

function transportStreamBytes(head: Buffer, size: number): number {
  const packet = transportPacketBytes(head);
  return packet ? Math.ceil(size / packet) * packet : 0;
}

/** Whether it is transport streams joined end to end: counters break only to restart where a table or a frame begins. */
export function breaksOnlyAtJoins(file: RangeReader): boolean {
  const length = transportPacketBytes(file.read(0, 1024));
  if (length === undefined) return false;
  const counters = new Map<number, number>();
  const block = Buffer.allocUnsafeSlow(length * PACKETS_PER_READ);
  for (let position = 0; position < file.size; position += block.length) {
    const bytes = file.read(position, block.length, block);
    for (let at = length - 188; at + 4 <= bytes.length; at += length) {
      if (bytes[at] !== TS_SYNC || bytes[at + 1] & 0x80) return false;
      const id = bytes.readUInt16BE(at + 1) & 0x1fff;
      const counter = bytes[at + 3] & 15;
      if (id === PADDING || !(bytes[at + 3] & 0x10)) continue;
      const follows = counter === ((counters.get(id) ?? counter - 1) + 1) % 16;
      if (!follows && !(counter === 0 && bytes[at + 1] & 0x40)) return false;
      counters.set(id, counter);
    }
  }
  return true;
}

/** Each FLV tag is followed by its own length, so the last four bytes lead back to a tag of that length. */
function flvBytes(file: RangeReader, head: Buffer): number {
  const { size } = file;
  if (head.toString('latin1', 0, 4) !== 'FLV\x01') return 0;
  const length = file.read(size - 4, 4).readUInt32BE(0);
  const isWhole =
    length >= 11 && length + 4 <= size && file.read(size - 4 - length, 4).readUIntBE(1, 3) + 11 === length;
  return isWhole ? size : size + 1;
}

function asfBytes(file: RangeReader, head: Buffer): number {
  if (head.toString('hex', 0, 8) !== '3026b2758e66cf11') return 0;
  const header = file.read(0, 64 << 10);
  const at = header.indexOf(Buffer.from('a1dcab8c47a9cf118ee400c00c205365', 'hex')); // the file properties
  const isBroadcast = at < 0 || at + 92 > header.length || (header[at + 88] & 1) === 1;
  return isBroadcast ? 0 : Number(header.readBigUInt64LE(at + 40));
}

/** The last Ogg page must be whole, and say that it ends its stream. */
function oggBytes(file: RangeReader, head: Buffer): number {
  const { size } = file;
  if (head.toString('latin1', 0, 4) !== 'OggS') return 0;
  const start = Math.max(0, size - (64 << 10));
  const tail = file.read(start, size - start);
  const page = tail.subarray(Math.max(0, tail.lastIndexOf('OggS\0')));
  const end =
    size - page.length + page.subarray(27, 27 + page[26]).reduce((sum, length) => sum + length, 27 + page[26]);
  return page[5] & 4 && page.length >= 27 ? end : size + 1;
}

/** Y4M frames all have one length, which is where the second begins. */
function y4mBytes(file: RangeReader, head: Buffer): number {
  const { size } = file;
  const [header, width, height] = /^YUV4MPEG2 W(\d+) H(\d+).*\n(?=FRAME\n)/.exec(head.toString('latin1')) ?? [];
  const length = header
    ? file.read(header.length, Math.min(size, 8 * Number(width) * Number(height) + 12, 1 << 28)).indexOf('FRAME\n', 1)
    : -1;
  return length < 0 ? 0 : header!.length + Math.ceil((size - header!.length) / length) * length;
}

/** Whether only a demuxer can tell if the file is cut. */
export function statesNoSize(file: RangeReader): boolean {
  return matroskaBytes(file.read(0, 1024)) === undefined;
}

/** Says in words that the file is shorter than its container states or has lost a stretch, or gives undefined. */
export function findTruncation(file: RangeReader): string | undefined {
  const { size } = file;
  const head = file.read(0, 1024);
  if (head.length < 16) return undefined;
  const stated =
    mp4Bytes(file) ||
    matroskaBytes(head) ||
    aviBytes(file) ||
    flvBytes(file, head) ||
    asfBytes(file, head) ||
    oggBytes(file, head) ||
    y4mBytes(file, head) ||
    transportStreamBytes(head, size);
  if (stated > size) return `the file is cut short: it has ${size} bytes of at least ${stated}`;
  return findWipedFragment(file) ?? findBrokenChain(file);
}
