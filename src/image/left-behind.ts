// Fields that lie on an image's pixels, in a form that we cannot move with them.
import { FaultError } from '../io/faults.js';
import { isMaskName, namesField } from './mask-choice.js';
import { movesPixels, type Placement } from './placement.js';
import type { StillSettings } from './settings.js';

/** `name` is in lower case. */
export interface OtherField {
  name: string;
  read(): Buffer;
}

export const mayBeLeftBehind = (name: string): boolean => /(^|\.)(exr|pfm|p[bgpn]m|np[yz]|xml)$/.test(name);

function hasValueForEachPixel(npy: Buffer, { width, height }: Placement): boolean {
  const sides = /'shape': \(([^)]*)\)/.exec(npy.toString('latin1', 0, 256))?.[1].match(/\d+/g) ?? [];
  return [`,${height},${width},`, `,${width},${height},`].some((pair) => `,${sides.join()},`.includes(pair));
}

function seemsMask(field: OtherField, moved: readonly Placement[]): boolean {
  if (/(^|\.)(exr|pfm|p[bgpn]m)$/.test(field.name)) return isMaskName(field.name);
  if (/(^|\.)npz$/.test(field.name)) return /seg|depth/.test(field.name);
  if (!/(^|\.)npy$/.test(field.name)) return false;
  const npy = field.read();
  return moved.some((image) => hasValueForEachPixel(npy, image));
}

/** Throws a fault with the code `REFUSED`, unless --masks or --boxes says that the field is to stay. */
export function refuseLeftBehind(field: OtherField, images: readonly Placement[], settings: StillSettings): void {
  const moved = images.filter(movesPixels);
  if (moved.length === 0 || !mayBeLeftBehind(field.name)) return;
  const { masks, boxes } = settings;
  const refuse = (message: string): never => {
    throw new FaultError({ blame: 'machine', code: 'REFUSED', message });
  };
  const isNamed = masks?.some((one) => namesField(one, field.name));
  if (isNamed ?? seemsMask(field, moved))
    refuse(
      'it seems to be a mask or a depth map, in a format that cannot follow the image. Store it as PNG or TIFF, ' +
        'or leave it as it is with --masks none (or a --masks that names only the others)',
    );
  if (/(^|\.)xml$/.test(field.name) && !boxes?.includes('none') && field.read().includes('<bndbox>'))
    refuse('it holds boxes, which can follow the image only in JSON; --boxes none leaves them as they are');
}
