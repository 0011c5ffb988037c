import assert from 'node:assert/strict';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { clips, retry, status } from '../../dist/src/index.js';
import { samplesIn } from '../helpers/samples.js';
import { BYTES, folderOf } from './fixtures.js';

const QUICK = { count: 1, workers: 1, fsync: false };

function project() {
  const root = folderOf({ 'a.mp4': BYTES, 'b.mp4': BYTES, 'c.mp4': BYTES });
  const manifest = join(root, 'm.csv');
  const write = (rows, path = manifest) =>
    writeFileSync(path, `video,split\n${rows.replaceAll(':', '.mp4,').replaceAll(' ', '\n')}\n`);
  const files = () => readdirSync(join(root, 'ds'), { recursive: true }).filter((name) => !name.startsWith('.'));
  async function shards() {
    const found = [];
    for (const name of files().filter((own) => own.endsWith('.tar')))
      found.push(
        `${name} ${[...(await samplesIn(join(root, 'ds', name))).values()].map(({ json }) => json.video[0]).join('')}`,
      );
    return found.sort();
  }
  return { root, manifest, write, files, shards };
}

test('each split has its own shards, which follow the rows', async () => {
  const { root, manifest, write, files, shards } = project();
  const output = join(root, 'ds/{split}/%d.tar');
  const run = (more) => clips({ ...QUICK, manifest, output, videosPerShard: 1, index: true, ...more });
  write('a:train b:train c:val a:val');
  assert.ok((await run()).ok);
  assert.deepEqual(await shards(), ['train/0.tar a', 'train/1.tar b', 'val/0.tar a', 'val/1.tar c']);
  assert.equal((await run()).items.alreadyDone, 4);

  write('a:test b:train c:train');
  assert.ok((await retry({ job: output })).ok);
  assert.deepEqual(await shards(), ['test/0.tar a', 'train/0.tar c', 'train/1.tar b']);
  assert.deepEqual(
    files()
      .filter((name) => name.endsWith('sizes.json'))
      .sort(),
    ['test/sizes.json', 'train/sizes.json'],
  );
  assert.equal((await status({ job: output })).items.done, 4);
  assert.equal((await run()).items.alreadyDone, 3);

  write('a:test b:train c:test');
  assert.ok((await run()).ok);
  const last = ['test/0.tar a', 'test/1.tar c', 'train/0.tar b'];
  assert.deepEqual(await shards(), last);

  write('b:train', join(root, 'other.csv'));
  await assert.rejects(run({ manifest: join(root, 'other.csv') }), /would be removed:\s+test/);
  rmSync(join(root, 'c.mp4'));
  write('a:test b:train c:train');
  await assert.rejects(run(), /from the split test to train/);
  assert.deepEqual(await shards(), last);
  write('b:val');
  assert.ok((await run({ overwrite: true })).ok);
  assert.deepEqual(await shards(), ['val/0.tar b']);
});

test('shares of one job fill all splits', async () => {
  const { root, manifest, write, shards } = project();
  write('a:train b:train c:val');
  for (const task of ['0/2', '1/2'])
    assert.ok((await clips({ ...QUICK, manifest, output: join(root, 'ds/{split}-%d.tar'), task })).ok);
  assert.deepEqual(await shards(), ['train-0.tar ab', 'val-0.tar c']);
});

test('each split may be one archive, and needs a column and a plain name', async () => {
  const { root, manifest, write, shards } = project();
  const run = () => clips({ ...QUICK, manifest, output: join(root, 'ds/{split}.tar') });
  write('a:train b:val c:train');
  assert.ok((await run()).ok);
  assert.deepEqual(await shards(), ['train.tar ac', 'val.tar b']);
  write('a:train b:train');
  await assert.rejects(run(), /shards of another split/);
  write('a:train b:../val');
  await assert.rejects(run(), /row 3: its split "..\/val" is no plain name/);
  writeFileSync(manifest, 'video\na.mp4\n');
  await assert.rejects(run(), /--column split=NAME/);
});

test("a command's surplus shards refuse every run until --overwrite", async () => {
  const { root, manifest, write } = project();
  const options = { ...QUICK, manifest, output: `pipe:cat > ${root}/{split}-%d.tar`, videosPerShard: 1 };
  const run = (more) => clips({ ...options, logsDir: join(root, 'logs'), ...more });
  write('a:train b:train c:val');
  assert.ok((await run()).ok);
  write('b:train c:val');
  for (let tries = 0; tries < 2; tries++) await assert.rejects(run(), /no part of this output.*train-1\.tar/s);
  assert.ok((await run({ overwrite: true })).ok);
  assert.equal((await run()).items.alreadyDone, 2);
});
