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
  const encoded = (name, options, sources = originals) =>
    once(name, async (target) => {
      for (const video of sources)
        await ffmpeg('-i', video, ...words(`${X264} ${options}`), join(target, `${stem(video)}.mp4`));
    });
  const copies = (name, videos, least) =>
    once(`${name}-${least}`, (target) => {
      for (let copy = 0; copy * videos.length < least; copy++)
        for (const video of videos) copyFileSync(video, join(target, `${copy}_${basename(video)}`));
    });
  const enough = (least) => Math.max(least, 4 * usableCores());
  const keyed = () => encoded('keyed', '-vf scale=1280:720,setsar=1,fps=30 -g 60 -sc_threshold 0');

  return {
    real: () => copies('real', originals, enough(20)),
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
