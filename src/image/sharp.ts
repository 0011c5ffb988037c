// Converts an image of any kind, with sharp.
import sharp, { type Metadata, type Sharp } from 'sharp';
import { badInput } from '../io/faults.js';
import { resample } from './bicubic.js';
import { writeBmp } from './bmp.js';
import type { Geometry } from './geometry.js';
import { mendJpegHeader } from './jpeg-header.js';
import { placeMask } from './masks.js';
import { type Converted, movesPixels } from './placement.js';
import { hasPalette } from './png.js';
import { greyRamp } from './raster.js';
import type { StillSettings } from './settings.js';
import { borders, isSameSize, keptPart, planStill } from './still-geometry.js';
import { decodeAll, explainFailure, open, openStill, type Still } from './still.js';

const LOSSY = new Set(['jpeg', 'webp', 'heif']);
const HOLDS_FRAMES = new Set(['webp', 'tiff', 'gif']);

/** Rejects unless all of the image decodes. */
export async function checkStill(bytes: Buffer): Promise<void> {
  await decodeAll(await openStill(mendJpegHeader(bytes)));
}

/** `format` is sharp's name for the output format, or `bmp`. */
export async function convertWithSharp(
  bytes: Buffer,
  format: string,
  settings: StillSettings,
  quality: number,
): Promise<Converted> {
  const still = await openStill(bytes);
  const converted = await explainFailure(still, async () => {
    const placement = { ...still.stored, geometry: planStill(still.metadata.autoOrient, settings) };
    if (still.format === format && !movesPixels(placement) && !(settings.quality && LOSSY.has(format)))
      return { data: bytes, placement };
    if (format === 'png' && still.format === 'png' && hasPalette(bytes))
      return { data: await placeMask(still, placement), placement };
    return { data: await convert(still, placement.geometry, format, quality), placement };
  });
  if (converted.data === bytes) await decodeAll(still);
  return converted;
}

function refuseLosses(still: Still, format: string): void {
  const { pages = 1, depth } = still.metadata;
  if (still.isAnimated && pages === 1)
    throw badInput('it is an animated PNG or AVIF, which would lose all frames but one');
  if (pages > 1 && !HOLDS_FRAMES.has(format))
    throw badInput(`it has ${pages} frames, and would lose all but one; --format webp keeps them`);
  if (depth !== 'uchar' && depth !== 'ushort')
    throw badInput(`its pixels are of type ${depth}, which only a mask may have; name it in --masks if it is one`);
}

function scaleWithSharp(image: Sharp, geometry: Geometry): Sharp {
  const { scaled } = geometry;
  const kept = keptPart(geometry);
  image.resize(scaled.width, scaled.height, { fit: 'fill', kernel: 'cubic', fastShrinkOnLoad: false });
  if (!isSameSize(kept, scaled)) image.extract(kept);
  return isSameSize(kept, geometry) ? image : image.extend({ ...borders(geometry), background: 'black' });
}

/** sharp shifts what it enlarges by half a pixel, and scales an animation as one strip, so that its frames bleed. */
async function scaleFrames(
  image: Sharp,
  { metadata: source, isGrey }: Still,
  geometry: Geometry,
  isDeep: boolean,
): Promise<Sharp> {
  // sharp's raw output of grey has no alpha.
  const spaces = isGrey && !source.hasAlpha ? ['b-w', 'grey16'] : ['srgb', 'rgb16'];
  image.toColourspace(spaces[Number(isDeep)]).raw({ depth: isDeep ? 'ushort' : 'uchar' });
  const { data, info } = await image.toBuffer({ resolveWithObject: true });
  const { width, channels } = info;
  const frames = source.pages ?? 1;
  const values = isDeep ? new Uint16Array(data.buffer, data.byteOffset, data.length / 2) : data;
  const scaled = resample(values, { width, height: info.height / frames, channels, frames }, geometry);
  const raw = { width: geometry.width, height: geometry.height * frames, channels };
  return sharp(scaled, { raw: frames > 1 ? { ...raw, pageHeight: geometry.height } : raw, limitInputPixels: false });
}

async function convert(still: Still, geometry: Geometry, format: string, quality: number): Promise<Buffer> {
  refuseLosses(still, format);
  const { readable: bytes, metadata: source } = still;
  const { scaled } = geometry;
  const upright = source.autoOrient;
  const mayBeCut = source.format === 'jpeg' && bytes.readUInt16BE(bytes.length - 2) !== 0xff_d9;
  // Damage would go unseen: sharp reads only the rows that it needs.
  if (mayBeCut || !isSameSize(keptPart(geometry), scaled)) await decodeAll(still);
  let image = open(bytes).autoOrient();
  if (format === 'jpeg') image.flatten({ background: 'white' });
  // sharp works on 16-bit RGB in Display P3, and converts back only if it is given a profile.
  if (source.space === 'rgb16' && source.hasProfile) image.withIccProfile('srgb');
  const isDeep = source.depth === 'ushort' && (format === 'png' || format === 'tiff');
  image =
    scaled.width > upright.width ||
    scaled.height > upright.height ||
    (still.isAnimated && scaled.height < upright.height)
      ? await scaleFrames(image, still, geometry, isDeep)
      : scaleWithSharp(image, geometry);
  if (still.isGrey) image.toColourspace(isDeep ? 'grey16' : 'b-w');
  else if (isDeep) image.toColourspace('rgb16');
  if (format !== 'bmp') return encode(image, format, quality, source).toBuffer();
  const { data, info } = await image.raw().toBuffer({ resolveWithObject: true });
  return writeBmp({ raster: { ...info, bits: 8, data }, palette: info.channels === 1 ? greyRamp(256) : undefined });
}

function encode(image: Sharp, format: string, quality: number, { delay, loop }: Metadata): Sharp {
  if (format === 'jpeg') return image.jpeg({ quality, chromaSubsampling: '4:2:0', optimiseCoding: false });
  if (format === 'png') return image.png({ compressionLevel: 3, adaptiveFiltering: true });
  const timing = { delay: delay?.map((ms) => Math.min(ms, 0xffff)), loop: loop && Math.min(loop, 0xffff) };
  if (format === 'webp') return image.webp({ quality, ...timing });
  if (format === 'tiff') return image.tiff({ compression: 'deflate' });
  return format === 'gif' ? image.gif({ keepDuplicateFrames: true, ...timing }) : image.avif({ quality });
}
