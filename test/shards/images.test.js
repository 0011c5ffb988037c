import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import sharp from 'sharp';
import { loadAddon } from '../../dist/src/image/addon.js';
import { StillConverter } from '../../dist/src/image/converter.js';
import { needs, needsAll, needsPython, newFolder, python, SEEDED } from '../helpers/run.js';

const MAKE = `
import os, sys, numpy as np
from PIL import Image, ImageCms
os.chdir(sys.argv[1])
y, x = np.mgrid[:203, :331]
rgb = Image.fromarray(np.dstack([128 + 90 * np.sin(x / 19), 128 + 90 * np.cos(y / 15), 40 + (x + y) / 3]).astype('uint8'))
for name, how in {'420': {}, '422': {'subsampling': 1}, '444': {'subsampling': 0}, 'progressive': {'progressive': True},
    'srgb': {'icc_profile': ImageCms.ImageCmsProfile(ImageCms.createProfile('sRGB')).tobytes()}}.items():
  rgb.save(name + '.jpg', quality=95, **how)
for turn in (2, 6, 7):
  exif = Image.Exif(); exif[0x112] = turn
  rgb.save(f'turn{turn}.jpg', quality=95, exif=exif)
rgb.convert('L').save('grey.jpg', quality=95)
rgb.convert('CMYK').save('cmyk.jpg', quality=95)
for name in ('rgb.png', 'rgb.tif', 'rgb.webp'): rgb.save(name, quality=95)
rgba = rgb.copy(); rgba.putalpha(128); rgba.save('alpha.png'); rgba.convert('LA').save('greyalpha.png')
Image.fromarray((x * 150 + y).astype('uint16')).save('deep.png')
mask = Image.fromarray(((x // 9 + y // 7) % 5).astype('uint8')); mask.putpalette([0, 0, 0] + [200, 9, 9] * 4); mask.save('seg.png')
for mode in ('RGB', 'L', 'P', '1'): rgb.convert(mode).save(mode + '.bmp')
for name in ('moving.gif', 'moving.webp', 'moving.png'): rgb.save(name, save_all=True, append_images=[rgb.rotate(180)], quality=95, duration=[30, 70], loop=3)
print(0)`;

/** For each output: its mode, size, frames and mean distance from what Pillow makes of the source. */
const COMPARE = `
import json, sys, numpy as np
from PIL import Image, ImageOps
def compare(source, output, scaled, size):
  want, got = ImageOps.exif_transpose(Image.open(source)), Image.open(output)
  if want.mode == 'RGBA' and got.format == 'JPEG': want = Image.alpha_composite(Image.new('RGBA', want.size, 'white'), want)
  if got.format == 'GIF': want = want.convert('RGB')
  want = want.convert(want.mode if got.format == 'GIF' else got.mode).resize(scaled, Image.BICUBIC)
  left, top = (int((a - b) / 2) for a, b in zip(scaled, size))
  want = want.crop((left, top, left + size[0], top + size[1]))
  gap = np.abs(np.asarray(want, float) - np.asarray(got.convert(want.mode), float)).mean() if want.size == got.size else -1
  return {'mode': got.mode, 'size': got.size, 'frames': getattr(got, 'n_frames', 1), 'gap': gap}
print(json.dumps([compare(*case) for case in json.loads(sys.argv[1])]))`;

const { addon } = loadAddon();
const folder = newFolder();
if (!needsPython.skip) python(MAKE, folder);
const read = (name) => readFileSync(join(folder, name));
const convert = (name, settings, bytes = read(name)) => new StillConverter(settings).convert(bytes, name.split('.')[1]);
const box = (width, height = width) => ({ width, height });
const PLAIN = ['420.jpg', '422.jpg', '444.jpg', 'progressive.jpg', 'srgb.jpg'];

async function expectLikePillow(cases) {
  const jobs = [];
  for (const [index, { name, settings, scaled, size = scaled }] of cases.entries()) {
    const output = join(folder, `out${index}`);
    writeFileSync(output, (await convert(name, settings)).data);
    jobs.push([join(folder, name), output, scaled, size]);
  }
  const wrong = python(COMPARE, JSON.stringify(jobs)).flatMap((got, index) => {
    const { scaled, size = scaled, mode = 'RGB', frames = 1, gap = 4 } = cases[index];
    const isRight = got.mode === mode && String(got.size) === String(size) && got.frames === frames && got.gap <= gap;
    return isRight ? [] : [JSON.stringify({ ...cases[index], got })];
  });
  assert.deepEqual(wrong, []);
}

test('each geometry gives the picture that Pillow gives', needsPython, async () => {
  const geometries = [
    { settings: { shortSide: 101 }, scaled: [165, 101] },
    { settings: { shortSide: 50 }, scaled: [82, 50], gap: 6 },
    { settings: { shortSide: 25 }, scaled: [41, 25], gap: 12 },
    { settings: { shortSide: 300 }, scaled: [489, 300] },
    { settings: { size: box(77, 131) }, scaled: [77, 131] },
    { settings: { crop: box(99, 64) }, scaled: [331, 203], size: [99, 64] },
    { settings: { shortSide: 128, crop: box(111) }, scaled: [209, 128], size: [111, 111] },
    { settings: { size: box(160), pad: true }, scaled: [160, 98], size: [160, 160] },
    { settings: { crop: box(100, 250), pad: true }, scaled: [331, 203], size: [100, 250] },
    { settings: { size: box(400), pad: true, upscale: false }, scaled: [331, 203], size: [400, 400] },
    { settings: { size: box(400, 100), upscale: false }, scaled: [331, 100] },
  ];
  await expectLikePillow([...PLAIN, 'rgb.png'].flatMap((name) => geometries.map((each) => ({ name, ...each }))));
});

test('rotation, colour, depth, labels and frames survive', needsPython, async () => {
  const half = { settings: { shortSide: 101 }, scaled: [165, 101] };
  const framed = { settings: { shortSide: 101, crop: box(120), pad: true }, scaled: [165, 101], size: [120, 120] };
  const to = (format) => ({ ...half, settings: { shortSide: 101, format } });
  await expectLikePillow([
    ...['turn2.jpg', 'rgb.tif', 'rgb.webp'].map((name) => ({ name, ...half })),
    ...['turn6.jpg', 'turn7.jpg'].map((name) => ({ name, ...half, scaled: [101, 165] })),
    { name: 'turn6.jpg', ...framed, scaled: [101, 165] },
    // Pillow takes inks as ideal, and sharp as a press's.
    { name: 'cmyk.jpg', ...half, gap: 30 },
    { name: 'grey.jpg', ...framed, mode: 'L' },
    { name: 'alpha.png', ...half, mode: 'RGBA' },
    { name: 'alpha.png', ...to('webp'), mode: 'RGBA' },
    { name: 'alpha.png', ...to('jpg') },
    { name: 'greyalpha.png', ...half, mode: 'LA' },
    { name: 'deep.png', ...framed, mode: 'I;16', gap: 40 },
    { name: 'seg.png', ...framed, mode: 'P', gap: 0 },
    { name: 'moving.gif', ...framed, mode: 'P', frames: 2, gap: 8 },
    { name: 'moving.webp', ...half, frames: 2 },
  ]);
});

test('enlarging gives what Pillow gives, with no shift', needsPython, async () => {
  const large = { settings: { shortSide: 250 }, scaled: [408, 250], gap: 0.3 };
  await expectLikePillow([
    ...['rgb.png', 'rgb.tif', 'RGB.bmp'].map((name) => ({ name, ...large })),
    { name: 'rgb.png', settings: { size: box(99, 400) }, scaled: [99, 400], gap: 0.3 },
    { name: 'rgb.png', ...large, settings: { shortSide: 250, crop: box(260), pad: true }, size: [260, 260] },
    { name: 'turn6.jpg', ...large, settings: { shortSide: 250, format: 'png' }, scaled: [250, 408] },
    { name: 'L.bmp', ...large, mode: 'L' },
    { name: 'deep.png', ...large, mode: 'I;16', gap: 1 },
    { name: 'alpha.png', ...large, mode: 'RGBA', gap: 1 },
    { name: 'greyalpha.png', ...large, mode: 'LA', gap: 1 },
    // Pillow clips between its two passes, which shows in dithered pictures.
    ...['P.bmp', '1.bmp'].map((name) => ({ name, ...large, settings: { shortSide: 250, format: 'png' }, gap: 4 })),
  ]);
});

test('an animation keeps its timing, and its frames stay apart', needsPython, async () => {
  for (const name of ['moving.gif', 'moving.webp']) {
    const { delay, loop } = await sharp((await convert(name, { shortSide: 20 })).data).metadata();
    assert.deepEqual([delay, loop], [[30, 70], (await sharp(read(name)).metadata()).loop]);
  }
  const frames = Buffer.alloc(2 * 40 * 40).fill(255, 40 * 40);
  const gif = await sharp(frames, { raw: { ...box(40, 80), channels: 1, pageHeight: 40 } })
    .gif()
    .toBuffer();
  const { data } = await convert('a.gif', { shortSide: 10 }, gif);
  assert.deepEqual(
    await sharp(data, { animated: true }).extractChannel(0).raw().toBuffer(),
    Buffer.alloc(200).fill(255, 100),
  );
});

test('harmless flaws in the header of a JPEG change nothing, and do not hide a cut', needsPython, async () => {
  for (const name of ['420.jpg', 'grey.jpg']) {
    const clean = read(name);
    const tables = clean.indexOf('ffdb', 0, 'hex');
    const scan = clean.indexOf('ffda', 0, 'hex');
    for (const flawed of [
      Buffer.concat([clean.subarray(0, tables), Buffer.alloc(18), clean.subarray(tables)]),
      Buffer.from(clean).fill(0, scan + clean[scan + 3], scan + clean[scan + 3] + 1),
      Buffer.from(clean).fill(2, 11, 12),
    ]) {
      assert.deepEqual(await convert(name, { shortSide: 50 }, flawed), await convert(name, { shortSide: 50 }));
      assert.equal((await convert(name, { shortSide: 203 }, flawed)).data, flawed);
      await assert.rejects(convert(name, { shortSide: 50 }, flawed.subarray(0, -500)), { code: 'UNDECODABLE' });
    }
  }
});

test('an image that needs no change stays, and extensions keep their spelling', needsPython, async () => {
  for (const name of ['420.jpg', 'grey.jpg', 'seg.png', 'moving.png', 'moving.gif'])
    assert.deepEqual((await convert(name, { shortSide: 300, upscale: false })).data, read(name));
  const bytes = read('420.jpg');
  const renamed = await convert('a.jpeg', { format: 'jpg' }, bytes);
  assert.deepEqual([renamed.data, renamed.extension], [bytes, 'jpg']);
  assert.equal((await convert('a.JPEG', { quality: 50 }, bytes)).extension, 'JPEG');
  assert.equal((await convert('a.png', { shortSide: 203 }, bytes)).data.toString('latin1', 1, 4), 'PNG');
});

test('a sound image that cannot be converted is not called undecodable', needsPython, async () => {
  await assert.rejects(convert('420.jpg', { crop: box(300) }), { code: undefined, message: /smaller than --crop/ });
  await assert.rejects(convert('moving.gif', { format: 'jpg' }), { code: undefined, message: /2 frames/ });
  await assert.rejects(convert('moving.png', { shortSide: 9 }), { code: undefined, message: /animated/ });
});

test('a cut image is undecodable, whichever part of it is wanted', needsPython, async () => {
  for (const name of [
    '420.jpg',
    'progressive.jpg',
    'grey.jpg',
    'rgb.png',
    'seg.png',
    'rgb.webp',
    'moving.gif',
    'P.bmp',
  ])
    for (const settings of [{ shortSide: 20 }, { shortSide: 203 }, { crop: box(8) }])
      for (const share of [0, 0.02, 0.9]) {
        const cut = read(name).subarray(0, Math.floor(read(name).length * share));
        await assert.rejects(convert(name, settings, cut), { code: 'UNDECODABLE' }, `${share} of ${name}`);
      }
});

test(
  'the addon takes plain JPEGs, checks its arguments and survives mangled ones',
  needsAll(needsPython, needs('the addon', addon)),
  async () => {
    const planes = [64, 16, 16].map((length) => new Uint8Array(length));
    for (const name of PLAIN) assert.ok(addon.decodeJpeg(read(name), 8, 8, 0, 0, 8, 8, ...planes), name);
    for (const window of [
      [8, 8, 1, 0, 8, 8],
      [9, 9, 0, 0, 9, 9],
      [9, 9, 0.5, 0, 8, 8],
      [0, 8, 0, 0, 8, 8],
    ])
      assert.throws(() => addon.decodeJpeg(read('420.jpg'), ...window, ...planes), RangeError);
    let state = SEEDED.seed;
    const below = (limit) => (state = (state * 48_271) % 2_147_483_647) % limit;
    for (let run = 0; run < SEEDED.numRuns; run++) {
      const bytes = read(PLAIN[run % PLAIN.length]);
      for (let left = 1 + below(3); left > 0; left--) bytes[below(run % 2 ? 700 : bytes.length)] = below(256);
      const settings = { size: box(1 + below(200), 1 + below(200)) };
      const outcome = () => convert('a.jpg', settings, bytes).catch(({ code }) => assert.equal(code, 'UNDECODABLE'));
      assert.deepEqual(await outcome(), await outcome());
    }
  },
);
