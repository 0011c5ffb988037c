// Scales a mask or a depth map: by nearest neighbour, in its own format and with its own bits.
import sharp, { type Sharp } from 'sharp';
import { badInput } from '../io/faults.js';
import { writeBmp } from './bmp.js';
import type { Size } from './geometry.js';
import { openGif } from './gif.js';
import { type Converted, movesPixels, type Placement, type Stored, swapsSides, uprightSize } from './placement.js';
import { openPng } from './png.js';
import { placeNearest, type Raster, type StoredRaster } from './raster.js';
import type { StillSettings } from './settings.js';
import { isSameSize, leavesAlone, planStill } from './still-geometry.js';
import { decodeAll, explainFailure, type Still } from './still.js';
import { openTiff } from './tiff.js';

/** Decodes with no change of colours. sharp spreads short values over a byte, and has no raw grey with alpha. */
async function readValues(still: Still, plain: Buffer, bits: number, channels: number): Promise<Raster> {
  const { width, height, depth, space } = still.metadata;
  const isWide = bits > 8;
  const sizes: Record<string, number> = { uchar: 8, ushort: 16, uint: 32, int: 32, float: 32, double: 64 };
  if (sizes[depth] !== Math.max(bits, 8) || channels > 4 || (bits > 16 && channels === 2))
    throw badInput(`a mask cannot have ${channels} channels of type ${depth} with ${bits} bits`);
  const spaces = channels === 1 ? ['b-w', 'grey16'] : ['srgb', 'rgb16'];
  let data = await sharp(plain, { failOn: 'warning', ignoreIcc: true })
    .toColourspace(bits > 16 ? space : spaces[Number(isWide)])
    .raw({ depth })
    .toBuffer();
  if (channels === 2) {
    const step = isWide ? 2 : 1;
    data = Buffer.from(data.filter((_, at) => at % (4 * step) >= 2 * step).buffer);
  }
  if (data.length !== width * height * channels * Math.ceil(bits / 8))
    throw badInput(`a mask cannot have ${channels} channels of type ${depth}`);
  if (bits < 8) for (let at = 0; at < data.length; at++) data[at] >>= 8 - bits;
  return { width, height, channels, bits, data };
}

function encodeBest(image: Sharp, { format, isGrey }: Still): Sharp {
  if (isGrey) image.toColourspace('b-w');
  if (format === 'jpeg') return image.jpeg({ quality: 100, chromaSubsampling: '4:4:4' });
  return format === 'webp' ? image.webp({ lossless: true, exact: true }) : image.avif({ lossless: true });
}

export async function readStored(still: Still): Promise<StoredRaster> {
  const { format, readable, metadata, bmp } = still;
  if (bmp) return { raster: bmp.raster, write: (raster) => writeBmp({ ...bmp, raster }) };
  if (format === 'png' || format === 'tiff' || format === 'gif') {
    const { plain, bits, channels, write } =
      format === 'gif'
        ? { ...openGif(readable), bits: 8, channels: 1 }
        : (format === 'png' ? openPng : openTiff)(readable);
    // A PNG's copy has new checksums, which would hide damage.
    if (format === 'png' && plain !== readable) await decodeAll(still);
    return { raster: await readValues(still, plain, bits, channels), write };
  }
  const { channels } = metadata;
  return {
    raster: await readValues(still, readable, 8, channels),
    write: ({ width, height, data }) => encodeBest(sharp(data, { raw: { width, height, channels } }), still).toBuffer(),
  };
}

export async function placeMask(still: Still, placement: Placement): Promise<Buffer> {
  if (still.isAnimated) throw badInput('it is animated, and a mask or a palette PNG would lose all frames but one');
  const stored = await readStored(still);
  return stored.write(placeNearest(stored.raster, placement));
}

/** A mask turns with its image, unless it has an orientation of its own, or its shape shows that it is upright. */
export function orientationOf(mask: Stored, image: Stored | undefined): number {
  if (!image || mask.orientation !== 1) return mask.orientation;
  const isUpright = swapsSides(image) && (mask.width - mask.height) * (image.width - image.height) < 0;
  return isUpright ? 1 : image.orientation;
}

/** Whether one is the other at another scale, to within a pixel. */
const hasSameShape = (a: Size, b: Size): boolean =>
  Math.abs(a.width * b.height - a.height * b.width) <= Math.max(a.width, a.height, b.width, b.height);

function planMask(mask: Stored, settings: StillSettings, image: Placement | undefined): Placement {
  const stored = { ...mask, orientation: orientationOf(mask, image) };
  const upright = uprightSize(stored);
  if (image && hasSameShape(upright, uprightSize(image))) {
    // A mask of another resolution must lose and gain the same parts as its image.
    const { geometry } = image;
    const isScaledAlike = settings.upscale !== false && !leavesAlone(geometry, uprightSize(image));
    if (isScaledAlike || settings.crop || !isSameSize(geometry, geometry.scaled)) return { ...stored, geometry };
  }
  return { ...stored, geometry: planStill(upright, settings) };
}

/** `bytes` are those that `still` was opened from, and `image` is the picture that the mask belongs to. */
export async function convertMask(
  bytes: Buffer,
  still: Still,
  settings: StillSettings,
  image: Placement | undefined,
): Promise<Converted> {
  const converted = await explainFailure(still, async () => {
    const placement = planMask(still.stored, settings, image);
    const staysAsItIs = !movesPixels(placement);
    return { data: staysAsItIs ? bytes : await placeMask(still, placement), placement };
  });
  if (converted.data === bytes) await decodeAll(still);
  return converted;
}
