// Cuts ranges of videos into MP4 files, through the library.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { clips } from '../../dist/src/index.js';
import { ffmpeg, PASSTHROUGH } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';

/** Groups of 20 frames, with B-frames that others refer to. */
export const GROUPS = '-c:v libx264 -preset fast -g 20 -sc_threshold 0 -b_strategy 0';

/** Each row is a video, its first and end frame, and perhaps a crop. Gives the report, and each row's sample and file. */
export async function tryCutting(rows, options = {}) {
  const folder = newFolder();
  const [manifest, output] = [join(folder, 'm.jsonl'), join(folder, 'clips.tar')];
  const lines = rows.map(([video, from, to, crop], key) =>
    JSON.stringify({ key: `k${key}`, video, start_frame: from, end_frame: to, ...crop }),
  );
  writeFileSync(manifest, lines.join('\n'));
  const report = await clips({ manifest, output, format: 'mp4', workers: 1, ...options });
  const samples = report.ok ? await samplesIn(output) : new Map();
  const made = rows.map((_, key) => {
    const [sample, path] = [samples.get(`k${key}`), join(folder, `${key}.mp4`)];
    if (sample?.mp4) writeFileSync(path, sample.mp4);
    return sample && { ...sample, path };
  });
  return { report, made };
}

export async function cut(rows, options) {
  const result = await tryCutting(rows, options);
  assert.deepEqual(result.report.failures, []);
  return result;
}

/** By ffmpeg, for each video, the time and the checksum of each frame. Any complaint of its decoder is an error. */
export function framesIn(paths) {
  const folder = newFolder();
  ffmpeg([
    '-xerror',
    ...paths.flatMap((path) => ['-threads 1 -err_detect explode -i', [path]]),
    ...paths.flatMap((_, i) => [
      `-map ${i}:V:0 ${PASSTHROUGH} -enc_time_base 1/600000 -f framemd5`,
      [join(folder, `${i}`)],
    ]),
  ]);
  return paths.map((_, i) =>
    [...readFileSync(join(folder, `${i}`), 'utf8').matchAll(/^0,.*/gm)].map(([line]) => {
      const cells = line.split(/, */);
      return { seconds: cells[2] / 600_000, sum: cells[5] };
    }),
  );
}
