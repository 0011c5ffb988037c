// Tells a whole output from a cut one by the structure of its format.
import { extname } from 'node:path';
import { badInput } from '../io/faults.js';
import { parseJson } from '../io/files.js';
import type { RangeReader } from '../io/ranges.js';
import { BLOCK } from '../tar/header.js';
import { Scanner } from '../tar/scanner.js';
import { hasImageEnds, TAIL_BYTES } from '../video/image-ends.js';
import { listZip } from './zip.js';

/** Throws if the file is damaged. Gives false if its structure cannot tell. */
type FormatCheck = (file: RangeReader) => boolean;

const MAX_JSON_BYTES = 100 << 20;
/** A WAV that was written to a pipe states a length from here up, or none. */
const UNKNOWN_WAV_BYTES = 0x7fff0000;
const OTHER_IMAGE = /^(GIF8|BM|II\*|MM.\*|....ftyp)/s;
const OTHER_SOUND = /^(RF64|RIFX|riff|fLaC|OggS|ID3)/;

const textAt = (file: RangeReader, at: number, length: number): string =>
  file.read(Math.max(0, at), length).toString('latin1');
const cutShort = (format: string): Error => badInput(`it is cut short, or is no ${format} file`);

function checkSafetensors(file: RangeReader): boolean {
  const length = file.size > 8 ? Number(file.read(0, 8).readBigUInt64LE()) : Infinity;
  const header =
    length <= Math.min(MAX_JSON_BYTES, file.size - 8) &&
    parseJson<Record<string, { data_offsets?: number[] } | null>>(file.read(8, length).toString());
  const end = Object.values(header || {}).reduce((most, tensor) => Math.max(most, tensor?.data_offsets?.[1] ?? 0), 0);
  if (!header || 8 + length + end !== file.size) throw cutShort('safetensors');
  return true;
}

/** PyTorch's older format is a pickle, which has no such structure. */
function checkTorch(file: RangeReader): boolean {
  if (!'PK\x03\x04'.startsWith(textAt(file, 0, 4))) return false;
  listZip(file);
  return true;
}

function checkParquet(file: RangeReader): boolean {
  const tail = file.read(Math.max(0, file.size - 8), 8);
  if (!/^PAR[1E]$/.test(tail.toString('latin1', 4)) || tail.readUInt32LE(0) + 12 > file.size) throw cutShort('parquet');
  return true;
}

/** A number may have lost digits, and JSON Lines may have lost lines. */
function checkJson(file: RangeReader): boolean {
  if (file.size > MAX_JSON_BYTES) return false;
  // Python writes these words for floats.
  const text = new TextDecoder().decode(file.read(0, file.size)).replace(/\b(NaN|Infinity)\b/g, '0');
  const value = parseJson(text);
  if (value !== undefined) return typeof value !== 'number';
  const lines = text.split('\n').filter((line) => line.trim() !== '');
  if (lines.length === 0 || lines.some((line) => parseJson(line) === undefined)) throw cutShort('JSON');
  return false;
}

/** Readers go by an image's content, not by its name. */
function checkImage(file: RangeReader): boolean {
  const [head, tail] = [textAt(file, 0, 12), textAt(file, file.size - TAIL_BYTES, TAIL_BYTES)];
  if (OTHER_IMAGE.test(head)) return false;
  if (!(['jpg', 'png', 'webp'] as const).some((format) => hasImageEnds(format, head, tail, file.size)))
    throw cutShort('image');
  return true;
}

function checkWav(file: RangeReader): boolean {
  const head = textAt(file, 0, 12);
  if (OTHER_SOUND.test(head)) return false;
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

function checkTar(file: RangeReader): boolean {
  const ignore = (): void => undefined;
  const scanner = new Scanner({ begin: () => false, data: ignore, end: ignore, endArchive: ignore });
  while (scanner.offset < file.size) {
    if (scanner.skippable > 0 && scanner.offset + scanner.skippable <= file.size) scanner.skip();
    else scanner.push(file.read(scanner.offset, Math.min(16 * BLOCK, file.size - scanner.offset)));
  }
  scanner.finish();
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

export const formatCheckFor = (path: string): FormatCheck | undefined => CHECKS[extname(path).toLowerCase()];
