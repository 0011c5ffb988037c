// Opens a stored image for sharp, and tells a broken one from one that cannot be converted.
import sharp, { type Metadata, type Sharp } from 'sharp';
import { describeError } from '../io/errors.js';
import { badInput, FaultError } from '../io/faults.js';
import { type Bmp, isBmp, readBmp } from './bmp.js';
import { isWholeGif } from './gif.js';
import type { Stored } from './placement.js';
import { isAnimatedPng, wrapInPng } from './png.js';
import { greyRamp } from './raster.js';

sharp.cache(false);
sharp.concurrency(1);

const READABLE = new Set(['jpeg', 'png', 'webp', 'tiff', 'gif', 'heif']);
const SHORTAGE = /memory|alloc|no space left|too many open files|creating thread|temporarily unavailable/i;
/** libtiff calls an empty directory a failed allocation. */
const NO_SHORTAGE = /.*\(0 elements of.*/g;

export interface Still {
  /** By its content: sharp's name, or `bmp`. */
  format: string;
  /** The image in a format that sharp reads, which `metadata` describes. */
  readable: Buffer;
  metadata: Metadata;
  stored: Stored;
  isGrey: boolean;
  /** sharp gives only the first frame of an animated PNG or AVIF, and counts one page. */
  isAnimated: boolean;
  bmp?: Bmp;
}

/** sharp's errors have no codes, so only their words tell a shortage from a fault of the image. */
function blameImage(error: unknown, code?: string): FaultError {
  const message = describeError(error).trim();
  return SHORTAGE.test(message.replace(NO_SHORTAGE, ''))
    ? new FaultError({ blame: 'machine', code: 'ENOMEM', message })
    : badInput(message.split('\n')[0], code);
}

const rejectAsUndecodable = (error: unknown): Promise<never> => Promise.reject(blameImage(error, 'UNDECODABLE'));

export const open = (bytes: Buffer): Sharp => sharp(bytes, { failOn: 'warning', animated: true });

export const decodeAll = ({ readable }: Still): Promise<Buffer> =>
  open(readable).extractChannel(0).raw().toBuffer().catch(rejectAsUndecodable);

export async function openStill(bytes: Buffer): Promise<Still> {
  if (bytes.length === 0) throw badInput('it is empty', 'UNDECODABLE');
  const bmp = isBmp(bytes) ? readBmp(bytes) : undefined;
  const readable = bmp ? wrapInPng(bmp.raster, bmp.palette?.equals(greyRamp(256)) ? undefined : bmp.palette) : bytes;
  const metadata = await sharp(readable).metadata().catch(rejectAsUndecodable);
  const { format, width, height, orientation = 1, space, pages = 1 } = metadata;
  if (!READABLE.has(format)) throw badInput(`it holds ${format}, which is not supported`, 'UNDECODABLE');
  if (format === 'gif' && !isWholeGif(bytes)) throw badInput('the GIF stops before its end', 'UNDECODABLE');
  const isGrey = space === 'b-w' || space === 'grey16';
  const isAnimated =
    pages > 1 || (format === 'png' ? isAnimatedPng(readable) : bytes.toString('latin1', 4, 12) === 'ftypavis');
  return {
    format: bmp ? 'bmp' : format,
    readable,
    metadata,
    stored: { width, height, orientation },
    isGrey,
    isAnimated,
    bmp,
  };
}

/** If `convert` fails, the image is called broken only if decoding alone fails too. */
export async function explainFailure<T>(still: Still, convert: () => Promise<T>): Promise<T> {
  try {
    return await convert();
  } catch (error) {
    await decodeAll(still);
    throw error instanceof FaultError || error instanceof TypeError ? error : blameImage(error);
  }
}
