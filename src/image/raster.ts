// Pixels exactly as a file stores them, which in a mask are the labels.
import type { Size } from './geometry.js';
import { type Placement, storedPoint, uprightSize } from './placement.js';
import { borders, keptPart } from './still-geometry.js';

export interface Raster extends Size {
  channels: number;
  /** Of one value in the file. In `data` a value takes at least a byte, and longer ones are little-endian. */
  bits: number;
  data: Buffer;
}

/** A file's pixels, and the way to write others in the same form. */
export interface StoredRaster {
  raster: Raster;
  write(raster: Raster): Buffer | Promise<Buffer>;
}

const pixelBytes = ({ channels, bits }: Raster): number => channels * Math.ceil(bits / 8);

/** Turns, scales by nearest neighbour, crops and pads. Borders are 0. */
export function placeNearest(raster: Raster, placement: Placement): Raster {
  const { geometry } = placement;
  const { width, height, scaled } = geometry;
  const upright = uprightSize(placement);
  const kept = keptPart(geometry);
  const border = borders(geometry);
  const step = pixelBytes(raster);
  const nearest = (at: number, side: keyof Size): number => Math.floor(((at + 0.5) * upright[side]) / scaled[side]);
  const offsetOf = (x: number, y: number): number => {
    const [column, row] = storedPoint(placement, x + 0.5, y + 0.5);
    return (Math.floor(row) * raster.width + Math.floor(column)) * step;
  };
  const columns = Int32Array.from(
    { length: kept.width },
    (_, x) => offsetOf(nearest(kept.left + x, 'width'), 0) - offsetOf(0, 0),
  );
  const source = raster.data;
  const data = Buffer.alloc(width * height * step);
  for (let y = 0; y < kept.height; y++) {
    const from = offsetOf(0, nearest(kept.top + y, 'height'));
    let to = ((border.top + y) * width + border.left) * step;
    for (let x = 0; x < kept.width; x++) for (let i = 0; i < step; i++) data[to++] = source[from + columns[x] + i];
  }
  return { ...raster, width, height, data };
}

export const rowBytes = ({ width, channels, bits }: Omit<Raster, 'data'>): number =>
  Math.ceil((width * channels * bits) / 8);

/** The rows as files have them, with several short values in a byte. `startOf` gives each row's place. */
export function packRows(raster: Raster, totalBytes: number, startOf: (row: number) => number): Buffer {
  const { height, bits, data } = raster;
  const length = raster.width * pixelBytes(raster);
  const rows = Buffer.alloc(totalBytes);
  for (let y = 0; y < height; y++) {
    const start = startOf(y);
    if (bits >= 8) data.copy(rows, start, y * length, (y + 1) * length);
    else
      for (let x = 0; x < length; x++)
        rows[start + ((x * bits) >> 3)] |= data[y * length + x] << (8 - bits - ((x * bits) & 7));
  }
  return rows;
}

/** A palette in which each colour is its own index. */
export const greyRamp = (colours: number): Buffer =>
  Buffer.from(Array.from({ length: 3 * colours }, (_, i) => Math.floor(i / 3)));
