// A video's folder of images: writing one, and checking one that exists.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import type { FrameConsumer } from '../../video/consume/consumer.js';
import type { ImageEncoder } from '../../video/consume/encoder.js';
import type { TakenFrames } from '../../video/extractor.js';
import { hasImageEnds, TAIL_BYTES } from '../../image/ends.js';
import type { ImageSettings } from '../../video/convert/picture.js';
import type { Size } from '../../image/geometry.js';

export type Format = ImageSettings['format'];

export const frameName = (frame: number, extension: string): string => `${String(frame).padStart(5, '0')}.${extension}`;

export function folderWriter(encoder: ImageEncoder, folder: string): FrameConsumer<{ bytes: number }> {
  const { format } = encoder.target.image;
  mkdirSync(folder, { recursive: true });
  return encoder.consumer(({ frame }, image) => {
    const path = `${folder}/${frameName(frame, format)}`;
    // Node's three calls take longer than the kernel does to write a small image.
    if (!encoder.addon?.writeFile(path, image)) writeFileSync(path, image);
  });
}

/** Whether an image file has its format's first and last markers. It reads only the two ends. */
export async function checkImageEnds(path: string, format: Format): Promise<{ bytes: number; isWhole: boolean }> {
  const handle = await open(path, 'r');
  try {
    const { size: bytes } = await handle.stat();
    const read = async (at: number, length: number): Promise<string> => {
      const { buffer, bytesRead } = await handle.read(Buffer.alloc(length), 0, length, at);
      return buffer.toString('latin1', 0, bytesRead);
    };
    const head = await read(0, 12);
    const tail = await read(Math.max(0, bytes - TAIL_BYTES), TAIL_BYTES);
    return { bytes, isWhole: hasImageEnds(format, head, tail, bytes) };
  } finally {
    await handle.close();
  }
}

/** The size of an image that decodes to its end, in the format that its name promises. Otherwise undefined. */
export async function wholeImageSize(path: string, format: Format): Promise<Size | undefined> {
  const { default: sharp } = await import('sharp');
  sharp.cache(false);
  try {
    if (!(await checkImageEnds(path, format)).isWhole) return undefined; // decoders forgive a missing last marker
    const image = sharp(path, { failOn: 'warning', limitInputPixels: false });
    const { width, height } = await image.metadata();
    // A reduced decode would be quicker, and would let damage in the lower part pass.
    await image.extractChannel(0).raw().toBuffer();
    return { width, height };
  } catch {
    return undefined;
  }
}

/** Whether the folder holds exactly the expected frames, each whole and of the expected size. */
export async function holdsExactly(
  folder: string,
  expected: TakenFrames,
  format: Format,
  onProgress: () => void,
): Promise<boolean> {
  if (readdirSync(folder).length !== expected.frames.length) return false;
  for (const frame of expected.frames) {
    const size = await wholeImageSize(join(folder, frameName(frame, format)), format);
    if (size?.width !== expected.width || size.height !== expected.height) return false;
    onProgress();
  }
  return true;
}
