// A contact sheet as data. Drawing it is the view's job.
import { spreadEvenly } from '../../video/select/frame-times.js';

export interface PreviewCell {
  /** A small PNG. Null if there is no picture, or it cannot be decoded. */
  image: Buffer | null;
  label: string;
  caption?: string;
  /** The part inside black bars, in shares of the picture's width and height. */
  outline?: { x: number; y: number; width: number; height: number };
}

export interface PreviewRow {
  heading?: string;
  /** What the row of a table says, and why its video cannot be shown. */
  facts?: string[];
  error?: string;
  cells: PreviewCell[];
}

export interface Sheet {
  /** What was sampled, and out of how much. */
  summary: string;
  rows: PreviewRow[];
}

export const COLUMNS = 6;
export const MAX_ROWS = 8;
export const THUMBNAIL_SIDE = 256;

/** At most `count` of the values, evenly spread from the first to the last. */
export function spread<T>(values: readonly T[], count: number): T[] {
  return [...spreadEvenly(count, values.length)].map((place) => values[place]);
}

/** A small PNG of an image file, or of its bytes. */
export async function thumbnail(image: Buffer | string): Promise<Buffer | null> {
  const { default: sharp } = await import('sharp');
  const small = sharp(image)
    .autoOrient()
    .resize(THUMBNAIL_SIDE, THUMBNAIL_SIDE, { fit: 'inside', withoutEnlargement: true });
  return small
    .png({ compressionLevel: 1 })
    .toBuffer()
    .catch(() => null);
}
