// The options for images that are stored in samples.
import { oneOf, wholeNumber } from '../options/checks.js';
import { RefusedError } from '../io/errors.js';
import { checkGeometry, type GeometryOptions } from './geometry.js';

export interface StillOptions extends GeometryOptions {
  /** Default: each image's own. */
  format?: 'jpg' | 'png' | 'webp';
  /** From 1 to 100, for JPEG and WebP. Default: 95. */
  quality?: number;
  /** False leaves a picture that is too small at its size. Default: true. */
  upscale?: boolean;
}

/** Checked options, of which at least one is set. */
export type StillSettings = StillOptions;

export const isStillName = (field: string): boolean => /(^|\.)(jpe?g|png|webp|tiff?|gif|avif)$/i.test(field);

export function checkStillOptions(options: StillOptions): StillOptions {
  if (options.upscale === false && !options.size && !options.shortSide)
    throw new RefusedError('--no-upscale needs --short-side or --size');
  return {
    ...checkGeometry(options),
    format: oneOf('--format', options.format, ['jpg', 'png', 'webp']),
    quality: wholeNumber('--quality', options.quality, 1, 100),
    upscale: options.upscale === false ? false : undefined,
  };
}

/** Undefined if images stay as they are. */
export function stillSettingsOf({
  size,
  shortSide,
  crop,
  pad,
  format,
  quality,
  upscale,
}: StillOptions): StillSettings | undefined {
  return (size ?? shortSide ?? crop ?? format ?? quality) === undefined
    ? undefined
    : { size, shortSide, crop, pad, format, quality, upscale };
}
