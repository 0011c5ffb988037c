import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { clips, retry, status } from '../../dist/src/index.js';
import { ffmpeg } from '../helpers/clips.js';
import { list } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { done, rowsIn } from '../tables/project.js';
import { addTo, edit, footage } from './edited.js';
import { concat, render, scene } from './footage.js';

const QUICK = { shots: true, where: '!duplicate_of', format: 'mp4', workers: 1, fsync: false };
const run = (root, more) => clips({ ...QUICK, inputs: [join(root, 'raw')], output: join(root, 'data'), ...more });
const rowsOf = (root) => rowsIn(join(root, 'data/metadata.jsonl'));
const namesOf = (root) =>
  rowsOf(root)
    .map((row) => `${row.source.slice(root.length + 5)} ${row.start_frame}-${row.end_frame}`)
    .sort();

test('a folder of shots follows its videos and --where, and keeps captions and gone clips', async () => {
  const root = footage({ 'b/x.mp4': edit(1, 2), 'b/x.txt': 'first', 'c/x.mp4': edit(2, 3) });
  const job = join(root, 'data');
  await done(run(root, { task: '0/2' }));
  const first = await done(run(root, { task: '1/2' }));
  assert.deepEqual([first.clips, first.items.total], [3, 2]);
  assert.deepEqual(namesOf(root), ['b/x.mp4 0-30', 'b/x.mp4 30-60', 'c/x.mp4 30-60']);
  assert.deepEqual(
    rowsOf(root)
      .map(({ caption }) => caption)
      .sort(),
    ['', 'first', 'first'],
  );
  const { id } = rowsOf(root).find(({ caption }) => caption === '');
  fs.writeFileSync(join(job, `${id}.txt`), 'my own');

  fs.rmSync(join(root, 'raw/b'), { recursive: true });
  addTo(root, { 'a.mp4': edit(1, 3, 4), 'broken.mp4': 'no video' });
  const failed = await retry({ job });
  assert.deepEqual(
    [failed.failures.map(({ source }) => source), (await status({ job })).ok],
    [[join(root, 'raw/broken.mp4')], false],
  );
  const skipping = await done(run(root, { onError: 'skip' }));
  assert.deepEqual([skipping.skipped.length, skipping.kept.length, skipping.sourceFrames], [1, 2, 0]);
  assert.deepEqual(namesOf(root), ['a.mp4 60-90', 'b/x.mp4 0-30', 'b/x.mp4 30-60', 'c/x.mp4 30-60']);

  fs.rmSync(join(root, 'raw/broken.mp4'));
  const narrower = await done(run(root, { where: '!duplicate_of && start_frame < 60' }));
  assert.deepEqual([narrower.sourceFrames, narrower.shots.videosWithoutClips], [0, 1]);
  assert.deepEqual(namesOf(root), ['b/x.mp4 0-30', 'b/x.mp4 30-60', 'c/x.mp4 30-60']);
  assert.deepEqual([list(job).length, rowsOf(root).find((row) => row.id === id).caption], [7, 'my own']);
  assert.equal((await status({ job })).ok, true);
  addTo(root, { 'a.txt': 'old' });
  await done(run(root));
  addTo(root, { 'a.txt': 'a new one' });
  assert.equal((await status({ job })).ok, false);
  assert.equal((await done(run(root))).sourceFrames, 0);
  assert.equal(rowsOf(root)[0].caption, 'a new one');
});

test('bars are trimmed, and a copy that is too small keeps no larger one out', async () => {
  const moving = (size) => concat([scene(5, 30, { x: '90*t', size })]);
  const barred = render(`${moving('256:144')},pad=256:192:0:24`);
  const root = footage({ 'a.mp4': fs.readFileSync(render(moving('128:72'))), 'b.mp4': fs.readFileSync(barred) });
  const report = await done(
    run(root, {
      trimBars: true,
      buckets: [
        { width: 256, height: 144 },
        { width: 256, height: 192 },
      ],
    }),
  );
  const [{ file_name: name, width, height }] = rowsOf(root);
  assert.deepEqual([namesOf(root), report.shots.duplicates, width, height], [['b.mp4 0-30'], 1, 256, 144]);
  const top = ffmpeg(['-i', [join(root, 'data', name)], '-frames:v 1 -vf crop=iw:2:0:0,format=gray -f rawvideo -']);
  assert.ok(Math.min(...top) > 20, 'a bar is left');
});

test('shards that gain a clip, with its sound, are those of a first run', async () => {
  const graph = concat([1, 3, 4].map((seed) => scene(seed, 30, { x: '90*t', size: '128:72' })));
  const root = footage({ 'a.mp4': fs.readFileSync(render(`${graph};anoisesrc=d=3:seed=1`)) });
  for (const product of [{ audio: 'wav' }, { format: 'jpg', count: 2, audio: 'flac' }]) {
    const cut = (name, where) => done(run(root, { output: join(root, name, '%d.tar'), where, ...product }));
    await cut('grown', 'start_frame == 30');
    const [grown, first] = [await cut('grown', 'true'), await cut('first', 'true')];
    assert.ok(grown.decodedFrames < first.decodedFrames);
    assert.deepEqual(...['grown', 'first'].map((name) => fs.readFileSync(join(root, name, '0.tar'))));
    for (const name of ['grown', 'first']) fs.rmSync(join(root, name), { recursive: true });
  }
});

test("a manifest's clip whose crop has changed is cut again", async () => {
  const root = footage({ 'a.mp4': edit(4) });
  const cut = async (height) => {
    addTo(root, { 'm.csv': `video,key,crop_x,crop_y,crop_width,crop_height\na.mp4,k,0,8,128,${height}` });
    const options = { manifest: join(root, 'raw/m.csv'), format: 'mp4', trimBars: true, workers: 1, fsync: false };
    for (const name of ['data', 'out/%d.tar']) await done(clips({ ...options, output: join(root, name) }));
    return [rowsOf(root)[0].height, (await samplesIn(join(root, 'out'))).get('k').json.height];
  };
  assert.deepEqual([await cut(56), await cut(48)].flat(), [56, 56, 48, 48]);
});

test("a gone video's clips do not excuse a --where that leaves no shot", async () => {
  const root = footage({ 'a.mp4': edit(1, 2), 'b.mp4': edit(2, 3) });
  await done(run(root));
  const before = list(join(root, 'data'));
  fs.rmSync(join(root, 'raw/a.mp4'));
  assert.match((await run(root, { where: 'motion > 1e9' })).failures[0].cause, /no shot is left/);
  assert.deepEqual(list(join(root, 'data')), before);
  fs.renameSync(join(root, 'raw/b.mp4'), join(root, 'raw/c.mp4'));
  assert.equal((await done(run(root))).kept.length, 3);
});

test('a copy that is too slow or too short keeps no usable one out', async () => {
  const moving = concat([scene(5, 60, { x: '90*t', size: '128:72' })]);
  for (const spoil of ['fps=15', 'trim=end_frame=57']) {
    const [spoilt, whole] = [`${moving},${spoil}`, moving].map((graph) => fs.readFileSync(render(graph)));
    const root = footage({ 'a.mp4': spoilt, 'b.mp4': whole });
    const report = await done(run(root, { fps: 20, frameCounts: [39] }));
    assert.deepEqual([namesOf(root), report.shots.duplicates], [['b.mp4 0-58'], 1], spoil);
  }
});

test('a video that was copied to another class and deleted does not keep its label', async () => {
  for (const name of ['data', 'out/%d.tar']) {
    const root = footage({ 'cat/a.mp4': edit(1), 'dog/b.mp4': edit(2, 3), 'dog/c.mp4': edit(4) });
    const cut = (more) =>
      run(root, { labelFromFolder: true, classes: join(root, 'classes.txt'), output: join(root, name), ...more });
    await done(cut());
    fs.rmSync(join(root, 'raw/dog/b.mp4'));
    addTo(root, { 'cat/part.mp4': edit(2, 1), 'dog/renamed.mp4': edit(2, 3) });
    await done(cut());
    addTo(root, { 'cat/moved.mp4': edit(2, 3) });
    await assert.rejects(cut(), /moved\.mp4 has the same shots in another class:\n {2}dog\/b\.mp4/);
    await done(cut({ overwrite: true }));
  }
});

test("a renamed video's clips get the user's captions back after --overwrite", async () => {
  const root = footage({ 'a.mp4': edit(1, 2) });
  await done(run(root));
  fs.writeFileSync(join(root, 'data', `${rowsOf(root)[1].id}.txt`), 'my own');
  fs.renameSync(join(root, 'raw/a.mp4'), join(root, 'raw/b.mp4'));
  const { warnings } = await done(run(root, { overwrite: true }));
  assert.deepEqual(namesOf(root), ['b.mp4 0-30', 'b.mp4 30-60']);
  assert.deepEqual([rowsOf(root).map(({ caption }) => caption), warnings], [['', 'my own'], []]);
});
