import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { placeGroups } from '../../dist/src/extract/outputs/placement.js';
import { clips, frames, retry } from '../../dist/src/index.js';
import { list, SEEDED } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { BYTES, folderOf } from './fixtures.js';

const videos = (...names) => Object.fromEntries(names.map((name) => [`v/${name}.mp4`, BYTES]));
const settings = (root) => ({ output: join(root, 'out/%d.tar'), count: 1, videosPerShard: 2, workers: 1 });
const keptOf = ({ kept = [] }) => kept.map(({ source }) => basename(source));

/** For each shard, what `describe` says of its samples. */
async function shardsOf(root, describe = ({ json }) => json.video) {
  const names = list(join(root, 'out')).filter((name) => name.endsWith('.tar'));
  const shards = await Promise.all(names.map((name) => samplesIn(join(root, 'out', name))));
  return shards.map((samples) => [...samples.values()].map(describe).join(' '));
}

test('groups stay where they are, but for those that fill a gap from the end', () =>
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(12)), fc.nat(4), (homes, count) => {
      const added = Array.from({ length: count }, (_, i) => `new ${i}`);
      const placed = placeGroups(new Map(homes.map((home) => [home, home])), added);
      assert.deepEqual(new Set(placed.map(({ group }) => group)), new Set([...homes, ...added]));
      assert.equal(placed.length, homes.length + count);
      for (const [shard, { group, from }] of placed.entries())
        if (homes.includes(group))
          assert.deepEqual([shard, from], group < placed.length ? [group, undefined] : [shard, group]);
    }),
    SEEDED,
  ));

test('only new videos are decoded, and the frames of gone ones stay', async () => {
  const root = folderOf(videos(...'abcde'));
  const run = (names) => {
    writeFileSync(join(root, 'list'), [...names].map((name) => join(root, `v/${name}.mp4\n`)).join(''));
    return frames({ ...settings(root), filelist: join(root, 'list') });
  };
  await run('bcde');
  const second = readFileSync(join(root, 'out/1.tar'));
  assert.equal((await run('abcde')).frames, 1);
  assert.deepEqual(await shardsOf(root), ['b c', 'd e', 'a']);
  rmSync(join(root, 'v/d.mp4'));
  const report = await run('e');
  assert.deepEqual([report.ok, report.frames, keptOf(report)], [true, 0, ['d.mp4']]);
  assert.deepEqual(readFileSync(join(root, 'out/0.tar')), second);
  assert.deepEqual(await shardsOf(root), ['d e']);
  assert.deepEqual(keptOf(await retry({ job: settings(root).output, workers: 1 })), ['d.mp4']);
});

test('an edited class file relabels kept samples, with no decoding', async () => {
  const root = folderOf(videos('m/a', 'z/b'));
  const classes = join(root, 'classes.txt');
  const run = () => clips({ ...settings(root), inputs: [join(root, 'v')], labelFromFolder: true, classes });
  await run();
  rmSync(join(root, 'v/z'), { recursive: true });
  writeFileSync(classes, 'm\n');
  await assert.rejects(run(), /class "z" has no number.*--overwrite/s);
  writeFileSync(classes, 'c\nm\nz\n');
  assert.equal((await run()).frames, 0);
  assert.deepEqual(await shardsOf(root, ({ json, cls }) => json.class + cls), ['m1 z2']);
});

test('edited rows need no decoding, also in a moved project, and a gone video keeps its keys', async () => {
  let root = join(folderOf({ 'p/a.mp4': BYTES, 'p/b.mp4': BYTES, 'p/c.mp4': BYTES }), 'p');
  const run = (...rows) => {
    writeFileSync(join(root, 'm.csv'), ['video,start,key,caption', ...rows].join('\n'));
    return clips({ ...settings(root), manifest: join(root, 'm.csv'), clipSeconds: 1 });
  };
  await run('a.mp4,1,j,old', 'a.mp4,0,k,deleted', 'b.mp4,0,l,kept');
  renameSync(root, (root += '2'));
  rmSync(join(root, 'b.mp4'));
  const report = await run('a.mp4,1,m,new');
  assert.deepEqual([report.ok, report.frames, report.clips, keptOf(report)], [true, 0, 3, ['b.mp4']]);
  assert.deepEqual(await shardsOf(root, ({ txt, json }) => txt + json.frames), ['new30 kept0 kept30']);
  await assert.rejects(run('c.mp4,0,l,other'), /takes the key "l".*--overwrite/s);
});

test("default keys differ between folders, and outlast a folder's renaming and a second manifest", async () => {
  const rows = 'video\né.mp4';
  const root = folderOf({ 'train/m.csv': rows, 'train/é.mp4': BYTES, 'val/m.csv': rows, 'val/é.mp4': BYTES });
  const run = async (folder, others = [], more = {}) => {
    const manifest = [folder, ...others].map((name) => join(root, name, 'm.csv'));
    const { frames: decoded } = await clips({ ...settings(join(root, folder)), manifest, ...more });
    return [decoded, ...(await samplesIn(join(root, folder, 'out/0.tar'))).keys()];
  };
  const [, key] = await run('train');
  assert.notEqual((await run('val'))[1], key);
  renameSync(join(root, 'train'), join(root, 'renamed'));
  assert.deepEqual(await run('renamed'), [0, key]);
  assert.deepEqual(await run('renamed', [], { overwrite: true }), [1, key]);
  assert.deepEqual(await run('renamed', ['val']), [1, key]);
});

test("a video in another manifest's folder does not replace the samples of its gone namesake", async () => {
  const rows = 'video\na.mp4';
  const root = folderOf({ '1/m.csv': rows, '1/a.mp4': BYTES, '3/m.csv': rows, '3/a.mp4': BYTES });
  utimesSync(join(root, '3/a.mp4'), 1, 1);
  const run = (week) => clips({ ...settings(root), manifest: join(root, week, 'm.csv') });
  await run('1');
  mkdirSync(join(root, '1/2'));
  for (const name of ['m.csv', 'a.mp4']) renameSync(join(root, '1', name), join(root, '1/2', name));
  assert.equal((await run('1/2')).frames, 0);
  rmSync(join(root, '1/2/a.mp4'));
  await assert.rejects(run('3'), /3\/a.mp4 would take their keys.*--overwrite/s);
});

test('videos that have moved to another folder are not taken twice', async () => {
  const root = folderOf(videos('x/a'));
  const listed = (name) => {
    writeFileSync(join(root, 'm.csv'), `video\nv/${name}.mp4`);
    return clips({ ...settings(root), manifest: join(root, 'm.csv') });
  };
  const found = () => clips({ ...settings(join(root, 'tree')), inputs: [join(root, 'v')], keepTree: true });
  await listed('x/a');
  await found();
  renameSync(join(root, 'v/x'), join(root, 'v/y'));
  for (const run of [listed, found]) await assert.rejects(run('y/a'), /x\/a.mp4 seems to have moved.*--overwrite/s);
  renameSync(join(root, 'v/y/a.mp4'), join(root, 'v/y/b.mp4'));
  assert.deepEqual(keptOf(await listed('y/b')), ['a.mp4']);
});

test('a throttled link is tried again alone, and a link that has died keeps its clip', async (t) => {
  process.env.SHARDMILL_RETRY_SECONDS = '0';
  const statuses = { '/b.mp4': 429 };
  const server = createServer(({ url }, response) =>
    url in statuses
      ? response.writeHead(statuses[url]).end()
      : response.writeHead(200, { etag: '"1"', 'content-length': BYTES.length }).end(BYTES),
  );
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  t.after(() => server.close().closeAllConnections());
  const root = folderOf({ 'm.csv': 'video\na.mp4\nb.mp4\n' });
  const videoRoot = `http://127.0.0.1:${server.address().port}`;
  const run = () => clips({ ...settings(root), manifest: join(root, 'm.csv'), videoRoot, onError: 'skip' });
  assert.equal((await run()).skipped.length, 1);
  delete statuses['/b.mp4'];
  statuses['/a.mp4'] = 404;
  const report = await run();
  assert.deepEqual([report.frames, report.skipped, await shardsOf(root)], [1, [], ['a.mp4 b.mp4']]);
  const again = await run();
  assert.deepEqual([keptOf(report), keptOf(again), again.unchecked], [['a.mp4'], ['a.mp4'], undefined]);
});

test('progress counts videos, and a failed shard names every broken one', async () => {
  const root = folderOf({ 'v/a.mp4': '', 'v/b.mp4': BYTES, 'v/c.mp4': '' });
  const seen = new Set();
  const onProgress = ({ unit, done, failed, total }) => seen.add(`${done}+${failed} of ${total} ${unit}`);
  const { failures } = await clips({ ...settings(root), videosPerShard: 3, inputs: [join(root, 'v')], onProgress });
  assert.match(failures[0].cause, /a\.mp4: .*c\.mp4: /s);
  assert.ok(seen.has('1+1 of 3 videos'));
  seen.clear();
  await retry({ job: settings(root).output, workers: 1, onProgress });
  assert.equal([...seen].at(-1), '1+2 of 3 videos');
});
