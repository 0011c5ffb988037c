import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { cat, clips, retry, shots, status } from '../../dist/src/index.js';
import { newFolder, succeed } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { serve, tarOf } from '../helpers/tars.js';
import { contentOf, shardsIn, SHUFFLE, throughCat } from '../mix/project.js';
import { done } from '../tables/project.js';
import { addTo, edit, footage, namesOf } from './edited.js';

const QUICK = { shots: true, where: '!duplicate_of', count: 2, workers: 1, fsync: false };
const run = (root, more) => clips({ ...QUICK, inputs: [join(root, 'raw')], output: join(root, 'out/%d.tar'), ...more });
const samplesOf = (root) => samplesIn(join(root, 'out'));
/** Each look at a video adds a line. */
const looksIn = ({ jobDir }) =>
  fs
    .readdirSync(join(jobDir, 'findings'))
    .flatMap((name) => fs.readFileSync(join(jobDir, 'findings', name), 'utf8').match(/\n/g)).length;

test('shares of a job give what one archive has, and a move changes no key', async () => {
  const root = footage({
    'a.mp4': edit(1, 2),
    'a.mov': edit(2, 3),
    'b.mp4': edit(1, 2),
    'c.mp4': edit(4),
    'c.json': '{"id":7}',
  });
  const sharded = { videosPerShard: 2, index: true };
  assert.equal((await done(run(root, { ...sharded, task: '1/2' }))).shots, null);
  assert.equal((await status({ job: join(root, 'out/%d.tar') })).ok, false);
  const last = await done(run(root, { ...sharded, task: '0/2' }));
  assert.deepEqual([last.items.done, last.items.total, last.shots.videosWithoutClips], [2, 2, 1]);
  const one = await done(run(root, { output: join(root, 'one.tar') }));
  assert.deepEqual([one.items.done, one.items.total, one.filteredRows], [4, 4, 3]);
  const samples = await samplesOf(root);
  assert.deepEqual(namesOf(samples), ['a.mov 0', 'a.mov 30', 'a.mp4 0', 'c.mp4 0']);
  assert.deepEqual([...samples], [...(await samplesIn(join(root, 'one.tar')))]);
  assert.deepEqual([...samples.values()].at(-1).json.meta.sidecar, { id: 7 });
  await succeed(['preview', last.shots.table, '-o', join(root, 'shots.png')]);

  const moved = join(newFolder(), 'moved');
  fs.renameSync(root, moved);
  const again = await done(run(moved, sharded));
  assert.deepEqual([again.sourceFrames, looksIn(again)], [0, 4]);
  assert.deepEqual([...(await samplesOf(moved)).keys()], [...samples.keys()]);
  assert.equal((await done(run(moved, { ...sharded, dryRun: true }))).items.done, 2);
});

test('shots are shuffled as the pipe would be', async () => {
  const root = footage({ 'a.mp4': edit(1, 2), 'b.mp4': edit(2, 3) });
  const mixing = { ...SHUFFLE, videosPerShard: 1, where: undefined };
  assert.equal((await done(run(root, mixing))).clips, 4);
  assert.equal((await done(run(root, mixing))).sourceFrames, 0);
  const piped = await throughCat((more) => run(root, more), { where: undefined }, SHUFFLE);
  assert.deepEqual(contentOf(shardsIn(join(root, 'out'))), piped);
});

test('a rerun looks only at what is new, and cuts only that', async () => {
  const root = footage({ 'x/a.mp4': edit(1, 2) });
  const inputs = [join(root, 'raw/x/a.mp4')];
  await done(run(root, { inputs, where: 'start_frame > 0' }));
  const [key] = (await samplesOf(root)).keys();
  await assert.rejects(done(run(root, { inputs, where: 'false' })), /no shot is left: --where dropped 2 shots/);
  assert.deepEqual([...(await samplesOf(root)).keys()], [key]);
  const wider = await done(run(root, { inputs }));
  const clean = await done(run(root, { inputs, output: join(root, 'one.tar') }));
  assert.deepEqual([looksIn(wider), wider.decodedFrames < clean.decodedFrames], [1, true]);
  assert.deepEqual(fs.readFileSync(join(root, 'out/0.tar')), fs.readFileSync(join(root, 'one.tar')));

  addTo(root, { 'x/a.txt': 'a caption', 'y/a.mp4': edit(2, 3), '../test.mp4': edit(1, 2) });
  const more = await done(run(root));
  assert.deepEqual(
    [more.clips, more.frames, looksIn(more), (await samplesOf(root)).get(key).txt],
    [3, 2, 2, 'a caption'],
  );
  const against = join(root, 'test.csv');
  await done(shots({ inputs: [join(root, 'test.mp4')], output: against, workers: 1 }));
  assert.equal((await done(run(root, { against }))).clips, 1);
  fs.appendFileSync(against, '\n');
  assert.equal((await status({ job: more.jobDir })).ok, false);
});

test('the MP4 clips of a video fall to one split', async () => {
  const root = footage({ 'a.mp4': edit(1, 2, 3, 4) });
  await done(run(root, { format: 'mp4' }));
  const split = Object.fromEntries([...'abcdefgh'].map((name) => [name, 1]));
  const { splits } = await done(cat({ inputs: [join(root, 'out')], split, output: join(root, 'sets/{split}/%d.tar') }));
  assert.deepEqual(Object.values(splits).filter(Boolean), [4]);
});

test('a test set that cannot be kept out is refused', async () => {
  const root = footage({ 'a.mp4': edit(1, 2), 'b.mp4': edit(4) });
  const [video, against] = [join(root, 'test.mp4'), join(root, 'test.parquet')];
  await done(run(root));
  fs.renameSync(join(root, 'raw/b.mp4'), video);
  await done(shots({ inputs: [video], output: against, workers: 1 }));
  await assert.rejects(run(root, { against, maxSeconds: 0.5 }), /a shot of 1 s.*--max-seconds 0.5 too/);
  await assert.rejects(done(run(root, { against })), /since they repeat shots of --against:\s+b\.mp4/);
  await done(run(root, { against, overwrite: true }));
  assert.deepEqual(namesOf(await samplesOf(root)), ['a.mp4 0', 'a.mp4 30']);
});

test('a video that is no longer named may join the test set', async () => {
  const root = footage({ 'a.mp4': edit(1, 2), 'b.mp4': edit(4) });
  const against = join(root, 'test.csv');
  await done(run(root));
  await done(shots({ inputs: [join(root, 'raw/b.mp4')], output: against, workers: 1 }));
  await done(run(root, { against, inputs: [join(root, 'raw/a.mp4')] }));
  assert.deepEqual(namesOf(await samplesOf(root)), ['a.mp4 0', 'a.mp4 30']);
});

test('a shot that --where leaves out anyway keeps no copy out', async () => {
  const root = footage({ 'a.mp4': edit(1, 2), 'b.mp4': edit(2, 3) });
  await done(run(root, { where: '!duplicate_of && start_frame == 0' }));
  assert.deepEqual(namesOf(await samplesOf(root)), ['a.mp4 0', 'b.mp4 0']);
});

test('a broken video fails only its own shard, or is skipped', async () => {
  const root = footage({ 'a.mp4': edit(1, 2), 'b.mp4': 'no video' });
  const failed = await run(root, { videosPerShard: 1 });
  assert.deepEqual([failed.ok, failed.clips, failed.items.failed], [false, 2, 1]);
  assert.match(failed.failures[0].cause, /b\.mp4: /);
  const sourcesOf = ({ skipped }) => skipped.map(({ source }) => basename(source));
  assert.deepEqual(sourcesOf(await done(run(root, { videosPerShard: 1, onError: 'skip' }))), ['b.mp4']);
  const output = join(root, 'one.tar');
  assert.match((await run(root, { output })).failures[0].cause, /b\.mp4: /);
  assert.deepEqual(sourcesOf(await done(run(root, { output, onError: 'skip' }))), ['b.mp4']);
  addTo(root, { 'b.mp4': edit(4) });
  await done(retry({ job: failed.jobDir }));
  assert.deepEqual(namesOf(await samplesOf(root)), ['a.mp4 0', 'a.mp4 30', 'b.mp4 0']);
});

test('a video with no version is looked at by every run', async (context) => {
  let bytes = edit(1, 2);
  const url = await serve(context, (request, response) => response.writeHead(200).end(bytes));
  const root = newFolder();
  const cut = async () => {
    await done(run(root, { inputs: [`http://${url}/v.mp4`] }));
    return [...(await samplesOf(root)).values()].map((sample) => sample['000.jpg']);
  };
  const before = await cut();
  bytes = edit(2, 3);
  const after = await cut();
  assert.deepEqual([after.length, after[0].equals(before[0])], [2, false]);
});

test('shots counts a remote archive as done if its broken member may be skipped', async (context) => {
  const bytes = await tarOf([
    ['a.mp4', edit(4)],
    ['b.mp4', 'no video'],
  ]);
  const url = await serve(context, (request, response) => response.end(bytes));
  const { items, skipped } = await done(shots({ inputs: [`http://${url}/v.tar`], onError: 'skip', workers: 1 }));
  assert.deepEqual([items.done, items.total, skipped.length], [1, 1, 1]);
});
