import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import sharp from 'sharp';
import { loadAddon } from '../../dist/src/video/addon.js';
import { root } from '../../scripts/system.js';
import { needsAddon } from '../helpers/clips.js';
import { needsAll, needsProgram, newFolder, SEEDED } from '../helpers/run.js';

const { addon } = loadAddon();
const planeBytes = (width, height) => width * height + 2 * Math.ceil(width / 2) * Math.ceil(height / 2);

function encode(planes, width, height, { fullRange = false, useVectors = true, room = 1 << 20, quality = 100 } = {}) {
  const output = Buffer.alloc(room);
  return output.subarray(
    0,
    addon.encodeJpeg(planes, width, height, 0.2126, 0.0722, fullRange, quality, output, useVectors),
  );
}

/** With vectors, the addon converts colours with AVX2 or NEON, and codes with AVX-512 if the processor has it. */
async function compareWithPlainCode() {
  const side = fc.integer({ min: 1, max: 130 });
  const property = fc.asyncProperty(
    side,
    side,
    fc.uint8Array({ minLength: 97 }),
    fc.boolean(),
    fc.integer({ min: 1, max: 100 }),
    async (width, height, noise, fullRange, quality) => {
      const planes = Buffer.alloc(planeBytes(width, height), noise);
      const jpeg = encode(planes, width, height, { fullRange, quality });
      assert.deepEqual(jpeg, encode(planes, width, height, { fullRange, quality, useVectors: false }));
      const { info } = await sharp(jpeg).raw().toBuffer({ resolveWithObject: true });
      assert.deepEqual([info.width, info.height], [width, height]);
    },
  );
  await fc.assert(property, SEEDED);
}

test('vector and plain colour conversion give the same JPEG', needsAddon, compareWithPlainCode);

// Not by `needs`, which never skips under CI: a processor cannot be installed.
test(
  "the AVX-512 coder gives libjpeg-turbo's bytes, at every size and quality",
  needsAll(needsAddon, { skip: addon?.hasAvx512 === false && 'needs a processor with AVX-512' }),
  compareWithPlainCode,
);

test("colours follow BT.709's equations", needsAddon, async () => {
  const channel = fc.integer({ min: 0, max: 255 });
  const property = fc.asyncProperty(fc.tuple(channel, channel, channel), async ([r, g, b]) => {
    const y = 0.2126 * r + 0.7152 * g + 0.0722 * b;
    const stored = [
      16 + (y * 219) / 255,
      128 + ((b - y) / 1.8556) * (224 / 255),
      128 + ((r - y) / 1.5748) * (224 / 255),
    ];
    const planes = Buffer.concat(
      stored.map((value, plane) => Buffer.alloc(plane === 0 ? 64 * 16 : 32 * 8, Math.round(value))),
    );
    const decoded = await sharp(encode(planes, 64, 16))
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
  const planes = Buffer.alloc(planeBytes(16, 16));
  for (const [width, height] of [
    [16, 17],
    [15, 16],
    [0, 16],
    [-16, -16],
    [16.5, 16],
    [NaN, 16],
    [2 ** 32 + 16, 16],
    ['16', 16],
  ]) {
    assert.throws(() => encode(planes, width, height), RangeError);
  }
  assert.throws(() => encode(new Uint16Array(planes.length), 16, 16), RangeError);
  assert.throws(() => addon.encodeJpeg(), RangeError);
  assert.throws(() => encode(Buffer.alloc(planeBytes(65_501, 1)), 65_501, 1), /Maximum supported image dimension/);
  for (const room of [0, 1, 300]) assert.equal(encode(planes, 16, 16, { room }).length, 0);
});

const arm = needsAll(needsProgram('aarch64-linux-gnu-gcc'), needsProgram('qemu-aarch64'));

test(
  'NEON and plain code agree, under emulation',
  process.arch === 'x64' ? arm : { skip: 'runs natively above' },
  () => {
    const program = join(newFolder(), 'check');
    const sources = ['test/frames/convert-check.c', 'native/convert.c'].map((name) => join(root, name));
    execFileSync('aarch64-linux-gnu-gcc', ['-O2', '-static', '-Wall', '-Wextra', '-Werror', ...sources, '-o', program]);
    assert.equal(execFileSync('qemu-aarch64', [program], { encoding: 'utf8' }), 'neon: 0 of 2000 differ\n');
  },
);
