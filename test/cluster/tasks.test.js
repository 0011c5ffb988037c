// What can be shown of cluster runs without a cluster.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { frames, RefusedError, status } from '../../dist/src/index.js';
import { openJob } from '../../dist/src/job/store/open.js';
import { readItems } from '../../dist/src/job/store/plan.js';
import { checkResources } from '../../dist/src/job/slurm/resources.js';
import { noteStart } from '../../dist/src/job/slurm/restarts.js';
import { planArrays } from '../../dist/src/job/slurm/submit.js';
import { endedBySlurm } from '../../dist/src/job/status/causes.js';
import { readShareFlag } from '../../dist/src/job/run/executor.js';
import { SLURM } from '../../dist/src/options/groups.js';
import { checkOptions } from '../../dist/src/options/table.js';
import { FFMPEG, makeClip, range } from '../helpers/clips.js';
import { expectExit, list, needsShared, newFolder, SEEDED, shared, succeed } from '../helpers/run.js';
import { writeShards } from '../helpers/tars.js';
import { longTest, test } from '../helpers/suite.js';
import { compareCatInTasks } from './cat-in-tasks.js';

const words = (text) => text.split(' ');
const noSlurm = { env: { PATH: '/nowhere', SHARDMILL_FFMPEG: FFMPEG } };

test("time limits and memory are read as Slurm's manual has them", () => {
  const times = {
    90: '0-01:30:00',
    '1:30': '0-00:01:30',
    '36:00:05': '1-12:00:05',
    '1-2': '1-02:00:00',
    '1-2:3': '1-02:03:00',
  };
  for (const [timeLimit, sent] of Object.entries(times)) assert.equal(checkResources({ timeLimit }).timeLimit, sent);
  assert.deepEqual(checkResources({ mem: '1.5g' }, { memPerCpu: '8192M', qos: 'q' }), {
    mem: '1536M',
    memPerCpu: undefined,
    qos: 'q',
  });
  for (const bad of [
    { mem: '1G', memPerCpu: '1G' },
    { timeLimit: '1h' },
    { partition: 'a\nrm x' },
    { sbatchArg: ['x.sh'] },
  ])
    assert.throws(() => checkResources(checkOptions({ options: SLURM }, bad)), RefusedError);
});

test('arrays hold every rank once, within the array size and the limit on parallel tasks', () => {
  const property = fc.property(
    fc.integer({ min: 1, max: 300 }),
    fc.integer({ min: 1, max: 40 }),
    fc.integer({ min: 1, max: 50 }),
    (count, size, limit) => {
      const arrays = planArrays(range(0, count), size, limit);
      assert.deepEqual(
        arrays.flatMap(({ ranks }) => ranks),
        range(0, count),
      );
      assert.ok(
        arrays.every(
          ({ ranks, maxParallel, after }) =>
            ranks.length <= size &&
            ranks.length > 0 &&
            maxParallel === (arrays[after]?.maxParallel ?? maxParallel) &&
            maxParallel > 0,
        ),
      );
      assert.equal(
        arrays.filter(({ after }) => after === undefined).reduce((sum, { maxParallel }) => sum + maxParallel, 0),
        limit,
      );
    },
  );
  fc.assert(property, SEEDED);
});

test('--task auto reads arrays and steps', () => {
  const array = (ID, MIN, MAX, STEP, COUNT) =>
    Object.fromEntries(
      Object.entries({ ID, MIN, MAX, STEP, COUNT }).map(([name, value]) => [`SLURM_ARRAY_TASK_${name}`, value]),
    );
  const auto = (env, tasks) => readShareFlag('auto', tasks, { SLURM_JOB_ID: '1', ...env });
  assert.deepEqual(auto({ SLURM_NTASKS: '4', SLURM_PROCID: '0' }), [0, 1]);
  assert.deepEqual(auto(array(6, 2, 10, 2, 5)), [2, 5]);
  assert.deepEqual(auto({ ...array(1, 0, 2, 1, 3), SLURM_STEP_NUM_TASKS: '2', SLURM_PROCID: '1' }), [3, 6]);
  assert.deepEqual(auto(array(7, 3, 7, 1, 2), 10), [7, 10]);
  assert.throws(() => auto(array(7, 3, 7, 1, 2)), /gaps/);
  assert.throws(() => readShareFlag('3/3'), /from 0/);
});

test("Slurm's causes are told apart, whatever their prefix", () => {
  const ended = (why) => `slurmstepd-n1: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T00:00:00 ${why}***`;
  const causes = {
    '': 'cancelled',
    'DUE TO TIME LIMIT ': 'time limit',
    'DUE TO PREEMPTION ': 'preempted',
    'DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ': 'node failure',
  };
  for (const [why, cause] of Object.entries(causes)) assert.equal(endedBySlurm(ended(why)).cause, cause);
  assert.equal(endedBySlurm(`error: Detected 1 oom_kill event in StepId=1.batch\n${ended('')}`).cause, 'out of memory');
});

longTest('without sbatch, an implied Slurm runs here and an explicit one is refused', async () => {
  const cwd = newFolder();
  makeClip(join(cwd, 'a.mp4'), '', { frames: 4 });
  assert.match((await expectExit(2, words('frames --slurm a.mp4 -o out'), { cwd, ...noSlurm })).stderr, /needs sbatch/);
  assert.match(
    (await succeed(words('frames a.mp4 -o out --partition p --n-jobs 100'), { cwd, ...noSlurm })).stderr,
    /no sbatch[^]*1 of 1 video done/,
  );
  await writeShards(cwd, { a: 1 });
  assert.match((await expectExit(2, words('cat a.tar -s 10 -o %d.tar --task 0/2'), { cwd })).stderr, /use -s all/);
  assert.match(
    (await expectExit(2, words('cat a.tar -o one.tar --task 0/2'), { cwd })).stderr,
    /cannot share one archive/,
  );
});

test('tasks that start together agree on one plan; a new number of tasks keeps what is finished', async () => {
  const cwd = newFolder();
  const clip = makeClip(join(cwd, 'v/0.mp4'), '', { frames: 4 });
  for (const i of range(1, 8)) fs.copyFileSync(clip, join(cwd, `v/${i}.mp4`));
  await Promise.all([0, 1, 3].map((index) => succeed(words(`frames v -o out --overwrite --task ${index}/4`), { cwd })));
  const partial = await status({ job: join(cwd, 'out') });
  assert.deepEqual(
    [partial.missing, partial.tasks.notStarted, partial.items.done, list(join(cwd, 'out.job/plans'))],
    [[2], 1, 6, ['00001']],
  );

  const job = openJob(join(cwd, 'out.job'));
  const items = join(cwd, 'out.job/plans/00001/items.jsonl');
  const own = readItems(job, 3);
  const stored = fs.readFileSync(items);
  fs.writeFileSync(items, Buffer.from(stored).fill('x', 0, stored.indexOf(`{"id":"${own[0].id}"`)));
  assert.deepEqual(readItems(job, 3), own, "a task reads none of the others' items");
  fs.writeFileSync(items, stored);

  for (const _ of range(0, 3)) noteStart(job, {}, 2, '9_2');
  assert.throws(() => noteStart(job, {}, 2, '9_2'), /without finishing anything/);
  for (const progress of range(1, 9)) noteStart(job, { progressOf: () => ({ done: progress }) }, 2, '9_2');

  assert.equal((await frames({ inputs: [join(cwd, 'v')], output: join(cwd, 'out'), tasks: 3 })).items.alreadyDone, 6);
  assert.deepEqual(list(join(cwd, 'out.job/completions')), ['00000', '00001', '00002']);
  fs.rmSync(join(cwd, 'out/5'), { recursive: true });
  assert.equal((await status({ job: join(cwd, 'out') })).ok, false);
});

test('cat in tasks gives the bytes of a local run', () => compareCatInTasks({ numRuns: 4 }));

test("status reads datatrove's folder, and gives each rank its latest cause", needsShared, async () => {
  const logs = join(newFolder(), 'logs');
  fs.cpSync(shared('data/datatrove-logs'), logs, { recursive: true });
  const at = (name) => join(logs, 'port_droid', name);
  for (const name of ['', 'completions', 'slurm_logs', 'executor.json']) fs.chmodSync(at(name), 0o755);
  for (const stray of ['completions/.nfs0001', 'completions/00002.tmp', 'completions/00099', 'slurm_logs/notes.out'])
    fs.writeFileSync(at(stray), '');
  fs.writeFileSync(at('slurm_logs/48399_0.out'), '+ srun merge_stats stats -o stats.json\n');
  assert.equal((await succeed(['status', '--missing', '--logs-dir', logs], noSlurm)).stdout, '11\n7\n2\n');
  const { json } = await expectExit(1, ['status', at(''), '--json'], noSlurm);
  assert.deepEqual([json.tasks.total, json.tasks.done], [12, 9]);
  assert.deepEqual(
    json.failedTasks.map(({ rank, detail, log }) => [rank, detail, log]),
    [
      [2, 'out of memory', at('slurm_logs/48340_0.out')],
      [7, 'time limit', at('slurm_logs/48340_1.out')],
      [11, "KeyError: 'wrist_image_left'", at('slurm_logs/48340_2.out')],
    ],
  );
  assert.match((await expectExit(2, ['retry', at('')])).stderr, /pickled Python/);
  fs.writeFileSync(at('executor.json'), '{"world_s');
  assert.match((await expectExit(2, ['status', at('')])).stderr, /executor.json is damaged/);
  fs.rmSync(at('executor.json'));
  assert.match((await expectExit(2, ['status', '--missing', '--logs-dir', logs])).stderr, /executor.json is missing/);
});
