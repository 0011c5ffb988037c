// What sharp does not do for PNG: see an animation, and keep a palette's indexes, which in a mask are the labels.
import { crc32, deflateSync } from 'node:zlib';
import type { Geometry, Size } from './geometry.js';
import { borders, keptPart } from './still-geometry.js';

const SIGNATURE = Buffer.from('89504e470d0a1a0a', 'hex');
const COLOUR_CHUNKS = new Set(['cHRM', 'gAMA', 'iCCP', 'sRGB']);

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

export const hasPalette = (png: Buffer): boolean => png[25] === 3;

/** The same picture with a palette in which each colour is its own index. */
export function showIndexes(png: Buffer): Buffer {
  const ramp = Buffer.from(Array.from({ length: 3 << png[24]! }, (_, i) => Math.floor(i / 3)));
  const chunks = chunksOf(png).filter(({ type }) => type !== 'tRNS' && !COLOUR_CHUNKS.has(type));
  return pngOf(chunks.map((chunk) => (chunk.type === 'PLTE' ? { type: 'PLTE', body: ramp } : chunk)));
}

/** Takes the nearest of the upright `indexes`, and writes them with the palette of `png`. Borders get index 0. */
export function scaleIndexes(png: Buffer, indexes: Buffer, source: Size, geometry: Geometry): Buffer {
  const { width, height, scaled } = geometry;
  const kept = keptPart(geometry);
  const border = borders(geometry);
  const nearest = (at: number, side: keyof Size): number => Math.floor(((at + 0.5) * source[side]) / scaled[side]);
  const columns = Int32Array.from({ length: kept.width }, (_, x) => nearest(kept.left + x, 'width'));
  // Each row starts with its filter, which is none.
  const rows = Buffer.alloc((width + 1) * height);
  for (let y = 0; y < kept.height; y++) {
    const from = nearest(kept.top + y, 'height') * source.width;
    const to = (border.top + y) * (width + 1) + 1 + border.left;
    for (let x = 0; x < kept.width; x++) rows[to + x] = indexes[from + columns[x]!]!;
  }
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 8, 3, 0, 0, 0]);
  header.writeUInt32BE(width);
  header.writeUInt32BE(height, 4);
  return pngOf([
    { type: 'IHDR', body: header },
    ...chunksOf(png).filter(({ type }) => type === 'PLTE' || type === 'tRNS' || COLOUR_CHUNKS.has(type)),
    { type: 'IDAT', body: deflateSync(rows) },
    { type: 'IEND', body: Buffer.alloc(0) },
  ]);
}
