// A sample's picture under its masks and boxes, which are recognised as `cat` recognises them.
import sharp from 'sharp';
import { isJsonName, shapesOn } from '../../image/annotations.js';
import { parseBoxRules } from '../../image/box-rules.js';
import type { Size } from '../../image/geometry.js';
import { chooseMasks } from '../../image/mask-choice.js';
import { orientationOf, readStored } from '../../image/masks.js';
import { type Stored, storedPoint, uprightSize } from '../../image/placement.js';
import { isStillName } from '../../image/settings.js';
import { openStill, type Still } from '../../image/still.js';
import { attempt } from '../../io/errors.js';
import type { Sample } from '../../tar/batch/sample.js';
import { thumbnail, THUMBNAIL_SIDE } from './sheet.js';

interface Image {
  name: string;
  bytes: Buffer;
  open(): Promise<Still>;
}

/** A mask with more values than this is taken for a depth map. */
const MAX_LABELS = 64;
const OPACITY = 140;
const COLOURS = [
  0xff2d55, 0x00c8ff, 0x34e859, 0xff9500, 0xbf5af2, 0xffffff, 0x0a50ff, 0xff7ac8, 0x00ffd0, 0xa2845e, 0xc8ff00,
];

/** The mask's value at each pixel of the thumbnail. Those of several channels become one number. */
async function valuesOf(mask: Still, picture: Stored, { width, height }: Size): Promise<number[]> {
  const { data, bits, channels } = (await readStored(mask)).raster;
  const stored = { ...mask.stored, orientation: orientationOf(mask.stored, picture) };
  const upright = uprightSize(stored);
  const step = Math.ceil(bits / 8);
  return Array.from({ length: width * height }, (_, i) => {
    const [across, down] = [((i % width) + 0.5) / width, (Math.floor(i / width) + 0.5) / height];
    const [x, y] = storedPoint(stored, across * upright.width, down * upright.height).map(Math.floor);
    const at = (y * stored.width + x) * channels * step;
    if (mask.metadata.depth === 'float') return data.readFloatLE(at);
    if (mask.metadata.depth === 'double') return data.readDoubleLE(at);
    return data.readUIntLE(at, Math.min(6, step * (channels < 3 ? 1 : 3)));
  });
}

/** RGBA. 0 is clear, a label has the same colour in every sample, and depth runs from blue to red. */
function tint(values: readonly number[]): Buffer {
  const known = [...new Set(values)].filter((value) => value !== 0 && Number.isFinite(value)).sort((a, b) => a - b);
  const colours = new Map(
    known.map((value, rank) => {
      const red = Math.round((255 * rank) / known.length);
      const isLabel = known.length <= MAX_LABELS && Number.isInteger(value);
      return [value, isLabel ? COLOURS[Math.abs(value - 1) % COLOURS.length] : red * 0x10000 + 255 - red];
    }),
  );
  const pixels = Buffer.alloc(4 * values.length);
  for (const [i, value] of values.entries())
    if (colours.has(value)) pixels.writeUInt32BE(colours.get(value)! * 256 + OPACITY, 4 * i);
  return pixels;
}

function svgOf(shapes: readonly number[][], { width, height }: Size): Buffer {
  const parts = shapes.map((shares) => {
    const [x, y, right, bottom] = shares.map((share, i) => share * (i % 2 === 0 ? width : height));
    return shares.length === 2
      ? `<circle cx="${x}" cy="${y}" r="1"/>`
      : `<path d="M${x} ${y}H${right}V${bottom}H${x}Z"/>`;
  });
  const style = 'fill="none" stroke="#ffd400" stroke-width="2"';
  return Buffer.from(`<svg width="${width}" height="${height}" ${style}>${parts.join('')}</svg>`);
}

export class Annotator {
  /** The paths of coordinates that are not drawn, since their layout is not known or does not fit. */
  readonly undrawn = new Set<string>();
  private readonly rules;

  constructor(private readonly options: { masks?: readonly string[]; boxes?: readonly string[] }) {
    this.rules = parseBoxRules(options.boxes);
  }

  /** The sample's picture, once under each of its masks. Empty if it has none. */
  async picturesOf({ fields }: Sample): Promise<{ image: Buffer | null; mask?: string }[]> {
    const images = Object.entries(fields)
      .filter(([name]) => isStillName(name))
      .map(([name, bytes]): Image => ({ name: name.toLowerCase(), bytes, open: () => openStill(bytes) }));
    if (images.length === 0) return [];
    const masks = await chooseMasks(images, this.options.masks).catch((): Image[] => []);
    const pictures = images.filter((image) => !masks.includes(image));
    const picture = pictures.at(0) ?? masks[0];
    const still = await picture.open().catch(() => undefined);
    if (!still) return [{ image: await thumbnail(picture.bytes) }];
    // `left.mask.png` and `left.json` belong to `left.jpg`, and so not to `right.jpg`.
    const isOwn = (field: string): boolean => {
      const owners = pictures.filter(({ name }) => name.includes('.') && field.startsWith(name.replace(/[^.]*$/, '')));
      return owners.length === 0 || owners.includes(picture);
    };
    const shapes = Object.keys(fields)
      .filter((name) => isJsonName(name) && isOwn(name.toLowerCase()))
      .flatMap((name) => this.shapesIn(name, fields[name], still.stored));
    const own = masks.filter(({ name }) => isOwn(name));
    if (own.length + shapes.length === 0) return [{ image: await thumbnail(still.readable) }];
    return Promise.all(
      (own.length > 0 ? own : [undefined]).map(async (mask) => ({
        image: await draw(still, mask, shapes).catch(() => null),
        mask: mask?.name,
      })),
    );
  }

  private shapesIn(name: string, bytes: Buffer, picture: Stored): number[][] {
    const found = attempt(() => shapesOn(picture, name, bytes, this.rules, this.options.boxes?.includes('none')));
    for (const path of found?.undrawn ?? []) this.undrawn.add(path);
    return found?.shapes ?? [];
  }
}

async function draw(picture: Still, mask: Image | undefined, shapes: readonly number[][]): Promise<Buffer> {
  const { data, info } = await sharp(picture.readable)
    .autoOrient()
    .resize(THUMBNAIL_SIDE, THUMBNAIL_SIDE, { fit: 'inside' })
    .toColourspace('srgb')
    .png({ compressionLevel: 0 })
    .toBuffer({ resolveWithObject: true });
  const raw = { width: info.width, height: info.height, channels: 4 } as const;
  const tinted = mask ? [{ input: tint(await valuesOf(await mask.open(), picture.stored, raw)), raw }] : [];
  return sharp(data)
    .composite([...tinted, { input: svgOf(shapes, raw) }])
    .png({ compressionLevel: 1 })
    .toBuffer();
}
