// Clips of 16 frames at 224 pixels, against torchcodec with webdataset's writer, and against an ffmpeg for each clip.
import assert from 'node:assert/strict';
import { linkSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { forEachLimited, usableCores } from '../dist/src/io/concurrency.js';
import { provideTorch, torchPython } from '../scripts/peers.js';
import { benchFile, execute, ffmpeg, peakMegabytes, race, remove, scratchFolder, shardmill, shell } from './harness.js';
import { videoSets } from './videos.js';

const cores = usableCores();
const folder = scratchFolder();
const [output, manifest] = [join(folder, 'out'), join(folder, 'm.csv')];
const FLAGS = ['--manifest', manifest, '--short-side', '224', '--crop', '224', '-o', join(output, '%d.tar')];
const words = (text) => text.split(' ');

function reset() {
  remove(output);
  mkdirSync(output);
}

/** It writes loose files, and is told each clip's number of frames. */
function ffmpegForClip({ video, start, end, frames }, key) {
  const range = end === '' ? [] : ['-ss', String(start), '-t', String(end - start)];
  const chosen = Array.from({ length: 16 }, (_, k) => `eq(n\\,${Math.round((k * (frames - 1)) / 15)})`).join('+');
  const options = `-vf select=${chosen},scale=-2:224,crop=224:224 -an -fps_mode passthrough -threads 1 -q:v 2 -huffman default`;
  return ffmpeg(
    ...words('-threads 1 -filter_threads 1'),
    ...range,
    '-i',
    video,
    ...words(options),
    join(output, `${key}.%03d.jpg`),
  );
}

async function raceOn(title, clips, rounds) {
  const rows = clips.map(({ video, start, end }, key) => `${key},"${video}",${start},${end},a caption\n`);
  writeFileSync(manifest, `key,video,start,end,caption\n${rows.join('')}`);
  const torch = [torchPython, benchFile('torchcodec_clips.py'), String(cores), manifest, output];
  const contenders = [
    { name: 'shardmill', run: () => execute([...shardmill, 'clips', ...FLAGS]) },
    { name: 'torchcodec and webdataset', timesItself: true, run: () => execute(torch) },
    { name: 'ffmpeg for each clip', run: () => forEachLimited(clips, cores, ffmpegForClip) },
  ];
  async function check() {
    const names = 'cd "$1" && { ls; find . -name "*.tar" -exec tar -tf {} \\; ; } | sort -u | grep -c jpg$';
    assert.equal(Number(await execute(shell(names, output))), 16 * clips.length);
    return `${16 * clips.length} JPEGs`;
  }
  await race(title, contenders, { rounds, reset, check });
}

const countFrames = async (video) =>
  (await ffmpeg('-i', video, ...words('-map 0:v -c copy -f framecrc -'))).match(/^0,/gm).length;

const ROWS = {
  async long(sets, rounds) {
    const [[long], first] = [await sets.long(), join(folder, 'long0.mp4')];
    await ffmpeg('-i', long, ...words('-c copy -frames:v 9000'), first);
    const videos = Array.from({ length: 10 }, (_, i) => join(folder, `long${i}.mp4`));
    for (const video of videos.slice(1)) linkSync(first, video);
    const clips = videos.flatMap((video) =>
      Array.from({ length: 20 }, (_, i) => ({ video, start: 14.5 * i, end: 14.5 * i + 4, frames: 120 })),
    );
    await raceOn('200 clips of 4 s from ten 5-minute videos at 720p', clips, rounds);
  },
  async kinetics(sets, rounds) {
    const counts = new Map();
    const clips = [];
    for (const video of (await sets.shaped('kinetics', 500)).slice(0, 500)) {
      const original = video.replace(/.*\/\d+_/, '');
      if (!counts.has(original)) counts.set(original, await countFrames(video));
      clips.push({ video, start: 0, end: '', frames: counts.get(original) });
    }
    await raceOn('A clip of each of 500 videos shaped like Kinetics', clips, rounds);
  },
  async manifest() {
    const rows =
      'print "videos/" ($1 * 7919) % 5000000 ".mp4," $1 % 60 "," $1 % 60 + 4 ",k" $1 ",a person does thing number " $1 " in a kitchen"';
    await execute(shell(`{ echo video,start,end,key,caption; seq 10000000 | awk '{ ${rows} }'; } > "$1"`, manifest));
    for (const [keys, flags] of Object.entries({ 'their own': [], default: ['--column', 'key='] })) {
      reset();
      const started = performance.now();
      const megabytes = await peakMegabytes([...shardmill, 'clips', ...FLAGS, ...flags, '--dry-run']);
      const seconds = ((performance.now() - started) / 1000).toFixed(0);
      console.log(`\nPlanning 10,000,000 rows with ${keys} keys: ${seconds} s, ${megabytes} MB`);
    }
  },
};

export default async function benchClips({ videoFolder, cacheFolder, rounds, rows = Object.keys(ROWS) }) {
  assert.ok(provideTorch(), 'torchcodec is missing: install micromamba, or set TORCHCODEC_PYTHON');
  const sets = videoSets(videoFolder, cacheFolder ?? folder);
  for (const row of rows) await ROWS[row]?.(sets, rounds);
}
