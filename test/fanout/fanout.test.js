import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import * as library from '../../dist/src/index.js';
import { Scheduler } from '../../dist/src/fanout/run/scheduler.js';
import {
  expectExit,
  isRunning,
  list,
  needsProgram,
  needsPython,
  newFolder,
  SEEDED,
  start,
  succeed,
  waitFor,
  writeScript,
} from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { CHUNKED, fanout, PROGRAM, words, workspace } from './workspace.js';

test(
  "today's program gets the usual arguments and one device each, and a rerun does only what is missing",
  needsPython,
  async () => {
    const { cwd, events } = workspace(9);
    const env = { CUDA_VISIBLE_DEVICES: '3,GPU-abc' };
    const { stderr } = await succeed(fanout('--env EXTRA=a=1.10 --stagger 1', PROGRAM), { cwd, env });
    const starts = events('start');
    assert.deepEqual(
      starts.map((event) => [event.device, event.start]),
      ['3', 'GPU-abc'].map((device, i) => [
        device,
        { jsonl_path: join(cwd, 'm.jsonl'), output_dir: join(cwd, 'out'), chunk_id: i, total_chunks: 2 },
      ]),
    );
    assert.deepEqual(
      [starts[0].env.OMP_NUM_THREADS, starts[0].env.MASTER_ADDR, starts[0].env.EXTRA],
      ['1', 'localhost', 'a=1.10'],
    );
    assert.notEqual(starts[0].env.MASTER_PORT, starts[1].env.MASTER_PORT);
    assert.match(stderr, /^\[gpu GPU-abc\] loading the model$/m);
    assert.match(fs.readFileSync(join(cwd, 'out.job/worker_logs/00000-1.log'), 'utf8'), /loading the model/);
    fs.truncateSync(join(cwd, 'out/4.npz'), 50);
    assert.equal((await succeed(fanout('--env EXTRA=a=1.10', PROGRAM), { cwd, env })).json.audit.valid, 9);
    assert.deepEqual(
      [events('start').length, events('made').length, list(join(cwd, 'out.job/set-aside'))],
      [3, 10, ['4.npz']],
    );
    fs.rmSync(join(cwd, 'out/4.npz'));
    await succeed(fanout('--env EXTRA=a=1.10 --keep-manifest', PROGRAM), { cwd, env });
    assert.equal(events('start').at(-1).start.jsonl_path, join(cwd, 'm.jsonl'));
  },
);

test('an entry that blocks a fixed chunk points to {chunk_manifest}', needsPython, async () => {
  const { cwd } = workspace(4, { 0: { do: 'raise' } });
  const { json } = await expectExit(1, fanout('--workers 1 --retries 0', PROGRAM), { cwd });
  assert.match(json.failures[0].cause, /ValueError: cannot decode 0\n.*\{chunk_manifest\}/);
});

longTest(
  'with {chunk_manifest}, one bad entry costs one entry; crashes, hangs and a broken device cost none',
  needsPython,
  async () => {
    const { cwd, events } = workspace(40, {
      7: { do: 'raise' },
      13: { do: 'crash', once: true },
      30: { do: 'hang', once: true },
    });
    const { json } = await expectExit(1, fanout('--devices 0,broken,1 --chunk-size 5 --stall-timeout 4', CHUNKED), {
      cwd,
    });
    assert.deepEqual([json.audit.missing.examples, json.retiredDevices], [['7'], ['broken']]);
    // A crash costs only the files of its own chunk.
    assert.ok(events('made').length < 55);
    assert.equal(fs.readFileSync(join(cwd, 'out/missing_ids.txt'), 'utf8'), '7\n');
    assert.match(
      (await expectExit(1, words('status out'), { cwd })).stdout,
      /entries: 39 of 40 done, 1 failed[^]*cannot decode 7\n {2}7/,
    );
  },
);

test('a program that fails on everything stops the run early, with its error', needsPython, async () => {
  const { cwd, events } = workspace(5000);
  const { json } = await expectExit(1, fanout('--workers 2 --env ALWAYS_FAIL=1', CHUNKED), { cwd });
  assert.match(json.failures[0].cause, /stopped early.*no kernel image/);
  assert.ok(events('start').length < 100);
});

for (const [signal, command] of [
  ['SIGINT', PROGRAM],
  ['SIGKILL', CHUNKED],
]) {
  test(
    `${signal} ends our workers and their children and nothing else, and a cut file of unknown format is redone`,
    needsPython,
    async () => {
      const { cwd, events } = workspace(6, { 3: { do: 'hang', once: true, detach: signal === 'SIGINT' } });
      const bystander = spawn('sleep', ['600']);
      const args = fanout('--workers 2 --pattern {id}.bin --env EXTENSION=bin', command);
      const { child, result } = start(args, { cwd });
      await waitFor('the hang', () => events('pids').length > 0);
      child.kill(signal);
      await result;
      await waitFor('the workers to end', () => !events('pids')[0].pids.some(isRunning), 10);
      assert.ok(isRunning(bystander.pid));
      bystander.kill();
      const { missing } = (
        await expectExit(1, words('audit --manifest m.jsonl -o out --pattern {id}.bin --json'), { cwd })
      ).json;
      assert.ok(missing.examples.includes('3'));
      assert.ok((await succeed(args, { cwd })).json.audit.fileBytes.min > 100);
    },
  );
}

test('a share answers for the audit that it makes, and a mistyped --array moves nothing', needsPython, async () => {
  const { cwd } = workspace(12);
  await succeed(fanout('--workers 1 --task 0/2', CHUNKED), { cwd });
  fs.rmSync(join(cwd, 'out/0.npz'));
  await expectExit(1, fanout('--workers 1 --task 1/2', CHUNKED), { cwd });
  assert.match(
    (await expectExit(2, fanout('--workers 1 --array code', CHUNKED), { cwd })).stderr,
    /all 11 existing outputs fail/,
  );
  assert.deepEqual(list(join(cwd, 'out.job/set-aside')), []);
});

test('a child that leaves its group ends with the worker that crashes', needsProgram('setsid'), async () => {
  const { cwd } = workspace(1);
  await expectExit(
    1,
    fanout('--workers 1 --retries 0', ['sh', '-c', 'setsid sleep 600 & echo $! > pid; sleep 1.5; exit 1']),
    { cwd },
  );
  await waitFor('the child to end', () => !isRunning(Number(fs.readFileSync(join(cwd, 'pid')))), 10);
});

longTest('a child that leaves its group is remembered after its parent has ended', needsProgram('setsid'), async () => {
  const { cwd } = workspace(1);
  const script = '(setsid sleep 600 & echo $! > pid; sleep 1.5); sleep 1.5; exit 1';
  await expectExit(1, fanout('--workers 1 --retries 0', ['sh', '-c', `[ -e pid ] && exit 1; ${script}`]), { cwd });
  await waitFor('the child to end', () => !isRunning(Number(fs.readFileSync(join(cwd, 'pid')))), 10);
});

test('devices come from nvidia-smi, and bad requests are refused before any work', async () => {
  const { cwd } = workspace(6);
  const listing =
    'GPU 0: A (UUID: GPU-a)\nGPU 1: B (UUID: GPU-b)\n  MIG 1g.5gb Device 0: (UUID: MIG-x)\n  MIG 1g.5gb Device 1: (UUID: MIG-y)';
  const env = {
    PATH: `${join(writeScript(join(newFolder(), 'nvidia-smi'), `echo "${listing}"`), '..')}:${process.env.PATH}`,
    CUDA_VISIBLE_DEVICES: undefined,
  };
  await succeed(
    fanout('--pattern {id}.txt --per-device 2', [
      'sh',
      '-c',
      'echo "$CUDA_VISIBLE_DEVICES $1 $2" > {output_dir}/{chunk}.txt',
      'sh',
      '1.10',
      '$(x)',
    ]),
    { cwd, env },
  );
  assert.deepEqual(
    list(join(cwd, 'out')).map((name) => fs.readFileSync(join(cwd, 'out', name), 'utf8')),
    words('0 MIG-x MIG-y 0 MIG-x MIG-y').map((device) => `${device} 1.10 $(x)\n`),
  );
  const { stderr } = await expectExit(2, fanout('', ['true']), { cwd, env: { CUDA_VISIBLE_DEVICES: '' } });
  assert.match(stderr, /found no GPU/);
  const options = { manifest: join(cwd, 'm.jsonl'), output: join(cwd, 'out'), command: ['true'] };
  for (const [bad, message] of [
    [{ workers: 2, command: ['no-such-program'] }, /no such program/],
    [{ workers: 2, command: ['true', '{manifest}'] }, /the same work/],
    [{ slurm: true, dryRun: true }, /--gpus must/],
    [{ workers: 1, pattern: '../{id}' }, /inside the output/],
  ])
    await assert.rejects(library.fanout({ ...options, ...bad }), { name: 'RefusedError', message });
});

test('the scheduler finishes every good entry, whatever entries and devices are bad', () => {
  const settings = fc.record({
    chunkSize: fc.constantFrom(undefined, 1, 7),
    retries: fc.nat(2),
    devices: fc.constantFrom(['0'], ['0', '1', '2'], ['0', 'broken'], ['broken', '0', 'broken too', '0']),
  });
  const property = fc.property(
    fc.integer({ min: 30, max: 300 }),
    fc.array(fc.nat(), { maxLength: 6 }),
    fc.boolean(),
    settings,
    (count, picks, worksInOrder, chosen) => {
      const bad = new Set(picks.map((pick) => pick % count));
      const scheduler = new Scheduler(count, chosen);
      const made = [];
      for (let runs = 0, mustWork = false; ;) {
        const taken = chosen.devices.flatMap((device) =>
          [scheduler.take(device, mustWork)].filter(Boolean).map((chunk) => [chunk, device]),
        );
        if (taken.length === 0 && mustWork) break;
        mustWork = taken.length === 0;
        for (const [chunk, device] of taken) {
          const firstBad = chunk.entries.findIndex((entry) => bad.has(entry));
          const done = device.startsWith('broken')
            ? 0
            : firstBad < 0
              ? chunk.entries.length
              : worksInOrder
                ? firstBad
                : 0;
          made.push(...chunk.entries.slice(0, done));
          scheduler.report(chunk, device, chunk.entries.slice(done), 'cause');
          assert.ok(runs++ < 3 * count + 400);
        }
      }
      assert.deepEqual(
        made.sort((a, b) => a - b),
        [...Array(count).keys()].filter((entry) => !bad.has(entry)),
      );
      assert.deepEqual(new Set(scheduler.failed.keys()), bad);
      assert.ok([...scheduler.retired].every((device) => device.startsWith('broken')));
    },
  );
  fc.assert(property, { ...SEEDED, numRuns: 3000 });
});
