import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { addClasses } from '../../dist/src/extract/captions/class-file.js';
import { clips, retry } from '../../dist/src/index.js';
import { list, newFolder } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { BYTES, folderOf } from './fixtures.js';

const QUICK = { count: 1, workers: 1, fsync: false };
const labelsIn = async (path) => [...(await samplesIn(path)).values()].map(({ cls, json }) => `${json.class} ${cls}`);

test('a class file numbers all splits alike, and a job follows it or goes on without it', async () => {
  const root = folderOf({
    'a.mp4': BYTES,
    'b.mp4': BYTES,
    'train.csv': 'video,label\na.mp4,dog\nb.mp4,cat\n',
    'val.csv': 'video,label\na.mp4,dog\nb.mp4,ant\n',
  });
  const classes = join(root, 'classes.txt');
  const run = (split, more) =>
    clips({ ...QUICK, manifest: join(root, `${split}.csv`), output: join(root, split, '%d.tar'), ...more });
  await assert.rejects(run('train'), /--classes FILE/);
  assert.deepEqual((await run('train', { classes, dryRun: true })).classes, ['cat', 'dog']);
  assert.equal(existsSync(classes), false);
  await run('train', { classes });
  await run('val', { classes });
  assert.equal(readFileSync(classes, 'utf8'), 'cat\ndog\nant\n');
  assert.deepEqual(await labelsIn(join(root, 'val/0.tar')), ['dog 1', 'ant 2']);

  writeFileSync(classes, 'ant\r\ncat\r\ndog');
  assert.ok((await retry({ job: join(root, 'val/%d.tar') })).ok);
  assert.deepEqual(await labelsIn(join(root, 'val/0.tar')), ['dog 2', 'ant 0']);
  rmSync(classes);
  const again = await run('val');
  assert.deepEqual([again.classes, again.items.alreadyDone], [['ant', 'cat', 'dog'], 1]);
  writeFileSync(join(root, 'val.csv'), 'video,label\na.mp4,bee\n');
  await assert.rejects(run('val'), /no number for the class "bee"/);
});

test('what would number classes wrongly is refused', async () => {
  for (const [labels, listed, problem] of [
    [['3', 'dog'], 'dog\n', /mix numbers/],
    [['cat', 'dog'], 'cat\n\ndog\n', /line 2 is empty/],
    [['cat', 'dog'], 'cat\ncat\n', /"cat" twice/],
    [['cat', 'dog'], '1 cat\n2 dog\n', /beside "cat"/],
    [['cat', 'dog'], 'id,name\n0,cat\n1,dog\n', /beside "cat"/],
    [['cat', 'dog'], '{"cat": 0, "dog": 1}', /beside "cat"/],
    [['take', 'put'], 'id,key,category\n0,take,retrieve\n1,put,leave\n', /beside "put"/],
    [['air drumming'], 'abseiling\nair_drumming\n', /looks like "air_drumming"/],
    [['1', '3'], '1\n2\ndog\n', /add 3 to/],
  ]) {
    const root = folderOf({ 'm.csv': `video,label\na.mp4,${labels[0]}\nb.mp4,${labels[1]}\n`, 'c.txt': listed });
    const files = { manifest: join(root, 'm.csv'), classes: join(root, 'c.txt'), output: join(root, 'o.tar') };
    await assert.rejects(clips(files), problem);
    assert.equal(readFileSync(files.classes, 'utf8'), listed);
  }
});

test('runs that add classes at once each get numbers that last', async () => {
  const root = newFolder();
  const path = join(root, 'classes.txt');
  const lists = await Promise.all([1, 2, 3, 4].map((run) => addClasses(path, new Set(['all', `own ${run}`]))));
  const final = readFileSync(path, 'utf8').trimEnd().split('\n');
  assert.deepEqual(final.toSorted(), ['all', 'own 1', 'own 2', 'own 3', 'own 4']);
  for (const names of lists) assert.deepEqual(names, final.slice(0, names.length));
  assert.deepEqual(list(root), ['classes.txt']);
});
