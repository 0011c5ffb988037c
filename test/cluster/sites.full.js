// The cases of sites.test.js that wait, or take many runs.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { newSite } from './site.js';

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

test('--wait lets finished tasks leave the queue, and gives up on a node that never clears', async () => {
  for (const [lingering, pollSeconds, isQueued] of [
    [3, '3', false],
    [1000, '0.1', true],
  ]) {
    const site = newSite();
    const task = 'SLURM_JOB_ID=101 SLURM_ARRAY_JOB_ID=101 SLURM_ARRAY_TASK_ID=0 sh o.job/submissions/00001.sh';
    const squeue = `mkdir ran 2>/dev/null && ${task} >&2; sed s/PENDING/COMPLETING/ queue
echo >> looks; [ $(wc -l < looks) -lt ${lingering} ] || : > queue`;
    site.write(
      'bin/squeue',
      site.read('bin/squeue').replace('cat queue', () => squeue),
    );
    site.write('p.sh', 'for id in a b c d; do echo x > o/$id.txt; done');
    const line =
      'fanout --manifest m.jsonl -o o --pattern {id}.txt --workers 1 --partition p --wait -- sh p.sh {chunk}';
    await site.run(0, line, { SHARDMILL_POLL_SECONDS: pollSeconds });
    assert.equal(site.read('queue') !== '', isQueued);
  }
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
