// The geometry of a stored image, which may be kept from growing.
import { centred, type Geometry, planGeometry, type Size } from './geometry.js';
import type { StillSettings } from './settings.js';

export function planStill(source: Size, settings: StillSettings): Geometry {
  const { size, shortSide, crop, pad, upscale } = settings;
  if (upscale !== false) return planGeometry(source, settings);
  const least = shortSide && Math.min(shortSide, source.width, source.height);
  if (!size) return planGeometry(source, { crop, pad, shortSide: least });
  if (!pad) return planGeometry(source, { crop, size: overlap(size, source) });
  const fits = source.width <= size.width && source.height <= size.height;
  return planGeometry(source, fits ? { crop: crop ?? size, pad } : settings);
}

const overlap = (a: Size, b: Size): Size => ({
  width: Math.min(a.width, b.width),
  height: Math.min(a.height, b.height),
});

export const isSameSize = (a: Size, b: Size): boolean => a.width === b.width && a.height === b.height;

export const leavesAlone = (geometry: Geometry, source: Size): boolean =>
  isSameSize(geometry, source) && isSameSize(geometry.scaled, source);

/** The part of the scaled picture that is kept. */
export function keptPart(geometry: Geometry): Size & { left: number; top: number } {
  const { scaled } = geometry;
  const kept = overlap(geometry, scaled);
  return { ...kept, left: centred(scaled.width, kept.width), top: centred(scaled.height, kept.height) };
}

/** The black borders around that part. */
export function borders(geometry: Geometry): Record<'left' | 'top' | 'right' | 'bottom', number> {
  const { width, height } = keptPart(geometry);
  const left = centred(geometry.width, width);
  const top = centred(geometry.height, height);
  return { left, top, right: geometry.width - width - left, bottom: geometry.height - height - top };
}
