import sharp from 'sharp';

/** How many pixels of a picture, or of its top rows, are about this colour. */
export async function countPixels(path, colour, rows = Infinity) {
  const { data, info } = await sharp(path).removeAlpha().raw().toBuffer({ resolveWithObject: true });
  const end = 3 * Math.min(rows, info.height) * info.width;
  let count = 0;
  for (let at = 0; at < end; at += 3) if (colour.every((value, c) => Math.abs(data[at + c] - value) < 20)) count++;
  return count;
}
