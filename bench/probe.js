// `probe` on 1,000 Kinetics-shaped clips, against an ffprobe for each, on every core.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { mapLimited, usableCores } from '../dist/src/io/concurrency.js';
import { execute, FFMPEG, race, remove, scratchFolder, shardmill } from './harness.js';
import { videoSets } from './videos.js';

const FFPROBE = FFMPEG.replace(/ffmpeg$/, 'ffprobe');
/** The usual call. It reads only the headers, so its count of frames is the container's own claim. */
const FLAGS = '-v error -show_format -show_streams -of json'.split(' ');

export default async function probeSuite({ videoFolder, cacheFolder, rounds }) {
  const folder = scratchFolder();
  const videos = await videoSets(videoFolder, cacheFolder ?? folder).shaped('kinetics', 1000);
  const output = join(folder, 'out/videos.jsonl');
  let probed;
  const ours = {
    name: 'shardmill',
    run: () => execute([...shardmill, 'probe', dirname(videos[0]), '-o', output]),
    rows: () =>
      readFileSync(output, 'utf8')
        .trimEnd()
        .split('\n')
        .map((line) => JSON.parse(line)),
  };
  const theirs = {
    name: 'ffprobe for each',
    run: async () => (probed = await mapLimited(videos, usableCores(), (path) => execute([FFPROBE, ...FLAGS, path]))),
    rows: () =>
      probed.map((text) => {
        const { format, streams } = JSON.parse(text);
        const { nb_frames: frames, width, height, codec_name: codec } = streams[0];
        return { video: format.filename, frames, width, height, codec };
      }),
  };
  let first;
  function check({ rows }) {
    const found = rows().map(({ video, frames, width, height, codec }) => [video, frames, width, height, codec].join());
    assert.equal(found.length, videos.length);
    assert.deepEqual(found.sort(), (first ??= found));
    return `${found.length} rows`;
  }
  function reset() {
    remove(dirname(output));
    mkdirSync(dirname(output));
  }
  await race(`probe: ${videos.length} Kinetics-shaped clips`, [ours, theirs], { rounds, reset, check });
}
