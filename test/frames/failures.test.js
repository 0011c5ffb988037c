import assert from 'node:assert/strict';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { FFMPEG, ffmpeg, makeClip, numbersInFolder, range } from '../helpers/clips.js';
import { expectExit, isRunning, list, newFolder, start, waitFor, writeScript } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { failIn, succeedIn } from './extract.js';

const clip = makeClip(join(newFolder(), 'clip.mp4'));
/** An ffmpeg that answers questions about itself, and otherwise does `body`. */
const fakeFfmpeg = (body) =>
  writeScript(join(newFolder(), 'ffmpeg'), `[ "$1" = -version ] && exec "${FFMPEG}" "$@"\n${body}`);

function damage(path, encoding, change) {
  writeFileSync(path, change(readFileSync(makeClip(path, `${encoding} -g 10`, { frames: 200 }))));
}
const half = (bytes) => bytes.subarray(0, (bytes.length >> 1) | 1);
const hole = (bytes) => bytes.fill(0xa5, bytes.length >> 1, (bytes.length >> 1) + 3000);

test('each bad file is named with its cause, leaves no folder, and does not stop the rest', async () => {
  const cwd = newFolder();
  const at = (name) => join(cwd, 'v', name);
  makeClip(at('good.mp4'));
  damage(at('cut_mp4.mp4'), '-movflags faststart', half);
  damage(at('cut_fragments.mp4'), '-movflags frag_keyframe+empty_moov', half);
  damage(at('cut_before_header.mp4'), '', half);
  damage(at('cut_mkv.mkv'), '', half);
  damage(at('cut_live_mkv.mkv'), '-live 1', half);
  for (const format of ['avi', 'flv', 'wmv', 'ogv', 'y4m']) {
    damage(at(`cut_${format}.${format}`), '', half);
    makeClip(at(`good_${format}.${format}`), '', { frames: 5 });
  }
  damage(at('cut_closed_groups.mkv'), '-live 1 -bf 0', half);
  damage(at('cut_ts.ts'), '-c:v libx264', half);
  damage(at('hole_mp4.mp4'), '', hole);
  damage(at('hole_mkv.mkv'), '', hole);
  damage(at('hole_hevc.mp4'), '-c:v libx265 -x265-params log-level=none:info=0 -crf 10', hole);
  writeFileSync(at('empty.mp4'), '');
  writeFileSync(at('text.avi'), 'not a video, just some words');
  symlinkSync('gone', at('dead_link.mp4'));
  ffmpeg(['-f lavfi -i sine=d=0.2', [at('audio.mp4')]]);
  for (const flags of [[], ['--no-prune']]) {
    const output = join(newFolder(), 'out');
    const { json, stderr } = await expectExit(1, ['frames', 'v', '-o', output, '--workers', 1, '--json', ...flags], {
      cwd,
    });
    assert.deepEqual(list(output), ['good', 'good_avi', 'good_flv', 'good_ogv', 'good_wmv', 'good_y4m']);
    assert.ok(!existsSync(`${output}.partial`));
    assert.deepEqual(list(`${output}.job/completions`), []);
    assert.equal(json.failures.length, 19);
    const causes = {
      cut: /cut short|prematurely/,
      hole: /damaged/,
      empty: /empty/,
      text: /cannot read/,
      dead: /no such file/,
      audio: /no video stream/,
    };
    for (const { source, cause } of json.failures) {
      assert.match(cause, causes[basename(source).split(/[_.]/)[0]], source);
      assert.ok(stderr.includes(source));
    }
  }
});

test('--allow-damaged keeps what can be decoded, and only that flag makes it exit 0', async () => {
  const cwd = newFolder();
  damage(join(cwd, 'a.mkv'), '-bf 0', half);
  const { damaged } = await succeedIn(cwd, ['a.mkv'], { allowDamaged: true });
  const numbers = await numbersInFolder(join(cwd, 'out/a'));
  assert.ok(numbers.length > 15 && numbers.length < 35);
  assert.deepEqual(numbers, range(0, 4 * numbers.length, 4));
  assert.match(damaged[0].cause, /cut short/);
  assert.match(
    (await expectExit(1, ['frames', 'a.mkv', '-o', 'out', '--workers', 1], { cwd })).stderr,
    /kept only in part/,
  );
});

test('a selection that holds no frame is a failure', async () => {
  const { output, failures } = await failIn(newFolder(), [clip], { start: 99 });
  assert.match(failures[0].cause, /none of its frames/);
  assert.deepEqual(list(output), []);
});

test('a flood of harmless errors neither blocks nor fails a video', async () => {
  const noisy = fakeFfmpeg(
    `yes '[h264 @ 0x1] [error] mmco: unref short failure' | head -n 20000 >&2\nexec "${FFMPEG}" "$@"`,
  );
  assert.equal((await succeedIn(newFolder(), [clip], { ffmpeg: noisy })).frames, 15);
});

test('output that is short, or has bytes left over, fails the video even with --allow-damaged', async () => {
  for (const body of [`"${FFMPEG}" "$@" | head -c 20000`, `"${FFMPEG}" "$@"; echo more`, 'kill -KILL $$']) {
    const { output } = await failIn(newFolder(), [clip], {
      ffmpeg: fakeFfmpeg(body),
      prune: false,
      allowDamaged: true,
    });
    assert.deepEqual(list(output), []);
  }
});

test('a write error fails the video', async () => {
  const output = join(newFolder(), 'out');
  const prefix = ['sh', '-c', 'ulimit -f 8; exec "$@"', 'sh'];
  const { stderr } = await expectExit(1, ['frames', clip, '-o', output, '--size', '1600x640', '--workers', 1], {
    prefix,
  });
  assert.match(stderr, /clip.mp4: file too large/);
  assert.deepEqual(list(output), []);
});

function stuckFfmpeg() {
  const pidFile = join(newFolder(), 'pid');
  const program = fakeFfmpeg(
    `trap '' TERM INT; echo $$ > "${pidFile}.new"; mv "${pidFile}.new" "${pidFile}"; exec sleep 600`,
  );
  return { program, hasStarted: () => existsSync(pidFile), isAlive: () => isRunning(Number(readFileSync(pidFile))) };
}

test('a decoder that makes no progress is killed', async () => {
  for (const prune of [true, false]) {
    const stuck = stuckFfmpeg();
    const { failures } = await failIn(newFolder(), [clip], { ffmpeg: stuck.program, stallTimeout: 1, prune });
    assert.match(failures[0].cause, /no progress for 1 s/);
    assert.ok(!stuck.hasStarted() || !stuck.isAlive());
  }
});

for (const [signal, status] of [
  ['SIGINT', 130],
  ['SIGTERM', 143],
  ['SIGKILL', null],
]) {
  test(`no ffmpeg outlives ${signal}`, async () => {
    const stuck = stuckFfmpeg();
    const output = join(newFolder(), 'out');
    const { child, result } = start(['frames', clip, '-o', output, '--workers', 1, '--ffmpeg', stuck.program]);
    await waitFor('ffmpeg to start', stuck.hasStarted);
    child.kill(signal);
    assert.equal((await result).status, status);
    await waitFor('ffmpeg to end', () => !stuck.isAlive());
    assert.equal(existsSync(`${output}.partial`), signal === 'SIGKILL');
  });
}

test('a wiped stretch is damage, also where ffmpeg steps over it', async () => {
  const cwd = newFolder();
  const wipe = (bytes) => bytes.fill(0, Math.floor(0.4 * bytes.length), Math.floor(0.6 * bytes.length));
  for (const [name, encoding] of [
    ['a.flv', '-c:v libx264'],
    ['b.wmv', ''],
    ['c.mxf', ''],
  ])
    damage(join(cwd, name), encoding, wipe);
  damage(join(cwd, 'd.mp4'), '-movflags frag_keyframe+empty_moov', (bytes) =>
    bytes.fill(0, bytes.lastIndexOf('moof') - 4),
  );
  const report = await failIn(cwd, list(cwd));
  assert.deepEqual(
    report.failures.map(({ source, cause }) => [basename(source)[0], cause.split(':')[0]]).sort(),
    [...'abcd'].map((name) => [name, 'damaged']),
  );
});

test('a video that was left out of a shard is tried again, and leaving out all is no success', async () => {
  const cwd = newFolder();
  const inputs = [clip, makeClip(join(cwd, 'other.avi'))];
  const picky = fakeFfmpeg(
    `case "$*" in *other.avi*) echo '[error] Invalid data' >&2; exit 1;; esac; exec "${FFMPEG}" "$@"`,
  );
  const skipping = { onError: 'skip', ffmpeg: picky };
  assert.equal((await succeedIn(cwd, inputs, { output: 'x-%d.tar', ...skipping })).skipped.length, 1);
  await succeedIn(cwd, inputs, { output: 'x-%d.tar' });
  assert.equal((await samplesIn(join(cwd, 'x-0.tar'))).size, 30);
  await failIn(cwd, ['other.avi'], { output: 'y-%d.tar', ...skipping });
});

test("--adopt does not keep the frames of a video that has changed, and a user's file in a folder stays", async () => {
  const cwd = newFolder();
  const inputs = [makeClip(join(cwd, 'a.mp4'))];
  await succeedIn(cwd, inputs);
  makeClip(join(cwd, 'a.mp4'), '-vf reverse');
  await succeedIn(cwd, inputs, { adopt: true });
  assert.deepEqual(
    await numbersInFolder(join(cwd, 'out/a')),
    range(0, 60, 4).map((frame) => 59 - frame),
  );
  writeFileSync(join(cwd, 'out/a/notes.txt'), 'mine');
  await succeedIn(cwd, inputs);
  assert.ok(existsSync(join(cwd, 'out/a/notes.txt')));
});

test('--allow-damaged is advised only where it would keep something', async () => {
  const cwd = newFolder();
  damage(join(cwd, 'helps.mp4'), '-movflags faststart', half);
  damage(join(cwd, 'no_header.mp4'), '', half);
  damage(join(cwd, 'no_frame.mp4'), '-movflags faststart', (bytes) => bytes.subarray(0, bytes.indexOf('mdat') + 9));
  const { failures } = await failIn(cwd, ['.']);
  const advised = failures.filter(({ cause }) => cause.includes('--allow-damaged'));
  assert.deepEqual([failures.length, advised.map(({ source }) => basename(source))], [3, ['helps.mp4']]);
});

test('an AVI that has lost chunks is damaged whatever is selected, and one with a gap between chunks is not', async () => {
  const cwd = newFolder();
  const chunkAt = (bytes, share) => bytes.indexOf('00dc', Math.floor(share * bytes.indexOf('idx1')));
  damage(join(cwd, 'inside.avi'), '', (bytes) => bytes.fill(0, chunkAt(bytes, 0.4) + 50, chunkAt(bytes, 0.45) + 50));
  damage(join(cwd, 'whole.avi'), '', (bytes) => bytes.fill(0, chunkAt(bytes, 0.4), chunkAt(bytes, 0.6)));
  // A chunk that states less than it has leaves a gap. It is one of sound, so every picture is whole.
  ffmpeg(['-i', [clip], '-f lavfi -i anullsrc=d=2 -c:a pcm_s16le', [join(cwd, 'gap.avi')]]);
  const bytes = readFileSync(join(cwd, 'gap.avi'));
  const at = bytes.indexOf('01wb', chunkAt(bytes, 0.5)) + 4;
  bytes.writeUInt32LE(bytes.readUInt32LE(at) - 16, at);
  writeFileSync(join(cwd, 'gap.avi'), bytes);
  const report = await failIn(cwd, ['.'], { count: 2 });
  assert.deepEqual(
    report.failures.map(({ cause }) => /damaged: its chain of chunks breaks/.test(cause)),
    [true, true],
  );
  assert.deepEqual(await numbersInFolder(join(cwd, 'out/gap')), [0, 59]);
});
