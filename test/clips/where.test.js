import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { readManifest } from '../../dist/src/extract/manifest/read.js';
import { clips } from '../../dist/src/index.js';
import { TempFolder } from '../../dist/src/io/fs/temp-folder.js';
import { needsPython, newFolder, python } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { assertRefused, done } from '../tables/project.js';
import { BYTES, folderOf } from './fixtures.js';

async function listed(manifest, options) {
  const temp = new TempFolder(newFolder());
  const { videos, filteredRows } = await readManifest({ manifest, cwd: '/', ...options }, temp, {});
  const all = [];
  for await (const video of videos) all.push(...video.clips);
  return { all, keys: all.map(({ key }) => key).join(''), filteredRows };
}

function manifestOf(name, text) {
  const path = join(newFolder(), name);
  writeFileSync(path, text);
  return path;
}

test('--where keeps the same rows of a CSV, JSON Lines and parquet', needsPython, async () => {
  const folder = newFolder();
  python(
    `import csv, json, sys, pyarrow as pa, pyarrow.parquet as pq
columns = dict(video=['v.mp4'] * 4, key=list('abcd'), motion=[0.7, 10.0, 0.0, 2e-05], score=[1, 0, 1, None],
  duplicate_of=[None, 'a', None, None], interlaced=[False, True, False, True], title=['1984', 'a cat', '', 'cat'], code=['007', '7', '08', '8'])
rows = [dict(zip(columns, row)) for row in zip(*columns.values())]
pq.write_table(pa.table(columns), sys.argv[1] + '/m.parquet')
open(sys.argv[1] + '/m.jsonl', 'w').write(''.join(json.dumps({k: v for k, v in row.items() if v is not None}) + '\\n' for row in rows))
with open(sys.argv[1] + '/m.csv', 'w') as file:
  writer = csv.DictWriter(file, columns); writer.writeheader(); writer.writerows(rows)
print(1)`,
    folder,
  );
  const expected = {
    'motion > 0.5 && !duplicate_of': 'a',
    'score == 1': 'ac',
    'score === 0': 'b',
    '!interlaced': 'ac',
    'duplicate_of === null': 'acd',
    'motion + score > 1.5': 'ab',
    "title.includes('cat')": 'bd',
    "title != ''": 'abd',
    "code == '7'": 'b',
  };
  for (const name of ['m.csv', 'm.jsonl', 'm.parquet']) {
    const manifest = join(folder, name);
    for (const [where, keys] of Object.entries(expected)) {
      const found = await listed(manifest, { where }).catch((error) => assert.fail(`${where} in ${name}: ${error}`));
      assert.deepEqual([found.keys, found.filteredRows], [keys, 4 - keys.length], `${where} in ${name}`);
    }
    for (const where of ['speed > 1', 'speed.length'])
      await assertRefused(listed(manifest, { where }), /speed, which is no column/);
    await assert.rejects(listed(manifest, { where: 'score > 1' }), {
      name: 'Error',
      message: /--where dropped 4 rows/,
    });
  }
});

test('a column of a CSV is text in all rows, however late its first word comes', async () => {
  const filler = `${'v'.repeat(2000)}.mp4,0\n`.repeat(2000);
  const manifest = manifestOf('m.csv', `video,take\nv.mp4,1.0\n${filler}v.mp4,two\n`);
  const { all } = await listed(manifest, { where: "take == '1.00' || take == 'two'" });
  assert.deepEqual(
    all.map(({ meta }) => meta),
    ['{"take":"two"}'],
  );
});

test('a changed --where cuts only the new rows, and drops those that fail it', async () => {
  const root = folderOf({
    'a.mp4': BYTES,
    'b.mp4': BYTES,
    'c.mp4': BYTES,
    'm.csv': 'video,n\na.mp4,1\nb.mp4,2\nc.mp4,3\n,4',
  });
  const run = async (where) => {
    const output = join(root, 'out/%d.tar');
    const report = await done(clips({ manifest: join(root, 'm.csv'), output, where, count: 1, workers: 1 }));
    const [first] = (await samplesIn(join(root, 'out/0.tar'))).values();
    return [report.filteredRows, report.sourceFrames, report.clips, first.json.video];
  };
  assert.deepEqual(await run('n < 3'), [2, 120, 2, 'a.mp4']);
  assert.deepEqual(await run('n == 2 || n == 3'), [2, 60, 2, 'b.mp4']);
});

test('--trim-bars takes a crop from its four columns', async () => {
  const read = (rows) =>
    listed(manifestOf('m.csv', `video,crop_x,crop_y,crop_width,crop_height\n${rows}`), { trimBars: true });
  const { all } = await read('a.mp4,0,8.0,160,48\nb.mp4,,,,');
  assert.deepEqual(
    all.map(({ crop }) => crop),
    [{ x: 0, y: 8, width: 160, height: 48 }, undefined],
  );
  await assertRefused(read('a.mp4,0,8,,48'), /its crop_width "" is no whole number/);
  await assertRefused(
    listed(manifestOf('m.csv', 'video\na.mp4'), { trimBars: true }),
    /--trim-bars needs the crop columns/,
  );
});
