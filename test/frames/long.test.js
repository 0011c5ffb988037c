import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { divideFrames } from '../../dist/src/video/prune/divide.js';
import { Flag } from '../../dist/src/video/prune/packet.js';
import { numberFrames } from '../../dist/src/video/prune/plan.js';
import { FFMPEG, makeClip, numbersInFolder, range } from '../helpers/clips.js';
import { hashTree, list, newFolder, readJournals, SEEDED, spyOnHelpers, succeed, writeScript } from '../helpers/run.js';

const LARGE = '-vf scale=1280:512 -g 24';

/** Runs `frames` on one video, and counts the decoders that it starts. */
async function extract(video, output, flags, body = '') {
  const cwd = newFolder();
  const spy = writeScript(
    join(cwd, 'ffmpeg'),
    `[ "$1" = -version ] || echo >> "$0.starts"\n${body}\nexec "${FFMPEG}" "$@"`,
  );
  await succeed(['frames', video, '-o', `out/${output}`, '--every', 3, '--ffmpeg', spy, ...flags], { cwd });
  return {
    output: join(cwd, 'out', output),
    starts: readFileSync(`${spy}.starts`).length,
    left: list(join(cwd, 'out')),
  };
}

for (const [name, encoding] of [
  ['a.mp4', '-c:v libx264 -preset superfast'],
  ['a.mkv', '-c:v libx265 -preset ultrafast -x265-params log-level=none'],
]) {
  test(`workers share one long video, and give what one full decode gives: ${name}`, async () => {
    const video = makeClip(join(newFolder(), name), `${encoding} ${LARGE}`, { frames: 240 });
    const [shared, whole] = await Promise.all([
      extract(video, 'f', ['--workers', 3]),
      extract(video, 'f', ['--no-prune']),
    ]);
    assert.ok(shared.starts > 1);
    assert.deepEqual(hashTree(shared.output), hashTree(whole.output));
    assert.deepEqual(await numbersInFolder(join(shared.output, 'a')), range(0, 240, 3));
    const facts = ({ output }) =>
      readJournals(`${output}.job`).map(({ result }) => [result.frames, result.timestamps, result.bytes]);
    assert.deepEqual(facts(shared), facts(whole));
  });
}

for (const [name, encoding] of [
  ['a.mp4', '-c:v libx264 -preset superfast'],
  ['a.ts', '-c:v libx264 -preset superfast'],
  ['a.avi', '-c:v mpeg4 -bf 2 -q:v 4'],
  ['a.webm', '-c:v libvpx-vp9 -deadline realtime -cpu-used 8'],
]) {
  test(`helpers share one long video, and each seeks to its parts: ${name}`, async () => {
    const cwd = newFolder();
    makeClip(join(cwd, name), `${encoding} -vf scale=1280:512 -g 24`, { frames: 240 });
    const spy = spyOnHelpers(`if (task.part) require('fs').appendFileSync('parts', '.');`);
    const args = ['frames', name, '--every', 3, '--decoder', 'libav', '-o'];
    await Promise.all([
      succeed([...args, 'shared', '--workers', 3], { cwd, env: spy }),
      succeed([...args, 'whole', '--no-prune'], { cwd }),
    ]);
    assert.ok(readFileSync(join(cwd, 'parts')).length > 1);
    assert.equal(readJournals(join(cwd, 'shared.job'))[0].result.unprunableBecause, undefined);
    assert.deepEqual(hashTree(join(cwd, 'shared')), hashTree(join(cwd, 'whole')));
    assert.deepEqual(await numbersInFolder(join(cwd, 'shared/a')), range(0, 240, 3));
  });
}

test('a shared video keeps its order in an archive, also from a tar, and when its parts fail and it is redone whole', async () => {
  const folder = newFolder();
  makeClip(join(folder, 'a.mp4'), `-c:v libx264 -preset superfast ${LARGE}`, { frames: 240 });
  execFileSync('tar', ['-cf', 'videos.tar', 'a.mp4'], { cwd: folder });
  const run = (...args) => extract(join(folder, 'videos.tar'), 'x.tar', ...args);
  const runs = await Promise.all([
    run(['--workers', 1]),
    run(['--workers', 3]),
    run(['--workers', 3], 'case "$*" in *ivf*) exit 1;; esac'),
  ]);
  for (const { output, left } of runs)
    assert.deepEqual([readFileSync(output).equals(readFileSync(runs[0].output)), left], [true, ['x.tar']]);
});

test('the parts hold every wanted frame once, and none is empty', () => {
  const frames = fc.array(fc.record({ isKey: fc.boolean(), isWanted: fc.boolean() }), {
    minLength: 1,
    maxLength: 200,
    size: 'max',
  });
  const property = fc.property(frames, fc.integer({ min: 1, max: 20 }), (all, maxParts) => {
    const [numbers, wanted] = [[...all.keys()], [...all.keys()].filter((frame) => all[frame].isWanted)];
    fc.pre(wanted.length > 0);
    const table = numberFrames({
      flags: all.map(({ isKey }, i) => (isKey || i === 0 ? Flag.Restart : 0)),
      orders: numbers,
      ticks: numbers,
    });
    const parts = divideFrames(table, wanted, 1, { maxParts, minPixels: 3 });
    assert.deepEqual(parts.flat(), wanted);
    assert.ok(parts.length <= maxParts && parts.every((part) => part.length > 0));
  });
  fc.assert(property, SEEDED);
});
