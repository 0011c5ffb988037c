import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { clips, probe } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';

test('probe --for says what a trainer would skip, cut or play at the wrong speed, and sees a new caption', async () => {
  const cwd = newFolder();
  const shapes = {
    fit: {},
    long: { frames: 35 },
    odd: { width: 150 },
    quick: { rate: 32 },
    short: { frames: 17 },
    unnamed: {},
  };
  for (const [name, shape] of Object.entries(shapes)) {
    makeClip(join(cwd, `data/${name}.mp4`), undefined, { frames: 33, rate: 16, ...shape });
    if (name !== 'unnamed') writeFileSync(join(cwd, `data/${name}.txt`), name);
  }
  const options = { inputs: [join(cwd, 'data')], for: 'wan', output: join(cwd, 'table.jsonl'), workers: 1 };
  const { trainer } = (await probe(options)).summary;
  const rows = readFileSync(options.output, 'utf8').trim().split('\n').map(JSON.parse);
  assert.deepEqual(
    rows.map(({ skipped, cut, speed }) => [skipped, cut, speed]),
    [
      [null, null, 1],
      [null, 'to 33 of its 35 frames', 1],
      [null, 'to sides in 16s, from 150x64', 1],
      [null, null, 0.5],
      ['it has 17 frames, and the shortest frame bucket has 33', null, 1],
      ['it has no .txt beside it', null, 1],
    ],
  );
  assert.deepEqual([trainer.fit, ...Object.values(trainer.problems).map(({ count }) => count)], [1, 2, 2, 1]);
  writeFileSync(join(cwd, 'data/unnamed.txt'), 'now it has one');
  assert.equal((await probe(options)).summary.trainer.fit, 2);
});

test('--for is a set of flags that others override, and flags that do not fit together are refused', async () => {
  const cwd = newFolder();
  const base = { inputs: [makeClip(join(cwd, 'a.mp4'))], output: join(cwd, 'out/%d.tar'), dryRun: true };
  assert.equal(
    (await clips({ ...base, for: 'wan' })).presetFlags,
    '--format mp4 --fps 16 --frame-counts 33,49,65,81 --buckets 832x480,480x832,624x624 --audio none',
  );
  assert.equal((await clips({ ...base, for: 'ltx', fps: 24, count: 9, shortSide: 64 })).presetFlags, '--format mp4');
  const mp4 = { format: 'mp4' };
  for (const [options, message] of [
    [{ crf: 20 }, /--crf needs --format mp4/],
    [{ minSeconds: 1 }, /--min-seconds needs --shots/],
    [{ sampleRate: 16_000 }, /need sound/],
    [{ ...mp4, quality: 90 }, /--crf/],
    [{ ...mp4, buckets: { width: 33, height: 32 } }, /even sides/],
    [{ ...mp4, frameCounts: [9], short: 'pad' }, /never pads/],
  ])
    await assert.rejects(clips({ ...base, ...options }), message);
});
