// Clips that lack a packet, for losses.test.js and losses.full.js. What is smeared is judged by ffmpeg's pictures.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ffmpeg, makeClip, PASSTHROUGH } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { framesIn } from './extract.js';

export const FRAMES = 45;
export const GROUP = 15;
const X265 = `-c:v libx265 -x265-params log-level=none:scenecut=0:keyint=${GROUP}`;

/** By file name. */
export const ENCODINGS = {
  'h264.mp4': `-c:v libx264 -g ${GROUP} -sc_threshold 0 -x264-params b-adapt=0`,
  'h264-plain.mkv': `-c:v libx264 -g ${GROUP} -sc_threshold 0 -bf 0`,
  'h264-open.mp4': `-c:v libx264 -g ${GROUP} -sc_threshold 0 -x264-params b-adapt=0:open-gop=1`,
  'h264-interlaced.ts': `-c:v libx264 -g ${GROUP} -sc_threshold 0 -flags +ildct`,
  'hevc.mp4': X265,
  'hevc-closed.mkv': `${X265}:open-gop=0`,
  'mpeg2.mp4': `-c:v mpeg2video -g ${GROUP} -sc_threshold 1000000000`,
  'mpeg2-b.mkv': `-c:v mpeg2video -g ${GROUP} -sc_threshold 1000000000 -bf 2`,
  'mpeg4.mp4': `-c:v mpeg4 -g ${GROUP} -sc_threshold 1000000000`,
  'mpeg4-b.mp4': `-c:v mpeg4 -g ${GROUP} -sc_threshold 1000000000 -bf 2`,
  'av1.mkv': `-c:v libaom-av1 -cpu-used 8 -g ${GROUP}`,
  'av1-live.mp4': `-c:v libaom-av1 -usage realtime -cpu-used 8 -g ${GROUP}`,
};

export const intactClip = (name) => makeClip(join(newFolder(), name), ENCODINGS[name], { frames: FRAMES });

const sumsIn = (text) => String(text).match(/\b[0-9a-f]{32}$/gm) ?? [];

/** Writes a copy of `clip` without each of these packets, and gives which of them ffmpeg shows smeared. */
export function dropEach(clip, packets) {
  const folder = newFolder();
  const paths = packets.map((packet) => join(folder, `${packet}-${basename(clip)}`));
  const outputs = packets.flatMap((packet, i) => [`-c copy -bsf:v noise=drop=eq(n\\,${packet})`, [paths[i]]]);
  ffmpeg(['-i', [clip], ...outputs]);
  const all = [clip, ...paths];
  const inputs = all.flatMap((path) => ['-threads 1 -i', [path]]);
  const sums = all.flatMap((_, i) => [`-map ${i} ${PASSTHROUGH} -threads 1 -f framemd5`, [join(folder, `${i}.md5`)]]);
  ffmpeg(['-max_error_rate 1', ...inputs, ...sums]);
  const [intact, ...others] = all.map((_, i) => sumsIn(readFileSync(join(folder, `${i}.md5`))));
  assert.equal(intact.length, FRAMES);
  return paths.map((path, i) => ({ path, isSmeared: others[i].some((sum) => !intact.includes(sum)) }));
}

/** The names of the videos that `frames` fails. */
export async function failedAmong(paths, options) {
  const { failures } = await framesIn(newFolder(), paths, { every: 1, ...options });
  for (const { cause } of failures) assert.match(cause, /damaged/);
  return failures.map(({ source }) => basename(source));
}

export async function checkDrops(name, packets, optionSets) {
  const clip = intactClip(name);
  const copies = dropEach(clip, packets);
  const smeared = copies.filter(({ isSmeared }) => isSmeared).map(({ path }) => basename(path));
  assert.notDeepEqual(smeared, []);
  for (const options of optionSets) {
    const failed = await failedAmong([clip, ...copies.map(({ path }) => path)], options);
    const label = `${name} ${JSON.stringify(options)}`;
    assert.deepEqual(
      smeared.filter((copy) => !failed.includes(copy)),
      [],
      label,
    );
    assert.ok(!failed.includes(name), label);
  }
}

/** Joins clips without encoding them again. */
export function joinClips(path, clips) {
  writeFileSync(`${path}.txt`, clips.map((clip) => `file '${clip}'\n`).join(''));
  ffmpeg(['-f concat -safe 0 -i', [`${path}.txt`], '-c copy', [path]]);
  return path;
}
