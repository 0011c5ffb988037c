// Shuffling tar shards against Python's webdataset and tar-stream, and the memory that it takes.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { createWriteStream, existsSync, mkdirSync, readdirSync, statfsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import tar from 'tar-stream';
import { measureUsage } from '../dist/src/io/process/usage.js';
import { peerPython, providePythonPeers } from '../scripts/peers.js';
import { root } from '../scripts/system.js';
import {
  benchFile,
  execute,
  peakMegabytes,
  race,
  remove,
  repeatsForFlushRace,
  scratchFolder,
  shardmill,
  shell,
} from './harness.js';

const SHARDS = 8;
/** A yardstick: a shuffle that copies nothing and checks next to nothing. It reads all the shards of a folder. */
const FLOOR = join(root, '../shared/bin/shuffle-floor.mjs');
export const WORKLOADS = [
  {
    name: 'large',
    title: '20,000 samples of 10-50 KB',
    samples: 20_000,
    imageBytes: (i) => 10_000 + ((i * 7919) % 40_000),
  },
  { name: 'small', title: '64,000 samples of about 1 KB', samples: 64_000, imageBytes: (i) => 800 + (i % 200) },
];

const ROWS = [...WORKLOADS.map(({ name }) => name), 'fsync'];

export async function makeShards(folder, { name, samples, imageBytes }, count = SHARDS) {
  const paths = Array.from({ length: count }, (_, shard) => join(folder, `${name}-${shard}.tar`));
  for (const [shard, path] of paths.entries()) {
    const pack = tar.pack();
    for (let i = shard; i < samples; i += count) {
      const key = String(i).padStart(8, '0');
      pack.entry({ name: `${key}.cls` }, String(i % 1000));
      // Base 64 compresses by a quarter, so gzip has real work to undo.
      pack.entry({ name: `${key}.jpg` }, randomBytes(imageBytes(i)).toString('base64').slice(0, imageBytes(i)));
      pack.entry({ name: `${key}.json` }, JSON.stringify({ id: i, caption: 'a sample for the benchmark' }));
    }
    pack.finalize();
    await pipeline(pack, createWriteStream(path));
  }
  return paths;
}

/** The input is read many times over, until the run is long enough or the output takes half of the free space. */
async function raceFlushing(rounds) {
  const folder = scratchFolder();
  const output = join(folder, 'out');
  const reset = () => remove(output);
  const shards = await makeShards(folder, WORKLOADS[0]);
  const cat = (inputs, ...flags) =>
    execute([
      ...shardmill,
      'cat',
      ...inputs,
      '-o',
      join(output, '%06d.tar'),
      '--max-count',
      '5000',
      '-s',
      '1000',
      '--seed',
      '1',
      '--rekey',
      ...flags,
    ]);
  const bytesOf = (paths) => paths.reduce((sum, path) => sum + statSync(path).size, 0);
  const { bavail, bsize } = statfsSync(folder);
  const fitting = Math.max(1, Math.floor((bavail * bsize) / 2 / bytesOf(shards)));
  const repeats = Math.min(fitting, await repeatsForFlushRace(() => cat(shards, '--no-fsync'), reset));
  const inputs = Array.from({ length: repeats }, () => shards).flat();
  const contenders = [
    { name: 'shardmill', run: () => cat(inputs) },
    {
      name: 'shardmill --no-fsync, and no sync',
      run: () => cat(inputs, '--no-fsync'),
      skipsSync: true,
      isUnequal: true,
    },
  ];
  const check = () => {
    const written = readdirSync(output).filter((name) => /^\d+\.tar$/.test(name));
    assert.equal(written.length, (repeats * WORKLOADS[0].samples) / 5000);
    return `${written.length} shards, ${(bytesOf(written.map((name) => join(output, name))) / 1e9).toFixed(1)} GB`;
  };
  await race(`The cost of flushing: ${repeats} times ${WORKLOADS[0].title}`, contenders, { rounds, reset, check });
  remove(folder);
}

export default async function benchShards({ rounds, rows = ROWS }) {
  assert.ok(
    rows.every((row) => ROWS.includes(row)),
    `the rows are ${ROWS.join(', ')}`,
  );
  if (rows.includes('fsync')) await raceFlushing(rounds);
  assert.ok(providePythonPeers(), 'Python webdataset is missing: install micromamba, or set SHARDMILL_TEST_PYTHON');
  const folder = scratchFolder();
  const output = join(folder, 'out.tar');
  const reset = () => remove(output);
  const ours = (inputs, ...flags) => [...shardmill, 'cat', ...inputs, '-o', output, '--seed', '1', ...flags];
  const [tiny] = await makeShards(folder, { ...WORKLOADS[1], samples: 1 }, 1);
  const hasFloor = existsSync(FLOOR);
  if (!hasFloor) console.log(`Skipped the floor, since ${FLOOR} is missing.`);
  for (const workload of WORKLOADS.filter(({ name }) => rows.includes(name))) {
    const inputs = join(folder, workload.name);
    mkdirSync(inputs);
    const shards = await makeShards(inputs, workload);
    const check = async () => {
      const members = Number(await execute(shell('tar -itf "$1" | grep -v __source__ | sort -u | wc -l', output)));
      assert.equal(members, 3 * workload.samples);
      return `${members} members`;
    };
    const contenders = (commands) =>
      Object.entries(commands).map(([name, command]) => ({ name, run: () => execute(command) }));
    const tenth = `${Math.floor(Number(await execute(shell('cat "$@" | wc -c', ...shards))) / 10 / 2 ** 20)}M`;
    const exact = ours(shards, '-s', 'all', '--no-source', '--memory', tenth);
    const all = contenders({
      'shardmill -s 1000 --no-source': ours(shards, '-s', '1000', '--no-source'),
      'with __source__': ours(shards, '-s', '1000'),
      [`-s all --memory ${tenth}, a tenth of the input`]: exact,
      ...(hasFloor && { 'the floor': [process.execPath, FLOOR, inputs, output] }),
      'cat, no shuffle': shell('cat "${@:2}" > "$1"', output, ...shards),
      'tar-stream': [process.execPath, benchFile('tar-stream-shuffle.js'), output, ...shards],
      'Python webdataset': [peerPython, benchFile('webdataset_shuffle.py'), output, ...shards],
    });
    await race(workload.title, all, { rounds, reset, check, warmMegabytes: 1500 });
    const starts = [];
    for (let i = 0; i < 5; i++) {
      reset();
      starts.push((await measureUsage(() => execute(ours([tiny], '-s', '1000')), false)).seconds);
    }
    console.log(`Our start, as the same command on one sample: ${starts.sort((a, b) => a - b)[2].toFixed(2)} s`);
    console.log(`Peak memory of that -s all: ${await peakMegabytes(exact)} MB`);
    const slowReader = shell('"$@" | { sleep 3; cat > /dev/null; }', ...shardmill, 'cat', ...shards, '-s', '1000');
    console.log(`Peak memory of -s 1000 with a slow reader: ${await peakMegabytes(slowReader)} MB`);
    if (workload.name === 'large') {
      await execute(shell('printf "%s\\n" "$@" | xargs -P 0 -n 1 gzip -1 -k', ...shards));
      const gzipped = shards.map((path) => `${path}.gz`);
      const pair = contenders({
        'shardmill -s 1000 --no-source': ours(gzipped, '-s', '1000', '--no-source'),
        'shardmill --where': ours(gzipped, '--where', 'json.id >= 0'),
        'zcat, no shuffle': shell('zcat "${@:2}" > "$1"', output, ...gzipped),
      });
      await race('The same, from gzip shards', pair, { rounds, reset, check, warmMegabytes: 1500 });
    }
  }
}
