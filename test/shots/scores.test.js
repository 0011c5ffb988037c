// The scores and the crop of a shot, against what its filters were told to make.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shots } from '../../dist/src/index.js';
import { ffmpeg } from '../helpers/clips.js';
import { concat, render, scene } from './footage.js';

const assertNear = (value, expected, share) =>
  assert.ok(Math.abs(value - expected) <= share * expected, `${value} is not within ${100 * share}% of ${expected}`);

async function rowsOf(paths) {
  const { rows } = await shots({ inputs: paths, workers: 1 });
  return paths.map((path) => rows.filter(({ video }) => video === path));
}

test('scores mean what the manual says, at any size and rate', async () => {
  const shapes = [
    { size: '640:360', rate: 12 },
    { size: '320:180', rate: 30 },
    { size: '426:240', rate: 50 },
  ];
  const paths = shapes.map((shape) => render(scene(1, shape.rate, { ...shape, x: '96*t' })));
  const others = render(concat([scene(1, 20, { x: '48' }), `${scene(2, 20, { x: 'n*16' })},gblur=sigma=2`]));
  const [[large], [small], [quick], [still, blurred]] = await rowsOf([...paths, others]);
  // 96 pixels a second, of the 480 that a square with the area of 640x360 has for its side.
  for (const row of [large, small, quick]) assertNear(row.motion, 20, 0.1);
  assertNear(blurred.motion, 100, 0.15);
  assert.ok(still.motion < 0.1, `${still.motion}`);
  const grey = ffmpeg(['-i', [paths[0]], '-vf scale=64:36:flags=area,format=gray -f rawvideo -']);
  for (const row of [large, small, quick])
    assertNear(row.brightness, grey.reduce((a, b) => a + b, 0) / grey.length, 0.02);
  for (const row of [small, quick]) assertNear(row.sharpness, large.sharpness, 0.3);
  assert.ok(blurred.sharpness < still.sharpness / 3, `${blurred.sharpness} against ${still.sharpness}`);
});

test('the crop is the picture inside the bars, whatever is dark in it or written on them', async () => {
  const boxed = (seed, filters) => `${scene(seed, 25, { size: '320:136' })}${filters},pad=320:180:0:22`;
  const night = ',lutyuv=y=16+(val-16)/30:u=128:v=128,drawbox=140:50:40:30:white:fill';
  const full = (seed, filters) => scene(seed, 25, { size: '320:180' }) + filters;
  const edit = [
    `${boxed(1, '')},drawbox=120:165:80:8:white:fill`,
    boxed(2, night),
    `${scene(3, 25, { size: '102:180' })},pad=320:180:108:0`,
    full(4, ',drawbox=0:0:320:60:black:fill'),
    full(5, ',vignette=PI/2'),
    `${scene(6, 25, { size: '96:60' })},pad=320:180:112:60`,
  ];
  const [rows] = await rowsOf([render(concat(edit))]);
  assert.deepEqual(
    rows.map((row) => [row.crop_x, row.crop_y, row.crop_width, row.crop_height].join()),
    ['0,22,320,136', '0,22,320,136', '108,0,102,180', '0,0,320,180', '0,0,320,180', '0,0,320,180'],
  );
});

test('a title that rolls through the dark has no bars', async () => {
  const graph = `color=black:320x180:r=30:d=3[ground];${scene(1, 90, { size: '180:30' })}[title];[ground][title]overlay=40:150-50*t`;
  const [[row]] = await rowsOf([render(graph)]);
  assert.deepEqual([row.crop_x, row.crop_y, row.crop_width, row.crop_height], [0, 0, 320, 180]);
});
