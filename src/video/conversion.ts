// Decides how a decoded picture becomes what an encoder takes.
import { badInput } from '../io/faults.js';
import {
  type ImageSettings,
  MAX_SIDE,
  type Orientation,
  type Picture,
  PLAIN_FORMAT,
  type PictureShape,
} from './picture.js';

export interface ImageTarget {
  image: ImageSettings;
  wantsRgb: boolean;
}

export interface Conversion {
  /** Of the image, after it is turned. */
  width: number;
  height: number;
  orientation: Orientation | undefined;
  /** `source` and `full` are 4:2:0 planes in the source's matrix, with its range or the full one. Tone-mapped planes are BT.709. */
  pixels: 'source' | 'full' | 'toneMapped' | 'rgb';
  toneMaps: boolean;
  image: ImageSettings;
}

/** The size of the images of a video that starts like this. */
export function imageSize(
  { width, height, orientation }: PictureShape,
  image: ImageSettings,
): { width: number; height: number } {
  const factor = image.shortSide ? image.shortSide / Math.min(width, height) : 1;
  const [across, down] = (orientation?.transposes ? [height, width] : [width, height]).map((side) =>
    Math.round(side * factor),
  );
  const size = image.size ?? { width: across, height: down };
  if (Math.max(size.width, size.height) > MAX_SIDE)
    throw badInput(`its frames would be ${size.width}x${size.height}; the limit is ${MAX_SIDE} a side`);
  return size;
}

/** Without a `picture`, it is for any that the video may have. */
export function planConversion(
  picture: Picture | undefined,
  first: Picture,
  { image, wantsRgb }: ImageTarget,
  canToneMap: boolean,
): Conversion {
  const { width, height } = imageSize(first, image);
  const { orientation } = first;
  const toneMaps = canToneMap && image.toneMap && (picture ?? first).hdr !== undefined;
  const [storedWidth, storedHeight] = orientation?.transposes ? [height, width] : [width, height];
  const fits = picture?.format === PLAIN_FORMAT && picture.width === storedWidth && picture.height === storedHeight;
  const pixels = wantsRgb ? 'rgb' : toneMaps ? 'toneMapped' : fits ? 'source' : 'full';
  return { width, height, orientation, pixels, toneMaps, image };
}
