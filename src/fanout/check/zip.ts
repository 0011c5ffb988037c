// As much of zip as an audit needs. The libraries for it are asynchronous, and cost several times as much a file.
import { pipeline } from 'node:stream/promises';
import { constants, crc32, createInflateRaw, inflateRawSync } from 'node:zlib';
import { describeError, errorCode } from '../../io/errors.js';
import { badInput } from '../../io/faults.js';
import type { RangeReader } from '../../io/bytes/ranges.js';

export interface ZipMember {
  name: string;
  isDeflated: boolean;
  crc: number;
  size: number;
  storedSize: number;
  dataOffset: number;
}

const END_RECORD = Buffer.from('504b0506', 'hex');
const END_BYTES = 22;
const MAX_COMMENT_BYTES = 65_535;
const MAX_DIRECTORY_BYTES = 64 << 20;
const PIECE_BYTES = 1 << 20;
const BAD_DATA = /^(Z_(?!MEM)|ERR_BUFFER_TOO_LARGE|ERR_STREAM_PREMATURE_CLOSE|ABORT_ERR)/;
const UNSET = 0xffffffff;
const INFLATE_START = { finishFlush: constants.Z_SYNC_FLUSH, chunkSize: 4096, maxOutputLength: 256 << 20 };

const damagedDirectory = (): Error => badInput('its zip directory is damaged');

/** Throws zlib's error as the file's fault, unless the machine is the cause. */
function blameDeflatedData(error: unknown): never {
  const isBadData = BAD_DATA.test(errorCode(error) ?? '');
  throw isBadData ? badInput(describeError(error)) : error;
}

function findDirectory(file: RangeReader): { offset: number; length: number } {
  const { size } = file;
  for (const reach of [END_BYTES + 20, END_BYTES + 20 + MAX_COMMENT_BYTES]) {
    const tail = file.read(Math.max(0, size - reach), reach);
    const at = tail.lastIndexOf(END_RECORD);
    if (at < 0 || at + END_BYTES > tail.length || at + END_BYTES + tail.readUInt16LE(at + 20) !== tail.length) continue;
    if (at < 20 || tail.readUInt32LE(at - 20) !== 0x07064b50)
      return { length: tail.readUInt32LE(at + 12), offset: tail.readUInt32LE(at + 16) };
    const zip64 = file.read(Math.min(size, Number(tail.readBigUInt64LE(at - 12))), 56);
    if (zip64.length < 56) throw damagedDirectory();
    return { length: Number(zip64.readBigUInt64LE(40)), offset: Number(zip64.readBigUInt64LE(48)) };
  }
  throw badInput('it is cut short or is no zip file: it has no directory at its end');
}

/** A field that is all ones has its true value in zip64's extra field, which lists them in this order. */
function widen(fields: number[], extras: Buffer): number[] {
  for (let at = 0; at + 4 <= extras.length; at += 4 + extras.readUInt16LE(at + 2)) {
    if (extras.readUInt16LE(at) !== 1) continue;
    if (at + 4 + 8 * fields.filter((value) => value === UNSET).length > extras.length) throw damagedDirectory();
    let next = at - 4;
    return fields.map((value) => (value === UNSET ? Number(extras.readBigUInt64LE((next += 8))) : value));
  }
  return fields;
}

/** Throws unless every member lies where the directory says. */
export function listZip(file: RangeReader): ZipMember[] {
  const { offset, length } = findDirectory(file);
  if (offset + length > file.size || length > MAX_DIRECTORY_BYTES) throw damagedDirectory();
  const directory = file.read(offset, length);
  const members: ZipMember[] = [];
  for (let at = 0; at < length;) {
    if (at + 46 > directory.length || directory.readUInt32LE(at) !== 0x02014b50) throw damagedDirectory();
    const nameEnd = at + 46 + directory.readUInt16LE(at + 28);
    const extrasEnd = nameEnd + directory.readUInt16LE(at + 30);
    const name = directory.toString('utf8', at + 46, nameEnd);
    const [size, storedSize, start] = widen(
      [24, 20, 42].map((field) => directory.readUInt32LE(at + field)),
      directory.subarray(nameEnd, extrasEnd),
    );
    const method = directory.readUInt16LE(at + 10);
    if (method !== 0 && method !== 8) throw badInput(`${name} is compressed in a way that NumPy does not write`);
    const local = file.read(Math.min(start, file.size), 30);
    if (local.length < 30 || local.readUInt32LE(0) !== 0x04034b50)
      throw badInput(`${name} is not where its zip directory says`);
    const dataOffset = start + 30 + local.readUInt16LE(26) + local.readUInt16LE(28);
    if (dataOffset + storedSize > offset || (method === 0 && storedSize !== size))
      throw badInput(`${name} is cut short`);
    members.push({
      name,
      isDeflated: method === 8,
      crc: directory.readUInt32LE(at + 16),
      size,
      storedSize,
      dataOffset,
    });
    at = extrasEnd + directory.readUInt16LE(at + 32);
  }
  return members;
}

/** At least the first `length` bytes of a member, if it has that many. */
export function readMemberHead(file: RangeReader, member: ZipMember, length: number): Buffer {
  const { isDeflated, dataOffset, storedSize } = member;
  if (!isDeflated) return file.read(dataOffset, Math.min(length, storedSize));
  try {
    for (let stored = 512; ; stored *= 2) {
      const head = inflateRawSync(file.read(dataOffset, Math.min(stored, storedSize)), INFLATE_START);
      if (head.length >= length || stored >= Math.min(storedSize, 4 * PIECE_BYTES)) return head;
    }
  } catch (error) {
    return blameDeflatedData(error);
  }
}

export async function checkCrc(file: RangeReader, member: ZipMember): Promise<void> {
  function* pieces(): Generator<Buffer> {
    for (let at = 0; at < member.storedSize; at += PIECE_BYTES)
      yield file.read(member.dataOffset + at, Math.min(PIECE_BYTES, member.storedSize - at));
  }
  let crc = 0;
  let size = 0;
  const take = async (data: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<void> => {
    for await (const piece of data) {
      crc = crc32(piece, crc);
      size += piece.length;
    }
  };
  await (member.isDeflated ? pipeline(pieces(), createInflateRaw(), take).catch(blameDeflatedData) : take(pieces()));
  if (crc !== member.crc || size !== member.size) throw badInput(`${member.name} fails its CRC check`);
}
