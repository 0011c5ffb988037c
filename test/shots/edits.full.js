// Edits of real footage, on any number of cores and without the addon.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shots } from '../../dist/src/index.js';
import { list, needsShared, shared, succeed } from '../helpers/run.js';
import { assertLeftOut, concat, crossfade, rangesFor, rangesOf, render, scene } from './footage.js';

const inputs = list(shared('data/video/real')).map((name) => shared(`data/video/real/${name}`));
const piece = (input, from, frames) =>
  `[${input}:v]trim=start_frame=${from}:end_frame=${from + frames},scale=320:180,setsar=1,settb=1/30,setpts=N,fps=30`;

test('every hard cut between real clips is exact', needsShared, async () => {
  const lengths = [41, 18, 35, 12, 53];
  const path = render(concat(lengths.map((frames, i) => piece(i, 10 * i, frames))), { inputs });
  assert.deepEqual(rangesOf((await shots({ inputs: [path] })).rows), rangesFor(lengths));
});

test('the transitions between real clips belong to no shot', needsShared, async () => {
  const transitions = [
    ['fade', 30],
    ['dissolve', 15],
    ['fadeblack', 30],
    ['fade', 10],
  ];
  const { graph, mixed } = crossfade(
    inputs.map((_, i) => piece(i, 0, 100)),
    100,
    transitions,
  );
  assertLeftOut((await shots({ inputs: [render(graph, { inputs })] })).rows, mixed);
});

test('a tilt across a sky that gets brighter is no dissolve', needsShared, async () => {
  const { rows } = await shots({ inputs: [shared('data/video/wild/media3_sample_avi.avi')] });
  // Of its 96 frames, the first 18 fade in.
  const kept = rows.reduce((sum, row) => sum + row.end_frame - row.start_frame, 0);
  assert.ok(kept >= 74 && kept <= 78, JSON.stringify(rangesOf(rows)));
});

test('the rows are the same on any number of cores, and without the addon', async () => {
  const lengths = [61, 46, 67, 30];
  const path = render(`${concat(lengths.map((frames, i) => scene(i + 1, frames)))},scale=960:540:flags=fast_bilinear`);
  const rowsOn = async (workers, env) =>
    (await succeed(['shots', path, '--max-seconds', '9', '--workers', String(workers)], { env })).stdout.toString();
  const alone = await rowsOn(1);
  assert.deepEqual(rangesOf(alone.trim().split('\n').map(JSON.parse)), rangesFor(lengths));
  assert.equal(await rowsOn(3), alone);
  assert.equal(await rowsOn(2, { SHARDMILL_ENCODER: 'sharp' }), alone);
});
