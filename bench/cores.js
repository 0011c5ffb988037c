// How many cores one process can feed: the main thread's share of the CPU time, and the wall time as cores are added.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { basename, join } from 'node:path';
import sharp from 'sharp';
import { writeSamples } from '../dist/src/index.js';
import { formatTable } from '../dist/src/view/format.js';
import {
  benchFile,
  execute,
  ffmpeg,
  median,
  peakMegabytes,
  remove,
  scratchFolder,
  shardmill,
  shell,
} from './harness.js';
import { WORKLOADS } from './shards.js';
import { videoSets } from './videos.js';

const CORES = 8;
const MACHINE = availableParallelism();
/** The inputs grow with the machine, so that every core has work. */
const SCALE = Math.min(4, Math.ceil(MACHINE / CORES));
const SHARDS = 32 * SCALE;
const COUNTS = { large: 80_000 * SCALE, small: 400_000 * SCALE, photos: 3200 * SCALE, files: 40_000 * SCALE };
/** The samples of the input on which a command does little but start. */
const FEW = 8;

const tarsIn = (folder) =>
  fs
    .readdirSync(folder)
    .filter((name) => name.endsWith('.tar'))
    .map((name) => join(folder, name));

/** By GNU tar. */
const countJpegs = async (folder) =>
  Number(await execute(shell('for f; do tar -tf "$f"; done | grep "jpg$" | sort -u | wc -l', ...tarsIn(folder))));

async function makeShards(folder, count, imageOf) {
  function* samples() {
    for (let i = 0; i < count; i++) {
      const json = JSON.stringify({ id: i, caption: 'a sample for the benchmark' });
      yield { key: String(i).padStart(8, '0'), fields: { cls: String(i % 1000), jpg: imageOf(i), json } };
    }
  }
  const maxCount = Math.ceil(count / SHARDS);
  await writeSamples(samples(), { output: join(folder, '%06d.tar'), maxCount, fsync: false });
  return count;
}

/** Each fills a folder, with little if `isFew`, and gives the number of its samples. */
function inputMakers(videoFolder, cacheFolder) {
  const noise = randomBytes(1 << 20);
  const [large, small] = WORKLOADS.map(
    ({ imageBytes }) =>
      (i) =>
        noise.subarray(i % 999_000).subarray(0, imageBytes(i)),
  );
  const sets = videoSets(videoFolder, cacheFolder);
  return {
    large: (folder, isFew) => makeShards(folder, isFew ? FEW : COUNTS.large, large),
    small: (folder, isFew) => makeShards(folder, isFew ? FEW : COUNTS.small, small),
    async photos(folder, isFew) {
      const [video] = await sets.real();
      const paths = Array.from({ length: isFew ? 1 : 50 }, (_, i) => join(folder, `${i + 1}.jpg`));
      const coding = ['-vf', 'scale=1280:720', '-pix_fmt', 'yuvj420p', '-q:v', '2', '-frames:v', String(paths.length)];
      await ffmpeg('-i', video, ...coding, join(folder, '%d.jpg'));
      const photos = paths.map((path) => fs.readFileSync(path));
      remove(...paths);
      return makeShards(folder, isFew ? 1 : COUNTS.photos, (i) => photos[i % photos.length]);
    },
    files(folder, isFew) {
      const [own, count] = isFew ? [FEW, FEW] : [1000, COUNTS.files];
      fs.mkdirSync(join(folder, '0'));
      for (let i = 0; i < own; i++) {
        fs.writeFileSync(join(folder, '0', `${i}.jpg`), large(i));
        fs.writeFileSync(join(folder, '0', `${i}.cls`), String(i));
      }
      // Making and removing that many files would take longer than packing them.
      for (let i = 1; i < count / own; i++) fs.symlinkSync('0', join(folder, String(i)));
      return count;
    },
    async clips(folder, isFew) {
      const frames = new Map();
      let count = 0;
      for (const clip of (await sets.shaped('ssv2', 160 * SCALE)).slice(0, isFew ? 1 : undefined)) {
        const original = basename(clip).replace(/^\d+_/, '');
        if (!frames.has(original))
          frames.set(original, (await ffmpeg('-i', clip, '-f', 'framecrc', '-')).match(/^0,/gm).length);
        fs.copyFileSync(clip, join(folder, basename(clip)));
        count += frames.get(original);
      }
      return count;
    },
  };
}

const toShards = (output, maxSize) => ['-o', join(output, '%06d.tar'), '--max-size', maxSize, '--no-fsync'];
const hasAll = async (output, count) => assert.equal(await countJpegs(output), count);
const sawAll = (_, count, { samples }) => assert.equal(samples, count);

/** Rows of one input are neighbours, since each input is removed before the next is made. */
const ROWS = {
  shuffle: {
    title: 'cat -s all',
    input: 'large',
    args: (input, output) => ['cat', input, '-s', 'all', '--seed', '1', ...toShards(output, '80M')],
    check: hasAll,
  },
  where: {
    title: 'cat --where',
    input: 'large',
    args: (input, output) => ['cat', input, '--where', 'json.id % 4 != 0', ...toShards(output, '60M')],
    check: (output, count) => hasAll(output, 0.75 * count),
  },
  verify: { title: 'verify', input: 'large', args: (input) => ['verify', input], check: sawAll },
  index: {
    title: 'index',
    input: 'large',
    args: (input, output) => ['index', input, '-o', output],
    async check(output, count) {
      const { shardlist } = JSON.parse(fs.readFileSync(join(output, 'shardindex.json'), 'utf8'));
      assert.deepEqual(
        shardlist.map(({ nsamples }) => nsamples),
        Array(SHARDS).fill(count / SHARDS),
      );
      const { url, md5sum } = shardlist.at(-1);
      assert.equal((await execute(['md5sum', join(output, url)])).slice(0, 32), md5sum);
    },
  },
  keys: {
    title: 'verify --unique-keys, 1 KB samples',
    input: 'small',
    args: (input) => ['verify', input, '--unique-keys'],
    check: sawAll,
  },
  resize: {
    title: 'cat --short-side 256',
    input: 'photos',
    args: (input, output) => ['cat', input, '--short-side', '256', ...toShards(output, '2M')],
    async check(output, count) {
      await hasAll(output, count);
      await execute(['tar', '-xf', join(output, '000000.tar'), '-C', output, '00000000.jpg']);
      assert.equal((await sharp(fs.readFileSync(join(output, '00000000.jpg'))).metadata()).height, 256);
    },
  },
  pack: {
    title: 'pack',
    input: 'files',
    args: (input, output) => ['pack', input, ...toShards(output, '40M')],
    check: hasAll,
  },
  frames: {
    title: 'frames --every 1, to shards',
    input: 'clips',
    args: (input, output) => ['frames', input, '--every', '1', '-o', join(output, '%06d.tar'), '--no-fsync'],
    check: hasAll,
  },
};

/** One run, whose output is checked if `count` is given. */
async function measure({ args, check }, input, output, cores, count) {
  remove(output);
  const [node, main] = shardmill;
  const command = [node, '--require', benchFile('cpu-at-exit.cjs'), main, ...args(input, output)];
  let [stdout, stderr] = ['', ''];
  const onStart = (child) => {
    child.stdout.on('data', (text) => (stdout += text));
    child.stderr.on('data', (text) => (stderr += text));
  };
  const started = performance.now();
  const megabytes = await peakMegabytes([...command, '--cores', String(cores), '--json'], { onStart });
  const seconds = (performance.now() - started) / 1000;
  if (count !== undefined) await check(output, count, JSON.parse(stdout));
  return { seconds, megabytes, ...JSON.parse(/CPU seconds: (.*)/.exec(stderr)[1]) };
}

/** 1, 2, 4 and so on, and then all of the machine's. None for a machine of two. */
function coresToTry() {
  const powers = Array.from({ length: Math.ceil(Math.log2(MACHINE)) }, (_, i) => 2 ** i);
  return MACHINE > 2 ? [...powers, MACHINE] : [];
}

export default async function benchCores({ videoFolder, cacheFolder, rounds, rows = Object.keys(ROWS) }) {
  assert.ok(
    rows.every((row) => row in ROWS),
    `the rows are ${Object.keys(ROWS).join(', ')}`,
  );
  const folder = scratchFolder();
  const [input, few, output] = ['input', 'few', 'out'].map((name) => join(folder, name));
  const makers = inputMakers(videoFolder, cacheFolder ?? folder);
  const shares = [['', 'samples', 'CPU s', 'main thread', 'range', 'peak MB']];
  const walls = [['', ...coresToTry().map(String)]];
  let made, count;
  for (const row of Object.entries(ROWS).flatMap(([name, one]) => (rows.includes(name) ? one : []))) {
    if (made !== row.input) {
      made = row.input;
      remove(input, few, output);
      for (const path of [input, few]) fs.mkdirSync(path);
      await makers[made](few, true);
      count = await makers[made](input, false);
    }
    const runs = new Map([CORES, ...coresToTry()].map((cores) => [cores, []]));
    const starts = [];
    for (let round = 0; round < rounds; round++) {
      starts.push(await measure(row, few, output, CORES));
      for (const [cores, done] of runs) done.push(await measure(row, input, output, cores, count));
    }
    const typical = (all, name) => median(all.map((run) => run[name]));
    const own = runs.get(CORES);
    const percents = own.map(
      ({ main, all }) => (100 * (main - typical(starts, 'main'))) / (all - typical(starts, 'all')),
    );
    shares.push([
      row.title,
      String(count),
      typical(own, 'all').toFixed(1),
      `${median(percents).toFixed(1)}%`,
      `${Math.min(...percents).toFixed(1)}-${Math.max(...percents).toFixed(1)}`,
      String(typical(own, 'megabytes')),
    ]);
    walls.push([row.title, ...coresToTry().map((cores) => typical(runs.get(cores), 'seconds').toFixed(2))]);
  }
  remove(input, few, output);
  console.log(`\nWith --cores ${CORES}, less the same command on a few samples\n${formatTable(shares)}`);
  if (walls[0].length > 1) console.log(`\nWall seconds by --cores, with no flush\n${formatTable(walls)}`);
}
