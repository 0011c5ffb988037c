// A conversion as libavfilter's filters, which both decoders run.
import type { Conversion } from './conversion.js';
import { centred, type Geometry } from '../../image/geometry.js';
import type { Rectangle } from '../shots/shot.js';
import type { Orientation, Picture } from './picture.js';

const EXACT = 'bicubic+accurate_rnd+full_chroma_int';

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

function turnFilters({ transposes, flipsX, flipsY, degrees }: Orientation): string[] {
  if (degrees !== undefined) return [`rotate=${degrees}*PI/180`];
  if (transposes) return [`transpose=${flipsX ? 'clock' : 'cclock'}${flipsX === flipsY ? '_flip' : ''}`];
  return [...(flipsX ? ['hflip'] : []), ...(flipsY ? ['vflip'] : [])];
}

/**
 * Keeps the top field, which the scaler after it brings to the full height. That needs no other frame, so a picture is
 * the same whichever others are decoded. With `varies`, only some frames may be interlaced. Doubling the rows then gives
 * AABB of a progressive frame and, field by field, ABAB of an interlaced one, of which the top field is AB or AA.
 */
function fieldFilters({ isInterlaced, width, height }: Picture, varies: boolean): string[] {
  if (!isInterlaced) return [];
  return [...(varies ? [`scale=${width}:${2 * height}:interl=-1:flags=neighbor`] : []), 'field=top'];
}

/** `inBlocks` says that no block of 2x2 pixels, which share their colour, is cut. A video's frame moves by a pixel to that end. */
function framingFilters(
  { width, height, scaled }: Geometry,
  isVideo: boolean,
): { framing: string[]; inBlocks: boolean } {
  const [x, y] = [centred(width, scaled.width), centred(height, scaled.height)].map((at) =>
    isVideo ? at - (at % 2) : at,
  );
  const isWider = width > scaled.width;
  const isHigher = height > scaled.height;
  const crops = width < scaled.width || height < scaled.height;
  const kept = `${Math.min(width, scaled.width)}:${Math.min(height, scaled.height)}`;
  return {
    framing: [
      ...(crops ? [`crop=${kept}:${isWider ? 0 : x}:${isHigher ? 0 : y}:exact=1`] : []),
      ...(isWider || isHigher ? [`pad=${width}:${height}:${isWider ? x : 0}:${isHigher ? y : 0}:black`] : []),
    ],
    inBlocks: isVideo || (!isWider && !isHigher && x % 2 === 0 && y % 2 === 0),
  };
}

/** Brings a rectangle of upright 4:2:0 pictures to a video's geometry. */
export function filtersForInside({ x, y, width, height }: Rectangle, geometry: Geometry): string[] {
  const { scaled } = geometry;
  const scale = `scale=${scaled.width}:${scaled.height}:flags=bicubic`;
  return [`crop=${width}:${height}:${x}:${y}:exact=1`, scale, ...framingFilters(geometry, true).framing];
}

/** With `varies`, the filters go by each frame's own tags. Scaling comes first, so that only small pictures are turned. */
export function filtersFor(conversion: Conversion, picture: Picture, varies = false): string[] {
  const { orientation, pixels, toneMaps, image } = conversion;
  const { width, height } = conversion.scaled;
  const { framing, inBlocks } = framingFilters(conversion, conversion.matrix !== undefined);
  const size = orientation?.transposes ? `${height}:${width}` : `${width}:${height}`;
  // ffmpeg 4.4 sets its scaler up before it has seen a frame's tag.
  const inRange = picture.fullRange && !varies && !toneMaps ? ':in_range=pc' : '';
  // Naming one matrix on both sides keeps swscale from converting it, which it does slowly, by way of RGB.
  const scale = (matrix: string, range: string, flags: string, from = matrix): string =>
    `scale=${size}:in_color_matrix=${from}:out_color_matrix=${matrix}${inRange}:out_range=${range}:flags=${flags}`;
  const toRgb = (matrix: string): string[] => [
    `scale=${size}:in_color_matrix=${matrix}:flags=${image.format === 'jpg' ? 'bicubic' : EXACT}`,
    'format=rgb24',
  ];
  const mapped = toneMaps ? [scale('bt601', 'tv', EXACT), ...toneMapFilters(picture)] : [];
  const tagged = varies ? 'auto' : (picture.matrix ?? 'bt601');
  const converted = {
    source: [],
    // Versions of ffmpeg agree on the black of `pad` only in the limited range.
    full: inBlocks
      ? [scale('bt601', 'pc', 'bicubic'), 'format=yuvj420p']
      : [scale('bt601', 'tv', 'bicubic'), 'format=yuv444p'],
    limited: [
      scale(conversion.matrix!, 'tv', 'bicubic', image.matrix === 'auto' ? tagged : image.matrix),
      'format=yuv420p',
    ],
    toneMapped: [scale('bt709', 'tv', EXACT), inBlocks ? 'format=yuv420p' : 'format=yuv444p'],
    rgb: toRgb(toneMaps ? 'bt709' : image.matrix === 'auto' ? tagged : image.matrix),
  }[pixels];
  const [matrix, range, format] = pixels === 'full' ? ['bt601', 'pc', 'yuvj420p'] : ['bt709', 'tv', 'yuv420p'];
  const tags = `in_color_matrix=${matrix}:out_color_matrix=${matrix}:in_range=tv:out_range=${range}`;
  const subsampled = inBlocks || pixels === 'rgb' ? [] : [`scale=${tags}:flags=bicubic`, `format=${format}`];
  return [
    ...fieldFilters(picture, varies),
    ...mapped,
    ...converted,
    ...(orientation ? turnFilters(orientation) : []),
    ...framing,
    ...subsampled,
  ];
}
