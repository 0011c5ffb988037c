// Work from a bucket: what 50 ms on every request costs, and whether memory and scratch grow with the objects.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { peerPython, provideMinio, providePythonPeers } from '../scripts/peers.js';
import { startMinio, startRelay } from '../test/helpers/minio.js';
import { benchFile, execute, peakMegabytes, race, remove, scratchFolder, shardmill, shell } from './harness.js';
import { makeShards, WORKLOADS } from './shards.js';
import { videoSets } from './videos.js';

const LATENCY_MS = 50;
const SHARDS = 64;

/** The peaks of a command's memory and of the files in `scratch`, in words. */
async function peaks(command, options, scratch) {
  let bytes = 0;
  const sizeOf = (name) => statSync(join(scratch, name), { throwIfNoEntry: false })?.size ?? 0;
  const timer = setInterval(() => {
    try {
      bytes = Math.max(
        bytes,
        readdirSync(scratch, { recursive: true }).reduce((sum, name) => sum + sizeOf(name), 0),
      );
    } catch {
      // A folder went while it was read.
    }
  }, 50);
  const memory = await peakMegabytes(command, options).finally(() => clearInterval(timer));
  return `${memory} MB of memory, ${(bytes / 1e6).toFixed(1)} MB of scratch`;
}

export default async function benchRemote({ videoFolder, cacheFolder, rounds }) {
  assert.ok(providePythonPeers() && provideMinio(), 'Python webdataset or MinIO is missing: install micromamba');
  const folder = scratchFolder();
  const [output, scratch] = [join(folder, 'out'), join(folder, 'scratch')];
  const minio = await startMinio();
  const bucket = await minio.newBucket();
  const [near, far] = [await startRelay(minio.endpoint), await startRelay(minio.endpoint)];
  far.before = () => sleep(LATENCY_MS);
  const reset = () => {
    remove(output, scratch);
    for (const path of [output, scratch]) mkdirSync(path);
  };
  const contender = (name, command, { env }) => ({ name, run: () => execute(command, { env }) });
  const both = (command) => [
    contender('shardmill', command, near),
    contender(`with ${LATENCY_MS} ms on each request`, command, far),
  ];
  const upload = async (prefix, paths) => {
    for (const path of paths) await bucket.put(prefix + basename(path), readFileSync(path));
  };

  const clips = (await videoSets(videoFolder, cacheFolder ?? folder).tiny()).slice(0, 1000);
  await upload(
    'clips/',
    clips.filter((_, i) => i % 5 === 0),
  );
  for (const copy of 'ab') await upload(`many-clips/${copy}`, clips);
  const frames = (prefix, target) => [
    ...shardmill,
    'frames',
    `${bucket.url}/${prefix}/`,
    '-o',
    target,
    '--tmp-dir',
    scratch,
  ];
  await race('200 clips of 2 s from a bucket, every 4th frame', both(frames('clips', join(output, 'frames'))), {
    rounds,
    reset,
    check() {
      assert.equal(readdirSync(join(output, 'frames')).length, 200);
      return `${readdirSync(join(output, 'frames'), { recursive: true }).length - 200} images`;
    },
  });
  for (const [prefix, count] of [
    ['clips', 200],
    ['many-clips', 2000],
  ]) {
    reset();
    console.log(`${count} clips: ${await peaks(frames(prefix, join(output, 'frames')), far, scratch)}`);
  }

  // Python's reader runs curl, which needs a public bucket.
  const Statement = [
    { Effect: 'Allow', Principal: '*', Action: 's3:GetObject', Resource: `arn:aws:s3:::${bucket.name}/*` },
  ];
  await bucket.send('PutBucketPolicy', { Policy: JSON.stringify({ Version: '2012-10-17', Statement }) });
  const all = join(output, 'all.tar');
  const cat = (...inputs) => [
    ...shardmill,
    'cat',
    ...inputs,
    '-o',
    all,
    '-s',
    '1000',
    '--seed',
    '1',
    '--no-source',
    '--tmp-dir',
    scratch,
  ];
  for (const workload of WORKLOADS) {
    const shards = await makeShards(folder, workload, SHARDS);
    await upload(`${workload.name}/`, shards);
    const urls = shards.map((path) => `${far.endpoint}/${bucket.name}/${workload.name}/${basename(path)}`);
    const python = contender(
      `Python webdataset, with ${LATENCY_MS} ms`,
      [peerPython, benchFile('webdataset_shuffle.py'), all, ...urls],
      {},
    );
    await race(
      `${workload.title} in ${SHARDS} objects, shuffled`,
      [...both(cat(`${bucket.url}/${workload.name}/`)), python],
      {
        rounds,
        reset,
        warmMegabytes: 1500,
        async check() {
          const members = Number(await execute(shell('tar -tf "$1" | sort -u | wc -l', all)));
          assert.equal(members, 3 * workload.samples);
          return `${members} members`;
        },
      },
    );
    if (workload.name !== 'small') continue;
    for (const copy of '0123456789') await upload(`many/${copy}`, shards);
    for (const [prefix, count] of [
      ['small', SHARDS],
      ['many', 10 * SHARDS],
    ]) {
      reset();
      console.log(`${count} shards: ${await peaks([...cat(`${bucket.url}/${prefix}/`), '--rekey'], far, scratch)}`);
    }
  }
  for (const relay of [near, far]) relay.close();
  await minio.stop();
}
