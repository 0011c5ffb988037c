// What a manifest's rows mean.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { ExtensionFinder } from '../../dist/src/extract/manifest/extensions.js';
import { identifyFrom } from '../../dist/src/extract/manifest/keys.js';
import { refuseMissingColumns, RowReader } from '../../dist/src/extract/manifest/rows.js';
import { newFolder, SEEDED } from '../helpers/run.js';

function read(cells, options = {}, root = '/data') {
  const reader = new RowReader(options, root);
  const listed = reader.read({ number: 2, cells });
  refuseMissingColumns(reader, Object.keys(cells), 'm.csv');
  return listed;
}

const clipOf = (cells, options) => read({ video: 'a.mp4', ...cells }, options).clips[0];

function rangeIn(cells, columns) {
  const { start, end, startFrame, endFrame } = clipOf(cells, { columns });
  return `${startFrame === undefined ? start : `f${startFrame}`}-${endFrame === undefined ? (end ?? '') : `f${endFrame}`}`;
}

test('plain spellings of a range are taken', () => {
  for (const cells of [
    { Start_timestamp: '00:00:01.000', End_timestamp: '00:00:02.000' },
    {
      narration_timestamp: '1.1',
      start_timestamp: '0:01',
      stop_timestamp: '0:02',
      start_frame: '61',
      stop_frame: '120',
    },
    { video_start_sec: 1, video_end_sec: 2, video_start_frame: 30, video_end_frame: 60 },
    { 'Start (s)': '1', endTime: '2' },
    { start: '1', stop: '2' },
    { timestamps: [[1, 2]], duration: 9 },
  ])
    assert.equal(rangeIn(cells), '1-2', JSON.stringify(cells));
});

test('a column that looks like a range is refused, with flags that work', () => {
  for (const [cells, expected] of [
    [{ time_start: '1', time_end: '2' }, '1-2'],
    [{ video_start_sec: 1, video_end_sec: 2, clip_start_sec: 5, clip_end_sec: 6 }, '1-2'],
    [{ frame_start: '30', frame_end: '60' }, 'f30-f60'],
    [{ start_frame: '30', stop_frame: '60' }, 'f30-f60'],
    [{ relevant_windows: [[1, 2]] }, '1-2'],
    [{ segment: '[1, 2]' }, '1-2'],
    [{ ts: [1, 2] }, '1-2'],
    [{ start_seconds: '1' }, '1-'],
  ]) {
    let message;
    assert.throws(
      () => rangeIn(cells),
      (error) => Boolean((message = error.message)),
    );
    const flags = [...message.split('if not')[0].matchAll(/--column (\w+)=(\w+)/g)];
    assert.equal(rangeIn(cells, Object.fromEntries(flags.map(([, role, name]) => [role, name]))), expected);
    assert.equal(rangeIn(cells, { start: '' }), '0-');
  }
  assert.throws(() => rangeIn({ annotations: [{ segment: [1, 2], label: 'x' }] }), /"annotations" looks like ranges/);
  assert.throws(() => rangeIn({ annotations: { segment: [1, 2], label: 'x' } }), /"annotations" looks like ranges/);
  assert.throws(() => rangeIn({ start_frame: 1, num_frames: 2 }), /--column end= says/);
  assert.throws(() => rangeIn({ start: 1, duration: 2 }), /--column end= says/);
  assert.equal(rangeIn({ start: 1, duration: 2 }, { end: '' }), '1-');
  assert.equal(
    rangeIn({ size: [48, 64], duration: 3, start_date: '2020', friend: '1', timestamp: '1700000000' }),
    '0-',
  );
});

test('frames win over times, and never pass for seconds', () => {
  assert.equal(rangeIn({ start: 5, end: 6, Start_Frame: '2', end_frame: '5.0' }), 'f2-f5');
  assert.equal(rangeIn({ start: 5, end: 6, start_frame: 2, end_frame: 5 }, { start_frame: '' }), '5-6');
  assert.throws(() => rangeIn({ start_frame: 2, end_frame: 2 }), /is excluded/);
  assert.throws(() => rangeIn({ start_frame: 2.5, end_frame: 4 }), /no frame number/);
  assert.throws(() => rangeIn({ firstFrame: 2 }, { start: 'firstFrame' }), /--column start_frame=firstFrame/);
  assert.throws(() => rangeIn({ start_ms: 2 }, { start: 'start_ms' }), /milliseconds/);
});

test('a range that names the file is not cut again', () => {
  const cells = { ID: 'a', start_time: '1', end_time: '2', start_frame: '30', end_frame: '60' };
  const videoTemplate = '{id}_{start_time}_{end_time}.mp4';
  assert.throws(() => read(cells, { videoTemplate }), /--column start= says/);
  const { name, clips } = read({ ID: 'a', start_time: '1', end_time: '2' }, { videoTemplate });
  assert.deepEqual([name, clips[0].start, clips[0].end], ['/data/a_1_2.mp4', 0, undefined]);
});

test('columns named start and end that name the file are not cut again', () => {
  const cells = { id: 'a', start: '0.5', end: '7' };
  const videoTemplate = '{id}_{start:.1f}_{end:.1f}.mp4';
  const [{ start, end, meta }] = read(cells, { videoTemplate }).clips;
  assert.deepEqual([start, end, meta], [0, undefined, cells]);
  assert.equal(read(cells, { videoTemplate, columns: { start: 'start' } }).clips[0].end, 7);
  assert.throws(() => read(cells, { videoTemplate: '{id}_{start}.mp4' }), /--column start= says/);
});

test('times that a flag names win over frames that none does', () => {
  assert.equal(rangeIn({ a: 5, b: 6, start_frame: 2, end_frame: 5 }, { start: 'a', end: 'b' }), '5-6');
});

test('a list of captions is no caption, also as text', () => {
  for (const caption of [['a', 'b'], "['a', 'b']"])
    assert.throws(() => clipOf({ caption }), /--column caption= leaves/);
  for (const caption of ['[Music]', '[1]', '["a"] b']) assert.equal(clipOf({ caption }).caption, caption);
});

test('a label is a whole number or a name', () => {
  for (const label of [NaN, 'NaN', 'nan', '#N/A', 1.5, '1,5', '1e3', '3 4', [1], '[1, 2]', "['a']", {}])
    assert.throws(() => clipOf({ label }), /its label/, JSON.stringify(label));
  const labels = [5, '-1', '+1', ' dog ', 'None', '3d printing', ''].map((label) => clipOf({ label }).label);
  assert.deepEqual(labels, ['5', '-1', '1', 'dog', 'None', '3d printing', undefined]);
  assert.equal(clipOf({ video: 'dog/a.mp4', label: 1 }, { labelFromFolder: true }).label, 'dog');
  assert.equal(read({ 1: 'a.mp4', 2: '7' }, { header: false }).clips[0].label, '7');
  assert.throws(() => read({ 1: 'a.mp4', 2: '1', 3: '2' }, { header: false }), /numbers in column 2/);
  assert.throws(() => refuseMissingColumns(new RowReader({}, '/'), ['a.mp4', '3'], 'm.csv'), /add --no-header/);
});

test('templates format numbers as Python does', () => {
  const videoTemplate = '{x:.1f}_{x:.0f}_{X:07.2f}';
  assert.deepEqual(
    [0.25, '0.75', 2.5, 0.35, '1.125', 30].map((x) => read({ x }, { videoTemplate }).id),
    ['0.2_0_0000.25', '0.8_1_0000.75', '2.5_2_0002.50', '0.3_0_0000.35', '1.1_1_0001.12', '30.0_30_0030.00'],
  );
});

test('../ in a bucket leads to the folder above', () => {
  const nameOf = (video) => read({ video }, {}, 's3://lab/meta').name;
  assert.equal(nameOf('../videos/a.mp4'), 's3://lab/videos/a.mp4');
  assert.equal(nameOf('x//a..b.mp4'), 's3://lab/meta/x//a..b.mp4');
  assert.throws(() => nameOf('../../a.mp4'), /leads out of s3:\/\/lab/);
});

test('links in meta lose their secrets, and nothing else', () => {
  const kept = ['https://h/watch?v=1&st=2#t=3', 'https://h/terms?policy=a'];
  const { meta } = clipOf({
    a: 'https://u:p@h/a.jpg?w=1&X-Amz-Credential=c&X-Amz-Signature=s',
    b: { c: ['see https://h/b?sv=1&se=2&sig=s too'] },
    kept,
  });
  assert.deepEqual(meta, { a: 'https://h/a.jpg?w=1', b: { c: ['see https://h/b too'] }, kept });
});

test('a list is dealt out only if that fits its whole column', () => {
  const reader = new RowReader({}, '/data');
  const rows = [
    { video: 'a.mp4', ranges: '[[0, 1], [1, 2]]', size: [64, 48], score: [7, 8] },
    { video: 'a.mp4', ranges: '[[0, 2]]', size: [64, 48], score: [9] },
  ];
  const pass = () => rows.flatMap((cells) => reader.read({ number: 1, cells }).clips.map(({ meta }) => meta));
  pass();
  assert.equal(reader.mustStartOver('m', true), true);
  assert.deepEqual(
    pass(),
    [7, 8, 9].map((score) => ({ size: [64, 48], score })),
  );
  assert.equal(reader.mustStartOver('m', true), false);
});

test('an id finds the one video with its stem', async () => {
  const stem = fc.string({ unit: fc.constantFrom('a', 'b', '.', '-', 'é'), maxLength: 2 }).map((rest) => `v${rest}`);
  const files = fc.uniqueArray(fc.tuple(stem, fc.constantFrom('mp4', 'MKV', 'txt')), { selector: String });
  const top = newFolder();
  let count = 0;
  await fc.assert(
    fc.asyncProperty(files, stem, async (pairs, other) => {
      const folder = join(top, String(count++));
      mkdirSync(folder);
      for (const pair of pairs) writeFileSync(join(folder, pair.join('.')), '');
      const finder = new ExtensionFinder();
      await finder.listFoldersOf([`${folder}/v.*`]);
      for (const id of [other, ...pairs.map(([each]) => each)]) {
        const own = pairs.filter(([each, extension]) => each === id && extension !== 'txt');
        const find = () => finder.find(`${folder}/${id}.*`);
        if (own.length > 1) assert.throws(find, /remove all but one/);
        else assert.equal(find(), `${folder}/${id}.${own[0]?.[1] ?? '*'}`);
      }
    }),
    SEEDED,
  );
  const identify = identifyFrom('/data', undefined);
  assert.equal(identify({ id: 'a.*', name: '/data/a.mkv' }), identify({ id: 'a.*', name: '/data/a.*' }));
});
