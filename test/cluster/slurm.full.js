import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { takeClaim } from '../../dist/src/job/store/claim.js';
import { FFMPEG, makeClip, range } from '../helpers/clips.js';
import {
  expectExit,
  hashTree,
  list,
  MAIN,
  newFolder,
  readJournals,
  start,
  succeed,
  waitFor,
  writeScript,
} from '../helpers/run.js';
import { queued, slurm, useSlurm } from '../helpers/slurm.js';
import { writeShards } from '../helpers/tars.js';

const needsSlurm = useSlurm();
const words = (text) => text.split(' ');
const clip = makeClip(join(newFolder(), 'clip.mp4'), '', { frames: 12 });
const drained = () => waitFor('the queue to empty', () => queued().length === 0);

function workspace(videos, name = 'w') {
  const cwd = join(newFolder(), name);
  fs.mkdirSync(join(cwd, 'v/sav'), { recursive: true });
  for (const i of range(0, videos)) fs.copyFileSync(clip, join(cwd, `v/sav/${i}.mp4`));
  return cwd;
}

async function assertLikeLocal(cwd, output) {
  await succeed(words('frames v -o local'), { cwd });
  assert.deepEqual(hashTree(join(cwd, output)), hashTree(join(cwd, 'local')));
}

/** An ffmpeg that lets each Slurm task do one video, and then waits until the gate is opened. Use with --no-prune. */
function gatedFfmpeg() {
  const folder = newFolder();
  const body = `[ "$1" = -version ] && exec "${FFMPEG}" "$@"
mkdir "${folder}/first-$SLURM_ARRAY_TASK_ID" 2> /dev/null || {
  touch "${folder}/waits-$SLURM_ARRAY_TASK_ID-\${SLURM_RESTART_COUNT:-0}"
  until [ -e "${folder}/open" ]; do sleep 0.2; done
}
exec "${FFMPEG}" "$@"`;
  return {
    flags: ['--ffmpeg', writeScript(join(folder, 'ffmpeg'), body), '--no-prune', '--workers', 1],
    waiting: () => list(folder).filter((name) => name.startsWith('waits')),
    open: () => fs.writeFileSync(join(folder, 'open'), ''),
  };
}

test(
  "the old script's line works, with more tasks than an array holds, in a path full of special characters",
  needsSlurm,
  async () => {
    const cwd = workspace(18, `it's a "$HOME" 100%j #1`);
    const line = words(
      'frames --sav-vid-dir v --sav-frame-sample-rate 4 --n-jobs 100 --timeout 60 --partition main --account A --qos Q --output-dir O --slurm-output-root-dir L',
    );
    const { stdout } = await succeed([...line, '--dry-run', '--mem', '1.5G', '--sbatch-arg', '--comment=a b'], { cwd });
    for (const directive of [
      '--array=0-8',
      '--time=0-01:00:00',
      '--cpus-per-task=4',
      '--mem=1536M',
      '--qos=Q',
      '--comment="a b"',
    ]) {
      assert.ok(stdout.includes(`\n#SBATCH ${directive}\n`), directive);
    }
    assert.deepEqual(list(cwd), ['v']);
    // The user's own defaults must not beat the flags.
    const first = await succeed(line, { cwd, env: { SBATCH_PARTITION: 'nowhere' } });
    assert.match(first.stderr, /Submitted 18 tasks as Slurm jobs \d+, \d+[^]*Progress: shardmill status/);
    const { json } = await succeed([...line, '--wait', '--json'], { cwd });
    assert.deepEqual([json.slurm.submitted, json.items.done], [0, 18]);
    assert.equal(list(join(json.jobDir, 'slurm_logs')).length, 18);
    await succeed(words('status O --logs-dir L'), { cwd });
    await assertLikeLocal(cwd, 'O');
  },
);

test(
  'a drill: tasks are killed, cancelled, requeued and warned, and retry ends like a local run',
  needsSlurm,
  async () => {
    await drained();
    const cwd = workspace(18);
    const gate = gatedFfmpeg();
    const { json } = await succeed(
      [...words('frames v -o out --slurm --tasks 6 --cpus-per-task 2 --json'), ...gate.flags],
      { cwd },
    );
    const [id] = json.slurm.jobIds;
    await waitFor('every task to be midway', () => gate.waiting().length === 6 && list(join(cwd, 'out')).length === 6);
    assert.equal(new Set(slurm('squeue', '-h', '-o', '%N').split('\n')).size, 3);
    assert.match(
      (await expectExit(1, words('status out'), { cwd })).stdout,
      /tasks: 0 of 6 done, 6 running\nvideos: 6 of 18 done, 12 running; .*\/s, .* left/,
    );
    assert.match((await expectExit(2, words('retry out --slurm 0'), { cwd })).stderr, /being run by/);
    slurm('scancel', '--batch', '--signal=KILL', `${id}_0`);
    slurm('scancel', `${id}_1`);
    slurm('scontrol', 'requeue', `${id}_2`);
    // The last task has the array's own id, so requeueing it carelessly would restart the others.
    slurm('scancel', '--batch', '--signal=USR2', `${id}_5`);
    // A requeued task may be pending or running again by now, so this counts restarts and does not look at states.
    const restarts = () =>
      slurm('squeue', '-h', '-r', '-O', 'ArrayTaskID,RestartCnt')
        .match(/\d+ +\d+/g)
        .map((row) => row.replace(/ +/, ':'));
    await waitFor('the signals to act', () => restarts().sort().join() === '2:1,3:0,4:0,5:1');
    gate.open();
    const status = (await expectExit(1, words('status out --watch --json'), { cwd })).json;
    assert.deepEqual(status.missing, [1, 0]);
    assert.match(status.failedTasks[0].cause, /killed|cancelled/);
    assert.deepEqual(
      [status.failedTasks[1].cause, status.failedTasks[1].log],
      ['cancelled', join(cwd, `out.job/slurm_logs/${id}_1.out`)],
    );
    assert.deepEqual(status.failedItems, []);
    const starts = range(0, 6).map(
      (index) =>
        fs.readFileSync(join(cwd, `out.job/slurm_logs/${id}_${index}.out`), 'utf8').split('task starts').length - 1,
    );
    assert.deepEqual(starts, [1, 1, 2, 1, 1, 2]);
    assert.equal((await succeed(words('status out --missing'), { cwd })).stdout, '1\n0\n');
    assert.equal((await succeed(words('retry out --mem-per-cpu 2G --wait --json'), { cwd })).json.slurm.submitted, 2);
    assert.match(
      fs.readFileSync(join(cwd, 'out.job/submissions/00002.sh'), 'utf8'),
      /--cpus-per-task=2\n.*--mem-per-cpu=2048M/,
    );
    assert.equal(readJournals(join(cwd, 'out.job')).filter(({ state }) => state === 'done').length, 18);
    assert.deepEqual(list(cwd), ['out', 'out.job', 'v']);
    await assertLikeLocal(cwd, 'out');
  },
);

test("cancel ends this job's arrays and no others, and retry can finish here", needsSlurm, async () => {
  await drained();
  const cwd = workspace(6);
  const gate = gatedFfmpeg();
  const other = slurm('sbatch', '--parsable', '-o', '/dev/null', '--wrap', 'sleep 3600');
  const args = [...words('frames v -o out --partition main --tasks 3 --max-parallel 1'), ...gate.flags];
  await succeed(args, { cwd });
  await waitFor('a task to be midway', () => gate.waiting().length === 1);
  assert.match((await expectExit(2, [...args, '--tasks', 2], { cwd })).stderr, /being run by/);
  assert.match(
    (
      await expectExit(2, args, {
        cwd,
        env: { PATH: `${join(writeScript(join(newFolder(), 'squeue'), 'exit 1'), '..')}:${process.env.PATH}` },
      })
    ).stderr,
    /squeue does not answer/,
  );
  // A claim from another host holds for as long as its Slurm job runs, and no longer.
  fs.writeFileSync(
    join(cwd, 'out.job/claims/x.1.json'),
    JSON.stringify({ host: 'elsewhere', pid: 1, slurmJob: '999999' }),
  );
  fs.writeFileSync(
    join(cwd, 'out.job/claims/y.1.json'),
    JSON.stringify({ host: 'elsewhere', pid: 1, slurmJob: other }),
  );
  (await takeClaim(join(cwd, 'out.job'), 'x')).release();
  assert.ok((await takeClaim(join(cwd, 'out.job'), 'y')).rival);
  fs.rmSync(join(cwd, 'out.job/claims/y.1.json'));
  await succeed(words('cancel out'), { cwd });
  await waitFor('only the other job to be left', () => queued().join() === `${other} RUNNING`);
  slurm('scancel', other);
  assert.deepEqual(
    (await expectExit(1, words('status out --json'), { cwd })).json.failedTasks.map(({ cause }) => cause),
    Array(3).fill('cancelled'),
  );
  gate.open();
  assert.equal((await succeed(words('retry out --slurm 0 --json'), { cwd })).json.items.alreadyDone, 1);
  await succeed(words('status out'), { cwd });
});

test('an array is found and cancelled when its reply is lost, or names this cluster', needsSlurm, async () => {
  await drained();
  const sbatch = slurm('sh', '-c', 'command -v sbatch');
  for (const reply of ['echo "Socket timed out on send/recv operation" >&2; exit 1', 'echo "$id;local"']) {
    const cwd = workspace(3);
    const bin = newFolder();
    writeScript(join(bin, 'sbatch'), `id=$("${sbatch}" --hold "$@") || exit\n${reply}`);
    const env = { PATH: `${bin}:${process.env.PATH}` };
    await succeed(words('frames v -o out --slurm --tasks 3 --max-parallel 2'), { cwd, env });
    assert.equal((await expectExit(1, words('status out --json'), { cwd })).json.tasks.queued, 3);
    await succeed(words('cancel out'), { cwd });
    assert.deepEqual(queued(), []);
  }
});

test("--wait exits with the outcome, failed items are grouped, and sbatch's refusal is shown", needsSlurm, async () => {
  const cwd = workspace(1);
  for (const name of ['x', 'y']) fs.writeFileSync(join(cwd, `v/${name}.mp4`), '');
  assert.match(
    (await expectExit(2, words('frames v -o out --partition nowhere'), { cwd })).stderr,
    /invalid partition/i,
  );
  assert.equal(
    (await expectExit(1, words('frames v -o out --slurm 1 --tasks 2 --wait --json'), { cwd })).json.failures.length,
    2,
  );
  assert.match(
    (await expectExit(1, words('status out'), { cwd })).stdout,
    /rank 1: 2 of 2 items failed[^]*2 failed like this: the file is empty/,
  );
});

test("in a user's own script, --task auto shares the work, and without it nothing shrinks", needsSlurm, async () => {
  const cwd = workspace(5);
  const command = `"${process.execPath}" "${MAIN}" frames v`;
  const sbatch = (...args) => slurm('sbatch', '--wait', '--chdir', cwd, '-o', 'own-%A_%a.log', ...args);
  sbatch('--array=1-3', '--wrap', `${command} -o array --task auto && ${command} -o whole$SLURM_ARRAY_TASK_ID`);
  sbatch(
    '--nodes=2',
    '--ntasks=2',
    '--mem-per-cpu=100',
    '--wrap',
    `srun ${command} -o step --task auto && ${command} -o nested --slurm --tasks 1 --mem 500M --wait`,
  );
  for (const [output, tasks] of [
    ['array', 3],
    ['step', 2],
    ['whole2', 1],
    ['nested', 1],
  ]) {
    const { json } = await succeed(['status', output, '--json'], { cwd });
    assert.deepEqual(
      [json.tasks.total, json.items.done, list(join(cwd, `${output}.job/plans`))],
      [tasks, 5, ['00001']],
      output,
    );
  }
});

test(
  'cat in dependent stages gives the bytes of a local run; verify and index run as jobs too',
  needsSlurm,
  async () => {
    const cwd = newFolder();
    await writeShards(cwd, { a: 150, b: 90, c: 200 });
    const whole = fs.readFileSync(join(cwd, 'b.tar'));
    const args = (output) => [
      'cat',
      'a.tar',
      'pipe:cat b.tar',
      'c.tar',
      '-o',
      `${output}/%03d.tar`,
      ...words('-s all --seed 5 --max-size 100K --logs-dir logs --job-name'),
      output,
    ];
    await succeed(args('local'), { cwd });
    fs.writeFileSync(join(cwd, 'b.tar'), whole.subarray(0, 9000));
    await expectExit(1, [...args('out'), ...words('--slurm --tasks 3 --wait')], { cwd });
    assert.deepEqual(queued(), [], 'the later stages are not left pending');
    // Slurm runs a dependent job whose parent it has forgotten, so the step must check for itself.
    const early = start(words('task logs/out --submission 2'), {
      cwd,
      env: { SLURM_ARRAY_TASK_ID: '0', SHARDMILL_POLL_SECONDS: '0.01' },
    });
    assert.match((await early.result).stderr, /earlier phase is not complete/);
    fs.writeFileSync(join(cwd, 'b.tar'), whole);
    await succeed(words('retry logs/out --wait'), { cwd });
    assert.deepEqual(hashTree(join(cwd, 'out')), hashTree(join(cwd, 'local')));
    const results = await Promise.all(
      ['verify', 'index'].map((command) =>
        succeed([command, ...words('out --slurm --tasks 2 --wait --json --logs-dir logs')], { cwd }),
      ),
    );
    assert.deepEqual(
      results.map(({ json }) => json.samples),
      [440, 440],
    );
    assert.ok(fs.existsSync(join(cwd, 'out/sizes.json')));
  },
);

test(
  'a folder of clips is cut by several tasks, and a second submission only takes in an edit',
  needsSlurm,
  async () => {
    const cwd = workspace(3);
    const line = words('clips v --format mp4 -o data --json');
    const submit = async () =>
      (await succeed([...line, ...words('--slurm 1 --tasks 2 --cpus-per-task 1 --wait')], { cwd })).json;
    assert.equal((await submit()).clips, 3);
    await succeed(words('clips v --format mp4 -o local'), { cwd });
    assert.deepEqual(hashTree(join(cwd, 'data')), hashTree(join(cwd, 'local')));
    await drained();
    fs.writeFileSync(join(cwd, 'data/0.txt'), 'mine');
    const { slurm: second, frames } = await submit();
    assert.deepEqual([second.submitted, frames], [1, 0]);
    assert.match(fs.readFileSync(join(cwd, 'data/metadata.jsonl'), 'utf8'), /"id":"0","key":"0","caption":"mine"/);
  },
);
