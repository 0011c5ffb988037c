// Decides how a decoded picture becomes what an encoder takes.
import { type Geometry, planGeometry } from '../../image/geometry.js';
import {
  type ImageSettings,
  type Orientation,
  type Picture,
  type PictureShape,
  PLAIN_FORMAT,
  shownWidth,
} from './picture.js';

export interface ImageTarget {
  image: ImageSettings;
  wantsRgb: boolean;
  /** The pictures are only measured, at a small size, so the decoder may leave out its deblocking filter. */
  isRough?: boolean;
  /** The pictures are for a video file, with this geometry in place of the image's. */
  video?: Geometry;
}

/** How to convert one kind of picture. The sizes are those after turning. */
export interface Conversion extends Geometry {
  orientation: Orientation | undefined;
  /** `source` and `full` are 4:2:0 planes in the source's matrix, with its range or the full one. `limited` ones are in `matrix`. Tone-mapped planes are BT.709. */
  pixels: 'source' | 'full' | 'limited' | 'toneMapped' | 'rgb';
  /** Only for a video file, which has one matrix throughout. */
  matrix?: Picture['matrix'];
  toneMaps: boolean;
  image: ImageSettings;
}

/** The geometry of the images of a video that starts like this. */
export function geometryOf(shape: PictureShape, image: ImageSettings): Geometry {
  const { height, orientation } = shape;
  const width = image.squarePixels ? shownWidth(shape) : shape.width;
  return planGeometry(orientation?.transposes ? { width: height, height: width } : { width, height }, image);
}

const matrixOf = (picture: Picture, image: ImageSettings): Picture['matrix'] =>
  image.matrix === 'auto' ? (picture.matrix ?? 'bt601') : image.matrix;

/** Without a `picture`, the conversion suits any picture that the video may have. */
export function planConversion(
  picture: Picture | undefined,
  first: Picture,
  { image, wantsRgb, video }: ImageTarget,
  canToneMap: boolean,
): Conversion {
  const { width, height, scaled } = video ?? geometryOf(first, image);
  const { orientation } = first;
  const toneMaps = canToneMap && image.toneMap && (picture ?? first).hdr !== undefined;
  const [storedWidth, storedHeight] = orientation?.transposes ? [height, width] : [width, height];
  const isFramed = width !== scaled.width || height !== scaled.height;
  const fits =
    !isFramed &&
    picture?.format === PLAIN_FORMAT &&
    !picture.isInterlaced &&
    picture.width === storedWidth &&
    picture.height === storedHeight;
  if (video) {
    const matrix = matrixOf(first, image);
    const isReady = fits && !picture.fullRange && matrixOf(picture, image) === matrix;
    const pixels = toneMaps ? 'toneMapped' : isReady ? 'source' : 'limited';
    return { width, height, scaled, orientation, pixels, matrix, toneMaps, image };
  }
  const pixels = wantsRgb ? 'rgb' : toneMaps ? 'toneMapped' : fits ? 'source' : 'full';
  return { width, height, scaled, orientation, pixels, toneMaps, image };
}
