// node addon.js ADDON ROUNDS: calls the addon with sound and unsound arguments. It is meant to run under a sanitizer.
// Where the AVX-512 coder runs, it does the same again for the AVX2 one.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { randomIndexes } from '../../dist/src/tar/order/random.js';

const addon = createRequire(import.meta.url)(process.argv[2]);
const draw = randomIndexes(Number(process.env.FUZZ_SEED ?? 1), 0);
const ODD = [0, -1, 1.5, NaN, 2 ** 31, 65_535, '8', null, undefined, new Uint8Array(0), new Float32Array(9), {}];
const counts = { encoded: 0, noRoom: 0, refused: 0, measured: 0 };

function newPlane(width, height, stride, texture) {
  // Buffers this small would come from a shared pool, and an overrun would stay inside it.
  const plane = Buffer.allocUnsafeSlow(stride * (height - 1) + width);
  for (let i = 0; i < plane.length; i++)
    plane[i] = texture === 0 ? draw(256) : texture === 1 ? 255 * draw(2) : 255 * (i & 1);
  return plane;
}

for (let round = 0; round < Number(process.argv[3]); round++) {
  const width = 1 + draw(draw(9) ? 140 : 3000);
  const height = 1 + draw(40);
  const texture = draw(3);
  const chromaWidth = Math.ceil(width / 2);
  const chromaHeight = Math.ceil(height / 2);
  const [lumaStride, chromaStride] = [width, chromaWidth].map((row) => row + draw(2) * draw(70));
  const args = [
    newPlane(width, height, lumaStride, texture),
    newPlane(chromaWidth, chromaHeight, chromaStride, texture),
    newPlane(chromaWidth, chromaHeight, chromaStride, texture),
    lumaStride,
    chromaStride,
    width,
    height,
    0.2126,
    0.0722,
    draw(2) === 1,
    draw(2) ? 100 : 1 + draw(100),
    Buffer.allocUnsafeSlow(draw(900 + 5 * width * height)),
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

// The measures of `shots`. Each entry gives the arguments for planes of one size.
const MEASURES = {
  averageAreas: (plane) => [plane(), plane(1 + draw(200), 1 + draw(60))],
  matchBlocks: (plane, { width, height }) => [
    plane(),
    plane(),
    1 + draw(15),
    new Float32Array(4 * (width >> 3) * (height >> 3)),
  ],
  meanDifference: (plane) => [plane(), plane()],
  measureTexture: (plane) => [plane()],
  shareBetween: (plane) => [plane(), plane(), plane(), draw(200) - 100, draw(200)],
  countLit: (plane, { width, height }) => [plane(), 1 + draw(255), new Uint16Array(height), new Uint16Array(width)],
  measureDetail: (plane) => [plane(), plane(1 + draw(12), 1 + draw(8))],
};
for (let round = 0; round < Number(process.argv[3]) / 50; round++) {
  for (const [name, argumentsFor] of Object.entries(MEASURES)) {
    const size = { width: 1 + draw(draw(9) ? 100 : 1100), height: 1 + draw(40) };
    const plane = (width = size.width, height = size.height) => {
      const stride = width + draw(2) * draw(70);
      return { data: newPlane(width, height, stride, draw(3)), stride, width, height };
    };
    const args = argumentsFor(plane, size);
    if (draw(8) === 0) args[0][['data', 'stride', 'width', 'height'][draw(4)]] = ODD[draw(ODD.length)];
    if (draw(8) === 0) args[draw(args.length)] = ODD[draw(ODD.length)];
    try {
      addon[name](...args);
      counts.measured++;
    } catch (error) {
      assert.ok(error instanceof RangeError, error);
    }
  }
}

if (addon.hasAvx512) {
  const env = { ...process.env, SHARDMILL_AVX512: '0' };
  const again = JSON.parse(execFileSync(process.execPath, process.argv.slice(1), { env }));
  for (const [outcome, count] of Object.entries(again)) counts[`${outcome} with AVX2`] = count;
}
console.log(JSON.stringify(counts));
