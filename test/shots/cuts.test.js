// Where `shots` divides edits whose answers are known.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shots } from '../../dist/src/index.js';
import { DECODERS } from '../helpers/clips.js';
import { assertLeftOut, concat, crossfade, rangesFor, rangesOf, render, scene } from './footage.js';

const rowsOf = async (path, options) => (await shots({ inputs: [path], workers: 1, ...options })).rows;

test('hard cuts are exact on every kind of picture, and around a dark shot and a short one', async () => {
  const lengths = [21, 22, 23, 24, 4, 27, 19];
  const edit = lengths.map((frames, i) => scene(i + 1, frames) + (i === 2 ? ',lutyuv=y=16+(val-16)/6' : ''));
  const path = render(concat(edit));
  for (const decoder of DECODERS)
    assert.deepEqual(rangesOf(await rowsOf(path, { decoder })), rangesFor(lengths), decoder);
});

test('the frames of dissolves, fades and wipes belong to no shot', async () => {
  const transitions = [
    ['fade', 20],
    ['fadeblack', 30],
    ['fade', 6],
    ['wipeleft', 15],
    ['fadewhite', 24],
  ];
  const { graph, mixed } = crossfade(
    [1, 2, 3, 4, 5, 6].map((seed) => scene(seed, 75, seed > 3 ? { x: '3*t' } : {})),
    75,
    transitions,
  );
  assertLeftOut(await rowsOf(render(graph)), mixed);
});

test('a flash, a fast pan, a change of light and something that crosses the lens are no cuts', async () => {
  const whip = scene(7, 200, { x: 'clip((n-60)*70,0,630)' });
  const flashes = "lutyuv=y=235:u=128:v=128:enable='eq(n,10)+between(n,31,32)',eq=brightness=0.4:enable='eq(n,45)'";
  const dimmed = "eq=contrast=0.6:brightness=-0.2:enable='gte(n,175)'";
  const passer = `${scene(8, 200, { size: '300:144' })},boxblur=8,eq=brightness=-0.3`;
  const graph = `${whip},${flashes},${dimmed}[a];${passer}[b];[a][b]overlay='(n-110)*30-300':0`;
  assert.deepEqual(rangesOf(await rowsOf(render(graph))), [[0, 200]]);
});
