import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { frames } from '../../dist/src/index.js';
import { succeed, waitFor } from '../helpers/run.js';
import { queued, useSlurm } from '../helpers/slurm.js';
import { contentOf, shardsIn, shelvedBytes, throughCat, video } from '../mix/project.js';
import { rowsIn } from '../tables/project.js';
import { addTo, footage } from './edited.js';
import { concat, render, scene } from './footage.js';

const needsSlurm = useSlurm();
const words = (line) => line.split(' ');
/** Each shot is long enough for Wan's fewest frames. Scene 0 stands still. */
const film = (...seeds) =>
  fs.readFileSync(render(concat(seeds.map((seed) => scene(seed + 1, 66, { x: seed ? '60*t' : '0', size: '128:72' })))));

test(
  'on Slurm, one submission goes from raw footage to a dataset, and retry adds a new video',
  needsSlurm,
  async () => {
    const cwd = footage({ 'b.mp4': film(1, 0), 'c.mp4': film(1, 2) });
    const clipsIn = () =>
      rowsIn(join(cwd, 'data/metadata.jsonl')).map((row) => [
        row.source.slice(-5),
        row.start_frame,
        row.frames,
        row.fps,
      ]);
    const where = ['--where', 'motion > 0.5 && !duplicate_of'];
    const cluster = words('--partition main --tasks 2 --cpus-per-task 1 --wait --json');
    const { json } = await succeed(
      [...words('clips raw/ --shots --for wan --buckets 128x64 -o data/'), ...where, ...cluster],
      { cwd },
    );
    assert.deepEqual([json.slurm.jobIds.length, json.shots.found, json.filteredRows, json.clips], [4, 4, 2, 2]);
    const first = [
      ['b.mp4', 0, 33, 16],
      ['c.mp4', 66, 33, 16],
    ];
    assert.deepEqual(clipsIn(), first);
    addTo(cwd, { 'a.mp4': film(2, 3) });
    await waitFor('the queue to empty', () => queued().length === 0);
    await succeed(words('retry data --wait'), { cwd });
    assert.deepEqual(clipsIn(), [['a.mp4', 66, 33, 16], ...first]);
    await succeed(words('status data'), { cwd });
  },
);

test(
  'on Slurm, frames are shuffled as the pipe would, and retry takes a gone video from the shards',
  needsSlurm,
  async () => {
    const cwd = footage({ 'a.mp4': video(12), 'b.mp4': video(16) });
    const out = join(cwd, 'out');
    const line = 'frames raw -s all --seed 7 -o out/%d.tar --max-size 20K --videos-per-shard 1';
    await succeed(words(`${line} --partition main --tasks 2 --cpus-per-task 1 --wait`), { cwd });
    addTo(cwd, { 'c.mp4': video(20) });
    const expected = await throughCat(frames, { inputs: [join(cwd, 'raw')], workers: 1 }, { shuffle: 'all', seed: 7 });
    fs.rmSync(join(cwd, 'raw/a.mp4'));
    await waitFor('the queue to empty', () => queued().length === 0);
    await succeed(words('retry out/%d.tar --wait'), { cwd });
    assert.deepEqual([contentOf(shardsIn(out)), shelvedBytes(out)], [expected, 0]);
  },
);
