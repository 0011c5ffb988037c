// Chunks on demand against fixed ones, the audit against a NumPy loop, and the memory for a long manifest.
import assert from 'node:assert/strict';
import { appendFileSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { peerPython, providePythonPeers } from '../scripts/peers.js';
import { benchFile, execute, peakMegabytes, race, remove, scratchFolder, shardmill } from './harness.js';

const peer = (...args) => [peerPython, benchFile('fanout_peers.py'), ...args];

function writeManifest(path, count, entryOf) {
  for (let at = 0; at < count; at += 100_000) {
    appendFileSync(
      path,
      Array.from({ length: Math.min(100_000, count - at) }, (_, i) => `${JSON.stringify(entryOf(at + i))}\n`).join(''),
    );
  }
  return path;
}

export default async function benchFanout({ rounds }) {
  assert.ok(providePythonPeers(), 'NumPy is missing: install micromamba, or set SHARDMILL_TEST_PYTHON');
  const folder = scratchFolder();
  const output = join(folder, 'out');
  const reset = () => {
    remove(output, `${output}.job`);
    mkdirSync(output);
  };
  const ours = (command, manifest, ...rest) => [
    ...shardmill,
    command,
    '--manifest',
    manifest,
    '--output-dir',
    output,
    '--json',
    ...rest,
  ];

  const uneven = writeManifest(join(folder, 'uneven.jsonl'), 1600, (id) => ({ id, seconds: id < 200 ? 0.16 : 0.04 }));
  const onDemand = ours(
    'fanout',
    uneven,
    '--workers',
    '8',
    '--stagger',
    '0',
    '--',
    ...peer('work', '{chunk_manifest}', '{output_dir}'),
  );
  const fixed = () =>
    Promise.all([...Array(8).keys()].map((chunk) => execute(peer('work', uneven, output, String(chunk), '8'))));
  const countFiles = () => {
    assert.equal(readdirSync(output).length, 1600);
    return '1600 files';
  };
  const ways = [
    { name: '{chunk_manifest}', run: () => execute(onDemand) },
    { name: '8 fixed chunks', run: fixed },
  ];
  await race('8 workers; the first eighth of the entries take four times as long', ways, {
    rounds,
    reset,
    check: countFiles,
  });

  const many = writeManifest(join(folder, 'many.jsonl'), 100_000, (id) => ({ id }));
  reset();
  await execute(peer('fill', many, output));
  let mean;
  const audits = [
    {
      name: 'shardmill audit',
      run: async () => (mean = JSON.parse(await execute(ours('audit', many))).array.meanFirstDimension),
    },
    { name: 'NumPy loop', run: async () => (mean = Number(await execute(peer('shapes', many, output)))) },
  ];
  const checkMean = () => {
    assert.equal(mean, 99.5);
    return `mean first dimension ${mean}`;
  };
  await race('An audit of 100,000 files', audits, { rounds, reset: () => (mean = undefined), check: checkMean });

  const long = writeManifest(join(folder, 'long.jsonl'), 5_000_000, (id) => ({
    id: `clip_${String(id).padStart(9, '0')}`,
    path: `/data/videos/${id}.mp4`,
  }));
  reset();
  console.log(
    `\nA manifest of 5,000,000 lines, all missing: audit peaks at ${await peakMegabytes(ours('audit', long), { accept: [1] })} MB`,
  );
  const failing = ours('fanout', long, '--workers', '8', '--stagger', '0', '--', 'false', '{chunk_manifest}');
  console.log(`and fanout, with a program that fails, at ${await peakMegabytes(failing, { accept: [1] })} MB`);
}
