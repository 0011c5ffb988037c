// Resizing the JPEGs in shards, against Python's webdataset with Pillow.
import assert from 'node:assert/strict';
import { createReadStream, createWriteStream, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import sharp from 'sharp';
import tar from 'tar-stream';
import { peerPython, providePythonPeers } from '../scripts/peers.js';
import { benchFile, execute, ffmpeg, race, remove, scratchFolder, shardmill } from './harness.js';

const SAMPLES = 3000;

/** Each core gets the same number of shards, so that the peer keeps all of them busy. */
async function makeShards(folder, videoFolder, samples) {
  const frames = join(folder, 'frames');
  mkdirSync(frames);
  const videos = readdirSync(videoFolder).filter((name) => /\.(mp4|mkv|mov|webm)$/i.test(name));
  const coding = ['-vf', 'scale=1280:720', '-pix_fmt', 'yuvj420p', '-q:v', '2'];
  for (const [index, name] of videos.entries()) {
    const count = String(Math.ceil(samples / videos.length));
    await ffmpeg('-i', join(videoFolder, name), ...coding, '-frames:v', count, join(frames, `${index}-%05d.jpg`));
  }
  const names = readdirSync(frames).sort();
  const paths = Array.from({ length: 2 * availableParallelism() }, (_, shard) => join(folder, `in-${shard}.tar`));
  for (const [shard, path] of paths.entries()) {
    const pack = tar.pack();
    for (let i = shard; i < samples; i += paths.length) {
      const key = String(i).padStart(8, '0');
      pack.entry({ name: `${key}.cls` }, String(i % 1000));
      pack.entry({ name: `${key}.jpg` }, readFileSync(join(frames, names[i % names.length])));
    }
    pack.finalize();
    await pipeline(pack, createWriteStream(path));
  }
  remove(frames);
  return paths;
}

async function checkImages(folder, samples) {
  const names = new Set();
  let bytes = 0;
  for (const shard of readdirSync(folder).filter((name) => name.endsWith('.tar'))) {
    for await (const entry of createReadStream(join(folder, shard)).pipe(tar.extract())) {
      const data = await buffer(entry);
      names.add(entry.header.name);
      if (!entry.header.name.endsWith('.jpg')) continue;
      const { info } = await sharp(data).raw().toBuffer({ resolveWithObject: true });
      assert.deepEqual([info.width, info.height], [455, 256]);
      bytes += data.length;
    }
  }
  assert.equal(names.size, 2 * samples);
  return `${samples} images, ${Math.round(bytes / 1e6)} MB`;
}

export default async function benchImages({ videoFolder, rounds, samples = SAMPLES }) {
  assert.ok(providePythonPeers(), 'Python webdataset is missing: install micromamba, or set SHARDMILL_TEST_PYTHON');
  const folder = scratchFolder();
  const output = join(folder, 'out');
  const shards = await makeShards(folder, videoFolder, samples);
  const ours = [...shardmill, 'cat', ...shards, '--short-side', '256', '--no-source', '-o', join(output, 'out.tar')];
  const peer = (mode) => [peerPython, benchFile('webdataset_resize.py'), mode, '256', output, ...shards];
  const contenders = [
    { name: 'shardmill --short-side 256', run: () => execute(ours) },
    { name: 'shardmill without the addon', run: () => execute(ours, { env: { SHARDMILL_ENCODER: 'sharp' } }) },
    { name: 'webdataset and Pillow, once per core', run: () => execute(peer('full')) },
    { name: 'the same with draft()', run: () => execute(peer('draft')) },
  ];
  const reset = () => {
    remove(output);
    mkdirSync(output);
  };
  const title = `${samples.toLocaleString('en')} JPEGs from 720p to a short side of 256`;
  await race(title, contenders, { rounds, reset, check: () => checkImages(output, samples), warmMegabytes: 500 });
}
