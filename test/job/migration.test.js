// The migration's own steps. test/release has the folders that the releases really write, for every kind of job.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { missingRanks } from '../../dist/src/index.js';
import { REVISIONS } from '../../dist/src/job/revisions.js';
import { migrateJob } from '../../dist/src/job/migration/migrate.js';
import { StatusReader } from '../../dist/src/job/status/ours.js';
import { takeClaim } from '../../dist/src/job/store/claim.js';
import { openJob } from '../../dist/src/job/store/open.js';
import { hashTree, list, newFolder } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { letters, runLetters, writeFormat1Job } from './format-1-job.js';

const RESUMED = ['new d', 'old a', 'old b', 'old c'];
const IDLE = { tuning: {}, cache: {} };
const readJson = (...parts) => JSON.parse(readFileSync(join(...parts), 'utf8'));

function assertFormat2(folder) {
  assert.deepEqual(list(join(folder, 'plans')), ['00002'], 'the plan was made anew, or an older one stayed');
  const { formatVersion, firstFormat, phases, tasksPerPhase } = readJson(folder, 'plans/00002/plan.json');
  assert.deepEqual([formatVersion, firstFormat, phases, tasksPerPhase], [2, 1, [{ firstRank: 0, tasks: 2 }], 2]);
  assert.deepEqual(readJson(folder, 'parts/0.json'), { version: 'first', result: 10 });
  assert.deepEqual(readJson(folder, 'parts/1.json'), { version: 'second', result: 11 });
}

async function assertHalfDone(folder) {
  const { items, tasks, failedTasks, failedItems } = await new StatusReader(openJob(folder), letters).read();
  assert.deepEqual([items.done, items.failed, tasks.done, tasks.failed], [3, 1, 1, 1]);
  assert.deepEqual(failedItems, [{ cause: 'it broke', sources: ['d'] }]);
  assert.equal(failedTasks[0].detail, 'd: it broke');
}

test('status and a dry run read format 1 and write nothing, and status is the same after the migration', async () => {
  const folder = writeFormat1Job(newFolder());
  const before = hashTree(folder);
  await assertHalfDone(folder);
  await runLetters(folder, { dryRun: true });
  assert.deepEqual(hashTree(folder), before);
  await migrateJob(folder, letters, IDLE);
  assertFormat2(folder);
  await assertHalfDone(folder);
  assert.deepEqual(readJson(folder, 'inputs.json'), { inputs: [], filelist: 'list.txt' });
});

longTest('a migration that is killed at any step loses nothing', async () => {
  let step = 0;
  for (let signal = 'SIGKILL'; signal === 'SIGKILL'; step++) {
    const folder = writeFormat1Job(newFolder());
    ({ signal } = spawnSync(process.execPath, [join(import.meta.dirname, 'format-1-job.js'), folder, String(step)]));
    assert.deepEqual(await runLetters(folder), RESUMED, `step ${step}`);
    assertFormat2(folder);
  }
  assert.ok(step > 8, 'the kills did not reach the migration');
});

test('tasks that open the folder at once migrate it once', async () => {
  const folder = writeFormat1Job(newFolder());
  const share = (index) => runLetters(folder, { executor: { at: 'share', index, tasks: 2, resources: {} } });
  const [first, second] = await Promise.all([share(0), share(1), migrateJob(folder, letters, IDLE, true)]);
  assert.deepEqual([...first, ...second].sort(), RESUMED);
  assertFormat2(folder);
});

test('a task of the older release is left to finish', async () => {
  const folder = writeFormat1Job(newFolder());
  const claim = await takeClaim(folder, '00001');
  await assert.rejects(runLetters(folder), /is being run by process/);
  const waiting = migrateJob(folder, letters, IDLE, true);
  try {
    assert.equal((await new StatusReader(openJob(folder), letters).read()).tasks.running, 1);
    claim.assertClaim();
    assert.deepEqual(list(join(folder, 'plans')), ['00001']);
  } finally {
    claim.release();
    await waiting;
  }
  assertFormat2(folder);
});

test('results of an earlier revision are made again, once, and a later revision or format is refused', async () => {
  const folder = writeFormat1Job(newFolder());
  await runLetters(folder);
  REVISIONS.letters = 2;
  assert.equal((await new StatusReader(openJob(folder), letters).read()).items.done, 0);
  assert.deepEqual(missingRanks({ job: folder }), [1, 0]);
  assert.deepEqual(await runLetters(folder), ['new a', 'new b', 'new c', 'new d']);
  await runLetters(folder, { kind: { ...letters, start: () => assert.fail('it ran again') } });
  delete REVISIONS.letters;
  await assert.rejects(runLetters(folder), /from a newer shardmill/);
  writeFileSync(join(folder, 'plans/00003/plan.json'), '{"formatVersion": 3}');
  assert.throws(() => openJob(folder), /has format 3, from a newer shardmill/);
});

test('a new plan under --task marks the finished shares, and only those', async () => {
  const folder = join(newFolder(), 'out.job');
  const share = (index, tasks, kind) =>
    runLetters(folder, { kind, executor: { at: 'share', index, tasks, resources: {} } });
  await runLetters(folder);
  await share(0, 4, { ...letters, isIntact: ({ id }) => id !== 'c' });
  assert.deepEqual(missingRanks({ job: folder }), [2]);
});
