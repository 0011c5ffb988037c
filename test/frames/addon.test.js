import assert from 'node:assert/strict';
import { copyFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import sharp from 'sharp';
import { randomIndexes } from '../../dist/src/tar/order/random.js';
import { loadAddon } from '../../dist/src/image/addon.js';
import { needsAddon } from '../helpers/clips.js';
import { needsAll, newFolder, SEEDED } from '../helpers/run.js';

const { addon } = loadAddon();
const require = createRequire(import.meta.url);
const addonPath = Object.keys(require.cache).find((path) => addon && require.cache[path].exports === addon);

/** The addon reads the switch when it is loaded, and a copy of the file is loaded anew. */
function loadWith(SHARDMILL_AVX512) {
  const copy = join(newFolder(), 'copy.node');
  copyFileSync(addonPath, copy);
  Object.assign(process.env, { SHARDMILL_AVX512 });
  return require(copy);
}

/** Each plane ends with its last pixel. `pixel` is given a place and the plane's number. */
function newFrame(width, height, pixel = () => 0, [lumaPadding, chromaPadding] = [0, 0]) {
  const chromaWidth = Math.ceil(width / 2);
  const chromaHeight = Math.ceil(height / 2);
  const strides = [width + lumaPadding, chromaWidth + chromaPadding];
  const planes = [0, 1, 2].map((number) => {
    const [columns, rows, stride] =
      number === 0 ? [width, height, strides[0]] : [chromaWidth, chromaHeight, strides[1]];
    const plane = Buffer.alloc(stride * (rows - 1) + columns, 'padding');
    for (let y = 0; y < rows; y++) for (let x = 0; x < columns; x++) plane[y * stride + x] = pixel(x, y, number);
    return plane;
  });
  return [...planes, ...strides, width, height];
}

const BT709 = [0.2126, 0.0722, false];
/** JPEG's own colours, so the pixels reach the coder as they are. */
const UNCHANGED = [0.299, 0.114, true];

function encode(frame, { by = addon, colours = BT709, useVectors = true, room = 1 << 18, quality = 100 } = {}) {
  const output = Buffer.allocUnsafe(room + 64).fill(0xa5, room);
  const length = by.encodeJpeg(...frame, ...colours, quality, output.subarray(0, room), useVectors);
  assert.deepEqual(output.subarray(room), Buffer.alloc(64, 0xa5));
  return output.subarray(0, length);
}

const noise = (x, y, plane) => Math.imul((x + 1000 * y + 77 * plane) ** 2 % 1_000_003, 0x9e3779b1) >>> 24;
const wave = (x, frequency) => Math.cos(((2 * (x % 8) + 1) * frequency * Math.PI) / 16);
/** Each block has one frequency, which gives runs of zeros of every length. */
const waves = (x, y) => wave(x, (x >> 3) % 8) * wave(y, (y >> 3) % 8);
const PICTURES = {
  noise,
  black: () => 0,
  white: () => 255,
  grain: (x, y, plane) => 60 + x / 8 + (noise(x, y, plane) >> 6),
  'black and white noise': (x, y, plane) => 255 * (noise(x, y, plane) & 1),
  'black and white blocks': (x, y) => 255 * (((x ^ y) >> 3) & 1),
  waves: (x, y) => 128 + 127 * waves(x, y),
  'the largest coefficients': (x, y) => 255 * Number(waves(x, y) > 0),
  'the smallest coefficients': (x, y) => 255 * Number(waves(x, y) < 0),
};

/** Without vectors, libjpeg-turbo does the coding. */
function assertSameBytes(frame, options, what) {
  const expected = encode(frame, { ...options, useVectors: false });
  assert.ok(expected.length > 0 && expected.equals(encode(frame, options)), what);
}

test('vector and plain colour conversion give the same JPEG, whatever the strides', needsAddon, async () => {
  const side = fc.integer({ min: 1, max: 130 });
  const padding = fc.nat(70);
  const property = fc.asyncProperty(
    side,
    side,
    fc.tuple(padding, padding),
    fc.boolean(),
    async (width, height, paddings, fullRange) => {
      const colours = BT709.with(2, fullRange);
      const jpeg = encode(newFrame(width, height, noise, paddings), { colours });
      assert.deepEqual(jpeg, encode(newFrame(width, height, noise), { colours, useVectors: false }));
      const { info } = await sharp(jpeg).raw().toBuffer({ resolveWithObject: true });
      assert.deepEqual([info.width, info.height], [width, height]);
    },
  );
  await fc.assert(property, SEEDED);
});

test('SHARDMILL_AVX512=0 turns AVX-512 off', needsAddon, () => {
  const on = loadWith('1');
  const off = loadWith('0');
  assert.deepEqual([off.hasAvx512, off.coder], [false, on.hasAvx512 ? 'avx2' : on.coder]);
});

for (const [coder, name, setting] of [
  ['avx2', 'AVX2', '0'],
  ['avx512', 'AVX-512 VBMI2', '1'],
]) {
  const by = addon && loadWith(setting);
  // Not by `needs`, which never skips under CI: a processor cannot be installed.
  const hasCoder = needsAll(needsAddon, { skip: by && by.coder !== coder && `needs a processor with ${name}` });

  test(`the ${name} coder gives libjpeg-turbo's bytes at every quality`, hasCoder, () => {
    for (const [picture, pixel] of Object.entries(PICTURES)) {
      const frame = newFrame(131, 67, pixel);
      for (let quality = 1; quality <= 100; quality++) {
        assertSameBytes(frame, { by, quality, colours: UNCHANGED }, `${picture} at quality ${quality}`);
      }
    }
  });

  test(`the ${name} coder gives libjpeg-turbo's bytes at every size`, hasCoder, () => {
    const draw = randomIndexes(1, 0);
    const pictures = Object.entries(PICTURES);
    for (let width = 1; width <= 130; width++) {
      for (const height of [1, 8, 9, 16, 17, 1 + draw(50)]) {
        const [picture, pixel] = pictures[draw(2) * draw(pictures.length)];
        const frame = newFrame(width, height, pixel, [draw(40), draw(40)]);
        assertSameBytes(frame, { by, quality: 95 }, `${picture} at ${width}x${height}`);
      }
    }
    assertSameBytes(newFrame(65_500, 1, PICTURES.grain), { by }, 'the widest');
    assertSameBytes(newFrame(1, 65_500, PICTURES.grain), { by }, 'the tallest');
  });

  test(`the ${name} coder gives all of a JPEG or nothing, in an output of any size`, hasCoder, () => {
    const frame = newFrame(17, 17, noise);
    const whole = encode(frame, { useVectors: false });
    for (let room = 0; room < 2 * whole.length; room++) {
      const jpeg = encode(frame, { by, room });
      assert.ok(jpeg.length === 0 || jpeg.equals(whole), `${room} bytes of room`);
    }
    assert.deepEqual(encode(frame, { by, room: 2 * whole.length }), whole);
  });
}

test("colours follow BT.709's equations", needsAddon, async () => {
  const channel = fc.integer({ min: 0, max: 255 });
  const property = fc.asyncProperty(fc.tuple(channel, channel, channel), async ([r, g, b]) => {
    const y = 0.2126 * r + 0.7152 * g + 0.0722 * b;
    const stored = [
      16 + (y * 219) / 255,
      128 + ((b - y) / 1.8556) * (224 / 255),
      128 + ((r - y) / 1.5748) * (224 / 255),
    ];
    const decoded = await sharp(encode(newFrame(64, 16, (column, row, plane) => Math.round(stored[plane]))))
      .raw()
      .toBuffer();
    assert.ok(
      [r, g, b].every((value, i) => Math.abs(decoded[i] - value) <= 3),
      `${[r, g, b]} became ${[...decoded.subarray(0, 3)]}`,
    );
  });
  await fc.assert(property, SEEDED);
});

test('every size is checked, and a libjpeg error becomes an exception', needsAddon, () => {
  const frame = newFrame(16, 16);
  for (const [width, height] of [
    [16, 17],
    [17, 16],
    [0, 16],
    [-16, -16],
    [16.5, 16],
    [NaN, 16],
    [2 ** 32 + 16, 16],
    ['16', 16],
  ]) {
    assert.throws(() => encode([...frame.slice(0, 5), width, height]), RangeError);
  }
  for (const plane of [0, 1, 2]) {
    assert.throws(() => encode(frame.with(plane, frame[plane].subarray(1))), /does not hold the rows/);
    assert.throws(() => encode(frame.with(plane, new Uint16Array(256))), RangeError);
  }
  for (const at of [3, 4]) {
    for (const stride of [frame[at] - 1, frame[at] + 1, 0, -frame[at], 2 ** 31 - 1, 2 ** 32 + frame[at]]) {
      assert.throws(() => encode(frame.with(at, stride)), RangeError);
    }
  }
  assert.throws(() => addon.encodeJpeg(), RangeError);
  assert.throws(() => encode(newFrame(65_501, 1)), /Maximum supported image dimension/);
  for (const room of [0, 1, 300]) assert.equal(encode(frame, { room }).length, 0);
});
