// What a video's pictures are like, and how to turn them into the pixels that an encoder takes.

/** The luma shares of red and blue, by swscale's name for the matrix. */
export const MATRICES = {
  bt601: { kr: 0.299, kb: 0.114 },
  bt709: { kr: 0.2126, kb: 0.0722 },
  bt2020: { kr: 0.2627, kb: 0.0593 },
  smpte240m: { kr: 0.212, kb: 0.087 },
  fcc: { kr: 0.3, kb: 0.11 },
};
export type Matrix = keyof typeof MATRICES;

export const MAX_SIDE = 16_383;

/** A decoded picture, before we turn or scale it. */
export interface Picture {
  width: number;
  height: number;
  /** Whether it is 8-bit 4:2:0, which the addon takes as it is. */
  isPlain: boolean;
  /** Undefined if the video has no tag, which is read as BT.601. */
  matrix: Matrix | undefined;
  fullRange: boolean;
  hdr: 'smpte2084' | 'arib-std-b67' | undefined;
}

/** The filters that show a stored picture the right way up. */
export interface Orientation {
  filters: string[];
  swapsSides: boolean;
}

export interface ImageSettings {
  format: 'jpg' | 'png' | 'webp';
  quality: number;
  size?: { width: number; height: number };
  shortSide?: number;
  /** `bt601` ignores the video's tag. */
  matrix: 'auto' | 'bt601';
  toneMap: boolean;
}

/** How one video's pictures become encoder input. */
export interface Conversion {
  filters: string[];
  width: number;
  height: number;
  /** `source` and `full` are 4:2:0 planes in the source's matrix, with its range or the full one. */
  pixels: 'source' | 'full' | 'toneMapped' | 'rgb';
}

/** What the choice of conversion depends on, besides the picture and the settings. */
export interface ConversionContext {
  orientation: Orientation | undefined;
  wantsRgb: boolean;
  toneMaps: boolean;
  /** The size or pixel format changes within the video. */
  varies: boolean;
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

export function pictureTagged(tags: ColourTags | undefined): Pick<Picture, 'matrix' | 'fullRange' | 'hdr'> {
  return {
    matrix: tags && MATRIX_NUMBERS[tags.matrix],
    fullRange: tags?.fullRange ?? false,
    hdr: tags && HDR_NUMBERS[tags.transfer],
  };
}

export function frameBytes({ width, height, pixels }: Conversion): number {
  return pixels === 'rgb' ? width * height * 3 : width * height + 2 * Math.ceil(width / 2) * Math.ceil(height / 2);
}

function outputSize(width: number, height: number, image: ImageSettings): [number, number] {
  if (image.size) return [image.size.width, image.size.height];
  const factor = image.shortSide ? image.shortSide / Math.min(width, height) : 1;
  return [Math.round(width * factor), Math.round(height * factor)];
}

// Reference white (203 nits) lands near SDR's white, and highlights up to 1000 nits are rolled off above it. The peak
// is fixed because the frames' own metadata comes only with some keyframes, which would make brightness jump.
function toneMapFilters(picture: Picture): string[] {
  const matrix = picture.matrix === 'bt709' ? 'bt709' : 'bt2020nc';
  const primaries = picture.matrix === 'bt709' ? 'bt709' : 'bt2020';
  return [
    'format=yuv444p16le',
    `setparams=range=tv:colorspace=${matrix}:color_primaries=${primaries}:color_trc=${picture.hdr}`,
    'zscale=t=linear:npl=203',
    'format=gbrpf32le',
    'zscale=p=bt709',
    'tonemap=mobius:desat=0:peak=5',
    'zscale=t=bt709:m=bt709:r=tv',
    'format=yuv444p',
  ];
}

/** Scaling comes before turning, so that only small pictures are turned. */
export function planConversion(picture: Picture, image: ImageSettings, context: ConversionContext): Conversion {
  const { filters: turn = [], swapsSides = false } = context.orientation ?? {};
  const [width, height] = swapsSides
    ? outputSize(picture.height, picture.width, image)
    : outputSize(picture.width, picture.height, image);
  const [storedWidth, storedHeight] = swapsSides ? [height, width] : [width, height];
  const resizes = storedWidth !== picture.width || storedHeight !== picture.height;
  // ffmpeg 4.4 sets its scaler up before it has seen a frame's tag.
  const inRange = picture.fullRange && !context.varies && !context.toneMaps ? ':in_range=pc' : '';
  const scale = (matrix: string, range: string, flags: string): string =>
    `scale=${storedWidth}:${storedHeight}:in_color_matrix=${matrix}:out_color_matrix=${matrix}` +
    `${inRange}:out_range=${range}:flags=${flags}`;
  const exact = 'bicubic+accurate_rnd+full_chroma_int';
  const toRgb = (matrix: string): string[] => [
    `scale=${storedWidth}:${storedHeight}:in_color_matrix=${matrix}:flags=${image.format === 'jpg' ? 'bicubic' : exact}`,
    'format=rgb24',
  ];
  const conversion = (pixels: Conversion['pixels'], filters: string[]): Conversion => ({
    filters: [...filters, ...turn],
    width,
    height,
    pixels,
  });

  if (context.toneMaps) {
    const mapped = [scale('bt601', 'tv', exact), ...toneMapFilters(picture)];
    if (context.wantsRgb) return conversion('rgb', [...mapped, ...toRgb('bt709')]);
    return conversion('toneMapped', [...mapped, scale('bt709', 'tv', exact), 'format=yuv420p']);
  }
  if (context.wantsRgb) {
    const tagged = context.varies ? 'auto' : (picture.matrix ?? 'bt601');
    return conversion('rgb', toRgb(image.matrix === 'auto' ? tagged : image.matrix));
  }
  if (picture.isPlain && !resizes && !context.varies) return conversion('source', []);
  // Naming one matrix on both sides keeps swscale from converting it, which it does slowly, by way of RGB.
  return conversion('full', [scale('bt601', 'pc', 'bicubic'), 'format=yuvj420p']);
}
