// Packed B-frames, as Xvid writes them and UCF101 has them: a pruned decode must give what a full one does.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  ffmpeg,
  IS_OTHER_FFMPEG,
  makeClip,
  numbersInFolder,
  numbersInVideo,
  PASSTHROUGH,
  range,
} from '../helpers/clips.js';
import { hashTree, needsShared, newFolder, readJournals, shared } from '../helpers/run.js';
import { longTest } from '../helpers/suite.js';
import { framesIn } from './extract.js';

const needsXvid = {
  skip: (IS_OTHER_FFMPEG || !ffmpeg(['-encoders']).includes('libxvid')) && 'needs libxvid in ffmpeg',
};
const XVID = '-c:v libxvid -bf 2 -g 20 -q:v 3 -vtag XVID';

function newVideos() {
  const cwd = newFolder();
  mkdirSync(join(cwd, 'in'));
  return { cwd, at: (name) => join(cwd, 'in', name) };
}

/** `seen` is all that must not depend on pruning. */
async function extract(cwd, options) {
  const output = join(newFolder(), 'out');
  const { failures } = await framesIn(cwd, ['in'], { output, decoder: 'libav', ...options });
  failures.sort((a, b) => a.source.localeCompare(b.source));
  const done = readJournals(`${output}.job`).filter(({ result }) => result);
  const results = Object.fromEntries(done.map(({ id, result }) => [id, result]));
  const times = Object.fromEntries(done.map(({ id, result }) => [id, [result.frames, result.timestamps]]));
  return { output, results, seen: { failures, times, hashes: hashTree(output) } };
}

async function extractBothWays(cwd, options) {
  const pruned = await extract(cwd, options);
  assert.deepEqual(pruned.seen, (await extract(cwd, { ...options, prune: false })).seen);
  return pruned;
}

/** Each frame's time from the first, by plain ffmpeg. */
function secondsByFfmpeg(path) {
  const text = ffmpeg(['-i', [path], `-map 0:v ${PASSTHROUGH} -f framecrc -`]).toString();
  const [, num, den] = /#tb 0: (\d+)\/(\d+)/.exec(text);
  const ticks = [...text.matchAll(/^0, *-?\d+, *(\d+)/gm)].map(([, pts]) => Number(pts));
  return ticks.map((tick) => Number((((tick - ticks[0]) * num) / den).toFixed(6)));
}

function assertPruned({ unprunableBecause, decodedFrames, frames, timestamps }, path, every) {
  const seconds = secondsByFfmpeg(path);
  assert.equal(unprunableBecause, undefined);
  assert.ok(decodedFrames < 0.7 * seconds.length, `${decodedFrames} decoded`);
  assert.deepEqual(frames, range(0, seconds.length, every));
  assert.deepEqual(
    timestamps,
    frames.map((frame) => seconds[frame]),
  );
}

/** Copies of a clip that each lack one packet. */
function dropEach(clip, packets, at) {
  ffmpeg(['-i', [clip], ...packets.flatMap((n) => [`-c copy -bsf:v noise=drop=eq(n\\,${n})`, [at(`lacks${n}.avi`)]])]);
}

longTest('packed B-frames are pruned, and whatever is irregular or damaged is decoded in full', needsXvid, async () => {
  const { cwd, at } = newVideos();
  const clip = makeClip(at('whole.avi'), XVID);
  const bytes = readFileSync(clip);
  assert.ok(bytes.includes('DivX503b1393p'));
  // Packet 5 has a P and a B picture, and packet 6 is their placeholder.
  dropEach(clip, [5, 6], at);
  writeFileSync(at('unmarked.avi'), bytes.toString('latin1').replaceAll('b1393p', 'b1393 '), 'latin1');
  ffmpeg(['-fflags +genpts -i', [clip], '-c copy', [at('remuxed.mkv')]]);
  const secondP = bytes.indexOf('\0\0\x01\xb6', bytes.indexOf('movi') + (bytes.length >> 3), 'latin1');
  const pictures = [...bytes.toString('latin1').matchAll(/\0\0\x01\xb6[\x40-\x7f](?![^]{0,8}00dc)/g)];
  const { index } = pictures.find((found) => found.index >= secondP);
  writeFileSync(at('damaged.avi'), Buffer.from(bytes).fill(0, index + 12, index + 60));

  const { output, results, seen } = await extractBothWays(cwd, { every: 7 });
  assertPruned(results.whole, clip, 7);
  const shown = numbersInVideo(clip);
  assert.deepEqual(
    await numbersInFolder(join(output, 'whole')),
    results.whole.frames.map((frame) => shown[frame]),
  );
  assert.match(results.unmarked.unprunableBecause, /packed B-frames are irregular/);
  assert.match(results.remuxed.unprunableBecause, /other timestamps than an AVI/);
  for (const name of ['damaged.avi', 'lacks6.avi'])
    assert.match(seen.failures.find(({ source }) => source.endsWith(name))?.cause ?? name, /^damaged: /);
});

longTest('with any packet lost, and at any end, pruning changes nothing', needsXvid, async () => {
  const { cwd, at } = newVideos();
  const clip = makeClip(at('whole.avi'), XVID, { frames: 46 });
  dropEach(clip, range(0, 26), at);
  ffmpeg(['-i', [clip], ...range(1, 26).flatMap((n) => [`-c copy -frames:v ${n}`, [at(`first${n}.avi`)]])]);
  for (const selection of [{ every: 1 }, { count: 4 }]) await extractBothWays(cwd, selection);
});

longTest('a real packed file gives the same frames pruned, in full and over pipes', needsShared, async () => {
  const { cwd, at } = newVideos();
  copyFileSync(shared('data/video/wild/mma_test_avi.avi'), at('real.avi'));
  const { results, seen } = await extractBothWays(cwd, { every: 4 });
  assertPruned(results.real, at('real.avi'), 4);
  assert.deepEqual((await extract(cwd, { every: 4, decoder: 'ffmpeg' })).seen.times, seen.times);
});
