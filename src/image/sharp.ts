// Converts an image of any kind, with sharp.
import sharp, { type Metadata, type Sharp } from 'sharp';
import { describeError } from '../io/errors.js';
import { badInput, FaultError } from '../io/faults.js';
import type { Geometry } from './geometry.js';
import { borders, isSameSize, keptPart, leavesAlone, planStill } from './still-geometry.js';
import type { StillSettings } from './settings.js';
import { hasPalette, isAnimatedPng, scaleIndexes, showIndexes } from './png.js';

sharp.cache(false);
sharp.concurrency(1);

const READABLE = new Set(['jpeg', 'png', 'webp', 'tiff', 'gif', 'heif']);
const LOSSY = new Set(['jpeg', 'webp', 'heif']);
const HOLDS_FRAMES = new Set(['webp', 'tiff', 'gif']);
const SHORTAGE = /memory|alloc|no space left|too many open files|creating thread|temporarily unavailable/i;

/** sharp's errors have no codes, so only their words tell a shortage from a broken image. */
function rejectAsUndecodable(error: unknown): never {
  const message = describeError(error).trim();
  if (SHORTAGE.test(message)) throw new FaultError({ blame: 'machine', code: 'ENOMEM', message });
  throw badInput(message.split('\n')[0]!, 'UNDECODABLE');
}

const open = (bytes: Buffer): Sharp => sharp(bytes, { failOn: 'warning', animated: true });

const decodeAll = (bytes: Buffer): Promise<Buffer> =>
  open(bytes).extractChannel(0).raw().toBuffer().catch(rejectAsUndecodable);

const GifBlock = { Extension: 0x21, Frame: 0x2c, Trailer: 0x3b };

const paletteBytes = (flags = 0): number => (flags & 0x80 ? 6 << (flags & 7) : 0);

/** sharp gives the frames of a cut GIF without a complaint, so we look for its trailer. */
function isWholeGif(gif: Buffer): boolean {
  let at = 13 + paletteBytes(gif[10]);
  while (gif[at] === GifBlock.Extension || gif[at] === GifBlock.Frame) {
    at += gif[at] === GifBlock.Extension ? 2 : 11 + paletteBytes(gif[at + 9]);
    // Runs of data, each after its length, up to an empty one.
    while (gif[at]) at += gif[at]! + 1;
    at++;
  }
  return gif[at] === GifBlock.Trailer;
}

/** `format` is sharp's name for the output format. Undefined if the image needs no change. */
export async function convertWithSharp(
  bytes: Buffer,
  format: string,
  settings: StillSettings,
  quality: number,
): Promise<Buffer | undefined> {
  if (bytes.length === 0) throw badInput('it is empty', 'UNDECODABLE');
  const source = await sharp(bytes).metadata().catch(rejectAsUndecodable);
  if (!READABLE.has(source.format)) throw badInput(`it holds ${source.format}, which is not supported`, 'UNDECODABLE');
  if (source.format === 'gif' && !isWholeGif(bytes)) throw badInput('the GIF stops before its end', 'UNDECODABLE');
  try {
    const geometry = planStill(source.autoOrient, settings);
    const staysAsItIs =
      source.format === format &&
      (source.orientation ?? 1) === 1 &&
      leavesAlone(geometry, source) &&
      !(settings.quality && LOSSY.has(format));
    if (!staysAsItIs) return await convert(bytes, source, geometry, format, quality);
  } catch (error) {
    // The image is called broken only if decoding alone fails.
    await decodeAll(bytes);
    throw error;
  }
  await decodeAll(bytes);
  return undefined;
}

function refuseLosses(bytes: Buffer, source: Metadata, format: string): void {
  const hasUnreadFrames =
    source.format === 'png' ? isAnimatedPng(bytes) : bytes.toString('latin1', 4, 12) === 'ftypavis';
  if (hasUnreadFrames) throw badInput('it is an animated PNG or AVIF, which would lose all frames but one');
  if ((source.pages ?? 1) > 1 && !HOLDS_FRAMES.has(format))
    throw badInput(`it has ${source.pages} frames, and would lose all but one; --format webp keeps them`);
  if (source.depth !== 'uchar' && source.depth !== 'ushort')
    throw badInput(`its pixels are of type ${source.depth}; only unsigned ones of up to 16 bits can be converted`);
}

async function convert(
  bytes: Buffer,
  source: Metadata,
  geometry: Geometry,
  format: string,
  quality: number,
): Promise<Buffer> {
  refuseLosses(bytes, source, format);
  const { scaled } = geometry;
  const kept = keptPart(geometry);
  const keepsPalette = format === 'png' && source.format === 'png' && hasPalette(bytes);
  const mayBeCut = source.format === 'jpeg' && bytes.readUInt16BE(bytes.length - 2) !== 0xff_d9;
  // Damage would go unseen: sharp reads only the rows that it needs, and showIndexes makes new checksums.
  if (keepsPalette || mayBeCut || !isSameSize(kept, scaled)) await decodeAll(bytes);
  if (keepsPalette) {
    const indexes = await open(showIndexes(bytes)).autoOrient().extractChannel(0).raw().toBuffer();
    return scaleIndexes(bytes, indexes, source.autoOrient, geometry);
  }
  const image = open(bytes).autoOrient();
  if (format === 'jpeg') image.flatten({ background: 'white' });
  image.resize(scaled.width, scaled.height, { fit: 'fill', kernel: 'cubic', fastShrinkOnLoad: false });
  if (!isSameSize(kept, scaled)) image.extract(kept);
  if (!isSameSize(kept, geometry)) image.extend({ ...borders(geometry), background: 'black' });
  const isDeep = source.depth === 'ushort' && (format === 'png' || format === 'tiff');
  if (source.space === 'b-w' || source.space === 'grey16') image.toColourspace(isDeep ? 'grey16' : 'b-w');
  else if (isDeep) image.toColourspace('rgb16');
  // sharp works on 16-bit RGB in Display P3, and converts back only if it is given a profile.
  if (source.space === 'rgb16' && source.hasProfile) image.withIccProfile('srgb');
  return encode(image, format, quality).toBuffer();
}

function encode(image: Sharp, format: string, quality: number): Sharp {
  if (format === 'jpeg') return image.jpeg({ quality, chromaSubsampling: '4:2:0', optimiseCoding: false });
  if (format === 'png') return image.png({ compressionLevel: 3, adaptiveFiltering: true });
  if (format === 'webp') return image.webp({ quality });
  if (format === 'tiff') return image.tiff({ compression: 'deflate' });
  return format === 'gif' ? image.gif({ keepDuplicateFrames: true }) : image.avif({ quality });
}
