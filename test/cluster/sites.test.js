// Sites and faults that a real Slurm will not play on demand, with stand-ins for its programs.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { describeFailures } from '../../dist/src/cli/failures.js';
import { doctor } from '../../dist/src/index.js';
import { inCall } from '../../dist/src/io/call.js';
import { quotaCores } from '../../dist/src/io/process/cgroup.js';
import { requeue } from '../../dist/src/job/slurm/client.js';
import { checkResources } from '../../dist/src/job/slurm/resources.js';
import { root } from '../../scripts/system.js';
import { newFolder } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { newSite, TIMED_OUT } from './site.js';

test('an array whose reply was lost is found, and is not submitted again', async () => {
  const site = newSite();
  assert.match((await site.submit(0, { LOSES_REPLY: '1' })).stderr, /Slurm jobs? 101/);
  await site.submit(0);
  assert.equal(site.calls('sbatch').length, 1);
});

test('cancel fails if it cannot see that the tasks are gone', async () => {
  const site = newSite();
  await site.submit(0);
  site.failNext('squeue', '', 'error: Access/permission denied');
  assert.match((await site.run(1, 'cancel o')).stderr, /may still run/);
});

test('transient failures of squeue and scancel are retried, and others are not', async () => {
  const site = newSite();
  await site.submit(0);
  site.failNext('scancel', 'error: Access/permission denied');
  await site.run(1, 'cancel o');
  assert.equal(site.calls('scancel').length, 1);
  site.failNext('squeue', 'error: Unable to contact slurm controller (connect failure)');
  site.failNext('scancel', TIMED_OUT);
  await site.run(0, 'cancel o');
  assert.equal(site.read('queue'), '');
});

test('a requeue is retried, though the warning has stopped the call', async (t) => {
  const site = newSite();
  const { PATH } = process.env;
  t.after(() => (process.env.PATH = PATH));
  process.env.PATH = site.PATH;
  site.failNext('scontrol', TIMED_OUT);
  const warning = new AbortController();
  await inCall({ signal: warning.signal }, () => {
    warning.abort();
    return requeue('5_1');
  });
  assert.deepEqual(site.calls('scontrol'), ['requeue 5_1', 'requeue 5_1']);
});

longTest('arrays keep to max_array_tasks, and a limit on submitted jobs comes with advice that works', async () => {
  const site = newSite();
  site.failNext('sbatch', 'error: AssocMaxSubmitJobLimit', '', 'error: QOSMaxSubmitJobPerUserLimit');
  assert.match((await site.submit(2)).stderr, /AssocMaxSubmitJobLimit[^]*fewer --tasks/);
  assert.match((await site.submit(1, { MAX_TASKS: '2' })).stderr, /fewer --tasks[^]*Only jobs 102 were/);
  await site.run(0, 'retry o');
  assert.deepEqual(
    site.calls('sbatch').map((call) => /--array=(\S+)/.exec(call)[1]),
    ['0-3', '0-1', '0-1', '0-1'],
  );
  assert.equal(await site.queued(), 4);
});

test("from inside a job, the user's variables reach sbatch and the job's do not", async () => {
  const site = newSite();
  const own = { SBATCH_ACCOUNT: 'lab', SLURM_CLUSTERS: 'here', SLURM_CONF_SERVER: '127.0.0.1:9' };
  await site.submit(0, {
    ...own,
    SLURM_JOB_ID: '7',
    SLURM_MEM_PER_CPU: '1',
    SBATCH_MEM_BIND_TYPE: 'local',
    HIP_VISIBLE_DEVICES: '3',
  });
  assert.deepEqual(
    site
      .read('env')
      .match(/^(SLURM|SBATCH|HIP)_\w+/gm)
      .filter((name) => name !== 'SLURM_CONF')
      .sort(),
    Object.keys(own),
  );
});

longTest('the warning fits the time limit, wherever that comes from', async () => {
  const site = newSite();
  for (const [seconds, flags, env] of [
    [30, '--partition p'],
    [12, '--slurm 1'],
    [120, '--partition long'],
    [30, '--slurm 1', { SBATCH_PARTITION: 'long,p' }],
    [18, '--partition p', { SBATCH_TIMELIMIT: '3' }],
    [60, '--partition p --time-limit 10', { SBATCH_TIMELIMIT: '3' }],
    [24, '--partition p --time-limit 10 --sbatch-arg=-t4'],
  ]) {
    const { stdout } = await site.submit(0, env, `${flags} --dry-run`);
    assert.equal(/USR2@(\d+)/.exec(stdout)[1], String(seconds), flags);
  }
});

test('--cores holds for its own call alone, may exceed the machine, and is asked of Slurm', async () => {
  const found = await Promise.all([doctor({ cores: 1000 }), doctor({ cores: 1 }), doctor()]);
  assert.deepEqual(
    found.map(({ cores }) => cores),
    [1000, 1, Math.min(availableParallelism(), quotaCores(), Number(process.env.SLURM_CPUS_PER_TASK ?? 1000))],
  );
  await assert.rejects(doctor({ cores: 0 }), /--cores must be a whole number from 1/);
  assert.equal(checkResources({ cores: 5, cpusPerTask: 3 }).cpusPerTask, 3);
  const site = newSite();
  await site.submit(0, {}, '--partition p --cores 5');
  assert.match(site.read('o.job/submissions/00001.sh'), /--cpus-per-task=5\n/);
  assert.equal(JSON.parse(site.read('o.job/submissions/00001.json')).tuning.cores, 5);
});

test('--sbatch-arg cannot set the array in any spelling', () => {
  for (const arg of ['--array=0-1', '--array 1', '--array', '--arra=1', '--ar=1', '-a1', '-a 1', '-a', '-Hva0-3'])
    assert.throws(() => checkResources({ sbatchArg: [arg] }), /cannot set the array/, arg);
  checkResources({ sbatchArg: ['--account=a', '-Aa', '-Ja', '-pa', '--comment=--array', '--acctg-freq=1'] });
});

test('status groups ranks that failed alike, and puts cancelled ones last', () => {
  const task = (rank, cause, detail = cause) => ({ rank, cause, detail, log: `${rank}.out` });
  const failedTasks = [
    task(0, 'cancelled'),
    ...[1, 2, 3, 5].map((rank) => task(rank, 'out of memory')),
    ...[6, 7].map((rank) => task(rank, 'error', `cannot read /data/${rank}.tar`)),
    task(8, 'error', 'no space left'),
    task(9, 'cancelled'),
  ];
  assert.deepEqual(describeFailures({ failedTasks, failedItems: [{ cause: 'empty', sources: ['a'] }] }), [
    'ranks 1-3, 5: out of memory (1.out)',
    'ranks 6-7, like rank 6: cannot read /data/6.tar (6.out)',
    'rank 8: no space left (8.out)',
    '1 failed like this: empty\n  a',
    'ranks 0, 9: cancelled (0.out)',
  ]);
});

test('the CPU quota is the least of all ancestors, in both versions of cgroups', () => {
  const quota = (cgroup, top, type, files) => {
    const proc = newFolder();
    const mountinfo = `36 27 0:32 ${top} ${proc}/c\\040g rw shared:4 - ${type}\n`;
    const inMount = Object.entries(files).map(([name, text]) => [`c g/${name}`, text]);
    for (const [name, text] of [...Object.entries({ cgroup, mountinfo }), ...inMount]) {
      fs.mkdirSync(dirname(join(proc, name)), { recursive: true });
      fs.writeFileSync(join(proc, name), `${text}\n`);
    }
    return quotaCores(proc);
  };
  const v1 = 'cgroup cgroup rw,cpu,cpuacct';
  const v2 = 'cgroup2 cgroup2 rw';
  const cfs = (at, us) => ({ [`${at}/cpu.cfs_quota_us`]: us, [`${at}/cpu.cfs_period_us`]: 100_000 });
  const nested = { 'a/cpu.max': '250000 100000', 'a/b/cpu.max': '800000 100000', 'a/b/c/cpu.max': 'max 100000' };
  assert.equal(quota('0::/a/b/c', '/', v2, nested), 3);
  assert.equal(quota('0::/', '/', v2, { 'cpu.max': '50000 100000' }), 1);
  assert.equal(quota('0::/other', '/', v2, nested), Infinity);
  assert.equal(quota('3:cpuset:/x\n2:cpu,cpuacct:/a/b', '/', v1, { ...cfs('a', 200_000), ...cfs('a/b', -1) }), 2);
  assert.equal(quota('2:cpu,cpuacct:/docker/1', '/docker/1', v1, cfs('.', 400_000)), 4);
  assert.equal(quotaCores(newFolder()), Infinity);
});

test('engines admits only the releases of Node that have zlib.crc32', () => {
  const read = (name) => JSON.parse(fs.readFileSync(join(root, name)));
  for (const { engines } of [read('package.json'), read('package-lock.json').packages['']])
    assert.equal(engines.node, '^20.15.0 || >=22.2.0');
});
