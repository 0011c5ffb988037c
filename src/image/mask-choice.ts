// Which of a sample's images are masks.
import type { Still } from './still.js';

const MASK_NAME = /mask(?!ed)|seg|label(?!l?ed)|depth/;
const LOSSLESS_NAME = /(^|\.)(png|bmp|tiff?|gif|webp)$/;

/** An image field. `name` is in lower case. */
export interface Candidate {
  name: string;
  open(): Promise<Still>;
}

export const namesField = (given: string, name: string): boolean =>
  [name, name.replace(/\.[^.]*$/, '')].includes(given.replace(/^\./, '').toLowerCase());

/** The fields that --masks names. The file `a.v2.png` is the field `v2.png`, which does for `png` if it lies beside `v2.jpg`. */
export function namedMasks(given: string, names: readonly string[]): string[] {
  const exact = names.filter((name) => namesField(given, name));
  const ending = `.${given.replace(/^\./, '').toLowerCase()}`;
  const hasPicture = (mask: string): boolean =>
    names.some((name) => name !== mask && name.startsWith(mask.slice(0, 1 - ending.length)));
  return exact.length > 0 ? exact : names.filter((name) => name.endsWith(ending) && hasPicture(name));
}

/** The images that --masks names, or else those that seem to be masks. */
export async function chooseMasks<T extends Candidate>(images: readonly T[], given?: readonly string[]): Promise<T[]> {
  if (!given) return guessMasks(images);
  const names = images.map(({ name }) => name);
  const chosen = given.flatMap((one) => namedMasks(one, names));
  return images.filter(({ name }) => chosen.includes(name));
}

export const isMaskName = (name: string): boolean => MASK_NAME.test(name);

function isLosslessWebp(webp: Buffer): boolean {
  for (let at = 12; at + 8 <= webp.length; at += 8 + 2 * Math.ceil(webp.readUInt32LE(at + 4) / 2))
    if (webp.toString('latin1', at, at + 4) === 'VP8L') return true;
  return false;
}

const LOSSY = 3;

/** From 0 for a palette or a few bits, through grey and colour, to `LOSSY`. */
async function richnessOf(image: Candidate): Promise<number> {
  if (!LOSSLESS_NAME.test(image.name)) return LOSSY;
  const { format, readable, metadata, isGrey } = await image.open();
  if (format === 'jpeg' || format === 'heif' || (format === 'webp' && !isLosslessWebp(readable))) return LOSSY;
  if (metadata.isPalette || (metadata.bitsPerSample ?? 8) < 8) return 0;
  return isGrey ? 1 : 2;
}

/** The lossless images whose name says so, or that lie beside a lossy or more colourful one. */
async function guessMasks<T extends Candidate>(images: readonly T[]): Promise<T[]> {
  const isNamed = ({ name }: Candidate): boolean => isMaskName(name);
  if (images.length === 1 && !isNamed(images[0])) return [];
  const richness: number[] = [];
  for (const image of images) richness.push(await richnessOf(image));
  const richest = richness.reduce((most, one, i) => (isNamed(images[i]) ? most : Math.max(most, one)), 0);
  const masks: T[] = [];
  for (const [i, image] of images.entries()) {
    if (richness[i] >= (isNamed(image) ? LOSSY : richest)) continue;
    if (isNamed(image) || !(await image.open()).isAnimated) masks.push(image);
  }
  return masks;
}
