// Sites and faults that a real Slurm will not play on demand, with stand-ins for its programs.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { describeFailures } from '../../dist/src/cli/failures.js';
import { inCall } from '../../dist/src/io/call.js';
import { quotaCores } from '../../dist/src/io/process/cgroup.js';
import { requeue } from '../../dist/src/job/slurm/client.js';
import { checkResources } from '../../dist/src/job/slurm/resources.js';
import { root } from '../../scripts/system.js';
import { expectExit, newFolder, writeScript } from '../helpers/run.js';

const TIMED_OUT = 'error: Socket timed out on send/recv operation';
const PARTITIONS = `PartitionName=p Default=NO DefaultTime=00:05:00 MaxTime=1-00:00:00
PartitionName=short Default=YES DefaultTime=NONE MaxTime=00:02:00
PartitionName=long Default=NO DefaultTime=NONE MaxTime=UNLIMITED`;

/** Each program notes its call, and fails with the next line of `<name>.errors` for as long as there is one. */
function newSite() {
  const cwd = newFolder();
  const write = (name, text) => fs.writeFileSync(join(cwd, name), text);
  const read = (name) => fs.readFileSync(join(cwd, name), 'utf8');
  const program = (name, body) => {
    write(`${name}.calls`, '');
    write(`${name}.errors`, '');
    writeScript(
      join(cwd, 'bin', name),
      `cd "${cwd}"; echo "$*" >> ${name}.calls
error=$(sed -n "$(wc -l < ${name}.calls)p" ${name}.errors)
[ -z "$error" ] || { echo "$error" >&2; exit 1; }
case "$1" in --clusters=*) echo "Problem talking to database: Resource temporarily unavailable" >&2; exit 1;; esac
${body}`,
    );
  };
  fs.mkdirSync(join(cwd, 'bin'));
  write('queue', '');
  write('m.jsonl', [...'abcd'].map((id) => `{"id":"${id}"}\n`).join(''));
  program(
    'sbatch',
    `for word; do case $word in --array=*) last=\${word#--array=0-};; esac; done
env > env; id=$((100 + $(wc -l < sbatch.calls)))
for i in $(seq 0 $last); do printf '%s\\t%s\\t%s\\tPENDING\\tx\\t%s\\t%s\\n' $id $id $i "$word" $(date +%s); done >> \${QUEUE:-queue}
[ -z "$LOSES_REPLY" ] || { echo "${TIMED_OUT}" >&2; exit 1; }
echo "$id$SUFFIX"`,
  );
  program('squeue', 'cat queue');
  program('scancel', ': > queue');
  program(
    'scontrol',
    `case "$*" in
*config) echo "ClusterName = here\nMaxArraySize = 1001\nSchedulerParameters = bf_continue,max_array_tasks=\${MAX_TASKS:-1000}";;
*partition) echo "${PARTITIONS}";;
esac`,
  );
  const PATH = `${join(cwd, 'bin')}:${process.env.PATH}`;
  const run = (status, line, env) =>
    expectExit(status, line.split(' '), { cwd, env: { PATH, SHARDMILL_POLL_SECONDS: '0.1', ...env } });
  const calls = (name) => read(`${name}.calls`).split('\n').slice(0, -1);
  return {
    cwd,
    PATH,
    read,
    write,
    run,
    calls,
    failNext: (name, ...errors) => write(`${name}.errors`, '\n'.repeat(calls(name).length) + `${errors.join('\n')}\n`),
    submit: (status, env, flags = '--partition p') =>
      run(status, `fanout --manifest m.jsonl --output-dir o --tasks 4 --workers 1 ${flags} -- true {output_dir}`, env),
    queued: async () => (await run(1, 'status o --json')).json.tasks.queued,
  };
}

test('an array whose reply was lost is found, and is not submitted again', async () => {
  const site = newSite();
  assert.match((await site.submit(0, { LOSES_REPLY: '1' })).stderr, /Slurm jobs? 101/);
  await site.submit(0);
  assert.equal(site.calls('sbatch').length, 1);
});

test('an array that reaches the queue late is seen by status, the next run and cancel', async () => {
  for (const isCancelled of [false, true]) {
    const site = newSite();
    // What an earlier job folder at the same path has left.
    site.write('queue', `9\t9\t0\tCOMPLETED\tx\t${site.cwd}/o.job/submissions/00001.sh\t1000000000\n`);
    assert.match((await site.submit(1, { LOSES_REPLY: '1', QUEUE: 'late' })).stderr, /may have queued/);
    site.write('queue', site.read('queue') + site.read('late'));
    if (isCancelled) assert.deepEqual((await site.run(0, 'cancel o --json')).json.jobIds, ['101']);
    else await site.submit(0);
    assert.equal(await site.queued(), isCancelled ? 0 : 4);
    assert.equal(site.calls('sbatch').length, 1);
  }
});

test('a rerun waits for an array that may still arrive, and submits nothing', async () => {
  const site = newSite();
  await site.submit(1, { LOSES_REPLY: '1', QUEUE: 'late' });
  // The array arrives after the second look.
  const script = site.read('bin/squeue').replace('cat queue', 'cat queue; [ -e seen ] && cp late queue; touch seen');
  site.write('bin/squeue', script);
  assert.match((await site.submit(0, { SHARDMILL_POLL_SECONDS: '15' })).stderr, /got no answer; waiting/);
  assert.deepEqual([site.calls('sbatch').length, await site.queued()], [1, 4]);
});

test('cancel fails if it cannot see that the tasks are gone', async () => {
  const site = newSite();
  await site.submit(0);
  site.failNext('squeue', '', 'error: Access/permission denied');
  assert.match((await site.run(1, 'cancel o')).stderr, /may still run/);
});

test('a task whose files are set aside at every stop is given up, not requeued for ever', async () => {
  const site = newSite();
  site.write(
    'p.sh',
    'echo x >> starts; for i in $(seq $(wc -l < starts)); do echo x > o/$(echo abcd | cut -c$i).txt; done\nsleep 1.2; kill -USR2 $PPID; sleep 600',
  );
  await site.run(0, 'fanout --manifest m.jsonl -o o --pattern {id}.txt --workers 1 --partition p -- sh p.sh {chunk}');
  const env = {
    ...process.env,
    PATH: site.PATH,
    SLURM_JOB_ID: '101',
    SLURM_ARRAY_JOB_ID: '101',
    SLURM_ARRAY_TASK_ID: '0',
  };
  const runTask = () => spawnSync('sh', ['o.job/submissions/00001.sh'], { cwd: site.cwd, env, encoding: 'utf8' });
  assert.match([0, 1, 2, 3].map(runTask).at(-1).stderr, /stopped 3 times in a row without finishing anything/);
});

test('passing failures of squeue and scancel are retried, and others are not', async () => {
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

test('arrays keep to max_array_tasks, and a limit on submitted jobs comes with advice that works', async () => {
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

test("without accounting, a job on this cluster is reached, and another's id is never used here", async () => {
  const own = newSite();
  const other = newSite();
  await own.submit(0, { SUFFIX: ';here' });
  assert.equal(await own.queued(), 4);
  assert.equal(own.calls('squeue').filter((call) => call.startsWith('--clusters')).length, 1);
  await own.run(0, 'cancel o');
  assert.equal(own.read('queue'), '');
  await other.submit(0, { SUFFIX: ';there' });
  await other.run(1, 'cancel o');
  assert.deepEqual(other.calls('scancel'), []);
});

test('the warning fits the time limit, wherever that comes from', async () => {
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
