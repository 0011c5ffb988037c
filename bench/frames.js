// Frame extraction against an OpenCV loop and plain ffmpeg, on many shapes of work.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { forEachLimited, usableCores } from '../dist/src/io/concurrency.js';
import { provideTorch, torchPython } from '../scripts/peers.js';
import { aptInstall, works } from '../scripts/system.js';
import {
  benchFile,
  execute,
  ffmpeg,
  peakMegabytes,
  race,
  remove,
  repeatsForFlushRace,
  scratchFolder,
  shardmill,
} from './harness.js';
import { SHAPES, stem, videoSets } from './videos.js';

const PYTHON = process.env.OPENCV_PYTHON ?? '/usr/bin/python3';
const cores = usableCores();
const output = join(scratchFolder(), 'out');
const reset = () => remove(output, `${output}.job`);
const words = (text) => text.split(' ').filter(Boolean);

const oursCommand = (videos, flags) => [...shardmill, 'frames', ...videos, '-o', output, ...words(flags)];
const ours = (name, videos, flags, { prefix = [], env } = {}) => ({
  name,
  videos,
  run: () => execute([...prefix, ...oursCommand(videos, flags)], { env }),
});
const openCv = (name, videos, mode, number) => ({
  name,
  videos,
  run: () => execute([PYTHON, benchFile('opencv_frames.py'), mode, String(cores), String(number), output, ...videos]),
});

const torchcodec = (videos, step) => ({
  name: 'torchcodec',
  videos,
  timesItself: true,
  run: () => execute([torchPython, benchFile('torchcodec_frames.py'), String(cores), String(step), output, ...videos]),
});

/** One process for each core, or for a single video all cores in one. */
function plainFfmpeg(name, videos, filters, quality = '-q:v 2') {
  const threads = videos.length < cores ? '0' : '1';
  const one = async (video) => {
    mkdirSync(join(output, stem(video)), { recursive: true });
    const options = `${filters && `-vf ${filters}`} -an -fps_mode passthrough -threads ${threads} ${quality} -huffman default`;
    await ffmpeg(
      '-threads',
      threads,
      '-filter_threads',
      '1',
      '-i',
      video,
      ...words(options),
      join(output, stem(video), '%05d.jpg'),
    );
  };
  return { name, videos, run: () => forEachLimited(videos, cores, one) };
}

const every = (step) => `select=not(mod(n\\,${step}))`;
/** ffmpeg's finest setting is the one that comes closest to our file size. */
const OUR_SIZE = '-q:v 1 -qmin 1';

/** Contenders with the same videos must write as many images for each as the first did. */
function imageCounter() {
  const expected = new Map();
  return ({ name, videos }) => {
    const files = videos.map((video) =>
      readdirSync(join(output, stem(video))).map((file) => join(output, stem(video), file)),
    );
    const counts = files.map((list) => list.length);
    assert.deepEqual(
      counts,
      expected.get(videos) ?? expected.set(videos, counts).get(videos),
      `${name} wrote other frames`,
    );
    const bytes = files.flat().reduce((sum, file) => sum + statSync(file).size, 0);
    return `${files.flat().length} JPEGs, ${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
  };
}

/** Each row gives its title and its contenders. */
const ROWS = {
  async real(sets) {
    const videos = await sets.real();
    return [
      `${videos.length} real clips, every 4th frame`,
      ours('shardmill', videos, ''),
      openCv('OpenCV loop', videos, 'read', 4),
      torchcodec(videos, 4),
      plainFfmpeg('ffmpeg', videos, every(4)),
    ];
  },
  ...Object.fromEntries(
    Object.entries(SHAPES).map(([name, { title, step }]) => [
      name,
      async (sets) => {
        const videos = await sets.shaped(name);
        return [
          `${videos.length} clips shaped like ${title}, ${step === 1 ? 'every frame' : `every ${step}th`}`,
          ours('shardmill', videos, `--every ${step}`),
          openCv('OpenCV loop', videos, 'read', step),
          torchcodec(videos, step),
          plainFfmpeg('ffmpeg', videos, step === 1 ? '' : every(step)),
        ];
      },
    ]),
  ),
  async 'ucf101-many'(sets) {
    const videos = await sets.shaped('ucf101', 800);
    return [
      `${videos.length} clips shaped like UCF101, every 4th`,
      ours('shardmill', videos, ''),
      openCv('OpenCV loop', videos, 'read', 4),
      torchcodec(videos, 4),
    ];
  },
  async fallbacks(sets) {
    const videos = await sets.real();
    return [
      'The real clips without node-av, or without the addon',
      ours('shardmill', videos, ''),
      ours('shardmill on pipes', videos, '--decoder ffmpeg'),
      ours('shardmill on sharp', videos, '', { env: { SHARDMILL_ENCODER: 'sharp' } }),
      openCv('OpenCV with grab()', videos, 'grab', 4),
    ];
  },
  async all(sets) {
    const videos = await sets.real();
    return [
      'The real clips, every frame',
      ours('shardmill', videos, '--every 1'),
      openCv('OpenCV loop', videos, 'read', 1),
      plainFfmpeg('ffmpeg at our size', videos, '', OUR_SIZE),
    ];
  },
  async sparse(sets) {
    const videos = await sets.real();
    return [
      'The real clips, every 30th',
      ours('shardmill', videos, '--every 30'),
      openCv('OpenCV loop', videos, 'read', 30),
      openCv('OpenCV with grab()', videos, 'grab', 30),
      plainFfmpeg('ffmpeg', videos, every(30)),
    ];
  },
  async 'no-b'(sets) {
    const videos = await sets.withoutBFrames();
    return [
      'No B-frames, every 4th',
      ours('shardmill', videos, ''),
      openCv('OpenCV loop', videos, 'read', 4),
      plainFfmpeg('ffmpeg at our size', videos, every(4), OUR_SIZE),
    ];
  },
  async long(sets) {
    const [clips, videos] = [await sets.keyed(), await sets.long()];
    return [
      'One 10-minute video, every 4th',
      ours('shardmill', videos, ''),
      { ...ours('its clips, each a file', clips, ''), isUnequal: true },
    ];
  },
  async count(sets) {
    const videos = await sets.long();
    const wanted = [0, 1, 2, 3, 4, 5, 6, 7].map((i) => `eq(n\\,${Math.round((i * 17_999) / 7)})`);
    return [
      'That video, --count 8',
      ours('shardmill', videos, '--count 8'),
      openCv('OpenCV seeking', videos, 'seek', 8),
      plainFfmpeg('ffmpeg, full decode', videos, `select=${wanted.join('+')}`),
    ];
  },
  async tiny(sets) {
    const videos = await sets.tiny();
    return [
      `${videos.length} clips of 2 s at 240p, every 4th`,
      ours('shardmill', videos, ''),
      openCv('OpenCV loop', videos, 'read', 4),
    ];
  },
  ...Object.fromEntries(
    [
      [1080, 10],
      [2160, 3],
    ].map(([height, seconds]) => [
      `${height}p`,
      async (sets) => {
        const videos = await sets.scaled(height, seconds, 8);
        return [
          `${height}p to --short-side 256, every 4th`,
          ours('shardmill', videos, '--short-side 256'),
          plainFfmpeg('ffmpeg with scale', videos, `${every(4)},scale=-2:256`),
        ];
      },
    ]),
  ),
  async fsync(sets) {
    const [clips, folder] = [await sets.real(), scratchFolder()];
    const repeats = await repeatsForFlushRace(ours('', clips, '--no-fsync').run, reset);
    const videos = Array.from({ length: repeats }, (_, copy) =>
      clips.map((clip) => {
        const link = join(folder, `${copy}_${basename(clip)}`);
        symlinkSync(clip, link);
        return link;
      }),
    ).flat();
    return [
      `The cost of flushing: ${videos.length} real clips, every 4th`,
      ours('shardmill', videos, ''),
      { ...ours('shardmill --no-fsync, and no sync', videos, '--no-fsync'), skipsSync: true, isUnequal: true },
    ];
  },
  async workers(sets) {
    const videos = await sets.real();
    return [
      '2 workers against 1',
      ours('2 workers', videos, '--workers 2', { prefix: words('taskset -c 0,1') }),
      ours('1 worker on one core', videos, '--workers 1', { prefix: words('taskset -c 0') }),
    ];
  },
};

/** Rows that print figures of their own. */
const EXTRAS = {
  async memory(sets) {
    console.log('\nPeak memory at 1080p, every 4th frame, children included');
    const clips = await sets.scaled(1080, 10, 8);
    const long = join(scratchFolder(), 'long.mp4');
    await ffmpeg('-stream_loop', '9', '-i', clips[0], '-c', 'copy', long);
    for (const workers of new Set([1, cores])) {
      for (const [label, videos] of [
        ['10 s', clips.slice(0, workers)],
        ['100 s', [long]],
      ]) {
        reset();
        console.log(
          `${label}, ${workers} workers: ${await peakMegabytes(oursCommand(videos, `--workers ${workers}`))} MB (the bound is ${150 + 200 * workers} MB)`,
        );
      }
    }
  },
};

export default async function benchFrames({ videoFolder, cacheFolder, rounds, rows }) {
  const hasOpenCv = () => works(PYTHON, '-c', 'import cv2');
  if (!hasOpenCv()) aptInstall(['python3-opencv']);
  assert.ok(hasOpenCv(), 'OpenCV is missing: run "sudo apt-get install python3-opencv", or set OPENCV_PYTHON');
  assert.ok(provideTorch(), 'torchcodec is missing: install micromamba, or set TORCHCODEC_PYTHON');
  const sets = videoSets(videoFolder, cacheFolder ?? scratchFolder());
  for (const name of rows ?? Object.keys({ ...ROWS, ...EXTRAS })) {
    assert.ok(ROWS[name] ?? EXTRAS[name], `the rows are ${Object.keys({ ...ROWS, ...EXTRAS }).join(', ')}`);
    reset();
    if (EXTRAS[name]) await EXTRAS[name](sets);
    else {
      const [title, ...contenders] = await ROWS[name](sets);
      await race(title, contenders, { rounds, reset, check: imageCounter() });
    }
  }
  reset();
}
