// Videos that arrive in a stream, and a program's own streams.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable, Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { cat, frames, readSamples, retry, verify, writeSamples } from '../../dist/src/index.js';
import { works } from '../../scripts/system.js';
import { makeClip, numbersInFolder } from '../helpers/clips.js';
import { list, MAIN, needs, newFolder, waitFor } from '../helpers/run.js';
import { keysFor, keysIn, membersIn, tarOf } from '../helpers/tars.js';
import { longTest, test } from '../helpers/suite.js';

const clip = fs.readFileSync(makeClip(join(newFolder(), 'a.mp4'), '-c:v libx264', { frames: 8 }));
const reversed = fs.readFileSync(makeClip(join(newFolder(), 'r.mp4'), '-vf reverse', { frames: 8 }));
const videos = (...names) => tarOf(names.map((name) => [`${name}.mp4`, name.startsWith('bad') ? 'junk' : clip]));
const videosIn = async (archive) =>
  [...new Set((await membersIn(archive)).map(([name]) => name.split('/')[0]))].join(' ');
const shardsIn = (folder) =>
  Promise.all(
    list(folder)
      .filter((name) => name.endsWith('.tar'))
      .map(async (name) => `${name}: ${await videosIn(join(folder, name))}`),
  );

/** A command that gives whatever was last written to it. */
function newPipe() {
  const path = join(newFolder(), 'v.bin');
  return { name: `pipe:cat ${path}`, set: (bytes) => fs.writeFileSync(path, bytes) };
}

test('frames come out before the stream has ended', async () => {
  const archive = await videos('z', 'a');
  const input = new PassThrough();
  const output = new PassThrough();
  const chunks = [];
  output.on('data', (chunk) => chunks.push(chunk));
  const run = frames({ inputs: [input], output });
  input.write(archive.subarray(0, clip.length + 1100));
  await waitFor('the first frames', () => Buffer.concat(chunks).includes('z/00004.json'));
  input.end(archive.subarray(clip.length + 1100));
  assert.deepEqual((await run).items, { total: 2, done: 2, alreadyDone: 0, failed: 0 });
  assert.deepEqual([await videosIn(Buffer.concat(chunks)), output.writableFinished], ['z a', true]);
});

longTest(
  'a stream may be larger than the scratch folder, and one that is too small is named',
  needs('unshare', works('unshare', '-rm', 'true')),
  async () => {
    const cwd = newFolder();
    const raw = fs.readFileSync(makeClip(join(cwd, 'a.y4m'), '', { frames: 12 }));
    fs.writeFileSync(join(cwd, 'v.tar'), await tarOf(keysFor('v', 20).map((key) => [`${key}.y4m`, raw])));
    fs.mkdirSync(join(cwd, 'small'));
    const script = 'mount -t tmpfs -o size=$0 x small && "$1" "$2" frames --count 1 --tmp-dir small -o "$3" < v.tar';
    const run = (size, output) =>
      execFileSync('unshare', ['-rm', 'sh', '-c', script, size, process.execPath, MAIN, output], {
        cwd,
        stdio: 'pipe',
      });
    assert.equal(await videosIn(run('600k', '-')), keysFor('v', 20).join(' '));
    run('600k', 'out');
    assert.equal(list(join(cwd, 'out')).length, 20);
    assert.throws(() => run('100k', '-'), /no space left.*small may be full, and --tmp-dir moves it/);
  },
);

longTest('folders from a stream: a rerun decodes only what is new, and every failure is counted', async () => {
  const pipe = newPipe();
  const output = join(newFolder(), 'out');
  const run = (more) => frames({ inputs: [pipe.name], output, ...more });
  pipe.set((await videos('a', 'bad', 'x/a', 'b', 'c')).subarray(0, -2000));
  const first = await run();
  assert.deepEqual([first.items, list(output)], [{ total: 5, done: 2, alreadyDone: 0, failed: 3 }, ['a', 'b']]);
  assert.match(
    first.failures
      .map(({ cause }) => cause)
      .sort()
      .join('\n'),
    /cut short inside c\.mp4 \(after b\.mp4\)[^]*are both "a"/,
  );
  assert.equal((await verify({ inputs: [output] })).ok, false);

  pipe.set(
    await tarOf([
      ['a.mp4', clip],
      ['b.mp4', reversed],
      ['c.mp4', clip],
    ]),
  );
  const second = await run();
  assert.deepEqual([second.ok, second.items.alreadyDone, second.frames], [true, 1, 4]);
  assert.deepEqual([await numbersInFolder(join(output, 'b')), (await verify({ inputs: [output] })).ok], [[7, 3], true]);
  fs.rmSync(join(output, 'c/00004.jpg'));
  assert.ok((await retry({ job: output })).ok);
  assert.equal(list(join(output, 'c')).length, 2);
  assert.equal((await run({ overwrite: true })).frames, 6);

  fs.rmSync(`${output}.job`, { recursive: true });
  assert.match((await run()).failures[0].cause, /is in the way: this job did not write it/);
  assert.equal((await run({ adopt: true })).adopted, 3);
});

test('a name that two inputs share fails, with --overwrite too', async () => {
  const one = newPipe();
  const two = newPipe();
  const folder = newFolder();
  one.set(await videos('a', 'b'));
  two.set(await videos('b', 'c'));
  fs.writeFileSync(join(folder, 'c.mp4'), reversed);
  for (const overwrite of [false, false, true]) {
    const { failures } = await frames({
      inputs: [one.name, two.name, join(folder, 'c.mp4')],
      output: join(folder, 'out'),
      overwrite,
    });
    assert.deepEqual(failures.map(({ cause }) => /both "(.)"/.exec(cause)[1]).sort(), ['b', 'c']);
    assert.deepEqual(await numbersInFolder(join(folder, 'out/c')), [7, 3]);
  }
  const { failures } = await frames({ inputs: [one.name, two.name], output: join(folder, 'all.tar') });
  assert.match(failures[0].cause, /both "b"/);
});

test('shards from a stream: a bad video costs its own shard, and a shorter stream leaves no old one', async () => {
  const pipe = newPipe();
  const folder = newFolder();
  const run = (more) => frames({ inputs: [pipe.name], output: join(folder, '%d.tar'), videosPerShard: 2, ...more });
  pipe.set(await videos('a', 'b', 'bad', 'c', 'd'));
  assert.deepEqual((await run()).items, { total: 3, done: 2, alreadyDone: 0, failed: 1 });
  assert.deepEqual(await shardsIn(folder), ['0.tar: a b', '2.tar: d']);
  assert.equal((await run({ onError: 'skip' })).skipped.length, 1);
  assert.deepEqual(await shardsIn(folder), ['0.tar: a b', '1.tar: c', '2.tar: d']);
  pipe.set(await videos('e', 'f', 'g'));
  assert.ok((await run()).ok);
  assert.deepEqual(await shardsIn(folder), ['0.tar: e f', '1.tar: g']);
});

test('links in a stream fail by name, and a stream with no video is refused', async () => {
  const link = (name, type, linkname) => [name, '', { type, linkname }];
  const archive = await tarOf([
    ['d/a.mp4', clip],
    link('b.mp4', 'link', 'd/a.mp4'),
    link('in', 'symlink', 'd'),
    link('out', 'symlink', '/data'),
  ]);
  const { failures } = await frames({ inputs: [Readable.from([archive])], output: join(newFolder(), 'out') });
  assert.deepEqual(
    failures.map(({ source }) => source),
    ['stream 0#b.mp4', 'stream 0#out'],
  );
  const empty = Readable.from([await tarOf([['a.txt', 'x']])]);
  await assert.rejects(frames({ inputs: [empty], output: new PassThrough() }), {
    name: 'RefusedError',
    message: /no videos found/,
  });
});

const manySamples = await tarOf(keysFor('k', 300).map((key) => [`${key}.txt`, Buffer.alloc(100_000, key)]));
function* piecesOf(bytes, onPiece) {
  for (let at = 0; at < bytes.length; at += 65_536)
    yield (onPiece?.(at), new Uint8Array(bytes.subarray(at, at + 65_536)));
}

test('a slow Writable holds the Readable back, and gets every byte', async () => {
  let taken = 0;
  const output = new PassThrough();
  const run = cat({ inputs: [Readable.from(piecesOf(manySamples, (at) => (taken = at)))], output, source: false });
  await waitFor('the first bytes', () => output.readableLength > 0);
  await sleep(200);
  assert.ok(taken < manySamples.length / 3, `${taken} bytes were read`);
  assert.deepEqual(await membersIn(await buffer(output)), await membersIn(manySamples));
  assert.ok((await run).ok);

  const copy = new PassThrough();
  const [report, bytes] = await Promise.all([
    writeSamples(readSamples({ inputs: [Readable.from([manySamples])], count: 2 }), { output: copy }),
    buffer(copy),
  ]);
  assert.deepEqual([report.ok, await keysIn(bytes)], [true, keysFor('k', 2)]);
});

test('as in a pipeline, the error of one stream is thrown and destroys the other', async () => {
  const error = new Error('mine');
  const sink = (write = (_, __, done) => done()) => new Writable({ write });
  const failing = Readable.from(piecesOf(manySamples, (at) => assert.ifError(at > 1e6 ? error : undefined)));
  const output = sink();
  await assert.rejects(cat({ inputs: [failing], output, onError: 'skip' }), /mine/);
  assert.deepEqual([output.destroyed, output.writableFinished], [true, false]);

  const input = Readable.from(piecesOf(manySamples));
  await assert.rejects(
    cat({ inputs: [input], output: sink((_, __, done) => done(error)) }),
    (thrown) => thrown === error,
  );
  assert.ok(input.destroyed);

  const closed = new PassThrough();
  const run = cat({ inputs: [closed], output: sink(), allowUnterminated: true });
  closed.write(manySamples.subarray(0, 100_864), () => closed.destroy());
  await assert.rejects(run, { code: 'ERR_STREAM_PREMATURE_CLOSE' });

  const cutShort = sink();
  assert.equal((await cat({ inputs: [Readable.from([manySamples.subarray(0, 9999)])], output: cutShort })).ok, false);
  assert.match(cutShort.errored.message, /cut short/);
});
