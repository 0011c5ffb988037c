// Main finishes a job that a release left half done, in its folder, and does not redo what was done.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { SlurmStandIn } from '../drill/slurm-stand-in.js';
import { needsProgram, newFolder } from '../helpers/run.js';
import { HALF_DONE } from './half-done.js';
import { resetFolder } from './inputs.js';
import { hashOutputs, identifyOutputs } from './outputs.js';
import { LAST_RELEASE } from './releases.js';
import { main, testEachRelease } from './versions.js';

const optionsIn = (cwd, prefix) => ({ cwd, prefix, env: { XDG_STATE_HOME: `${cwd}/state` } });

async function runLine(version, line, cwd, status, { flags = '', prefix } = {}) {
  const whole = line.replace(/ -- |$/, ` ${`--json ${flags}`.trim()}$&`);
  return (await version.expectExit(status, whole, optionsIn(cwd, prefix))).json;
}

/** Gives the last share's report, with the items that any of them found done. */
async function runShares(line, cwd, count) {
  const reports = [];
  for (let i = 0; i < count; i++) reports.push(await runLine(main, line, cwd, 0, { flags: `--task ${i}/${count}` }));
  return { ...reports.at(-1), items: { alreadyDone: reports.reduce((sum, { items }) => sum + items.alreadyDone, 0) } };
}

async function expectStatus(status, name, jobDir, cwd) {
  const { json } = await main.expectExit(status, ['status', name, '--json'], optionsIn(cwd));
  assert.equal(json.jobDir, jobDir, `status ${name}: ${json.error}`);
}

/** `left` is the release's last report. `finish` gives main's. With `isCorrected`, main's files differ from the release's. */
async function checkFinish({ cwd, left, clean, finished, keepsItems, isCorrected }, finish) {
  const kept = identifyOutputs(cwd).filter(({ name }) => finished?.test(name));
  assert.ok(!finished || kept.length > 0, 'the release finished no file');
  const theirs = Object.entries(hashOutputs(cwd)).filter(([name]) => isCorrected && finished.test(name));
  const report = await finish();
  assert.equal(report.ok, true);
  assert.equal(report.jobDir, left.jobDir, 'main took another job folder');
  const expected = { ...clean, ...Object.fromEntries(theirs) };
  assert.deepEqual(hashOutputs(cwd), expected, 'the output is unlike that of a clean run');
  const now = new Set(identifyOutputs(cwd).map(({ identity }) => identity));
  const redone = kept.filter(({ identity }) => !now.has(identity)).map(({ name }) => name);
  assert.deepEqual(redone, [], 'main made these again');
  if (keepsItems) {
    assert.ok(left.items.done > 0, 'the release finished no item');
    assert.ok(report.items.alreadyDone >= left.items.done, `main did items again: ${JSON.stringify(report.items)}`);
  }
}

for (const [name, { inputs, line, leave, finishingShares, hasNoOutput, options, since, ...traits }] of Object.entries(
  HALF_DONE,
)) {
  testEachRelease(
    name,
    async (release, context) => {
      const expected =
        traits.redoneSince === release.commit
          ? {}
          : { ...traits, isCorrected: traits.correctedSince === release.commit };
      const cwd = newFolder();
      await resetFolder(cwd, inputs);
      await runLine(traits.endsAsRelease ? release : main, line, cwd, 0);
      const clean = hashOutputs(cwd);
      const leaveHalfDone = async () => {
        await resetFolder(cwd, inputs);
        return leave((status, more) => runLine(release, line, cwd, status, more));
      };

      // The releases write one format, so the older ones need not try both ways.
      const isLast = release.commit === LAST_RELEASE;
      if (isLast || traits.redoneSince)
        await context.test('the same command finishes it', async () => {
          const left = await leaveHalfDone();
          if (!hasNoOutput) await expectStatus(1, left.output, left.jobDir, cwd);
          await checkFinish({ cwd, left, clean, ...expected }, () =>
            finishingShares ? runShares(line, cwd, finishingShares) : runLine(main, line, cwd, 0),
          );
          await expectStatus(0, left.jobDir, left.jobDir, cwd);
        });
      await context.test('retry finishes it', async () => {
        const left = await leaveHalfDone();
        await expectStatus(1, left.jobDir, left.jobDir, cwd);
        const retry = async () => (await main.expectExit(0, ['retry', left.jobDir, '--json'], optionsIn(cwd))).json;
        await checkFinish({ cwd, left, clean, ...expected }, retry);
      });
    },
    { ...options, since },
  );
}

testEachRelease(
  'retry after a killed migration takes no input that the release ignored',
  async (release) => {
    const cwd = newFolder();
    await resetFolder(cwd, ['tars']);
    writeFileSync(`${cwd}/list`, 'tars/b.tar\n');
    const { jobDir } = await runLine(release, 'cat tars/a.tar -T list -o out/t-%d.tar', cwd, 0);
    const before = hashOutputs(cwd);
    const killer = `const fs = require('fs'), { renameSync } = fs;
      fs.renameSync = (from, to) => (renameSync(from, to), to.endsWith('/00002') && process.kill(process.pid, 9));`;
    writeFileSync(`${cwd}/kill.cjs`, killer);
    const { signal } = await main.start(['retry', jobDir], { cwd, env: { NODE_OPTIONS: '-r ./kill.cjs' } }).result;
    assert.equal(signal, 'SIGKILL');
    await main.expectExit(0, ['retry', jobDir], { cwd });
    assert.deepEqual(hashOutputs(cwd), before);
  },
  { since: '2a46e3c' },
);

testEachRelease('shares that the release and main each do complete the job', async (release) => {
  const cwd = newFolder();
  await resetFolder(cwd, ['tars']);
  await runLine(release, 'verify tars', cwd, 0, { flags: '--task 0/2' });
  const { jobDir } = await runLine(main, 'verify tars', cwd, 0, { flags: '--task 1/2' });
  await expectStatus(0, jobDir, jobDir, cwd);
});

testEachRelease(
  'status reads a folder that it may not write, and leaves it for the release to finish',
  async (release) => {
    const cwd = newFolder();
    await resetFolder(cwd, ['videos']);
    await runLine(release, 'frames videos -o out/frames', cwd, 0, { flags: '--task 0/2' });
    execFileSync('chmod', ['-R', 'a-w', cwd]);
    // Root may write anywhere, unless it gives that up.
    const prefix = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];
    const { json } = await main.expectExit(1, 'status out/frames --json', optionsIn(cwd, prefix));
    assert.deepEqual([json.items.done, json.items.total], [2, 4]);
    execFileSync('chmod', ['-R', 'u+w', cwd]);
    await runLine(release, 'frames videos -o out/frames', cwd, 0, { flags: '--task 1/2' });
    await main.expectExit(0, 'verify out/frames', optionsIn(cwd));
  },
  needsProgram('setpriv'),
);

testEachRelease('writeSamples, after its samples threw', async (release) => {
  // Samples are written in batches, and these are large enough to fill some before the failure.
  function* samples(failsAt) {
    for (let i = 0; i < 20; i++) {
      if (i === failsAt) throw new Error('the source is down');
      yield { key: `k${i}`, fields: { bin: Buffer.alloc(1 << 20, i) } };
    }
  }
  const cwd = newFolder();
  const output = `${cwd}/out/s-%06d.tar`;
  const write = async (version, failsAt) =>
    (await import(pathToFileURL(version.library))).writeSamples(samples(failsAt), { output, maxCount: 5 });
  await resetFolder(cwd, []);
  await write(main);
  const clean = hashOutputs(cwd);

  await resetFolder(cwd, []);
  const left = await write(release, 13);
  for (const name of [output, left.jobDir]) await expectStatus(1, name, left.jobDir, cwd);
  await main.expectExit(2, ['retry', output]);
  await checkFinish({ cwd, left, clean, finished: /\.tar$/ }, () => write(main));
  await expectStatus(0, output, left.jobDir, cwd);
});

testEachRelease('tasks that wait in the queue while the program is upgraded', async (release) => {
  const [cwd, slurm] = [newFolder(), new SlurmStandIn()];
  const line = 'cat tars -s all --seed 7 -o out/t-%06d.tar --shards 4';
  await resetFolder(cwd, ['tars']);
  await main.expectExit(0, line, { cwd });
  const clean = hashOutputs(cwd);

  await resetFolder(cwd, ['tars']);
  await release.expectExit(0, `${line} --slurm 1 --tasks 2`, { cwd, env: slurm.env });
  for (const { script, env } of slurm.takeTasks()) {
    assert.ok(script.includes(release.bin), script);
    const prefix = ['sh', '-c', script.replace(release.bin, main.bin)];
    await main.expectExit(0, [], { cwd, env, prefix });
  }
  assert.deepEqual(hashOutputs(cwd), clean);
});
