// Tells a whole output from a cut one by the structure of its format.
import { extname } from 'node:path';
import { badInput } from '../../io/faults.js';
import { parseJson } from '../../io/fs/files.js';
import type { RangeReader } from '../../io/bytes/ranges.js';
import { BLOCK } from '../../tar/format/header.js';
import { ArchiveError, Scanner } from '../../tar/format/scanner.js';
import { hasImageEnds, TAIL_BYTES } from '../../image/ends.js';
import { listZip } from './zip.js';

/** Throws if the file is damaged. Gives false if its structure cannot tell, as when it has another format than its name says. */
type FormatCheck = (file: RangeReader) => boolean;

const MAX_READ_BYTES = 100 << 20;
/** A WAV that was written to a pipe cannot know its length, and states this much or more, or 0. */
const UNKNOWN_WAV_BYTES = 0x7fff0000;
const COMPRESSED = ['\x1f\x8b', '\x28\xb5\x2f\xfd', '\xfd7zXZ', 'BZh9'];
const IMAGE_MARKS = [
  ['jpg', '\xff\xd8\xff'],
  ['png', '\x89PNG'],
  ['webp', 'RIFF'],
] as const;

const textAt = (file: RangeReader, at: number, length: number): string =>
  file.read(Math.max(0, at), length).toString('latin1');
const cutShort = (format: string): Error => badInput(`it is cut short, or is no ${format} file`);

/** Whether the file has `mark` at this offset, or ends partway through it. */
const hasMark = (file: RangeReader, mark: string, at = 0): boolean => mark.startsWith(textAt(file, at, mark.length));

function checkSafetensors(file: RangeReader): boolean {
  if (!hasMark(file, '{', 8)) return false;
  const length = file.size > 8 ? Number(file.read(0, 8).readBigUInt64LE()) : Infinity;
  const header =
    length <= Math.min(MAX_READ_BYTES, file.size - 8) &&
    parseJson<Record<string, { data_offsets?: number[] } | null>>(file.read(8, length).toString());
  const end = Object.values(header || {}).reduce((most, tensor) => Math.max(most, tensor?.data_offsets?.[1] ?? 0), 0);
  if (!header || 8 + length + end !== file.size) throw cutShort('safetensors');
  return true;
}

/** PyTorch's older format is a pickle, which has no such structure. */
function checkTorch(file: RangeReader): boolean {
  if (!hasMark(file, 'PK\x03\x04')) return false;
  listZip(file);
  return true;
}

function checkParquet(file: RangeReader): boolean {
  if (!hasMark(file, 'PAR')) return false;
  const tail = file.read(Math.max(0, file.size - 8), 8);
  if (!/^PAR[1E]$/.test(tail.toString('latin1', 4)) || tail.readUInt32LE(0) + 12 > file.size) throw cutShort('parquet');
  return true;
}

/** Valid JSON proves a file whole, unless it is a bare number, which may have lost digits. A series of values proves nothing. */
function checkJson(file: RangeReader): boolean {
  if (file.size > MAX_READ_BYTES) return false;
  // Python writes these words for floats.
  const text = new TextDecoder().decode(file.read(0, file.size)).replace(/\b(NaN|Infinity)\b/g, '0');
  const value = parseJson(text);
  if (value !== undefined) return typeof value !== 'number';
  if (!/^\s*([[{"]|$)/.test(text)) return false;
  const marks = text.replace(/\\./g, '').replace(/"[^"]*"|[^"[\]{}]+/g, '');
  if (marks === '' || marks.includes('"') || 2 * marks.replace(/[\]}]/g, '').length !== marks.length)
    throw cutShort('JSON');
  return false;
}

/** Whether the picture ends before the file does, as in a phone's photo with a video after it. */
function hasTrailer(file: RangeReader, format: string): boolean {
  if (format === 'webp') return false;
  const bytes = file.read(0, Math.min(file.size, MAX_READ_BYTES));
  if (format === 'png') return bytes.includes('IEND\xae\x42\x60\x82', 0, 'latin1');
  // The segments before the first scan may hold a thumbnail, which has an end of its own.
  let at = 2;
  while (at + 4 <= bytes.length && bytes[at + 1] !== 0xda) at += 2 + bytes.readUInt16BE(at + 2);
  return bytes.includes('\xff\xd9', at, 'latin1');
}

/** Readers go by an image's content, not by its name. */
function checkImage(file: RangeReader): boolean {
  const format = IMAGE_MARKS.find(([, mark]) => hasMark(file, mark))?.[0];
  if (!format) return false;
  const tail = textAt(file, file.size - TAIL_BYTES, TAIL_BYTES);
  if (hasImageEnds(format, textAt(file, 0, 12), tail, file.size)) return true;
  if (hasTrailer(file, format)) return false;
  throw cutShort('image');
}

function checkWav(file: RangeReader): boolean {
  const head = textAt(file, 0, 12);
  if (!hasMark(file, 'RIFF')) return false;
  if (!/^RIFF....WAVE/s.test(head)) throw cutShort('WAV');
  const total = file.read(4, 4).readUInt32LE() + 8;
  for (let at = 12; at + 8 <= file.size;) {
    const length = file.read(at + 4, 4).readUInt32LE();
    if (textAt(file, at, 4) === 'data') {
      if (length >= UNKNOWN_WAV_BYTES && at + 8 + length > file.size + 1 && file.size < UNKNOWN_WAV_BYTES) return false;
      if (at + 8 + length > file.size) break;
      return length > 0 && Math.abs(total - file.size) <= 1;
    }
    at += 8 + length + (length % 2);
  }
  throw cutShort('WAV');
}

/** PyTorch's `.pth.tar` is no tar. */
function checkTar(file: RangeReader): boolean {
  if (hasMark(file, 'PK\x03\x04')) return checkTorch(file);
  if (COMPRESSED.some((mark) => hasMark(file, mark)) || !hasMark(file, 'ustar', 257)) return false;
  const ignore = (): void => undefined;
  const scanner = new Scanner({ begin: () => false, data: ignore, end: ignore, endArchive: ignore });
  try {
    while (scanner.offset < file.size) {
      if (scanner.skippable > 0 && scanner.offset + scanner.skippable <= file.size) scanner.skip();
      else scanner.push(file.read(scanner.offset, Math.min(16 * BLOCK, file.size - scanner.offset)));
    }
    scanner.finish();
  } catch (error) {
    // The scanner's advice names flags of the shard commands.
    throw error instanceof ArchiveError ? cutShort('tar') : error;
  }
  return true;
}

const CHECKS: Record<string, FormatCheck | undefined> = {
  '.safetensors': checkSafetensors,
  '.pt': checkTorch,
  '.pth': checkTorch,
  '.ckpt': checkTorch,
  '.parquet': checkParquet,
  '.json': checkJson,
  '.png': checkImage,
  '.jpg': checkImage,
  '.jpeg': checkImage,
  '.webp': checkImage,
  '.wav': checkWav,
  '.tar': checkTar,
};

export function formatCheckFor(path: string): FormatCheck | undefined {
  const check = CHECKS[extname(path).toLowerCase()];
  if (!check) return undefined;
  return (file) => {
    // Only an empty tar starts with a block of zeros. Other files do when a crash has lost their data.
    if (check !== checkTar && file.read(0, BLOCK).every((byte) => byte === 0)) throw badInput('it holds only zeros');
    return check(file);
  };
}
