import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { ffmpeg, frameNumbers, makeClip, needsAddon, numbersInFolder, range } from '../helpers/clips.js';
import { expectExit, hashTree, list, newFolder, readJournals, succeed } from '../helpers/run.js';
import { refuseIn, succeedIn } from './extract.js';

const clip = makeClip(join(newFolder(), 'clip.mp4'), '-c:v libx264 -g 20 -sc_threshold 0');

function folderWith(...names) {
  const folder = newFolder();
  for (const name of names) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    copyFileSync(clip, join(folder, name));
  }
  return folder;
}

const stemsIn = (output) => [...new Set(Object.keys(hashTree(output)).map(dirname))];

async function stemsFor(cwd, inputs, options) {
  return stemsIn((await succeedIn(cwd, inputs, { output: join(newFolder(), 'out'), count: 1, ...options })).output);
}

async function stemsForFlags(cwd, flags, input) {
  const output = join(newFolder(), 'out');
  await succeed(['frames', ...flags.split(' '), '-o', output, '--count', 1, '--workers', 1], { cwd, input });
  return stemsIn(output);
}

test('the output holds frames and nothing else, and the journal has their numbers and times', async () => {
  const cwd = folderWith('v/a.mp4');
  const { json } = await succeed(['frames', 'v', '-o', 'out/', '--json'], { cwd });
  assert.deepEqual(list(cwd), ['out', 'out.job', 'v']);
  assert.deepEqual(list(join(cwd, 'out')), ['a']);
  assert.deepEqual(list(join(cwd, 'out/a')).slice(0, 3), ['00000.jpg', '00004.jpg', '00008.jpg']);
  assert.deepEqual([json.ok, json.frames, json.items], [true, 15, { total: 1, done: 1, alreadyDone: 0, failed: 0 }]);
  const [{ result }] = readJournals(join(cwd, 'out.job'));
  assert.deepEqual([result.width, result.height, result.frames], [160, 64, range(0, 60, 4)]);
  assert.deepEqual(result.timestamps.slice(0, 4), [0, 0.133333, 0.266667, 0.4]);
});

test('folders, globs, braces, lists and the SA-V layout', async () => {
  const cwd = folderWith(
    'v/a.mp4',
    'v/x/b1.MP4',
    'v/x/b2.mp4',
    'v/x/y/c.Mov',
    'v/.hidden/d.mp4',
    'v/._a.mp4',
    'v/notes.txt',
  );
  symlinkSync('..', join(cwd, 'v/x/loop'));
  assert.deepEqual(await stemsFor(cwd, ['v']), ['a', 'b1', 'b2', 'c']);
  assert.deepEqual(await stemsFor(cwd, ['v'], { keepTree: true }), ['a', 'x/b1', 'x/b2', 'x/y/c']);
  assert.deepEqual(await stemsFor(cwd, ['v/*.*', 'v/a.mp4']), ['a']);
  assert.deepEqual(await stemsFor(cwd, [`${cwd}/v/x/b?.*`]), ['b1', 'b2']);
  assert.deepEqual(await stemsFor(cwd, ['v/{a.mp4,x/y}'], { keepTree: true }), ['a', 'x/y/c']);
  assert.deepEqual(await stemsFor(cwd, [], { savVidDir: 'v' }), ['b1', 'b2']);
  assert.deepEqual(await stemsForFlags(cwd, '-T - --keep-tree', '\uFEFFv/x/b2.mp4\r\n\r\n v/x/y/c.Mov'), ['b2', 'y/c']);
});

test('inputs, lists, SA-V folders and extensions all add up', async () => {
  const cwd = folderWith('a.mp4', 'b.mp4', 'c.mp4', 's/x/d.mp4', 't/x/e.mp4', 'v/f.one', 'v/g.two', 'v/h.three');
  for (const name of 'bc') writeFileSync(join(cwd, `${name}.list`), `${name}.mp4`);
  const args = 'a.mp4 v -T b.list -T c.list --sav-vid-dir s --sav-vid-dir t --extensions zero,one --extensions two';
  assert.deepEqual(await stemsForFlags(cwd, args), [...'abcdefg']);
});

test('names stay text, whatever they mean to a shell, a glob or ffmpeg', async () => {
  const stems = [
    '1.10',
    '-x',
    'a:b',
    '100%d',
    "it's $(here) [1]",
    '{a,b}',
    'é 日本.v2',
    'corrupt: partial file',
    'line\nbreak',
  ];
  const names = stems.map((stem) => `${stem}.mp4`);
  const cwd = folderWith(...names);
  await succeed(['frames', '-o', 'out: 5%', '--no-prune', '--workers', 1, '--', ...names], { cwd });
  assert.deepEqual(list(join(cwd, 'out: 5%')), stems.toSorted());
});

test('each sampling flag takes the frames that it promises', async () => {
  for (const [options, expected] of [
    [{ fps: 2 }, [0, 15, 30, 45]],
    [{ fps: 1000, end: 0.1 }, [0, 1, 2]],
    [{ count: 3 }, [0, 30, 59]],
    [{ keyframes: true, start: 0.1 }, [20, 40]],
  ])
    assert.deepEqual(frameNumbers(join((await succeedIn(newFolder(), [clip], options)).output, 'clip')), expected);
  for (const [flags, expected] of [
    ['--sav-frame-sample-rate 25', [0, 25, 50]],
    ['--count 2 --start 0:01 --end 1.5', [30, 44]],
  ]) {
    const output = join(newFolder(), 'out');
    await succeed(['frames', clip, '--output-dir', output, '--workers', 1, ...flags.split(' ')]);
    assert.deepEqual(frameNumbers(join(output, 'clip')), expected, flags);
  }
});

test('the first real video stream is taken, not cover art or a larger later one', async () => {
  const cwd = newFolder();
  const more = '-f lavfi -i color=white:s=640x480:d=1 -f lavfi -i color=red:d=0.04 -map 2 -map 0 -map 1';
  ffmpeg([
    '-i',
    [clip],
    more,
    '-c:v:0 png -c:v:1 copy -c:v:2 libx264 -disposition:v:0 attached_pic',
    [join(cwd, 'a.mp4')],
  ]);
  await succeedIn(cwd, ['a.mp4'], { every: 20 });
  assert.deepEqual(await numbersInFolder(join(cwd, 'out/a')), [0, 20, 40]);
});

test('bad requests exit with 2, name their cause and write nothing', async () => {
  const cwd = folderWith('a/x.mp4', 'b/x.mkv', 'n/p.mp4', 'n/p/q.mp4');
  mkdirSync(join(cwd, 'empty'));
  writeFileSync(join(cwd, 'utf16.txt'), Buffer.from('\uFEFFa/x.mp4\r\n', 'utf16le'));
  const before = list(cwd);
  for (const [inputs, options, message] of [
    [['a', 'b'], {}, /a\/x.mp4 and .*b\/x.mkv are both "x"[^]*--keep-tree/],
    [['n'], { keepTree: true }, /q.mp4 would go inside/],
    [['empty'], {}, /no videos found/],
    [['a', 'nope.mp4', 'c*'], {}, /no such file or folder: nope.mp4\n.*nothing matches c\*/],
    [['a{1..99999999}'], {}, /more than 1000000 names/],
    [[], { filelist: 'utf16.txt' }, /UTF-8/],
    [[], { filelist: 'nope.txt' }, /no such file/],
    [['a'], { every: 0 }, /--every must be a whole number from 1 to \d+, not 0/],
    [['a'], { every: 2, fps: 3 }, /--every and --fps cannot/],
    [['a'], { start: 5, end: 2 }, /--end must be later/],
    [['a'], { output: '%05d.jpg' }, /numbered for you/],
    [['a'], { output: 'out/{split}' }, /fill \{split\}/],
    [['a'], { output: '{name}-%06d.tar' }, /nothing fills \{name\}/],
    [['a'], { output: 'gs://bucket/frames' }, /gs:/],
    [['a'], { stallTimeout: 9_999_999 }, /--stall-timeout must be .* at most 2000000/],
    [['a'], { short_side: 32 }, /no option short_side; did you mean shortSide/],
    [['a'], { format: 'gif' }, /jpg or png or webp/],
    [['a'], { ffmpeg: '/nope' }, /--ffmpeg names \/nope/],
    [['a'], { logsDir: 'out/logs' }, /must be outside/],
    [['a'], { output: 'utf16.txt' }, /cannot write to/],
    [['a', '.'], { output: '.', keepTree: true, overwrite: true }, /inside|lies where/],
  ])
    await refuseIn(cwd, inputs, options, message);
  for (const [args, message] of [
    ['a b --workers 1', /are both "x"/],
    ['a --every x', /--every must be a number/],
    ['a --output-dir two', /--output can be given only once/],
    ['a --size 5y', /WIDTHxHEIGHT/],
    ['a --evry 3', /no flag --evry/],
  ]) {
    const { stderr } = await expectExit(2, ['frames', '-o', 'out', ...args.split(' ')], { cwd });
    assert.match(stderr, message);
    assert.doesNotMatch(stderr, /\n\s+at /);
  }
  const { dryRun, items } = await succeedIn(cwd, ['a'], { dryRun: true });
  assert.deepEqual([dryRun, items.total], [true, 1]);
  assert.deepEqual(list(cwd), before);
});

test('without the addon, one notice says so and pruning still applies', async () => {
  const cwd = folderWith('a.mp4', 'b.mp4');
  const env = { SHARDMILL_ENCODER: 'sharp' };
  const { json, stderr } = await succeed(['frames', '.', '-o', 'out', '--every', 21, '--workers', 1, '--json'], {
    cwd,
    env,
  });
  assert.equal(stderr.match(/encoding with sharp/g).length, 1);
  assert.ok(json.encoder === 'sharp' && json.decodedFrames < 40);
  assert.deepEqual(await numbersInFolder(join(cwd, 'out/b')), [0, 21, 42]);
});

test('doctor names the encoder, and the fix for what is missing', needsAddon, async () => {
  const { json } = await succeed(['doctor', '--json']);
  assert.ok(json.encoder === 'native' && json.ffmpeg.decoders.includes('h264') && json.cores >= 1);
  const { stdout } = await expectExit(1, ['doctor', '--ffmpeg', '/bin/true'], { env: { SHARDMILL_ENCODER: 'sharp' } });
  assert.match(stdout, /is not ffmpeg: install it[^]*doctor --build/);
  assert.match(
    (await expectExit(1, ['doctor', '--build'], { env: { CC: 'no-such-cc' } })).stdout,
    /cannot run the C compiler/,
  );
});

test('bench measures both ways, on the same frames', async () => {
  const { json } = await succeed(['bench', clip, '--every', 21, '--workers', 1, '--json']);
  for (const run of [json.decodeOnly, json.extraction]) {
    assert.deepEqual([run.frames, run.sourceFrames], [3, 60]);
    assert.ok(run.neverDecoded > 0.5 && run.cpuSeconds > 0 && run.peakBytes > 0);
  }
});

test("a folder's GIFs and raw streams are counted in a notice, and taken when their extension is named", async () => {
  const cwd = newFolder();
  for (const name of ['a.mp4', 'b.gif', 'c.GIF', 'd.h264']) makeClip(join(cwd, 'v', name), '', { frames: 4 });
  const taken = async (input, extensions) => {
    const { output, notices } = await succeedIn(cwd, [input], { output: join(newFolder(), 'out'), extensions });
    return { notices, names: list(output) };
  };
  const plain = await taken('v');
  assert.deepEqual(plain.names, ['a']);
  assert.match(plain.notices, /3 files .*--extensions gif,h264/);
  assert.deepEqual((await taken('v/*.gif')).names, ['b']);
  assert.deepEqual((await taken('v', ['gif', '.h264'])).names, ['a', 'b', 'c', 'd']);
});
