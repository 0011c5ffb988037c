// Clips whose pictures show their own number, and ffmpeg's own account of what is in a file.
import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { loadAddon } from '../../dist/src/image/addon.js';
import { findFfmpeg, RELEASE } from '../../dist/src/video/ffmpeg.js';
import { toolsFolder } from '../../scripts/system.js';
import { list, needs, newFolder, sha256 } from './run.js';

const found = await findFfmpeg();
export const FFMPEG = found.path;
export const PASSTHROUGH = `${found.libraryVersion >= RELEASE['5.1'] ? '-fps_mode' : '-vsync'} passthrough`;
export const needsAddon = needs('the addon', loadAddon().addon !== undefined);
/** CI repeats the video tests on other versions of ffmpeg, with fewer cases. */
export const IS_OTHER_FFMPEG = process.env.SHARDMILL_TEST_OTHER_FFMPEG === '1';
export const DECODERS = IS_OTHER_FFMPEG ? ['ffmpeg'] : ['libav', 'ffmpeg'];

const BITS = 10;

/** Strings are split at spaces; arrays are passed as they are. */
export function ffmpeg(parts, input, program = FFMPEG) {
  const args = parts.flatMap((part) => (Array.isArray(part) ? part : part.split(' ').filter(Boolean)));
  return execFileSync(program, ['-v', 'error', '-y', ...args], { input, maxBuffer: 1 << 30, stdio: 'pipe' });
}

/** The top half shows the number as bars. The bottom half moves, so that every frame leans on its neighbours. */
function drawFrames(frames, width, height) {
  const pixels = Buffer.alloc(frames * width * height);
  for (let frame = 0, at = 0; frame < frames; frame++) {
    for (let y = 0; y < height; y++) {
      for (let x = 0; x < width; x++) {
        const bit = (frame >> Math.floor((x * BITS) / width)) & 1;
        pixels[at++] =
          y < height / 2 ? 30 + 190 * bit : 128 + 90 * Math.sin((x + 2 * frame) / 5) * Math.cos((y + frame) / 7);
      }
    }
  }
  return pixels;
}

const CLIP_CACHE = toolsFolder('clips');
/** Other versions of ffmpeg are tested as decoders, so they get the usual one's clips, which are in the cache. */
const encoder = IS_OTHER_FFMPEG ? await findFfmpeg('ffmpeg') : found;
const ENCODER_IDENTITY = [encoder.path, encoder.version, statSync(encoder.path).mtimeMs];

/**
 * Encodes a clip, or copies it from the cache. The cache is keyed by the ffmpeg, the recipe and the code that draws.
 * A recipe that writes numbered files, or reads another file, is encoded every time.
 */
export function makeClip(path, encoding = '-c:v libx264', { frames = 60, width = 160, height = 64, rate = 30 } = {}) {
  mkdirSync(dirname(path), { recursive: true });
  const input = `-f rawvideo -pix_fmt gray -s ${width}x${height} -r ${rate} -i -`;
  const recipe = [input, '-pix_fmt yuv420p -threads 1', encoding];
  const encode = () => ffmpeg([...recipe, [`file:${path}`]], drawFrames(frames, width, height), encoder.path);
  if (/%\d*d/.test(basename(path)) || /(^| )-i \S*\//.test([encoding].flat().join(' '))) {
    encode();
    return path;
  }
  const key = sha256(JSON.stringify([ENCODER_IDENTITY, recipe, frames, BITS, String(drawFrames)]));
  const cached = join(CLIP_CACHE, key + extname(path));
  if (existsSync(cached)) {
    writeFileSync(path, readFileSync(cached));
    return path;
  }
  encode();
  // Other test processes see the whole file or none of it.
  const partial = `${cached}.${process.pid}`;
  mkdirSync(CLIP_CACHE, { recursive: true });
  copyFileSync(path, partial);
  renameSync(partial, cached);
  return path;
}

function numberIn(gray, width, height) {
  let number = 0;
  for (let bit = 0; bit < BITS; bit++) {
    if (gray[Math.floor(height / 4) * width + Math.floor(((bit + 0.5) * width) / BITS)] > 125) number |= 1 << bit;
  }
  return number;
}

export async function numberShown(image) {
  const { default: sharp } = await import('sharp');
  const { data, info } = await sharp(image).greyscale().raw().toBuffer({ resolveWithObject: true });
  return numberIn(data, info.width, info.height);
}

/** For each video, the number that each frame shows, by plain ffmpeg. One start of it reads them all. */
export function numbersInVideos(paths) {
  const folder = newFolder();
  const options = `${PASSTHROUGH} -vf scale=40:8,format=gray -f rawvideo`;
  ffmpeg([
    ...paths.flatMap((path) => ['-reinit_filter 0 -threads 1 -i', [`file:${path}`]]),
    ...paths.flatMap((_, i) => [`-map ${i}:V:0 ${options}`, [join(folder, String(i))]]),
  ]);
  return paths.map((_, i) => {
    const gray = readFileSync(join(folder, String(i)));
    return Array.from({ length: gray.length / 320 }, (__, frame) => numberIn(gray.subarray(320 * frame), 40, 8));
  });
}

export const numbersInVideo = (path) => numbersInVideos([path])[0];

export const frameNumbers = (folder) => list(folder).map((name) => parseInt(name, 10));
export const numbersInFolder = (folder) => Promise.all(list(folder).map((name) => numberShown(join(folder, name))));
export const range = (from, to, step = 1) =>
  Array.from({ length: Math.ceil((to - from) / step) }, (_, i) => from + i * step);

export function psnr(a, b) {
  let squares = 0;
  for (let i = 0; i < a.length; i++) squares += (a[i] - b[i]) ** 2;
  return a.length === b.length ? 10 * Math.log10((255 * 255 * a.length) / squares) : 0;
}

/** Copies a clip with a display matrix. `matrix` is its a, b, c and d. */
export function setMatrix(bytes, [a, b, c, d]) {
  const copy = Buffer.from(bytes);
  const at = copy.indexOf('tkhd') + 44;
  for (const [offset, value] of [
    [0, a],
    [4, b],
    [12, c],
    [16, d],
  ])
    copy.writeInt32BE(value * 65536, at + offset);
  return copy;
}
