// BMP, which sharp lacks. The libraries for it give colours alone, and a mask's labels are the palette's indexes.
import { badInput } from '../io/faults.js';
import { packRows, type Raster, rowBytes } from './raster.js';

const FILE_HEADER_BYTES = 14;
const Compression = { None: 0, Runs8: 1, Runs4: 2, BitFields: 3 };
const Escape = { EndOfRow: 0, End: 1, Jump: 2 };
/** As sharp's. */
const MAX_PIXELS = 0x3fff ** 2;

/** `palette` has three bytes for each colour, as RGB. */
export interface Bmp {
  raster: Raster;
  palette?: Buffer;
}

export const isBmp = (bytes: Buffer): boolean => bytes[0] === 0x42 && bytes[1] === 0x4d;

const broken = (cause: string): Error => badInput(`the BMP ${cause}`, 'UNDECODABLE');
const paddedRow = (bytes: number): number => Math.ceil(bytes / 4) * 4;
const shortValue = (bytes: Buffer, start: number, index: number, bits: number): number =>
  (bytes[start + ((index * bits) >> 3)] >> (8 - bits - ((index * bits) & 7))) & ((1 << bits) - 1);

function readRuns(runs: Buffer, { width, height, bits, data }: Raster, rowOf: (y: number) => number): void {
  for (let at = 0, x = 0, y = 0; y < height && (y < height - 1 || x < width);) {
    const count = runs.readUInt8(at++);
    const code = runs.readUInt8(at++);
    if (count > 0 || code > Escape.Jump) {
      const literalBytes = count > 0 ? 0 : Math.ceil((code * bits) / 8);
      if (at + literalBytes > runs.length) throw new RangeError();
      for (let i = 0; i < (count || code) && x < width; i++)
        data[rowOf(y) * width + x++] =
          count > 0 ? shortValue(runs, at - 1, i % (8 / bits), bits) : shortValue(runs, at, i, bits);
      at += literalBytes + (literalBytes % 2);
    } else if (code === Escape.End) return;
    else if (code === Escape.EndOfRow) [x, y] = [0, y + 1];
    else [x, y] = [x + runs.readUInt8(at++), y + runs.readUInt8(at++)];
  }
}

/** The bits of red, green, blue and perhaps alpha in a pixel. */
function channelMasks(bmp: Buffer, depth: number, compression: number): number[] {
  if (compression === Compression.None) return depth === 16 ? [0x7c00, 0x3e0, 0x1f] : [0xff0000, 0xff00, 0xff];
  const masks = [54, 58, 62].map((at) => bmp.readUInt32LE(at));
  if (masks.includes(0)) throw broken('has a channel with no bits');
  const alpha = bmp.readUInt32LE(FILE_HEADER_BYTES) >= 56 ? bmp.readUInt32LE(66) : 0;
  return alpha ? [...masks, alpha] : masks;
}

function decode(bmp: Buffer): Bmp {
  const headerBytes = bmp.readUInt32LE(FILE_HEADER_BYTES);
  const isOs2 = headerBytes === 12;
  const [width, signedHeight, depth, compression, colours] = isOs2
    ? [bmp.readUInt16LE(18), bmp.readUInt16LE(20), bmp.readUInt16LE(24), Compression.None, 0]
    : [bmp.readInt32LE(18), bmp.readInt32LE(22), bmp.readUInt16LE(28), bmp.readUInt32LE(30), bmp.readUInt32LE(46)];
  const height = Math.abs(signedHeight);
  const depths = [[1, 4, 8, 16, 24, 32], [8], [4], [16, 24, 32]][compression];
  if (!(isOs2 || headerBytes >= 40) || !depths?.includes(depth) || (depth <= 8 && colours > 256))
    throw broken(`has ${depth} bits and compression ${compression}, which is not supported`);
  if (width < 1 || height < 1 || width * height > MAX_PIXELS) throw broken(`has the size ${width}x${height}`);
  const rowOf = (y: number): number => (signedHeight < 0 ? y : height - 1 - y);
  const paletteAt = FILE_HEADER_BYTES + headerBytes;
  const entryBytes = isOs2 ? 3 : 4;
  const entries = depth > 8 ? 0 : colours || 1 << depth;
  // Some writers' offset leaves out the palette.
  const offset = bmp.readUInt32LE(10);
  const pixels = bmp.subarray(offset > paletteAt ? offset : paletteAt + entries * entryBytes);
  const hasRuns = compression === Compression.Runs8 || compression === Compression.Runs4;
  const used = Math.ceil((width * depth) / 8);
  const stride = paddedRow(used);
  if (!hasRuns && pixels.length < stride * (height - 1) + used) throw new RangeError();
  const masks = depth > 8 ? channelMasks(bmp, depth, compression) : [];
  const channels = masks.length || 1;
  const data = Buffer.alloc(width * height * channels);
  const raster = { width, height, channels, bits: Math.min(depth, 8), data };
  for (const [channel, mask] of masks.entries()) {
    const shift = 31 - Math.clz32(mask & -mask);
    for (let y = 0; y < height; y++)
      for (let x = 0, at = y * stride, to = rowOf(y) * width * channels + channel; x < width; x++, at += depth / 8) {
        const pixel = pixels[at] | (pixels[at + 1] << 8) | (pixels[at + 2] << 16) | (pixels[at + 3] << 24);
        data[to + x * channels] = (((pixel & mask) >>> shift) * 255) / (mask >>> shift);
      }
  }
  if (depth > 8) return { raster };
  if (hasRuns) readRuns(pixels, raster, rowOf);
  else
    for (let y = 0; y < height; y++)
      for (let x = 0; x < width; x++) data[rowOf(y) * width + x] = shortValue(pixels, y * stride, x, depth);
  const palette = Buffer.alloc(3 << depth);
  for (let i = 0; i < Math.min(3 * entries, palette.length); i++)
    palette[i] = bmp[paletteAt + Math.floor(i / 3) * entryBytes + 2 - (i % 3)];
  return { raster, palette };
}

export function readBmp(bmp: Buffer): Bmp {
  try {
    return decode(bmp);
  } catch (error) {
    throw error instanceof RangeError ? broken('stops before its end') : error;
  }
}

export function writeBmp({ raster, palette = Buffer.alloc(0) }: Bmp): Buffer {
  const { width, height, channels, bits } = raster;
  const stride = paddedRow(rowBytes(raster));
  const rows = packRows(raster, stride * height, (y) => (height - 1 - y) * stride);
  for (let y = 0; y < height && channels > 1; y++)
    for (let x = 0, at = y * stride; x < width; x++, at += channels) {
      const red = rows[at];
      rows[at] = rows[at + 2];
      rows[at + 2] = red;
    }
  const hasAlpha = channels === 4;
  const paletteAt = FILE_HEADER_BYTES + (hasAlpha ? 108 : 40);
  const head = Buffer.alloc(paletteAt + (palette.length / 3) * 4);
  head.write('BM');
  const sizes = [head.length + rows.length, 0, head.length, paletteAt - FILE_HEADER_BYTES, width, height];
  const coding = [1 + ((channels * bits) << 16), hasAlpha ? Compression.BitFields : Compression.None, rows.length];
  const masks = hasAlpha ? [0xff0000, 0xff00, 0xff, 0xff000000] : [];
  for (const [i, word] of [...sizes, ...coding, 0, 0, palette.length / 3, 0, ...masks].entries())
    head.writeUInt32LE(word, 2 + 4 * i);
  for (const [i, value] of palette.entries()) head[paletteAt + Math.floor(i / 3) * 4 + 2 - (i % 3)] = value;
  return Buffer.concat([head, rows]);
}
