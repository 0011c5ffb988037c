// What a video's pictures are like.
import type { GeometryOptions, Size } from '../../image/geometry.js';

/** The luma shares of red and blue, by swscale's name for the matrix. */
export const MATRICES = {
  bt601: { kr: 0.299, kb: 0.114 },
  bt709: { kr: 0.2126, kb: 0.0722 },
  bt2020: { kr: 0.2627, kb: 0.0593 },
  smpte240m: { kr: 0.212, kb: 0.087 },
  fcc: { kr: 0.3, kb: 0.11 },
};
type Matrix = keyof typeof MATRICES;

/** How to show a stored picture: swap rows and columns, and then mirror; or turn it clockwise by an odd angle. */
export interface Orientation {
  transposes: boolean;
  flipsX: boolean;
  flipsY: boolean;
  degrees?: number;
}

export interface PictureShape extends Size {
  orientation?: Orientation;
  /** A pixel's width over its height. */
  pixelAspect?: number;
}

/** A decoded picture, before we turn or scale it. */
export interface Picture extends PictureShape {
  /** libav's name for the pixel format. */
  format: string;
  /** Undefined for RGB, and for video with no tag, which is read as BT.601. */
  matrix: Matrix | undefined;
  fullRange: boolean;
  hdr: 'smpte2084' | 'arib-std-b67' | undefined;
  /** Set only where it is to be deinterlaced, so that elsewhere a change of it costs nothing. */
  isInterlaced?: boolean;
}

/** Pixels this near to square count as square. Such ratios come from rounding a scaled picture's sides. */
const MAX_ASPECT_ERROR = 0.005;

/** The width at which a player shows the stored picture, before it is turned. It need not be whole. */
export const shownWidth = ({ width, pixelAspect = 1 }: PictureShape): number =>
  Math.abs(pixelAspect - 1) > MAX_ASPECT_ERROR ? width * pixelAspect : width;

type Colours = Pick<Picture, 'matrix' | 'fullRange' | 'hdr'>;

/** 8-bit 4:2:0, which the addon takes as it is. */
export const PLAIN_FORMAT = 'yuv420p';

/** Drops the tags that do not apply to the format, and folds a format's own range into them. */
export function describePicture(tagged: Picture): Picture {
  const isRgb = /rgb|bgr|gbr|pal|bayer/.test(tagged.format);
  const format = tagged.format.replace('yuvj', 'yuv');
  const fullRange = !isRgb && (tagged.fullRange || format !== tagged.format);
  return { ...tagged, format, matrix: isRgb ? undefined : tagged.matrix, fullRange };
}

export const sameShape = (a: PictureShape, b: PictureShape): boolean =>
  a.width === b.width && a.height === b.height && shownWidth(a) === shownWidth(b);
export const sameLayout = (a: Picture, b: Picture): boolean =>
  a.width === b.width && a.height === b.height && a.format === b.format;
export const samePicture = (a: Picture, b: Picture): boolean =>
  sameLayout(a, b) &&
  a.matrix === b.matrix &&
  a.fullRange === b.fullRange &&
  a.hdr === b.hdr &&
  !a.isInterlaced === !b.isInterlaced;

/** From the first two rows and columns of a display matrix. Undefined if the picture is upright. */
export function orientationOf([a, b, c, d]: readonly number[]): Orientation | undefined {
  const degrees = (Math.atan2(b / Math.hypot(b, d), a / Math.hypot(a, c)) * 180) / Math.PI;
  if (Math.abs(degrees - 90 * Math.round(degrees / 90)) > 1)
    return { transposes: false, flipsX: false, flipsY: false, degrees: Math.round(degrees) };
  if (Math.abs(b) > Math.abs(a)) return { transposes: true, flipsX: c < 0, flipsY: b < 0 };
  return a < 0 || d < 0 ? { transposes: false, flipsX: a < 0, flipsY: d < 0 } : undefined;
}

export interface ImageSettings extends GeometryOptions {
  format: 'jpg' | 'png' | 'webp';
  quality: number;
  /** `bt601` ignores the video's tag. */
  matrix: 'auto' | 'bt601';
  toneMap: boolean;
  deinterlace?: boolean;
  squarePixels?: boolean;
}

/** Reads both ffmpeg's and WebCodecs' names. */
export function matrixNamed(name: string | null | undefined): Matrix | undefined {
  if (name === 'smpte170m' || name === 'bt470bg') return 'bt601';
  if (name?.startsWith('bt2020')) return 'bt2020';
  return name && name in MATRICES ? (name as Matrix) : undefined;
}

export function hdrNamed(name: string | null | undefined): Picture['hdr'] {
  if (name === 'smpte2084' || name === 'pq') return 'smpte2084';
  return name === 'arib-std-b67' || name === 'hlg' ? 'arib-std-b67' : undefined;
}

/** Colour tags by their numbers in ITU-T H.273, which containers and codecs share. */
export interface ColourTags {
  transfer: number;
  matrix: number;
  fullRange: boolean;
}

const MATRIX_NUMBERS: Record<number, Matrix | undefined> = {
  1: 'bt709',
  4: 'fcc',
  5: 'bt601',
  6: 'bt601',
  7: 'smpte240m',
  9: 'bt2020',
  10: 'bt2020',
};
const HDR_NUMBERS: Record<number, Picture['hdr']> = { 16: 'smpte2084', 18: 'arib-std-b67' };

export function pictureTagged(tags: ColourTags | undefined): Colours {
  return {
    matrix: tags && MATRIX_NUMBERS[tags.matrix],
    fullRange: tags?.fullRange ?? false,
    hdr: tags && HDR_NUMBERS[tags.transfer],
  };
}
