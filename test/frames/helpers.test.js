// libav runs in helper processes, so that its crashes and hangs cost at most one video.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { FFMPEG, makeClip, numbersInFolder, range } from '../helpers/clips.js';
import {
  expectExit,
  hashTree,
  isRunning,
  list,
  newFolder,
  spyOnHelpers,
  start,
  succeed,
  waitFor,
} from '../helpers/run.js';
import { refuseIn, succeedIn } from './extract.js';
import { longTest, test } from '../helpers/suite.js';

const clip = makeClip(join(newFolder(), 'clip.mp4'));
const HANG = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)';
const NO_CORE_FILES = ['sh', '-c', 'ulimit -c 0; exec "$@"', 'sh'];

function folderWith(...names) {
  const cwd = newFolder();
  for (const name of names) copyFileSync(clip, join(cwd, `${name}.mp4`));
  return cwd;
}

longTest('a crash or a hang costs its own video, and nothing if it does not come again', async () => {
  const cwd = folderWith('a', 'crashes', 'crashes_once', 'hangs', 'z');
  const env = spyOnHelpers(`
    const { id } = task.video, fs = require('fs');
    if (id === 'hangs') ${HANG};
    if (id === 'crashes' || (id === 'crashes_once' && !fs.existsSync('crashed'))) {
      fs.mkdirSync(task.scratch, { recursive: true });
      fs.writeFileSync(task.scratch + '/00001.jpg', 'half');
      if (id === 'crashes_once') fs.writeFileSync('crashed', '');
      process.kill(process.pid, 'SIGSEGV');
    }`);
  const args = ['frames', '.', '-o', 'out', '--stall-timeout', 10, '--json'];
  const { json } = await expectExit(1, args, { cwd, env, prefix: NO_CORE_FILES });
  const causes = Object.fromEntries(json.failures.map(({ source, cause }) => [basename(source), cause]));
  assert.deepEqual(Object.keys(causes).sort(), ['crashes.mp4', 'hangs.mp4']);
  assert.match(causes['crashes.mp4'], /the decoder .*SIGSEGV/);
  assert.match(causes['hangs.mp4'], /no progress for 10 s/);
  assert.deepEqual(list(join(cwd, 'out')), ['a', 'crashes_once', 'z']);
  assert.deepEqual(await numbersInFolder(join(cwd, 'out/crashes_once')), range(0, 60, 4));
});

test("a helper that is killed from outside is not the video's fault, so no shard leaves the video out", async () => {
  const cwd = folderWith('a', 'b');
  const env = spyOnHelpers(`if (task.video.id === 'b') process.kill(process.pid, 'SIGKILL');`);
  await expectExit(1, ['frames', 'a.mp4', 'b.mp4', '-o', 'x-%d.tar', '--on-error', 'skip', '--workers', 1], {
    cwd,
    env,
  });
  assert.ok(!existsSync(join(cwd, 'x-0.tar')));
});

for (const signal of ['SIGTERM', 'SIGKILL']) {
  test(`no helper outlives ${signal}`, async () => {
    const cwd = folderWith('a');
    const env = spyOnHelpers(
      `const fs = require('fs'); fs.writeFileSync('new', '' + process.pid); fs.renameSync('new', 'pid'); ${HANG};`,
    );
    const { child, result } = start(['frames', 'a.mp4', '-o', 'out', '--workers', 1], { cwd, env });
    await waitFor('the helper to hang', () => existsSync(join(cwd, 'pid')));
    child.kill(signal);
    assert.notEqual((await result).status, 0);
    await waitFor('the helper to end', () => !isRunning(Number(readFileSync(join(cwd, 'pid')))));
  });
}

test('auto takes libav unless a program is named, and the report says which ran', async (context) => {
  const { SHARDMILL_FFMPEG = '' } = process.env;
  context.after(() => (process.env.SHARDMILL_FFMPEG = SHARDMILL_FFMPEG));
  const decoderOf = async (options, program) => {
    process.env.SHARDMILL_FFMPEG = program;
    return (await succeedIn(newFolder(), [clip], { count: 1, ...options })).decoder;
  };
  assert.equal(await decoderOf({}, ''), 'libav');
  assert.equal(await decoderOf({ ffmpeg: FFMPEG }, ''), 'ffmpeg');
  assert.equal(await decoderOf({}, FFMPEG), 'ffmpeg');
  assert.equal(await decoderOf({ decoder: 'libav' }, '/missing'), 'libav');
  for (const options of [{ decoder: 'gpu' }, { decoder: 'libav', ffmpeg: FFMPEG }])
    await refuseIn(newFolder(), [clip], options, /--decoder/);
});

test('libav reads the videos of a tar in place, and they give what they give as files', async () => {
  const cwd = newFolder();
  const names = ['a.mp4', 'b.mkv', 'c.avi', 'd.ts'];
  for (const name of names) makeClip(join(cwd, name));
  execFileSync('tar', ['-cf', 'all.tar', ...names], { cwd });
  const env = spyOnHelpers(`if (!task.video.data.span.path.endsWith('/all.tar')) process.exit(1);`);
  await succeed(['frames', 'all.tar', '-o', 'x', '--workers', 1], { cwd, env });
  await succeedIn(cwd, names, { output: 'y', decoder: 'libav' });
  assert.equal(list(join(cwd, 'x')).length, 4);
  assert.deepEqual(hashTree(join(cwd, 'x')), hashTree(join(cwd, 'y')));
});
