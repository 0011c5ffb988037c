// Clips of 8 s as MP4 files, against an ffmpeg for each clip on every core, with the same encoder settings.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { forEachLimited, mapLimited, usableCores } from '../dist/src/io/concurrency.js';
import { execute, ffmpeg, race, remove, scratchFolder, shardmill } from './harness.js';
import { videoSets } from './videos.js';

const cores = usableCores();
const folder = scratchFolder();
const [output, manifest] = [join(folder, 'out'), join(folder, 'm.csv')];
const words = (text) => text.split(' ').filter(Boolean);
const [RATE, FRAMES] = [30, 240];
/** PSNRs this near are equal: the two sides have different releases of x264 and of the scaler. */
const SAME_DECIBELS = 0.05;
const TO_480P = 'scale=854:480,crop=832:480,setsar=1';

/** The flags of ours, and the filters that give ffmpeg the same pictures. */
const ROWS = {
  copied: { title: 'as they are', flags: '', filters: 'null', frames: FRAMES },
  scaled: { title: 'scaled to 832x480', flags: '--buckets 832x480', filters: TO_480P, frames: FRAMES },
  wan: {
    title: 'scaled to 832x480 at 15 frames a second',
    flags: '--buckets 832x480 --fps 15',
    filters: `framestep=2,${TO_480P}`,
    frames: FRAMES / 2,
  },
};

/** The starts fall evenly over a group of 60 frames, and none on a keyframe. */
const planClips = (video, count) =>
  Array.from({ length: count }, (_, i) => ({ key: `c${i}`, video, first: 300 * (i % 59) + 1 + ((7 + 37 * i) % 59) }));

const inputOf = ({ video, first }) => [
  ...words(`-threads 1 -ss ${(first - 0.25) / RATE} -t ${FRAMES / RATE} -i`),
  video,
];

function ffmpegForClip(clip, { filters, frames }) {
  const options = `-vf ${filters} -frames:v ${frames} -fps_mode passthrough -c:v libx264 -preset veryfast -crf 18 -threads 1 -movflags +faststart`;
  return ffmpeg('-filter_threads', '1', ...inputOf(clip), ...words(options), join(output, `${clip.key}.mp4`));
}

/** The mean squared error of a clip's file against the source's frames, one by one. */
async function errorOf(clip, { filters, frames }) {
  const graph = `[0:v]${filters},settb=1,setpts=N[a];[1:v]settb=1,setpts=N[b];[a][b]psnr=stats_file=-:shortest=1`;
  const lines = await ffmpeg(
    ...inputOf(clip),
    '-i',
    join(output, `${clip.key}.mp4`),
    '-lavfi',
    graph,
    ...words('-f null -'),
  );
  const errors = [...lines.matchAll(/mse_avg:(\S+)/g)].map(([, error]) => Number(error));
  assert.equal(errors.length, frames);
  return errors.reduce((sum, error) => sum + error) / frames;
}

async function raceOn(clips, row, rounds) {
  const lines = clips.map(({ key, video, first }) => `${key},"${video}",${first},${first + FRAMES}\n`);
  writeFileSync(manifest, `key,video,start_frame,end_frame\n${lines.join('')}`);
  const command = [...shardmill, 'clips', '--manifest', manifest, ...words(`--format mp4 ${row.flags} -o`), output];
  const contenders = [
    { name: 'shardmill', run: () => execute(command) },
    { name: 'ffmpeg for each clip', run: () => forEachLimited(clips, cores, (clip) => ffmpegForClip(clip, row)) },
  ];
  function reset() {
    remove(output, `${output}.job`);
    mkdirSync(output);
  }
  // Each side writes the same bytes in every round.
  async function check(contender) {
    if (!contender.psnr) {
      const errors = await mapLimited(clips, cores, (clip) => errorOf(clip, row));
      contender.psnr = 10 * Math.log10((255 ** 2 * clips.length) / errors.reduce((sum, error) => sum + error));
    }
    return `${clips.length} clips at ${contender.psnr.toFixed(2)} dB`;
  }
  await race(`${clips.length} clips of 8 s from 720p H.264, ${row.title}`, contenders, { rounds, reset, check });
  assert.ok(contenders[0].psnr >= contenders[1].psnr - SAME_DECIBELS, "our PSNR is lower than ffmpeg's");
}

export default async function benchMp4({ videoFolder, cacheFolder, rounds, rows = ['copied', 'scaled'] }) {
  const [video] = await videoSets(videoFolder, cacheFolder ?? folder).long();
  const clips = planClips(video, Number(process.env.BENCH_CLIPS ?? 10 * cores));
  for (const row of rows) if (ROWS[row]) await raceOn(clips, ROWS[row], rounds);
}
