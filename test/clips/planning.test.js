// The short cuts of planning a large manifest, each against the plain way.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { identifyFrom } from '../../dist/src/extract/manifest/keys.js';
import { readManifest } from '../../dist/src/extract/manifest/read.js';
import { RepeatedKeys } from '../../dist/src/extract/manifest/repeated-keys.js';
import { locatorFrom } from '../../dist/src/extract/manifest/video-paths.js';
import { TempFolder } from '../../dist/src/io/fs/temp-folder.js';
import { RecordSorter } from '../../dist/src/io/sort/sorter.js';
import { newFolder, SEEDED, sha256 } from '../helpers/run.js';

const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength, size: 'max' });

test('records come in the order of their bytes, from memory and from runs', async () => {
  const temp = new TempFolder(newFolder());
  const keys = fc.uniqueArray(textOf(['\0', '\0', '\0\0\0\0', 'a', 'aaaaa', '\xff'], 7), {
    maxLength: 200,
    size: 'max',
  });
  const property = fc.asyncProperty(keys, fc.constantFrom(12_000, 1 << 20), async (all, memory) => {
    const sorter = new RecordSorter(memory, temp.newFile);
    for (const key of all) await sorter.addText(key, `é${key}`);
    const sorted = Array.from(await sorter.sorted(), (record) => [record.key, record.text()]);
    assert.deepEqual(
      sorted,
      all.toSorted().map((key) => [key, `é${key}`]),
    );
  });
  await fc.assert(property, { ...SEEDED, numRuns: 30 });
});

test('paths are resolved and made relative as node:path does it', () => {
  const paths = textOf(['a', 'b.c', '.', '..', '/', '/'], 7).filter(Boolean);
  const property = fc.property(paths, fc.constantFrom('/', '/a', '/a/b.c'), (given, root) => {
    const name = locatorFrom(root)(given);
    assert.equal(name, resolve(root, given));
    assert.equal(identifyFrom(root, undefined)({ id: 'a', name }), relative(root, name));
  });
  fc.assert(property, { ...SEEDED, numRuns: 300 });
});

test('each repeated key is found across blocks and manifests, and no other', async () => {
  const keys = new RepeatedKeys(new TempFolder(newFolder()));
  for (const [block, manifest] of ['a.csv', 'a.csv', 'b.csv'].entries()) {
    for (let place = 5000 * block; place < 5000 * (block + 1); place++)
      keys.add(`k${place % 14_998}`, place, place + 2);
    await keys.endBlock(manifest);
  }
  const found = [...(await keys.find())].map(([repeat, first]) => [
    repeat.key,
    repeat.row,
    repeat.manifest,
    first.row,
    first.manifest,
  ]);
  assert.deepEqual(found, [
    ['k0', 15_000, 'b.csv', 2, 'a.csv'],
    ['k1', 15_001, 'b.csv', 3, 'a.csv'],
  ]);
});

test("a listing's lines are what JSON.stringify writes, whatever the cells hold", async () => {
  const folder = newFolder();
  const odd = fc.sample(textOf(['a', '"', '\\', '\t', '\n', 'é', '😀', '\ud800', '\u2028'], 5), {
    ...SEEDED,
    numRuns: 60,
  });
  const crop = { crop_x: 0, crop_y: 2, crop_width: 4, crop_height: 6 };
  const rows = odd.map((text, i) => ({
    video: `/${text}.mp4`,
    key: `k${i}`,
    start: i / 8,
    end: 1e21,
    start_frame: 1,
    end_frame: 2,
    caption: `c${text}`,
    label: i,
    note: text,
    ...crop,
  }));
  const manifest = join(folder, 'm.jsonl');
  writeFileSync(manifest, rows.map((row) => `${JSON.stringify(row)}\n`).join(''));
  const { videos } = await readManifest(
    { manifest, cwd: folder, clampEnd: true, trimBars: true },
    new TempFolder(folder),
    {},
  );
  const listed = [];
  for await (const lines of videos.blocks)
    for (const { text } of lines) {
      const video = JSON.parse(text);
      assert.equal(text, JSON.stringify(video));
      for (const clip of video.clips) listed[clip.row - 1] = [video.id, video.name, video.identity, clip];
    }
  const expected = rows.map(({ video, key, start, end, caption, label, note }, i) => [
    video,
    video,
    video,
    {
      key,
      row: i + 1,
      start,
      end,
      startFrame: 1,
      endFrame: 2,
      clampsEnd: true,
      crop: { x: 0, y: 2, width: 4, height: 6 },
      caption,
      label: String(label),
      meta: JSON.stringify({ note, ...crop }),
    },
  ]);
  assert.deepEqual(listed, expected);
});

test('a default key is the same whether its video has one clip, several, twins or keyed ones', async () => {
  const folder = newFolder();
  const rows = [
    { video: 'a "1".mp4', start: 1.5, end: 3 },
    { video: 'b.mp4', start: 0, end: 2 },
    { video: 'b.mp4', start_frame: 4, end_frame: 9 },
    { video: 'c.mp4', start: 0, end: 2 },
    { video: 'c.mp4', start: 0, end: 2 },
    { video: 'c.mp4', start: 2, end: 4 },
    { video: 'd.mp4', start: 0, end: 2, key: 'own' },
    { video: 'd.mp4', start: 2, end: 4 },
  ];
  const manifest = join(folder, 'm.jsonl');
  writeFileSync(manifest, rows.map((row) => `${JSON.stringify(row)}\n`).join(''));
  const { videos } = await readManifest({ manifest, cwd: folder }, new TempFolder(folder), {});
  const keys = [];
  for await (const { clips } of videos) keys.push(...clips.map(({ key, hasDefaultKey }) => [key, hasDefaultKey]));
  const keyOf = (start, video, range, content = '', count = 0) => [
    `${start}_${sha256(JSON.stringify([`${basename(folder)}/${video}`, range, content, count])).slice(0, 20)}`,
    true,
  ];
  assert.deepEqual(keys, [
    keyOf('a_1__1500-3000', 'a "1".mp4', '1.5-3'),
    keyOf('b_0-2000', 'b.mp4', '0-2'),
    keyOf('b_f4-f9', 'b.mp4', '0- #4-9'),
    keyOf('c_0-2000', 'c.mp4', '0-2', '[null,null,null]', 0),
    keyOf('c_0-2000', 'c.mp4', '0-2', '[null,null,null]', 1),
    keyOf('c_2000-4000', 'c.mp4', '2-4'),
    ['own', undefined],
    keyOf('d_2000-4000', 'd.mp4', '2-4'),
  ]);
});

test('classes are numbered whatever their names and the captions hold', async () => {
  const folder = newFolder();
  const caption = ',"label":"b"';
  const rows = ['a\\', 'b "é"', ''].map((label, i) => ({ video: `${i}.mp4`, caption, label, note: caption }));
  const manifest = join(folder, 'm.jsonl');
  writeFileSync(manifest, rows.map((row) => `${JSON.stringify(row)}\n`).join(''));
  const { videos } = await readManifest({ manifest, cwd: folder }, new TempFolder(folder), {});
  const found = [];
  for await (const { clips } of videos) found.push(...clips.map((one) => [one.caption, one.label, one.className]));
  assert.deepEqual(found, [
    [caption, '0', 'a\\'],
    [caption, '1', 'b "é"'],
    [caption, undefined, ''],
  ]);
});
