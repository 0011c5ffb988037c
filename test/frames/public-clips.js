// The public clips against what is known of them, for pictures.test.js and pictures.full.js.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { test } from 'node:test';
import sharp from 'sharp';
import { ffmpeg, frameNumbers, PASSTHROUGH, psnr, range } from '../helpers/clips.js';
import { list, needsShared, newFolder, shared, succeed } from '../helpers/run.js';

export const rgbOf = (path) => sharp(path).raw().toBuffer({ resolveWithObject: true });
export const sizeOf = async (path) => {
  const { width, height } = await sharp(path).metadata();
  return [width, height];
};

export function assertNear(actual, expected, tolerance, label) {
  assert.ok(
    actual.every((value, i) => Math.abs(value - expected[i]) <= tolerance),
    `${label}: ${actual} against ${expected}`,
  );
}

function quadrantMeans({ data, info: { width, height } }) {
  const sums = new Float64Array(12);
  const counts = new Float64Array(4);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const quadrant = (pixel % width >= width >> 1 ? 1 : 0) + (Math.floor(pixel / width) >= height >> 1 ? 2 : 0);
    counts[quadrant]++;
    for (let channel = 0; channel < 3; channel++) sums[3 * quadrant + channel] += data[3 * pixel + channel];
  }
  return [...sums].map((sum, i) => sum / counts[Math.floor(i / 3)]);
}

/** `kinds` are folders of the public clips. */
export function testPublicClips({ encoder, step, kinds }) {
  test(
    `${encoder}: the public clips in ${kinds.join(' and ')} have the expected count, size and colours, and real ones their fidelity`,
    needsShared,
    async () => {
      const output = join(newFolder(), 'out');
      const env = { SHARDMILL_ENCODER: encoder };
      const inputs = kinds.map((kind) => shared(`data/video/${kind}`));
      // The expected colours are those before tone mapping.
      await succeed(['frames', ...inputs, '-o', output, '--every', step, '--no-tone-map'], { env });
      for (const [name, clip] of Object.entries(JSON.parse(readFileSync(shared('data/video/expected.json'))).clips)) {
        if (!kinds.includes(dirname(name))) continue;
        const folder = join(output, basename(name, extname(name)));
        assert.deepEqual(frameNumbers(folder), range(0, clip.frames, step), name);
        assert.deepEqual(await sizeOf(join(folder, list(folder).at(-1))), [clip.width, clip.height], name);
        assertNear(
          quadrantMeans(await rgbOf(join(folder, '00000.jpg'))),
          clip.first_frame_quadrant_rgb.flat(),
          3,
          name,
        );
        if (!name.startsWith('real/')) continue;
        const filters = 'select=not(mod(n\\,100)),scale=flags=bicubic+accurate_rnd+full_chroma_int,format=rgb24';
        const reference = ffmpeg(['-i', [shared(`data/video/${name}`)], `-vf ${filters} ${PASSTHROUGH} -f rawvideo -`]);
        for (const [i, file] of ['00000.jpg', '00100.jpg', '00200.jpg'].entries()) {
          const { data } = await rgbOf(join(folder, file));
          const ideal = reference.subarray(i * data.length, (i + 1) * data.length);
          const decibels = psnr(data, ideal);
          // One clip is so grainy that quality 95 itself costs more: a JPEG made from the reference reaches 38.7 dB.
          const raw = { width: clip.width, height: clip.height, channels: 3 };
          const direct = psnr(
            await sharp(await sharp(ideal, { raw }).jpeg({ quality: 95 }).toBuffer())
              .raw()
              .toBuffer(),
            ideal,
          );
          const floor = name.includes('juggle') ? direct + (encoder === 'native' ? 0.5 : -0.5) : 40;
          assert.ok(decibels >= floor, `${name} ${file}: ${decibels} dB`);
        }
      }
    },
  );
}
