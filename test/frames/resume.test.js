import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { frames } from '../../dist/src/index.js';
import { frameNumbers, makeClip, range } from '../helpers/clips.js';
import { hashTree, list, newFolder, readJournals, start, waitFor } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { failIn, refuseIn, succeedIn } from './extract.js';

const clip = makeClip(join(newFolder(), 'clip.mp4'));
const ARGS = ['frames', 'v', '-o', 'out'];
const V = ['v'];

function workspace(videos) {
  const cwd = newFolder();
  fs.mkdirSync(join(cwd, 'v'));
  for (const i of range(0, videos)) fs.copyFileSync(clip, join(cwd, `v/${i}.mp4`));
  return cwd;
}

const imagesOfClip = Object.entries(hashTree(join((await succeedIn(workspace(1), V)).output, '0')));
/** What a clean run makes of a workspace, whose videos are all the same. */
const cleanTree = (videos) =>
  Object.fromEntries(range(0, videos).flatMap((i) => imagesOfClip.map(([name, hash]) => [`${i}/${name}`, hash])));

longTest(
  'after kills, only whole folders are there, and a rerun ends like a clean run with nothing done twice',
  async () => {
    const cwd = workspace(60);
    for (const reached of [1, 10, 25]) {
      const { child, result } = start(ARGS, { cwd });
      await waitFor('folders', () => list(join(cwd, 'out')).length >= reached);
      child.kill('SIGKILL');
      await result;
      for (const name of list(join(cwd, 'out'))) assert.equal(list(join(cwd, 'out', name)).length, 15);
    }
    // Each kill can fall between one folder's rename and its record.
    const kept = readJournals(join(cwd, 'out.job')).length;
    assert.ok(kept >= list(join(cwd, 'out')).length - 3, `only ${kept} folders are on record`);
    fs.appendFileSync(join(cwd, 'out.job/plans/00001/journal/00000.jsonl'), '{"id":"7","sta');
    assert.equal((await succeedIn(cwd, V)).items.alreadyDone, kept);
    assert.deepEqual(hashTree(join(cwd, 'out')), cleanTree(60));
    assert.deepEqual(list(cwd), ['out', 'out.job', 'v']);
    assert.equal((await succeedIn(cwd, V)).items.alreadyDone, 60);
  },
);

longTest('a folder that a kill left in place with no record is made again, and no other', async () => {
  const cwd = workspace(3);
  const killer = `const fs = require('fs'), { renameSync } = fs;
    let left = 2;
    fs.renameSync = (from, to) => (renameSync(from, to), /out.\\d$/.test(to) && --left === 0 && process.kill(process.pid, 9));`;
  fs.writeFileSync(join(cwd, 'kill.cjs'), killer);
  const { signal } = await start(ARGS, { cwd, env: { NODE_OPTIONS: '-r ./kill.cjs' } }).result;
  assert.deepEqual([signal, list(join(cwd, 'out')).length], ['SIGKILL', 2]);
  assert.equal((await succeedIn(cwd, V)).items.alreadyDone, 1);
  assert.deepEqual(hashTree(join(cwd, 'out')), cleanTree(3));
});

longTest('two runs at once leave the output of one', async () => {
  const expected = cleanTree(16);
  for (const second of [[], ['--logs-dir', 'elsewhere']]) {
    const cwd = workspace(16);
    const results = await Promise.all([
      start([...ARGS, '--workers', 1], { cwd }).result,
      start([...ARGS, '--workers', 1, ...second], { cwd }).result,
    ]);
    assert.deepEqual(hashTree(join(cwd, 'out')), expected, results.map(({ stderr }) => stderr).join());
  }
});

test('a rerun does what is new, changed or gone, and nothing else', async () => {
  const cwd = workspace(5);
  await succeedIn(cwd, V);
  fs.rmSync(join(cwd, 'out/0'), { recursive: true });
  fs.rmSync(join(cwd, 'out/1/00008.jpg'));
  makeClip(join(cwd, 'v/2.mp4'), '', { frames: 9 });
  fs.renameSync(join(cwd, 'v/3.mp4'), join(cwd, '3.mp4'));
  fs.copyFileSync(clip, join(cwd, 'v/new.mp4'));
  assert.deepEqual((await succeedIn(cwd, V)).items, { total: 5, done: 5, alreadyDone: 1, failed: 0 });
  assert.deepEqual(frameNumbers(join(cwd, 'out/2')), [0, 4, 8]);
  fs.renameSync(join(cwd, '3.mp4'), join(cwd, 'v/3.mp4'));
  assert.equal((await succeedIn(cwd, V)).items.alreadyDone, 6);
  fs.renameSync(cwd, `${cwd}-moved`);
  assert.equal((await succeedIn(`${cwd}-moved`, V)).items.alreadyDone, 6);
});

test('changed settings are refused by name, and --overwrite replaces only the planned folders', async () => {
  const cwd = workspace(2);
  await succeedIn(cwd, V);
  await refuseIn(cwd, V, { every: 25, quality: 80 }, /--every was 4 and is now 25\n.*--quality was 95 and is now 80/);
  await succeedIn(cwd, ['v/0.mp4'], { every: 25, overwrite: true });
  assert.deepEqual(frameNumbers(join(cwd, 'out/0')), [0, 25, 50]);
  assert.equal(list(join(cwd, 'out/1')).length, 15);
  await succeedIn(cwd, V, { every: 25 });
  assert.deepEqual(frameNumbers(join(cwd, 'out/1')), [0, 25, 50]);
});

test("another video with a finished one's stem is refused", async () => {
  const cwd = workspace(1);
  await succeedIn(cwd, V);
  makeClip(join(cwd, 'other/0.mp4'), '', { frames: 5 });
  await refuseIn(cwd, ['other'], {}, /made from .*v\/0.mp4/);
});

test('--adopt keeps exactly the complete folders', async () => {
  const cwd = workspace(7);
  makeClip(join(cwd, 'v/avi.avi'));
  await succeedIn(cwd, V);
  const expected = hashTree(join(cwd, 'out'));
  fs.rmSync(join(cwd, 'out.job'), { recursive: true });
  fs.rmSync(join(cwd, 'out/1/00056.jpg'));
  fs.truncateSync(join(cwd, 'out/2/00020.jpg'), 900);
  fs.writeFileSync(join(cwd, 'out/3/.DS_Store'), '');
  fs.renameSync(join(cwd, 'out/4/00004.jpg'), join(cwd, 'out/4/00005.jpg'));
  fs.writeFileSync(join(cwd, 'out/5/00000.jpg'), Buffer.from('ffd8ffd9', 'hex'));
  fs.rmSync(join(cwd, 'out/6'), { recursive: true });
  await refuseIn(cwd, V, {}, /--adopt/);
  assert.ok(!fs.existsSync(join(cwd, 'out.job')));
  const { ino } = fs.statSync(join(cwd, 'out/0'));
  assert.equal((await succeedIn(cwd, V, { adopt: true })).adopted, 2);
  assert.equal(fs.statSync(join(cwd, 'out/0')).ino, ino);
  fs.unlinkSync(join(cwd, 'out/3/.DS_Store'));
  assert.deepEqual(hashTree(join(cwd, 'out')), expected);
  assert.equal((await succeedIn(cwd, V)).items.alreadyDone, 8);
});

test('--adopt never removes a file that is no frame', async () => {
  const cwd = workspace(1);
  fs.mkdirSync(join(cwd, 'out/0'), { recursive: true });
  fs.writeFileSync(join(cwd, 'out/0/labels.json'), '{}');
  assert.match((await failIn(cwd, V, { adopt: true })).failures[0].cause, /holds labels.json/);
  assert.deepEqual(list(join(cwd, 'out/0')), ['labels.json']);
});

test("the job folder has datatrove's layout, and a newer format is refused", async () => {
  const cwd = workspace(1);
  const options = { logsDir: 'logs', jobName: 'mine', fsync: true };
  await succeedIn(cwd, V, options);
  assert.equal(JSON.parse(fs.readFileSync(join(cwd, 'logs/mine/executor.json'))).world_size, 1);
  assert.deepEqual(list(join(cwd, 'logs/mine/completions')), ['00000']);
  const plan = join(cwd, 'logs/mine/plans/00001/plan.json');
  fs.writeFileSync(plan, JSON.stringify({ ...JSON.parse(fs.readFileSync(plan)), formatVersion: 99 }));
  await refuseIn(cwd, V, options, /newer shardmill/);
});

test('the library reports progress, and an abort keeps what is finished', async () => {
  const cwd = workspace(30);
  const stop = new AbortController();
  // Otherwise all may be built while the first waits for its flush.
  const options = { inputs: [join(cwd, 'v')], output: join(cwd, 'out'), workers: 1, fsync: false };
  const onProgress = ({ done, total }) => done === 3 && total === 30 && stop.abort(new Error('enough'));
  await assert.rejects(frames({ ...options, signal: stop.signal, onProgress }), /enough/);
  assert.ok(readJournals(join(cwd, 'out.job')).every(({ state }) => state === 'done'));
  const { items } = await frames(options);
  assert.ok(items.alreadyDone >= 3 && items.alreadyDone < 30 && items.done === 30);
});
