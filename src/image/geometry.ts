// How a picture is scaled, and then cropped or padded about its centre.
import { atMostOne } from '../options/checks.js';
import type { GEOMETRY } from '../options/groups.js';
import { MAX_SIDE } from '../options/kinds.js';
import type { Checked } from '../options/table.js';
import { RefusedError } from '../io/errors.js';
import { badInput } from '../io/faults.js';

export interface Size {
  width: number;
  height: number;
}

export type GeometryOptions = Checked<typeof GEOMETRY>;

export interface Geometry extends Size {
  scaled: Size;
}

export function checkGeometry({ size, shortSide, crop, pad }: GeometryOptions): void {
  atMostOne({ '--size': size, '--short-side': shortSide });
  if (pad && !size && !crop) throw new RefusedError('--pad needs --size or --crop, which gives the size to pad to');
}

/** The geometry for an upright picture of this size. */
export function planGeometry({ width, height }: Size, { size, shortSide, crop, pad }: GeometryOptions): Geometry {
  const factor = size
    ? Math.min(size.width / width, size.height / height)
    : shortSide
      ? shortSide / Math.min(width, height)
      : 1;
  const scale = (side: number): number => Math.max(1, Math.round(side * factor));
  const scaled = size && !pad ? size : { width: scale(width), height: scale(height) };
  const shown = `${scaled.width}x${scaled.height}`;
  if (Math.max(scaled.width, scaled.height) > MAX_SIDE)
    throw badInput(`its frames would be ${shown}; the limit is ${MAX_SIDE} a side`);
  if (crop && !pad && (crop.width > scaled.width || crop.height > scaled.height))
    throw badInput(`at ${shown} it is smaller than --crop; scale it with --short-side, or add --pad`);
  return { ...(crop ?? size ?? scaled), scaled };
}

/** Where the smaller of two lengths starts in the larger. */
export const centred = (a: number, b: number): number => Math.floor(Math.abs(a - b) / 2);
