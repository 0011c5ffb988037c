// Footage for the tests of `shots`: made-up scenes, which ffmpeg's filters move, light and edit.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { randomIndexes } from '../../dist/src/tar/order/random.js';
import { ffmpeg } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';

const folder = newFolder();
const [WIDTH, HEIGHT] = [1280, 360];

/** A wide picture of coloured boxes of all sizes. */
export function drawScene(seed) {
  const draw = randomIndexes(seed, 0);
  const pixels = Buffer.alloc(3 * WIDTH * HEIGHT, 128);
  for (let box = 0; box < 2500; box++) {
    const side = () => 5 + draw(Math.ceil(400 / Math.sqrt(box + 1)) + 12);
    const [x, y, width, height, level] = [draw(WIDTH), draw(HEIGHT), side(), side(), 40 + draw(140)];
    const colour = Buffer.from([0, 1, 2].map(() => level + draw(60)));
    for (let row = y; row < Math.min(HEIGHT, y + height); row++)
      pixels.fill(colour, 3 * (row * WIDTH + x), 3 * (row * WIDTH + Math.min(WIDTH, x + width)));
  }
  const path = join(folder, `${seed}.ppm`);
  writeFileSync(path, Buffer.concat([Buffer.from(`P6 ${WIDTH} ${HEIGHT} 255\n`), pixels]));
  return path;
}

/** The filters for a shot of a scene. `x` is where the camera's 640 pixels begin, by ffmpeg's `t` or `n`. */
export const scene = (seed, frames, { x = '20*t', rate = 30, size = '256:144' } = {}) =>
  `movie=${drawScene(seed)},format=yuv444p,loop=${frames - 1}:1,settb=1/${rate},setpts=N,fps=${rate},` +
  `crop=640:360:'${x}':0,scale=${size}:flags=area,setsar=1,format=yuv420p`;

/** Keyframes and B-frames come by the clock, so that a cut falls on every kind of picture. */
export const BLIND_X264 =
  '-c:v libx264 -preset veryfast -threads 1 -x264-params scenecut=0:b-adapt=0:bframes=3:keyint=60';

export function render(graph, { name = 'edit.mp4', encoding = BLIND_X264, inputs = [] } = {}) {
  const path = join(newFolder(), name);
  ffmpeg([...inputs.map((input) => ['-i', input]), ['-filter_complex', graph], encoding, [path]]);
  return path;
}

/** Joins the filters of several shots with hard cuts. */
export const concat = (shots) =>
  `${shots.map((shot, i) => `${shot}[s${i}];`).join('')}${shots.map((_, i) => `[s${i}]`).join('')}concat=n=${shots.length}`;

/** Joins shots of `frames` frames at 30 a second with xfade. Gives the graph, and the frames that show two shots. */
export function crossfade(shots, frames, transitions) {
  let graph = `${shots[0]}[x0]`;
  let length = frames;
  const mixed = transitions.map(([name, count], i) => {
    const start = length - count;
    graph += `;${shots[i + 1]}[s${i}];[x${i}][s${i}]xfade=${name}:duration=${count / 30}:offset=${start / 30}[x${i + 1}]`;
    length = start + frames;
    return { name, start: start + 1, end: start + count };
  });
  return { graph: `${graph};[x${transitions.length}]format=yuv420p`, mixed };
}

export const rangesOf = (rows) => rows.map((row) => [row.start_frame, row.end_frame]);

/** The ranges of shots of these lengths. */
export function rangesFor(lengths) {
  let end = 0;
  return lengths.map((length) => [end, (end += length)]);
}

/** Each transition lies between two shots, which give up few frames more. */
export function assertLeftOut(rows, mixed) {
  assert.equal(rows.length, mixed.length + 1, JSON.stringify(rangesOf(rows)));
  for (const [i, { name, start, end }] of mixed.entries()) {
    const spare = [start - rows[i].end_frame, rows[i + 1].start_frame - end];
    assert.ok(
      spare.every((frames) => frames >= 0 && frames <= 6 + (end - start) / 4),
      `${name} from ${start} to ${end}: ${spare.join(' and ')} frames to spare`,
    );
  }
}
