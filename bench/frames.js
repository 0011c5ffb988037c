// Frame extraction against an OpenCV loop and plain ffmpeg, and its peak memory.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, readdirSync, statSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { isVideoName } from '../dist/src/video/names.js';
import { forEachLimited, usableCores } from '../dist/src/io/concurrency.js';
import { aptInstall, works } from '../scripts/system.js';
import { benchFile, execute, ffmpeg, peakMegabytes, race, remove, scratchFolder, shardmill } from './harness.js';

const PYTHON = process.env.OPENCV_PYTHON ?? '/usr/bin/python3';
const MIN_VIDEOS = 20;
const cores = usableCores();
const stem = (path) => basename(path, extname(path));

function copyVideos(source, folder) {
  const originals = readdirSync(source).filter(isVideoName);
  assert.ok(originals.length > 0, `${source} has no videos`);
  const copies = Math.ceil(Math.max(MIN_VIDEOS, 4 * cores) / originals.length);
  mkdirSync(folder);
  return originals.flatMap((name) =>
    Array.from({ length: copies }, (_, copy) => {
      const path = join(folder, `${copy}_${name}`);
      copyFileSync(join(source, name), path);
      return path;
    }),
  );
}

function contenders(videos, step, output) {
  const ours = [...shardmill, 'frames', ...videos, '-o', output, '--every', String(step)];
  const select = step === 1 ? [] : ['-vf', `select=not(mod(n\\,${step}))`];
  const openCv = (mode) => () =>
    execute([PYTHON, benchFile('opencv_frames.py'), mode, String(cores), String(step), output, ...videos]);
  const plainFfmpeg = async (video) => {
    mkdirSync(join(output, stem(video)), { recursive: true });
    const options = '-an -fps_mode passthrough -threads 1 -q:v 2 -huffman default'.split(' ');
    await ffmpeg(
      '-threads',
      '1',
      '-filter_threads',
      '1',
      '-i',
      video,
      ...select,
      ...options,
      join(output, stem(video), '%05d.jpg'),
    );
  };
  return [
    { name: 'shardmill', run: () => execute(ours) },
    { name: 'OpenCV loop', run: openCv('read') },
    ...(step === 1 ? [] : [{ name: 'OpenCV with grab()', run: openCv('grab') }]),
    { name: 'ffmpeg', run: () => forEachLimited(videos, cores, plainFfmpeg) },
    { name: 'shardmill on sharp', run: () => execute(ours, { env: { SHARDMILL_ENCODER: 'sharp' } }) },
  ];
}

/** Every contender must write as many images for each video as the first did. */
function imageCounter(videos, output) {
  let expected;
  return ({ name }) => {
    const files = videos.map((video) =>
      readdirSync(join(output, stem(video))).map((file) => join(output, stem(video), file)),
    );
    const counts = files.map((list) => list.length);
    assert.deepEqual(counts, (expected ??= counts), `${name} wrote other frames`);
    const bytes = files.flat().reduce((sum, file) => sum + statSync(file).size, 0);
    return `${files.flat().length} JPEGs, ${Math.round(bytes / 1e6)} MB`;
  };
}

async function showMemory(video, folder) {
  console.log('\nPeak memory at 1080p, every 4th frame, children included');
  const [short, long] = ['short', 'long'].map((name) => join(folder, `${name}.mp4`));
  await ffmpeg('-i', video, '-an', '-t', '10', '-vf', 'scale=1920:1080', '-c:v', 'libx264', '-preset', 'fast', short);
  await ffmpeg('-stream_loop', '9', '-i', short, '-c', 'copy', long);
  for (const [label, path] of [
    ['10 s', short],
    ['100 s', long],
  ]) {
    for (const workers of new Set([1, cores])) {
      const inputs = Array.from({ length: workers }, (_, i) => join(folder, `memory_${i}.mp4`));
      for (const input of inputs) copyFileSync(path, input);
      const output = join(folder, 'memory');
      const peak = await peakMegabytes([...shardmill, 'frames', ...inputs, '-o', output, '--workers', String(workers)]);
      console.log(`${label}, ${workers} workers: ${peak} MB (the bound is ${150 + 200 * workers} MB)`);
      remove(output, `${output}.job`);
    }
  }
}

export default async function benchFrames({ videoFolder, rounds }) {
  const hasOpenCv = () => works(PYTHON, '-c', 'import cv2');
  if (!hasOpenCv()) aptInstall(['python3-opencv']);
  assert.ok(hasOpenCv(), 'OpenCV is missing: run "sudo apt-get install python3-opencv", or set OPENCV_PYTHON');
  const folder = scratchFolder();
  const videos = copyVideos(videoFolder, join(folder, 'videos')).sort((a, b) => statSync(b).size - statSync(a).size);
  const output = join(folder, 'out');
  const reset = () => remove(output, `${output}.job`);
  for (const step of [4, 1, 30]) {
    const check = imageCounter(videos, output);
    await race(`${videos.length} videos, --every ${step}`, contenders(videos, step, output), {
      rounds: step === 4 ? rounds : Math.ceil(rounds / 3),
      reset,
      check,
    });
  }
  await showMemory(videos[0], folder);
}
