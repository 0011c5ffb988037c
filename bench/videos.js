// The benchmarks' inputs, all made from one folder of real videos.
import assert from 'node:assert/strict';
import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { usableCores } from '../dist/src/io/concurrency.js';
import { isVideoName } from '../dist/src/video/names.js';
import { ffmpeg, remove } from './harness.js';

export const stem = (path) => basename(path, extname(path));
const words = (text) => text.split(' ').filter(Boolean);
const X264 = '-an -c:v libx264 -preset fast -pix_fmt yuv420p -colorspace bt709';

/** How the common datasets are encoded. */
export const SHAPES = {
  kinetics: {
    title: 'Kinetics',
    options: '-vf scale=454:256 -c:v libx264 -preset veryfast',
    extension: 'mp4',
    clips: 40,
    step: 4,
  },
  ucf101: {
    title: 'UCF101',
    options: '-t 7 -vf fps=25,scale=320:240 -c:v mpeg4 -vtag XVID -q:v 5',
    extension: 'avi',
    clips: 80,
    step: 4,
  },
  ssv2: {
    title: 'Something-Something',
    options: '-t 4 -vf fps=12,scale=426:240 -c:v libvpx-vp9 -b:v 200k',
    extension: 'webm',
    clips: 80,
    step: 1,
  },
  hevc: {
    title: '720p HEVC',
    options: '-c:v libx265 -preset veryfast -x265-params log-level=none',
    extension: 'mp4',
    clips: 20,
    step: 4,
  },
  av1: { title: '720p AV1', options: '-c:v libsvtav1 -preset 10', extension: 'mp4', clips: 20, step: 4 },
};

/** Each function gives paths, the largest file first. What `folder` holds from an earlier run is used again. */
export function videoSets(source, folder) {
  const originals = readdirSync(source)
    .filter(isVideoName)
    .map((name) => join(source, name));
  assert.ok(originals.length > 0, `${source} has no videos`);

  async function once(name, fill) {
    const path = join(folder, name);
    if (!existsSync(path)) {
      remove(`${path}.new`);
      mkdirSync(`${path}.new`, { recursive: true });
      await fill(`${path}.new`);
      renameSync(`${path}.new`, path);
    }
    const videos = readdirSync(path)
      .filter(isVideoName)
      .map((file) => join(path, file));
    return videos.sort((a, b) => statSync(b).size - statSync(a).size);
  }
  const transcoded = (name, options, extension, sources = originals) =>
    once(name, async (target) => {
      for (const video of sources)
        await ffmpeg('-i', video, ...words(options), join(target, `${stem(video)}.${extension}`));
    });
  const encoded = (name, options, sources) => transcoded(name, `${X264} ${options}`, 'mp4', sources);
  const copies = (name, videos, least) =>
    once(`${name}-${least}`, (target) => {
      for (let copy = 0; copy * videos.length < least; copy++)
        for (const video of videos) copyFileSync(video, join(target, `${copy}_${basename(video)}`));
    });
  const enough = (least) => Math.max(least, 4 * usableCores());
  const keyed = () => encoded('keyed', '-vf scale=1280:720,setsar=1,fps=30 -g 60 -sc_threshold 0');

  return {
    real: () => copies('real', originals, enough(20)),
    shaped: async (name, clips = SHAPES[name].clips) => {
      const { options, extension } = SHAPES[name];
      return copies(name, await transcoded(name, `-an ${options}`, extension), enough(clips));
    },
    withoutBFrames: async () => copies('no-b', await encoded('no-b', '-bf 0'), enough(20)),
    /** The clips that the long video is joined from. */
    keyed: async () => copies('keyed', await keyed(), enough(20)),
    long: () =>
      once('long', async (target) => {
        const clips = await keyed();
        writeFileSync(
          join(target, 'list'),
          clips
            .map((path) => `file '${path.replaceAll("'", "'\\''")}'\n`)
            .join('')
            .repeat(600),
        );
        await ffmpeg(
          ...words('-f concat -safe 0 -i'),
          join(target, 'list'),
          ...words('-c copy -frames:v 18000'),
          join(target, 'long.mp4'),
        );
      }),
    tiny: async () => copies('tiny', await encoded('tiny', '-t 2 -vf scale=426:240,setsar=1'), 1000),
    scaled: async (height, seconds, least) =>
      copies(
        `${height}p`,
        await encoded(`${height}p`, `-t ${seconds} -vf scale=-2:${height},setsar=1`, originals.slice(0, 2)),
        enough(least),
      ),
  };
}
