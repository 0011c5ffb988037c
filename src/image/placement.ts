// Where a stored image's pixels go: it is turned upright, scaled, and then cropped or padded.
import type { Geometry, Size } from './geometry.js';
import { borders, keptPart, leavesAlone } from './still-geometry.js';

export interface Stored extends Size {
  /** EXIF's number, from 1 (upright) to 8. */
  orientation: number;
}

export interface Placement extends Stored {
  geometry: Geometry;
}

/** `data` is the very buffer that was given if the image needs no change. */
export interface Converted {
  data: Buffer;
  placement: Placement;
}

export type Point = [x: number, y: number];

export const swapsSides = ({ orientation }: Stored): boolean => orientation > 4;

export const uprightSize = (stored: Stored): Size =>
  swapsSides(stored) ? { width: stored.height, height: stored.width } : { width: stored.width, height: stored.height };

export const movesPixels = (placement: Placement): boolean =>
  placement.orientation !== 1 || !leavesAlone(placement.geometry, placement);

/** Each orientation mirrors the stored picture in some way, and then perhaps swaps its axes. */
const mirrored = ({ width, height, orientation }: Stored, x: number, y: number): Point => [
  [2, 3, 7, 8].includes(orientation) ? width - x : x,
  [3, 4, 6, 7].includes(orientation) ? height - y : y,
];

/** Where a point of the upright picture is stored. Here and below, (0, 0) is the first pixel's outer corner. */
export const storedPoint = (stored: Stored, x: number, y: number): Point =>
  swapsSides(stored) ? mirrored(stored, y, x) : mirrored(stored, x, y);

/** Where a point of the stored picture is in the result. */
export function placedPoint(placement: Placement, x: number, y: number): Point {
  const { geometry } = placement;
  const point = mirrored(placement, x, y);
  if (swapsSides(placement)) point.reverse();
  const upright = uprightSize(placement);
  const kept = keptPart(geometry);
  const border = borders(geometry);
  return [
    (point[0] * geometry.scaled.width) / upright.width - kept.left + border.left,
    (point[1] * geometry.scaled.height) / upright.height - kept.top + border.top,
  ];
}
