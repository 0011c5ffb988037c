// Every public test video, cut into a clip, against ffmpeg's own frames.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { DECODERS, ffmpeg, PASSTHROUGH, psnr } from '../helpers/clips.js';
import { list, needsShared, newFolder, shared } from '../helpers/run.js';
import { cut } from './cutting.js';

const SIDE = 48;
const BYTES = 3 * SIDE * SIDE;
const EVEN = 'crop=iw-mod(iw\\,2):ih-mod(ih\\,2):0:0,';
/** For a long run: how many frames of each video to compare, with both decoders. */
const ALL = process.env.MP4_FOOTAGE_FRAMES;
/** ffmpeg does not tone-map, so only the shapes in these are compared. */
const HDR = /hdr|vp92-10bit/i;

/** The first frames of each video, small and in RGB. */
function thumbnails(paths, counts) {
  const folder = newFolder();
  const filters = `scale=${SIDE}:${SIDE}:flags=area+accurate_rnd+full_chroma_int,format=rgb24,settb=1/25,setpts=N -enc_time_base 1/25`;
  ffmpeg([
    ...paths.flatMap((path) => ['-reinit_filter 0 -threads 1 -i', [path]]),
    ...paths.flatMap((_, i) => [
      `-map ${i}:V:0 ${PASSTHROUGH} -vf ${/odd/.test(paths[i]) ? EVEN : ''}${filters} -frames:v ${counts[i]} -f rawvideo`,
      [join(folder, `${i}`)],
    ]),
  ]);
  return paths.map((_, i) => {
    const bytes = readFileSync(join(folder, `${i}`));
    return Array.from({ length: bytes.length / BYTES }, (__, frame) =>
      bytes.subarray(frame * BYTES, (frame + 1) * BYTES),
    );
  });
}

test('each frame of a clip of each public video is the one that ffmpeg gives', needsShared, async () => {
  const videos = ['real', 'formats', 'wild'].flatMap((kind) =>
    list(shared(`data/video/${kind}`)).flatMap((name) =>
      /\.(json|md)$/.test(name) ? [] : shared(`data/video/${kind}/${name}`),
    ),
  );
  const most = Number(ALL ?? 6);
  const sources = thumbnails(
    videos,
    videos.map(() => most),
  );
  const problems = [];
  for (const decoder of DECODERS) {
    const chosen = [...videos.keys()].filter((i) => ALL || decoder === 'libav' || videos[i].includes('/formats/'));
    const rows = chosen.map((i) => [videos[i], Math.min(1, sources[i].length - 1), sources[i].length]);
    const { made } = await cut(rows, { decoder, preset: 'ultrafast', audio: 'none' });
    const clips = thumbnails(
      made.map(({ path }) => path),
      rows.map(() => most + 1),
    );
    for (const [i, [video, from, to]] of rows.entries()) {
      assert.equal(clips[i].length, to - from, video);
      for (const [k, picture] of clips[i].entries()) {
        const [before, own, after] = [-1, 0, 1].map((step) => psnr(picture, sources[chosen[i]][from + k + step] ?? []));
        // Neighbours that are nearly the same picture cannot be told apart.
        if (own < (HDR.test(video) ? 10 : 33) || (own < 45 && Math.max(before, after) > own + 1))
          problems.push(`${video}, ${decoder}: frame ${from + k} has ${own} dB, between ${before} and ${after}`);
      }
    }
  }
  assert.deepEqual(problems, []);
});
