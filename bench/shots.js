// `shots`, scores included, against ffmpeg's scdet on every core, which only finds hard cuts.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { mapLimited, usableCores } from '../dist/src/io/concurrency.js';
import { execute, ffmpeg, race, remove, scratchFolder, shardmill } from './harness.js';
import { videoSets } from './videos.js';

const folder = scratchFolder();
const output = join(folder, 'out');
const table = join(output, 'shots.jsonl');
const words = (text) => text.split(' ');

/** Gives the number of frames that it looked at. With several videos, each has one core. */
async function scdet(video, threads) {
  const options = `-threads ${threads} -filter_threads ${threads} -progress pipe:1 -i`;
  const progress = await ffmpeg(...words(options), video, ...words('-an -vf scdet -fps_mode passthrough -f null -'));
  return Number([...progress.matchAll(/^frame=(\d+)/gm)].at(-1)[1]);
}

async function raceOn(title, videos, rounds) {
  const cores = usableCores();
  const threads = videos.length === 1 ? cores : 1;
  let counts;
  const contenders = [
    { name: 'shardmill', run: () => execute([...shardmill, 'shots', ...videos, '-o', table]) },
    {
      name: 'ffmpeg scdet',
      run: async () => (counts = await mapLimited(videos, cores, (each) => scdet(each, threads))),
    },
  ];
  let ends;
  function check({ name }) {
    if (name === 'shardmill') {
      const rows = readFileSync(table, 'utf8').trim().split('\n').map(JSON.parse);
      ends = new Map(rows.map((row) => [row.video, row.end_frame]));
      return `${rows.length} shots`;
    }
    assert.deepEqual(
      videos.map((video) => ends.get(video)),
      counts,
    );
    return `${counts.reduce((sum, count) => sum + count)} frames`;
  }
  await race(title, contenders, { rounds, reset: () => remove(output), check });
}

const ROWS = {
  real: async (sets) => ['The real clips', await sets.real()],
  long: async (sets) => ['One edited video of 10 minutes at 720p', await sets.long()],
  kinetics: async (sets) => ['Clips shaped like Kinetics', await sets.shaped('kinetics')],
};

export default async function benchShots({ videoFolder, cacheFolder, rounds, rows = Object.keys(ROWS) }) {
  const sets = videoSets(videoFolder, cacheFolder ?? folder);
  for (const row of rows) if (ROWS[row]) await raceOn(...(await ROWS[row](sets)), rounds);
}
