// The options for images that are stored in samples.
import { RefusedError } from '../io/errors.js';
import type { CAT } from '../options/commands/cat.js';
import type { CheckedOf } from '../options/table.js';
import { checkGeometry, type GeometryOptions } from './geometry.js';

export type StillSettings = Pick<CheckedOf<typeof CAT>, keyof GeometryOptions | 'format' | 'quality' | 'upscale'>;

export const isStillName = (field: string): boolean => /(^|\.)(jpe?g|png|webp|tiff?|gif|avif)$/i.test(field);

export function checkStillOptions(options: StillSettings): void {
  if (options.upscale === false && !options.size && !options.shortSide)
    throw new RefusedError('--no-upscale needs --short-side or --size');
  checkGeometry(options);
}

/** Undefined if images stay as they are. */
export function stillSettingsOf(options: StillSettings): StillSettings | undefined {
  const { size, shortSide, crop, pad, format, quality, upscale } = options;
  return (size ?? shortSide ?? crop ?? format ?? quality) === undefined
    ? undefined
    : { size, shortSide, crop, pad, format, quality, upscale };
}
