// Duplicates in real footage that ffmpeg has encoded again, and among many hashes.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { DuplicateFinder } from '../../dist/src/extract/tables/duplicates.js';
import { hashShot } from '../../dist/src/video/shots/hash.js';
import { ffmpeg } from '../helpers/clips.js';
import { needsShared, newFolder, shared } from '../helpers/run.js';

const GRID = { width: 96, height: 56 };
const CELLS = GRID.width * GRID.height;

/** Gives the hash of any stretch of the video. */
function hasher(path, rate, window = { x: 0, y: 0, ...GRID }) {
  const filter = `fps=${rate},scale=${GRID.width}:${GRID.height}:flags=area:out_range=full,format=gray`;
  const cells = ffmpeg(['-skip_loop_filter all -i', [path], `-an -vf ${filter} -f rawvideo -`]);
  return (from, to) => {
    const frames = [];
    for (let i = Math.ceil(from * rate); i < to * rate; i++)
      frames.push({ seconds: i / rate, luma: cells.subarray(i * CELLS, (i + 1) * CELLS) });
    return hashShot(frames, GRID, window, from, to);
  };
}

test('pieces of real shots match their copies, and not one another', needsShared, async () => {
  const finder = new DuplicateFinder();
  const expected = [];
  for (const name of ['01_dog', '04_coffee', '05_default_juggle']) {
    const [source, folder] = [shared(`data/video/real/${name}.mp4`), newFolder()];
    const [small, boxed] = [join(folder, 'small.mp4'), join(folder, 'boxed.avi')];
    ffmpeg([
      '-i',
      [source],
      '-an -vf scale=256:144 -c:v libx264 -threads 1 -preset veryfast -crf 30',
      [small],
      '-an -vf scale=320:180,fps=15,eq=brightness=0.03,pad=320:240:0:30 -c:v mpeg4 -q:v 5',
      [boxed],
    ]);
    const original = hasher(source, 30);
    const scaled = hasher(small, 30);
    const barred = hasher(boxed, 15, { x: 0, y: 7, width: 96, height: 42 });
    for (const [from, to] of [
      [0, 3],
      [3, 6],
      [6, 9],
      [0, 9],
    ]) {
      const first = expected.length;
      for (const hash of [original(from, to), scaled(from, to), barred(from, to), scaled(from + (to - from) / 6, to)])
        finder.add(hash);
      expected.push(-1, first, first, first);
    }
  }
  assert.deepEqual([...(await finder.find())], expected);
});

test('copies are found among 20,000 hashes, many of them one studio, black or one intro', () => {
  const script = fileURLToPath(new URL('../../bench/made-up-hashes.js', import.meta.url));
  const { wrong, kinds } = JSON.parse(execFileSync(process.execPath, [script, '20000'], { encoding: 'utf8' }));
  assert.equal(wrong, 0);
  for (const [kind, least] of Object.entries({ black: 1, intro: 0.99, other: 0.99, studio: 0.9 }))
    assert.ok(kinds[kind].found >= least * kinds[kind].copies, `${kind}: ${JSON.stringify(kinds[kind])}`);
});
