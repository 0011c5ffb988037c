import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import sharp from 'sharp';
import { frames } from '../../dist/src/index.js';
import {
  FFMPEG,
  ffmpeg,
  IS_OTHER_FFMPEG,
  makeClip,
  numbersInFolder,
  psnr,
  range,
  setMatrix,
} from '../helpers/clips.js';
import { hashTree, list, needs, needsPython, newFolder, python, succeed, writeScript } from '../helpers/run.js';
import { assertNear, rgbOf, sizeOf, testPublicClips } from './public-clips.js';

// On another ffmpeg, pictures.full.js makes this very check.
if (!IS_OTHER_FFMPEG) testPublicClips({ encoder: 'native', step: 25, kinds: ['formats'] });

/** Gives a folder with one green clip for each matrix, range and codec. */
function makeGreenClips() {
  const folder = newFolder();
  const codecs = { 'h264.mp4': 'libx264', 'vp9.webm': 'libvpx-vp9', 'ffv1.mkv': 'ffv1' };
  const outputs = [];
  for (const [matrix, tag] of Object.entries({ bt601: 'smpte170m', bt709: 'bt709', bt2020: 'bt2020nc' })) {
    for (const span of ['tv', 'pc']) {
      for (const [name, codec] of Object.entries(codecs)) {
        const format = codec === 'ffv1' ? 'yuv444p10le' : 'yuv420p';
        const scale = `scale=out_color_matrix=${matrix}:out_range=${span}:flags=accurate_rnd,format=${format}`;
        const tags = `-colorspace ${tag} -color_range ${span}`;
        outputs.push(`-vf ${scale} -c:v ${codec} ${tags}`, [join(folder, `${matrix}_${span}_${name}`)]);
      }
    }
  }
  ffmpeg(['-f lavfi -i color=0x20c040:s=64x64:d=0.1,format=rgb24', ...outputs]);
  return folder;
}
const greenClips = makeGreenClips();

for (const encoder of ['native', 'sharp']) {
  const env = { SHARDMILL_ENCODER: encoder };

  test(`${encoder}: every matrix, range and depth comes out as the colour that went in`, async () => {
    const folder = newFolder();
    await succeed(['frames', greenClips, '-o', 'out'], { cwd: folder, env });
    assert.equal(list(join(folder, 'out')).length, 18);
    for (const name of list(join(folder, 'out'))) {
      assertNear(
        [...(await rgbOf(join(folder, 'out', name, '00000.jpg'))).data.subarray(0, 3)],
        [32, 192, 64],
        4,
        name,
      );
    }
    await succeed(['frames', join(greenClips, 'bt709_tv_h264.mp4'), '-o', 'opencv', '--matrix', 'bt601'], {
      cwd: folder,
      env,
    });
    const { data } = await rgbOf(join(folder, 'opencv/bt709_tv_h264/00000.jpg'));
    assertNear([...data.subarray(0, 3)], [45, 217, 68], 4, "OpenCV's reading");
  });
}

test('an untagged video does not inherit the tags of the one before it', async () => {
  const folder = newFolder();
  const source = '-f lavfi -i testsrc2=s=128x96:d=0.5 -c:v libx264';
  ffmpeg([source, '-crf 5 -x264-params colormatrix=bt709', [join(folder, 'a.mp4')]]);
  ffmpeg([source, [join(folder, 'b.mp4')]]);
  ffmpeg([
    '-i',
    [join(folder, 'b.mp4')],
    '-c copy -colorspace bt709 -color_primaries bt709 -color_trc bt709 -movflags write_colr',
    [join(folder, 'c.mp4')],
  ]);
  const pruned = join(newFolder(), 'out');
  const full = join(newFolder(), 'out');
  await frames({ inputs: [folder], output: pruned, workers: 1 });
  await frames({ inputs: [folder], output: full, prune: false });
  assert.equal(Object.keys(hashTree(pruned)).length, 12);
  assert.deepEqual(hashTree(pruned), hashTree(full));
});

test('each quarter turn and mirror is applied once, as sharp would apply it', async () => {
  const folder = newFolder();
  const upright = readFileSync(makeClip(join(folder, 'upright.mp4'), '-c:v libx264', { frames: 6 }));
  const turns = {
    right: [[0, 1, -1, 0], (image) => image.rotate(90)],
    left: [[0, -1, 1, 0], (image) => image.rotate(270)],
    over: [[-1, 0, 0, -1], (image) => image.rotate(180)],
    mirrored: [[-1, 0, 0, 1], (image) => image.flop()],
    flipped: [[1, 0, 0, -1], (image) => image.flip()],
    transposed: [[0, 1, 1, 0], (image) => image.flip().rotate(90)],
    transverse: [[0, -1, -1, 0], (image) => image.flop().rotate(90)],
  };
  for (const [name, [matrix]] of Object.entries(turns))
    writeFileSync(join(folder, `${name}.mp4`), setMatrix(upright, matrix));
  for (const prune of [true, false]) {
    const output = join(newFolder(), 'out');
    await frames({ inputs: [folder], output, every: 5, prune });
    for (const [name, [, turn]] of Object.entries(turns)) {
      const expected = await turn(sharp(join(output, 'upright/00005.jpg')))
        .raw()
        .toBuffer();
      assert.ok(psnr((await rgbOf(join(output, name, '00005.jpg'))).data, expected) > 38, name);
    }
  }
  const output = join(newFolder(), 'out');
  await frames({ inputs: [join(folder, 'right.mp4')], output, shortSide: 32 });
  assert.deepEqual(await sizeOf(join(output, 'right/00000.jpg')), [32, 80]);
});

test('formats and sizes', async () => {
  const cwd = newFolder();
  makeClip(join(cwd, 'a.mp4'), '-c:v libx264', { frames: 10 });
  for (const [flags, name, size] of [
    ['--format png --size 51x33', '00004.png', [51, 33]],
    ['--format webp --short-side 32', '00004.webp', [80, 32]],
    ['--size 333x111 --quality 50', '00004.jpg', [333, 111]],
  ]) {
    const output = join(newFolder(), 'out');
    await succeed(['frames', 'a.mp4', '-o', output, ...flags.split(' ')], { cwd });
    assert.deepEqual(await sizeOf(join(output, 'a', name)), size);
    assert.deepEqual(await numbersInFolder(join(output, 'a')), [0, 4, 8]);
  }
});

test(
  'Pillow reads baseline 4:2:0 JPEGs with its own quality 95 tables, and no orientation tag',
  needsPython,
  async () => {
    const folder = newFolder();
    await frames({
      inputs: [makeClip(join(folder, 'a.mp4'), '-c:v libx264 -pix_fmt yuv444p')],
      output: join(folder, 'out'),
    });
    const code = `
import io, json, sys
from PIL import Image, JpegImagePlugin
image, own = Image.open(sys.argv[1]), io.BytesIO()
image.save(own, "JPEG", quality=95)
print(json.dumps([image.mode, JpegImagePlugin.get_sampling(image), image.quantization == Image.open(own).quantization, len(image.getexif())]))`;
    assert.deepEqual(python(code, join(folder, 'out/a/00000.jpg')), ['RGB', 2, true, 0]);
  },
);

test('a change of size keeps the numbering and the first size, and says so', async () => {
  const folder = newFolder();
  const parts = [160, 240].map((width) =>
    readFileSync(makeClip(join(newFolder(), 'p.h264'), '-c:v libx264', { frames: 30, width })),
  );
  writeFileSync(join(folder, 'a.h264'), Buffer.concat(parts));
  const report = await frames({ inputs: [join(folder, 'a.h264')], output: join(folder, 'out') });
  assert.deepEqual(
    await numbersInFolder(join(folder, 'out/a')),
    range(0, 60, 4).map((frame) => frame % 30),
  );
  assert.deepEqual(await sizeOf(join(folder, 'out/a/00056.jpg')), [160, 64]);
  assert.match(report.warnings[0].message, /first size/);
});

test('non-square pixels are kept, with a warning that names the size to ask for', async () => {
  const folder = newFolder();
  const report = await frames({
    inputs: [makeClip(join(folder, 'a.mp4'), '-vf setsar=3/2')],
    output: join(folder, 'out'),
  });
  assert.deepEqual(await sizeOf(join(folder, 'out/a/00000.jpg')), [160, 64]);
  assert.match(report.warnings[0].message, /--size 240x64/);
});

const hasZscale = ffmpeg(['-filters']).includes(' zscale ');

test(
  'HDR is tone-mapped back to about the SDR colour that it was made from',
  IS_OTHER_FFMPEG && !hasZscale ? { skip: 'this build has no zscale' } : needs('an ffmpeg with zscale', hasZscale),
  async () => {
    const folder = newFolder();
    for (const transfer of ['smpte2084', 'arib-std-b67']) {
      const toHdr = `zscale=tin=bt709:pin=bt709:min=smpte170m:t=${transfer}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le`;
      const tags = `log-level=none:transfer=${transfer}:colorprim=bt2020:colormatrix=bt2020nc`;
      ffmpeg([
        `-f lavfi -i color=0x307848:s=64x64:d=0.1 -vf ${toHdr} -c:v libx265 -x265-params ${tags}`,
        [join(folder, `${transfer}.mp4`)],
      ]);
    }
    await frames({ inputs: [folder], output: join(folder, 'out') });
    for (const name of ['smpte2084', 'arib-std-b67']) {
      assertNear(
        [...(await rgbOf(join(folder, 'out', name, '00000.jpg'))).data.subarray(0, 3)],
        [0x30, 0x78, 0x48],
        8,
        name,
      );
    }
  },
);

test('an ffmpeg that cannot tone-map gives a warning', async () => {
  const folder = newFolder();
  const clip = makeClip(join(folder, 'a.mp4'), '-c:v libx264 -x264-params transfer=smpte2084', { frames: 2 });
  const limited = writeScript(
    join(folder, 'ffmpeg'),
    `"${FFMPEG}" "$@" | { [ "$2" = -filters ] && grep -v zscale || cat; }`,
  );
  const report = await frames({ inputs: [clip], output: join(folder, 'out'), ffmpeg: limited });
  assert.match(report.warnings[0].message, /HDR.*look flat/);
});
