// node addon.js ADDON ROUNDS: calls the addon with sound and unsound arguments. It is meant to run under a sanitizer.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { randomIndexes } from '../../dist/src/tar/random.js';

const addon = createRequire(import.meta.url)(process.argv[2]);
const draw = randomIndexes(Number(process.env.FUZZ_SEED ?? 1), 0);
const ODD = [0, -1, 1.5, NaN, 2 ** 31, 65_535, '8', null, undefined, new Uint8Array(0), new Float32Array(9), {}];
const counts = { encoded: 0, noRoom: 0, refused: 0 };

for (let round = 0; round < Number(process.argv[3]); round++) {
  const [width, height, texture] = [1 + draw(draw(9) ? 140 : 3000), 1 + draw(40), draw(3)];
  // Buffers this small would come from a shared pool, and an overrun would stay inside it.
  const planes = Buffer.allocUnsafeSlow(width * height + 2 * Math.ceil(width / 2) * Math.ceil(height / 2));
  for (let i = 0; i < planes.length; i++)
    planes[i] = texture === 0 ? draw(256) : texture === 1 ? 255 * draw(2) : 255 * (i & 1);
  const args = [
    planes,
    width,
    height,
    0.2126,
    0.0722,
    draw(2) === 1,
    draw(2) ? 100 : 1 + draw(100),
    Buffer.allocUnsafeSlow(draw(900 + 3 * planes.length)),
    draw(4) > 0,
  ];
  if (draw(5) === 0) args[draw(args.length)] = ODD[draw(ODD.length)];
  try {
    counts[addon.encodeJpeg(...args) > 0 ? 'encoded' : 'noRoom']++;
  } catch (error) {
    assert.ok(error instanceof RangeError, error);
    counts.refused++;
  }
}
console.log(JSON.stringify(counts));
