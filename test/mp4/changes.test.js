// Sources that do not stay as they start: held frames, and pictures that change their shape.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { planClips } from '../../dist/src/video/select/clips.js';
import { DECODERS, ffmpeg, makeClip, psnr, range } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { cut, framesIn, GROUPS } from './cutting.js';

const folder = newFolder();
/** Ten frames a second, but the one at 0.9 s is held until 6 s. */
const HELD = [...range(0, 10), ...range(60, 70)];
const plan = (sampling, start, end) =>
  planClips({ by: 'clips', isForFile: true, short: 'drop', ...sampling }, { start, end }, HELD, 0.1);

test('a frame that is held across an end of a range is cut there', () => {
  assert.deepEqual(
    plan({ windows: { seconds: 2, stride: 2 } }, 0, 6).map(({ start, end, frames }) => [start, end, frames]),
    [
      [0, 2, range(0, 10)],
      [2, 4, [9]],
      [4, 6, [9]],
    ],
  );
  const [spread] = plan({ count: 4 }, 0, 2);
  assert.deepEqual([spread.frames, spread.rate], [[0, 5, 9, 9], 2]);
  const [padded] = plan({ count: 22, short: 'pad' }, 0, 7);
  assert.deepEqual(padded.frames.slice(3, 17), Array(14).fill(9));
});

test('the frames around a held one keep their times, also with --every', async () => {
  const video = join(folder, 'held.mp4');
  ffmpeg([
    `-f lavfi -i testsrc=s=64x64:r=10:d=7 -vf select=lt(n\\,10)+gte(n\\,60) -vsync vfr -pix_fmt yuv420p`,
    [video],
  ]);
  const made = [
    await cut([[video, undefined, undefined, { start: 5, end: 6.2 }]]),
    await cut([[video, 6, 14]], { every: 2 }),
  ];
  assert.deepEqual(
    framesIn(made.map((each) => each.made[0].path)).map((frames) => frames.map(({ seconds }) => seconds)),
    [
      [0, 1, 1.1],
      [0, 0.2, 5.4, 5.6],
    ],
  );
});

for (const decoder of DECODERS)
  longTest(`${decoder}: a clip has the shape of its own pictures`, async () => {
    const parts = ['s=96x64', 's=96x64,setsar=2', 's=64x128'].map((shape, i) => {
      const path = join(folder, `${decoder}${i}.ts`);
      ffmpeg([`-f lavfi -i smptebars=d=0.4:${shape} -c:v libx264 -crf 5`, [path]]);
      return path;
    });
    const video = join(folder, `${decoder}.ts`);
    writeFileSync(video, Buffer.concat(parts.map((path) => readFileSync(path))));
    const lowerHalf = { crop_x: 0, crop_y: 32, crop_width: 96, crop_height: 32 };
    const whole = { ...lowerHalf, crop_y: 0, crop_height: 64 };
    const rows = [2, 12, 22, 22].map((from, i) => [video, from, from + 3, i < 3 ? whole : lowerHalf]);
    const { made } = await cut([...rows, [video, 8, 22, whole]], { decoder, trimBars: true, crf: 5 });
    const greyOf = (path, filter = 'null') =>
      ffmpeg(['-i', [path], `-vf ${filter},setpts=0 -pix_fmt gray -frames:v 1 -f rawvideo -`]);
    for (const [i, filter] of ['null', 'scale=192:64', 'null', 'crop=64:64:0:64'].entries()) {
      const [got, expected] = [greyOf(made[i].path), greyOf(parts[Math.min(i, 2)], filter)];
      assert.equal(got.length, expected.length);
      assert.ok(psnr(got, expected) > 35);
    }
    // In a clip that spans the changes, the later pictures get bars.
    assert.ok(
      psnr(greyOf(made[4].path, 'trim=start_frame=2'), greyOf(parts[1], 'scale=96:32,format=yuv420p,pad=96:64:0:16')) >
        35,
    );
    assert.ok(
      psnr(greyOf(made[4].path, 'trim=start_frame=12'), greyOf(parts[2], 'scale=32:64,format=yuv420p,pad=96:64:32:0')) >
        35,
    );
  });

for (const decoder of DECODERS)
  longTest(`${decoder}: padding is silent`, async () => {
    const video = join(folder, `${decoder}-tone.mp4`);
    ffmpeg(['-f lavfi -i testsrc=s=64x64:r=10:d=2 -f lavfi -i sine=d=2:r=48000 -pix_fmt yuv420p', [video]]);
    const { made } = await cut([[video, 0, 5]], { decoder, count: 10, short: 'pad', audio: 'wav' });
    for (const pcm of [ffmpeg(['-i', [made[0].path], '-f s16le -']), made[0].wav.subarray(44)]) {
      const peak = (from, to) => Math.max(...range(from, to).map((i) => pcm.readInt16LE(2 * i)));
      assert.ok(peak(20_000, 23_000) > 3000);
      assert.ok(peak(26_000, 47_000) < 50);
    }
  });

longTest('any --crf has every frame encoded', async () => {
  const video = makeClip(join(folder, 'groups.mp4'), GROUPS, { frames: 24 });
  const copied = async (options) => (await cut([[video, 0, 20]], options)).report.copiedFrames ?? 0;
  assert.deepEqual([await copied({}), await copied({ crf: 18 })], [20, 0]);
});
