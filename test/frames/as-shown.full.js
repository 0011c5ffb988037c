// Interlaced video and non-square pixels.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import sharp from 'sharp';
import { clips } from '../../dist/src/index.js';
import { DECODERS, ffmpeg, makeClip } from '../helpers/clips.js';
import { hashTree, list, newFolder } from '../helpers/run.js';
import { membersIn } from '../helpers/tars.js';
import { succeedIn } from './extract.js';
import { sizeOf } from './public-clips.js';

const videos = newFolder();
const at = (name) => join(videos, name);
const drawn = (luma, rate) => `-f lavfi -i color=s=128x96:r=${rate}:d=0.2,geq=lum='${luma}':cb=128:cr=128`;
const BAR = `${drawn('if(between(X,N*6,N*6+20),235,16)', 50)} -vf tinterlace=interleave_top,setfield=tff -flags +ilme+ildct`;
ffmpeg([BAR, '-c:v mpeg2video -q:v 2', [at('bar.m2v')]]);
ffmpeg([BAR, '-c:v mpeg4 -q:v 2', [at('bar4.mp4')]]);
ffmpeg([BAR, '-c:v libx264', [at('bar264.mp4')]]);
// Progressive rows of black and white, which deinterlacing would wipe out.
ffmpeg([drawn('16+219*mod(Y,2)', 25), '-c:v mpeg2video -q:v 2', [at('rows.m2v')]]);
const joined = (...names) => Buffer.concat(names.map((name) => readFileSync(at(name))));
writeFileSync(at('mixed.m2v'), joined('rows.m2v', 'bar.m2v', 'rows.m2v'));

/** `rows` if every row differs from the next, `combed` if some do, and else `smooth`. */
async function lookOf(image) {
  const { data, info } = await sharp(image).greyscale().raw().toBuffer({ resolveWithObject: true });
  const steps = data.filter((value, i) => Math.abs(value - data[i + info.width]) > 100).length;
  return steps > 0.9 * data.length ? 'rows' : steps > 100 ? 'combed' : 'smooth';
}
const looksIn = (folder) => Promise.all(list(folder).map((name) => lookOf(join(folder, name))));

async function imagesOfClips(inputs, options) {
  const output = join(newFolder(), 'o.tar');
  assert.ok((await clips({ inputs, output, count: 1, workers: 1, ...options })).ok);
  return (await membersIn(output)).flatMap(([name, data]) => (name.endsWith('.json') ? [] : [data]));
}

const wide = makeClip(at('wide.mp4'), '-vf setsar=3/2', { frames: 3 });
const square = makeClip(at('square.mp4'), '-c:v libx264', { frames: 3 });
ffmpeg(['-i', [square], '-c copy -aspect 240:64', [at('stated.mp4')], '-c copy -aspect 240:64', [at('stated2.mkv')]]);
ffmpeg(['-i', [wide], '-c copy -aspect 160:64', [at('undone.mp4')], '-c copy', [at('wide2.ts')]]);

for (const decoder of DECODERS) {
  test(`${decoder}: clips and scaled frames are deinterlaced, and unscaled frames are not`, async () => {
    const inputs = ['bar.m2v', 'bar4.mp4', 'bar264.mp4'].map(at);
    const looks = async (options) => Promise.all((await imagesOfClips(inputs, { decoder, ...options })).map(lookOf));
    assert.deepEqual(await looks({}), Array(3).fill('smooth'));
    assert.deepEqual(await looks({ deinterlace: false }), Array(3).fill('combed'));
    const folder = newFolder();
    await succeedIn(folder, inputs, { decoder, output: 'stored' });
    await succeedIn(folder, inputs, { decoder, output: 'scaled', shortSide: 96 });
    await succeedIn(folder, inputs, { decoder, output: 'all', shortSide: 96, every: 1, prune: false });
    assert.deepEqual(await looksIn(join(folder, 'stored/bar')), ['combed', 'combed']);
    assert.deepEqual(await looksIn(join(folder, 'scaled/bar')), ['smooth', 'smooth']);
    const all = hashTree(join(folder, 'all'));
    assert.deepEqual({ ...all, ...hashTree(join(folder, 'scaled')) }, all);
  });

  test(`${decoder}: in a video that is interlaced in part, only those frames are deinterlaced`, async () => {
    const folder = newFolder();
    await succeedIn(folder, [at('mixed.m2v')], { decoder, every: 1, deinterlace: true });
    const expected = ['rows', 'smooth', 'rows'].flatMap((look) => Array(5).fill(look));
    assert.deepEqual(await looksIn(join(folder, 'out/mixed')), expected);
  });

  test(`${decoder}: pixels are made square by the container's ratio, or else the bitstream's`, async () => {
    const inputs = ['stated.mp4', 'stated2.mkv', 'undone.mp4', 'wide.mp4', 'wide2.ts'].map(at);
    const widths = async (options) =>
      Promise.all(
        (await imagesOfClips(inputs, { decoder, ...options })).map(async (image) => (await sizeOf(image))[0]),
      );
    assert.deepEqual(await widths({}), [240, 240, 160, 240, 240]);
    assert.deepEqual(await widths({ prune: false, shortSide: 32 }), [120, 120, 80, 120, 120]);
    assert.deepEqual(await widths({ squarePixels: false }), Array(5).fill(160));
    const folder = newFolder();
    const report = await succeedIn(folder, [wide], { decoder, shortSide: 32 });
    assert.deepEqual([await sizeOf(join(folder, 'out/wide/00000.jpg')), report.warnings], [[120, 32], []]);
    const again = await succeedIn(folder, [wide], { decoder, shortSide: 32, adopt: true, logsDir: 'other' });
    assert.equal(again.adopted, 1);
  });
}
