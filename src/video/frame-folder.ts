// A video's folder of images: writing one, and checking one that exists.
import { fstatSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readAt, withFile } from '../io/files.js';
import type { FrameSink, VideoResult } from './extractor.js';
import type { ImageSettings } from './picture.js';

export function frameName(frame: number, extension: string): string {
  return `${String(frame).padStart(5, '0')}.${extension}`;
}

export function folderSink(folder: string, format: ImageSettings['format'], flush: boolean): FrameSink {
  mkdirSync(folder, { recursive: true });
  return {
    wantsImages: true,
    write: ({ frame }, image) => writeFileSync(`${folder}/${frameName(frame, format)}`, image!, { flush }),
    reset(): void {
      rmSync(folder, { recursive: true });
      mkdirSync(folder);
    },
  };
}

/** Decoders forgive a missing last marker, so it is looked for apart. */
function endsProperly(path: string, format: ImageSettings['format']): boolean {
  const ending = { jpg: 'ffd9', png: 'ae426082', webp: '' }[format];
  const tail = withFile(path, (fd) => readAt(fd, Math.max(0, fstatSync(fd).size - 4), 4));
  return tail.toString('hex').endsWith(ending);
}

/** The size of an image that decodes to its end, in the format that its name promises. Otherwise undefined. */
export async function measureWholeImage(
  path: string,
  format: ImageSettings['format'],
): Promise<{ width: number; height: number } | undefined> {
  const { default: sharp } = await import('sharp');
  sharp.cache(false);
  try {
    const image = sharp(path, { failOn: 'warning', limitInputPixels: false });
    const { width, height, format: found } = await image.metadata();
    if (found !== (format === 'jpg' ? 'jpeg' : format) || !endsProperly(path, format)) return undefined;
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
  expected: VideoResult,
  format: ImageSettings['format'],
): Promise<boolean> {
  if (readdirSync(folder).length !== expected.frames.length) return false;
  for (const frame of expected.frames) {
    const size = await measureWholeImage(join(folder, frameName(frame, format)), format);
    if (size?.width !== expected.width || size.height !== expected.height) return false;
  }
  return true;
}
