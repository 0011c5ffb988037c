// The options for images that are stored in samples.
import { RefusedError } from '../io/errors.js';
import { refuseValue } from '../options/checks.js';
import type { CAT } from '../options/commands/cat.js';
import type { CheckedOf } from '../options/table.js';
import { parseBoxRules } from './box-rules.js';
import { checkGeometry, type GeometryOptions } from './geometry.js';

export type StillSettings = Pick<
  CheckedOf<typeof CAT>,
  keyof GeometryOptions | 'format' | 'quality' | 'upscale' | 'masks' | 'boxes'
>;

export const isStillName = (field: string): boolean => /(^|\.)(jpe?g|png|webp|tiff?|gif|avif|bmp)$/i.test(field);

export function checkStillOptions(options: StillSettings): void {
  if (options.upscale === false && !options.size && !options.shortSide)
    throw new RefusedError('--no-upscale needs --short-side or --size');
  checkGeometry(options);
  for (const name of ['masks', 'boxes'] as const) {
    const given = options[name];
    if (!given) continue;
    if (given.length === 0 || (given.length > 1 && given.includes('none')))
      refuseValue(`--${name}`, 'a list of fields, or none alone', given.join());
    if (!stillSettingsOf(options))
      throw new RefusedError(`--${name} needs a flag that changes images, such as --short-side or --format`);
  }
  parseBoxRules(options.boxes);
}

/** Undefined if images stay as they are. */
export function stillSettingsOf(options: StillSettings): StillSettings | undefined {
  const { size, shortSide, crop, pad, format, quality, upscale, masks, boxes } = options;
  return (size ?? shortSide ?? crop ?? format ?? quality) === undefined
    ? undefined
    : { size, shortSide, crop, pad, format, quality, upscale, masks, boxes };
}
