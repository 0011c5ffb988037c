// What sharp does not do for TIFF: keep a palette's indexes, and write values of any type.
import { deflateSync } from 'node:zlib';
import { badInput } from '../io/faults.js';
import { packRows, type Raster, rowBytes } from './raster.js';

const Tag = { Bits: 258, Photometric: 262, Channels: 277, Palette: 320, ExtraChannels: 338, ValueType: 339 };
const Photometric = { BlackIsZero: 1, Rgb: 2, Palette: 3 };
const [SHORT, LONG, DEFLATE, BIG_TIFF] = [3, 4, 8, 43];

type Entry = [tag: number, type: number, values: number[]];

function writeTiff(raster: Raster, kept: Entry[]): Buffer {
  const stride = rowBytes(raster);
  const strip = deflateSync(packRows(raster, stride * raster.height, (y) => y * stride));
  const longs = { 256: raster.width, 257: raster.height, 273: 8, 278: raster.height, 279: strip.length };
  const entries: Entry[] = [...kept, [259, SHORT, [DEFLATE]]];
  for (const [tag, value] of Object.entries(longs)) entries.push([Number(tag), LONG, [value]]);
  const head = Buffer.alloc(8 + strip.length + (strip.length % 2));
  head.write('II*');
  head.writeUInt32LE(head.length, 4);
  strip.copy(head, 8);
  const directory = Buffer.alloc(6 + 12 * entries.length);
  directory.writeUInt16LE(entries.length);
  const parts = [head, directory] as Buffer[];
  let end = head.length + directory.length;
  for (const [index, [tag, type, values]] of entries.sort(([a], [b]) => a - b).entries()) {
    const at = 2 + 12 * index;
    const bytes = Buffer.from((type === SHORT ? Uint16Array.from(values) : Uint32Array.from(values)).buffer);
    directory.writeUInt16LE(tag, at);
    directory.writeUInt16LE(type, at + 2);
    directory.writeUInt32LE(values.length, at + 4);
    if (bytes.length <= 4) bytes.copy(directory, at + 8);
    else {
      directory.writeUInt32LE(end, at + 8);
      parts.push(bytes);
      end += bytes.length;
    }
  }
  return Buffer.concat(parts);
}

/** A copy whose colours are its stored values, what those are, and the way to write others like them. */
export function openTiff(tiff: Buffer): Pick<Raster, 'bits' | 'channels'> & {
  plain: Buffer;
  write: (raster: Raster) => Buffer;
} {
  const isLittle = tiff[0] === 0x49;
  const read = (at: number, length: number): number =>
    isLittle ? tiff.readUIntLE(at, length) : tiff.readUIntBE(at, length);
  if (read(2, 2) === BIG_TIFF) throw badInput('a BigTIFF cannot be scaled as a mask');
  const plain = Buffer.from(tiff);
  const kept: Entry[] = [];
  for (let left = read(read(4, 4), 2), at = read(4, 4) + 2; left > 0; left--, at += 12) {
    const [tag, count] = [read(at, 2), read(at + 4, 4)];
    if (!Object.values(Tag).includes(tag)) continue;
    const step = read(at + 2, 2) === LONG ? 4 : 2;
    const start = count * step > 4 ? read(at + 8, 4) : at + 8;
    const values = Array.from({ length: Math.min(count, 3 << 16) }, (_, i) => read(start + step * i, step));
    kept.push([tag, SHORT, values]);
    if (tag !== Tag.Photometric || values[0] === Photometric.Rgb) continue;
    if (values[0] > Photometric.Palette) throw badInput('only a grey, palette or RGB TIFF can be scaled as a mask');
    plain[isLittle ? start : start + step - 1] = Photometric.BlackIsZero;
  }
  const first = (wanted: number): number => kept.find(([tag]) => tag === wanted)?.[2][0] ?? 1;
  return { plain, bits: first(Tag.Bits), channels: first(Tag.Channels), write: (raster) => writeTiff(raster, kept) };
}
