// What sharp does not do for PNG: see an animation, and keep a palette's indexes and the number of bits.
import { crc32, deflateSync } from 'node:zlib';
import { greyRamp, packRows, type Raster, rowBytes } from './raster.js';

const SIGNATURE = Buffer.from('89504e470d0a1a0a', 'hex');
const COLOUR_CHUNKS = new Set(['cHRM', 'gAMA', 'iCCP', 'sRGB', 'PLTE', 'tRNS']);
const PALETTE = 3;
/** The colour types without a palette, by their number of channels. */
const COLOUR_TYPES = [undefined, 0, 4, 2, 6];

interface Chunk {
  type: string;
  body: Buffer;
}

function chunksOf(png: Buffer): Chunk[] {
  const chunks: Chunk[] = [];
  for (let at = SIGNATURE.length; at + 12 <= png.length && chunks.at(-1)?.type !== 'IEND';) {
    const end = at + 8 + png.readUInt32BE(at);
    chunks.push({ type: png.toString('latin1', at + 4, at + 8), body: png.subarray(at + 8, end) });
    at = end + 4;
  }
  return chunks;
}

function pngOf(chunks: Chunk[]): Buffer {
  const parts = chunks.map(({ type, body }) => {
    const part = Buffer.alloc(body.length + 12);
    part.writeUInt32BE(body.length);
    part.write(type, 4, 'latin1');
    body.copy(part, 8);
    part.writeUInt32BE(crc32(part.subarray(4, -4)), body.length + 8);
    return part;
  });
  return Buffer.concat([SIGNATURE, ...parts]);
}

export const isAnimatedPng = (png: Buffer): boolean =>
  chunksOf(png).some(({ type, body }) => type === 'acTL' && body.length >= 4 && body.readUInt32BE() > 1);

export const hasPalette = (png: Buffer): boolean => png[25] === PALETTE;

function encode(raster: Raster, colourType: number, colours: Chunk[], level?: number): Buffer {
  const { width, height, bits, data } = raster;
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, bits, colourType, 0, 0, 0]);
  header.writeUInt32BE(width);
  header.writeUInt32BE(height, 4);
  const bigEndian = bits === 16 ? { ...raster, data: Buffer.from(data).swap16() } : raster;
  // Each row starts with its filter, which is none.
  const stride = rowBytes(raster) + 1;
  const rows = packRows(bigEndian, stride * height, (y) => y * stride + 1);
  return pngOf([
    { type: 'IHDR', body: header },
    ...colours,
    { type: 'IDAT', body: deflateSync(rows, { level }) },
    { type: 'IEND', body: Buffer.alloc(0) },
  ]);
}

/** An uncompressed PNG, as a way to hand pixels to sharp. */
export const wrapInPng = (raster: Raster, palette?: Buffer): Buffer =>
  palette
    ? encode(raster, PALETTE, [{ type: 'PLTE', body: palette }], 0)
    : encode(raster, COLOUR_TYPES[raster.channels]!, [], 0);

/** A copy whose colours are its stored values, what those are, and the way to write others like them. */
export function openPng(png: Buffer): Pick<Raster, 'bits' | 'channels'> & {
  plain: Buffer;
  write: (raster: Raster) => Buffer;
} {
  const [bits, colourType] = png.subarray(24, 26);
  const chunks = chunksOf(png);
  const colours = chunks.filter(({ type }) => COLOUR_CHUNKS.has(type));
  // Short indexes are spread over 0 to 255, as sharp does with short grey values.
  const spread = (index: number): number => (index * 255) / ((1 << bits) - 1);
  const plainChunks = chunks.flatMap((chunk) => {
    if (chunk.type === 'PLTE' && hasPalette(png))
      return { ...chunk, body: Buffer.from(greyRamp(1 << bits).map(spread)) };
    return COLOUR_CHUNKS.has(chunk.type) ? [] : chunk;
  });
  return {
    plain: colours.length > 0 ? pngOf(plainChunks) : png,
    bits,
    channels: Math.max(1, COLOUR_TYPES.indexOf(colourType)),
    write: (raster) => encode(raster, colourType, colours),
  };
}
