import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import sharp from 'sharp';
import { clips, frames, preview, retry, status } from '../../dist/src/index.js';
import { DECODERS, makeClip, numberShown, numbersInVideo, PASSTHROUGH, range } from '../helpers/clips.js';
import { expectExit, hashTree, list, needsProgram, newFolder, succeed } from '../helpers/run.js';
import { fieldOfAll, samplesIn } from '../helpers/samples.js';
import { tarOf } from '../helpers/tars.js';
import { longTest, test } from '../helpers/suite.js';
import { BYTES, checkCrops, CLIP, folderOf, run } from './fixtures.js';

const picturesOf = (sample) =>
  Object.keys(sample).flatMap((field) => (/^\d+\.jpg$/.test(field) ? [sample[field]] : []));
const framesOfAll = (samples) => [...samples.values()].map(({ json }) => json.frames);

test('every picture is the frame that its JSON names, for ranges that overlap and come out of order', async () => {
  const encodings = {
    'h264.mp4': '-c:v libx264 -g 25',
    'hevc.mkv': '-c:v libx265 -x265-params log-level=none:keyint=25',
    'vp9.webm': '-c:v libvpx-vp9 -g 25 -cpu-used 8',
    'av1.mp4': '-c:v libaom-av1 -g 25 -cpu-used 8 -usage realtime',
    'mpeg4.avi': '-c:v mpeg4 -q:v 3',
    'mpeg2.ts': '-c:v mpeg2video -q:v 3 -bf 2',
  };
  const folder = newFolder();
  const ranges = {
    '2,3': [60, 70, 79, 89],
    '0.5,2.5': [15, 35, 54, 74],
    '0,1': [0, 10, 19, 29],
    '2.9,': [87, 88, 89, 89],
  };
  for (const [name, encoding] of Object.entries(encodings)) makeClip(join(folder, name), encoding, { frames: 90 });
  const rows = Object.keys(ranges).flatMap((times) => Object.keys(encodings).map((name) => `${name},${times}`));
  writeFileSync(join(folder, 'm.csv'), `video,start,end,row\n${rows.map((row, i) => `${row},${i}`).join('\n')}`);
  for (const options of [...DECODERS.map((decoder) => ({ decoder })), { prune: false }]) {
    const { samples, report } = await run({ manifest: join(folder, 'm.csv'), count: 4, ...options });
    assert.deepEqual([samples.size, report.clips, report.padded], [24, 24, 6]);
    for (const sample of samples.values()) {
      const [name, ...times] = rows[Number(sample.json.meta.row)].split(',');
      const expected = ranges[times.join()];
      assert.deepEqual([sample.json.video, sample.json.frames], [name, expected]);
      assert.deepEqual(await Promise.all(picturesOf(sample).map(numberShown)), expected, name);
      for (const [i, seconds] of sample.json.timestamps.entries())
        assert.ok(Math.abs(seconds - expected[i] / 30) < 0.001);
    }
  }
});

longTest('clips share the decoding of a video, also when workers share it', async () => {
  const folder = folderOf({
    'm.csv': `video,start,end\n${range(0, 9)
      .map((s) => `v.mp4,${s},${s + 2}\n`)
      .join('')}`,
  });
  makeClip(join(folder, 'v.mp4'), '-c:v libx264 -preset ultrafast -g 30 -vf scale=960:384', { frames: 300 });
  const { samples, report } = await run({ manifest: join(folder, 'm.csv'), count: 4, workers: 2, shortSide: 32 });
  assert.ok(report.decodedFrames <= 300 && report.sourceFrames === 300);
  for (const [second, sample] of [...samples.values()].entries())
    assert.deepEqual(
      await Promise.all(picturesOf(sample).map(numberShown)),
      [0, 20, 39, 59].map((frame) => frame + 30 * second),
    );
});

test('rates, windows and short clips', async () => {
  const framesFor = async (options) => framesOfAll((await run({ inputs: [CLIP], count: 3, ...options })).samples);
  assert.deepEqual(await framesFor({ fps: 4, start: 0.5 }), [[15, 23, 30]]);
  assert.deepEqual(await framesFor({ every: 40, start: 0.1 }), [[3, 43, 43]]);
  const windows = await run({ inputs: [CLIP], count: 2, clipSeconds: 1, stride: 0.4 });
  assert.deepEqual(
    fieldOfAll(windows.samples, ({ json }) => [json.start, json.end, ...json.frames]),
    {
      clip_0000: [0, 1, 0, 29],
      clip_0001: [0.4, 1.4, 12, 41],
      clip_0002: [0.8, 1.8, 24, 53],
    },
  );
  const manifest = join(folderOf({ 'm.csv': `video,start,end\n${CLIP},0,0.1\n${CLIP},0,1\n` }), 'm.csv');
  const dropped = await run({ manifest, short: 'drop' });
  assert.deepEqual([[...dropped.samples.values()].map(({ json }) => json.end), dropped.report.dropped], [[1], 1]);
  assert.match((await run({ manifest, short: 'fail' })).cause, /row 2\): the clip from 0 to 0.1 s has 3 of 16 frames/);
  assert.match((await run({ manifest, short: 'drop', count: 99 })).cause, /every clip was dropped/);
  const output = join(newFolder(), 'c-%d.tar');
  await assert.rejects(clips({ manifest, short: 'drop', count: 99, output, workers: 1 }), /every clip was dropped/);
});

longTest('clips of a variable-rate video follow the times that ffprobe gives', needsProgram('ffprobe'), async () => {
  const folder = newFolder();
  // 30 frames a second, then 5, then a pause of a second, then 15.
  const select = String.raw`-vf select=lt(n\,30)+between(n\,30\,89)*not(mod(n\,6))+gte(n\,120)*not(mod(n\,2))`;
  const ranges = [
    [0.5, 2],
    [1.9, 4.5],
    [3.2, 3.8],
  ];
  for (const [name, decoder, prune] of [
    ['v.mp4', DECODERS[0], false],
    ['v.mkv', DECODERS.at(-1), true],
  ]) {
    const video = makeClip(join(folder, name), `-c:v libx264 -g 12 ${select} ${PASSTHROUGH}`, { frames: 150 });
    const probe = '-v error -select_streams v:0 -show_entries frame=best_effort_timestamp_time -of json'.split(' ');
    const stated = JSON.parse(execFileSync('ffprobe', [...probe, video])).frames.map((frame) =>
      Number(frame.best_effort_timestamp_time),
    );
    const times = stated.map((seconds) => seconds - stated[0]);
    const shown = numbersInVideo(video);
    assert.equal(times.length, 55);
    const firstAt = (seconds) => times.findIndex((time) => time > seconds - 0.0005);
    const spread = ([start, end]) => {
      // A range inside the pause has only the frame that is still on the screen.
      const last = firstAt(end) - 1;
      const first = Math.min(firstAt(start), last);
      return range(0, 4).map((k) => first + Math.round((k * (last - first)) / 3));
    };
    // The frame on the screen is taken if the next is over half a step away.
    const near = (seconds) => firstAt(seconds) - Number(times[firstAt(seconds)] - seconds > 1 / 16);
    const atRate = ([start, end]) => range(0, 4).map((k) => Math.min(near(start + k / 8), firstAt(end) - 1));
    const manifest = join(folder, 'm.csv');
    writeFileSync(manifest, `video,start,end\n${ranges.map((each) => `${name},${each.join()}`).join('\n')}`);
    for (const [options, choose] of [
      [{ decoder }, spread],
      [{ fps: 8, prune }, atRate],
    ]) {
      const { samples } = await run({ manifest, count: 4, ...options });
      assert.deepEqual(framesOfAll(samples), ranges.map(choose), `${name} ${JSON.stringify(options)}`);
      for (const sample of samples.values()) {
        const { frames: numbers, timestamps } = sample.json;
        assert.deepEqual(
          await Promise.all(picturesOf(sample).map(numberShown)),
          numbers.map((frame) => shown[frame]),
        );
        assert.ok(numbers.every((frame, i) => Math.abs(timestamps[i] - times[frame]) < 1e-5));
      }
    }
  }
});

test('the clips of one video have a limit, also as windows times frames', async () => {
  const { cause } = await run({ inputs: [CLIP], count: 1000, clipSeconds: 0.1, stride: 0.00001 });
  assert.match(
    cause,
    /190,\d+ clips of 1,000 frames; the limit for one video is 1,000,000 clips and 16,000,000 frames/,
  );
});

test('several manifests add up, and a rerun follows each', async () => {
  const cwd = folderOf({
    'one/v.mp4': BYTES,
    'one/m.csv': 'video,label\nv.mp4,zebra\nv.mp4,ant\n',
    'two/v.mp4': BYTES,
    'two/m.jsonl': '{"video": "v.mp4", "label": "bee", "caption": "old"}',
  });
  const args =
    'clips --manifest one/m.csv --manifest two/m.jsonl --classes c.txt --count 1 --workers 1 -o out/c-%d.tar'.split(
      ' ',
    );
  const written = async () =>
    [...(await samplesIn(join(cwd, 'out'))).values()].map(({ json, cls, txt }) => [
      json.source.slice(cwd.length),
      cls,
      txt,
    ]);
  await succeed(args, { cwd });
  assert.deepEqual(await written(), [
    ['/one/v.mp4', '2', ''],
    ['/one/v.mp4', '0', ''],
    ['/two/v.mp4', '1', 'old'],
  ]);
  const job = join(cwd, 'out/c-%d.tar');
  writeFileSync(join(cwd, 'two/m.jsonl'), '{"video": "v.mp4", "label": "bee", "caption": "newer"}');
  assert.equal((await status({ job })).ok, false);
  assert.ok((await retry({ job, workers: 1 })).ok);
  assert.equal((await written())[2][2], 'newer');
});

test('a column role given twice, and a placeholder that nothing fills, are refused', async () => {
  const args = 'clips --manifest m.csv --column caption=a --column caption=b -o c.tar'.split(' ');
  assert.match((await expectExit(2, args, { cwd: newFolder() })).stderr, /--column gives caption two values/);
  await assert.rejects(
    run({ inputs: [CLIP], output: join(newFolder(), '{split}/%06d.tar') }),
    /\{split\} .* needs --manifest/,
  );
  await assert.rejects(run({ manifest: 'm.csv', columns: { text: 'a' } }), /role must be video or start/);
});

test('a range past the end fails, and with skip costs only itself', async () => {
  const manifest = join(
    folderOf({ 'm.csv': `video,start,end\n${CLIP},1,2.4\n${CLIP},1,3\n${CLIP},2,\n${CLIP}.gone,,\n` }),
    'm.csv',
  );
  assert.match((await run({ manifest })).cause, /row 3\): the clip ends at 3 s, past the video's end at 2 s/);
  const { samples, report } = await run({ manifest, onError: 'skip' });
  assert.deepEqual(
    [...samples.values()].map(({ json }) => json.end),
    [2],
  );
  assert.deepEqual(report.skipped.map(({ source }) => source.split('/').at(-1)).sort(), [
    'clip.mp4 (row 3)',
    'clip.mp4 (row 4)',
    'clip.mp4.gone',
  ]);
});

const CAPTIONED = {
  'a.b.cls': '7\n',
  'a.b.json': '\uFEFF{"id": 12345678901234567890, "score": 1.0, "gap": NaN}',
  'a.b.mp4': BYTES,
  'a.b.srt': '',
  'a.b.txt': 'ein Käfer',
  'c.mp4': BYTES,
  'c.txt': 'second',
};

test('sidecars come from folders, archives and streams', async () => {
  const tar = await tarOf(Object.entries(CAPTIONED));
  for (const input of [folderOf(CAPTIONED), join(folderOf({ 'v.tar': tar }), 'v.tar'), Readable.from([tar])]) {
    const { samples, notices, report } = await run({ inputs: [input], count: 2 });
    assert.deepEqual(
      fieldOfAll(samples, ({ txt, cls, json }) => [txt, cls, json.meta?.score]),
      {
        'a%2Eb': ['ein Käfer', '7', 1],
        c: ['second', undefined, undefined],
      },
    );
    assert.ok(
      readFileSync(report.output, 'utf8').includes('"meta":{"id": 12345678901234567890, "score": 1.0, "gap": null}'),
    );
    assert.match(notices, /leaving out 1 file .*a\.b\.srt/);
  }
});

test('a sidecar that cannot be used fails by name', async () => {
  for (const [name, content, cause] of [
    ['a.json', '{"cut": ', /\.json file: it is not JSON/],
    ['a.cls', 'cat', /\.cls file: it is no whole number/],
    ['a.txt', Buffer.from([0xe4]), /\.txt file: it is not UTF-8/],
  ])
    assert.match((await run({ inputs: [folderOf({ 'a.mp4': BYTES, [name]: content })] })).cause, cause);
  const apart = await tarOf([
    ['a.mp4', BYTES],
    ['b.mp4', BYTES],
    ['a.txt', 'late'],
  ]);
  assert.match((await run({ inputs: [Readable.from([apart])] })).cause, /a\.txt lies apart from its video/);
});

test('sidecars that are easy to lose', async () => {
  const files = {
    'a.mp4': BYTES,
    'a.mp4.txt': 'one',
    'a.info.json': '{"d": 1}',
    'b.mp4': BYTES,
    'b.json': '{"d": 1.5}',
  };
  const { samples, notices } = await run({ inputs: [folderOf(files)], count: 1 });
  assert.deepEqual([samples.get('a').txt, samples.get('a').json.meta], ['one', { d: 1 }]);
  assert.match(notices, /b\.mp4 has other fields or types/);
  const pair = await tarOf([
    ['k.left.mp4', BYTES],
    ['k.right.mp4', BYTES],
    ['k.txt', 'both'],
  ]);
  assert.match((await run({ inputs: [Readable.from([pair])], count: 1 })).notices, /leaving out 1 file .*k\.txt/);
});

test('an archive gives the same samples and failures in place and as a stream', async () => {
  const link = (name, linkname) => [name, '', { type: 'symlink', linkname }];
  const tar = await tarOf([
    ['v/a.json', '{"from": "own"}'],
    ['v/a.mp4', BYTES],
    ['v/a.info.json', '{"from": "info"}'],
    ['v/k.mp4', BYTES],
    ['v/k.txt', 'shared'],
    ['v/k.left.mp4', BYTES],
    ['v/lost.mp4', BYTES],
    link('v/lost.txt', '../../captions/lost.txt'),
    link('inside', 'v'),
    link('twice', 'inside'),
    link('outside', '../videos'),
    link('README', 'gone.md'),
  ]);
  for (const input of [join(folderOf({ 'v.tar': tar }), 'v.tar'), Readable.from([tar])]) {
    const { samples, report, notices } = await run({ inputs: [input], count: 1, onError: 'skip' });
    assert.deepEqual(
      fieldOfAll(samples, ({ txt, json }) => json.meta?.from ?? txt),
      { a: 'own', k: 'shared', 'k%2Eleft': '' },
    );
    assert.deepEqual(report.skipped.map(({ source }) => source.split('#')[1]).sort(), ['outside', 'v/lost.mp4']);
    assert.ok(report.skipped.every(({ cause }) => /it is a link to .*--dereference/.test(cause)));
    assert.match(notices, /#twice is a link to a folder in the archive[^]*leaving out 1 file .*a\.info\.json/);
  }
});

test('frames carries sidecars, or says that it does not', async () => {
  const inputs = [folderOf(CAPTIONED)];
  const plain = await run({ inputs, count: 1 }, frames);
  assert.match(plain.notices, /leaving out 5 files .*shardmill clips/);
  assert.deepEqual(Object.keys(plain.samples.get('c/00000')), ['jpg', 'json']);
  const { samples } = await run({ inputs, count: 2, carry: true }, frames);
  assert.deepEqual(
    [...samples.values()].map(({ txt, cls }) => txt + cls),
    ['ein Käfer7', 'ein Käfer7', 'secondundefined', 'secondundefined'],
  );
  await assert.rejects(frames({ inputs, carry: true, output: newFolder() }), /must be an archive/);
});

test('class folders are numbered in order, empty ones too', async () => {
  const folder = folderOf({ 'Zoo/0.mp4': BYTES, 'ant/.keep': '', 'bee/0.mp4': BYTES });
  const { samples, report } = await run({
    inputs: [folder],
    labelFromFolder: true,
    classes: join(newFolder(), 'c.txt'),
    count: 1,
  });
  assert.deepEqual(
    fieldOfAll(samples, ({ cls, json }) => cls + json.class),
    { 'Zoo/0': '0Zoo', 'bee/0': '2bee' },
  );
  assert.deepEqual(report.classes, ['Zoo', 'ant', 'bee']);
  copyFileSync(CLIP, join(folder, 'stray.mp4'));
  await assert.rejects(run({ inputs: [folder], labelFromFolder: true }), /stray.mp4 lies beside class folders/);
});

test('crops and borders are centred', async () => {
  await checkCrops(() => [[DECODERS[0], 'jpg']]);
  const { cause } = await run({ inputs: [CLIP], crop: { width: 100, height: 100 } });
  assert.match(cause, /160x64 it is smaller than --crop/);
});

longTest('shards resume, follow their inputs, and do not depend on the tasks', async () => {
  const cwd = folderOf({ 'v/a.mp4': BYTES, 'v/b.mp4': BYTES, 'v/c.mp4': BYTES, 'v/b.txt': 'old' });
  const rows = (caption) => `video,caption\nv/c.mp4,x\nv/a.mp4,x\nv/b.mp4,${caption}\nv/a.mp4,y\n`;
  const visible = (name) => Object.entries(hashTree(join(cwd, name))).filter(([file]) => /^(c-|sizes)/.test(file));
  writeFileSync(join(cwd, 'm.csv'), rows('old'));
  for (const [name, source, edit] of [
    ['listed', { manifest: join(cwd, 'm.csv') }, () => writeFileSync(join(cwd, 'm.csv'), rows('newer'))],
    ['found', { inputs: [join(cwd, 'v')] }, () => writeFileSync(join(cwd, 'v/b.txt'), 'newer')],
  ]) {
    const options = {
      ...source,
      count: 2,
      videosPerShard: 1,
      index: true,
      workers: 1,
      output: join(cwd, name, 'c-%d.tar'),
    };
    const first = await clips(options);
    assert.deepEqual(first.items, { total: 3, done: 3, alreadyDone: 0, failed: 0 });
    for (const task of ['1/2', '0/2'])
      assert.ok((await clips({ ...options, task, output: join(cwd, `${name}2/c-%d.tar`) })).ok);
    assert.deepEqual(visible(`${name}2`), visible(name));
    assert.equal(visible(name).length, 4);
    edit();
    assert.equal((await status({ job: options.output })).ok, false);
    assert.ok((await retry({ job: options.output })).ok);
    assert.ok([...(await samplesIn(join(cwd, name))).values()].some(({ txt }) => txt === 'newer'));
    writeFileSync(join(cwd, 'v/c.mp4'), BYTES);
    rmSync(join(cwd, name, 'sizes.json'));
    const again = await clips(options);
    assert.deepEqual([again.items.alreadyDone, again.clips], [2, first.clips]);
    assert.ok(list(join(cwd, name)).includes('sizes.json'));
  }
});

test('a table or a zip that is given as a video is told what it is', async () => {
  const cwd = folderOf({ 'm.csv': 'video\na.mp4\n', 'v.zip': 'PK\x03\x04rest' });
  const { stderr } = await expectExit(1, ['frames', 'm.csv', 'v.zip', '-o', 'out', '--workers', 1], { cwd });
  assert.match(stderr, /m\.csv: it is a table.*clips --manifest/);
  assert.match(stderr, /v\.zip: it is a zip file/);
});

test('preview shows a clip as a strip, and a frame of a video in a sample', async () => {
  const { report } = await run({ inputs: [folderOf({ 'c.mp4': BYTES, 'c.txt': 'a caption' })] });
  const [strip] = (await preview({ inputs: [report.output] })).rows;
  assert.equal(strip.heading, 'c: a caption');
  assert.deepEqual(await Promise.all(strip.cells.map(({ image }) => numberShown(image))), [0, 12, 24, 35, 47, 59]);
  const [{ cells }] = (await preview({ inputs: [Readable.from([await tarOf([['c.mp4', BYTES]])])] })).rows;
  assert.deepEqual([await numberShown(cells[0].image), (await sharp(cells[0].image).metadata()).width], [30, 256]);
});

test('a file list numbers its classes as the whole folder does, and other files are counted', async () => {
  const cwd = newFolder();
  for (const name of ['ants', 'bees']) makeClip(join(cwd, `all/${name}/${name}1.mp4`), '', { frames: 2 });
  writeFileSync(join(cwd, 'all/bees/bees1_manual.json'), '{}');
  writeFileSync(join(cwd, 'list'), 'all/bees/bees1.mp4\n');
  await succeed('clips -T list --label-from-folder --classes c.txt --count 1 --workers 1 -o a.tar'.split(' '), { cwd });
  assert.equal(execFileSync('tar', ['-xOf', 'a.tar', 'bees1.cls'], { cwd, encoding: 'utf8' }), '1');
  const { notices } = await run({ inputs: [join(cwd, 'all')] }, frames);
  assert.match(notices, /leaving out 1 other file, such as \S+bees1_manual.json/);
});
