// The faults that lie between two runs of one job, each with every way of running it again.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { lapseClaims, pauseAtWork } from './claims.js';
import { identifyFinalFiles } from './files.js';
import { replacementOf } from './replacements.js';
import { RERUNS } from './reruns.js';

/** Root reads everything, unless it gives up these two capabilities. */
const NO_OVERRIDE = '-dac_override,-dac_read_search';
const BOUND_BY_MODES =
  process.getuid() === 0 ? ['setpriv', `--bounding-set=${NO_OVERRIDE}`, `--inh-caps=${NO_OVERRIDE}`] : [];

async function replacedInput(trial, way) {
  const { replaced } = trial.scenario;
  function replace() {
    const path = join(trial.cwd, replaced);
    const { size, mtimeMs } = fs.statSync(path);
    const bytes = fs.readFileSync(replacementOf(trial.lane.inputs, replaced));
    assert.equal(bytes.length, size);
    fs.writeFileSync(path, bytes);
    // A copy that keeps its time may be older than the file that it replaces.
    const time = new Date(mtimeMs + trial.pick([-60_000, 60_000]));
    fs.utimesSync(path, time, time);
  }
  await trial.expectOutputOf(way.first, replace);
  await way.begin();
  replace();
  return [await way.again()];
}

async function pausedRun(trial, way) {
  await trial.expectOutputOf(way.first);
  const first = way.first();
  const paused = await pauseAtWork(trial, first);
  if (!paused || lapseClaims(trial.cwd, paused.pid) === 0) {
    paused?.kill('SIGCONT');
    return [await first];
  }
  const second = way.again();
  // The first wakes either while the second is at work, or after it has ended.
  const taker = trial.draw(2) ? await pauseAtWork(trial, second, paused) : undefined;
  const isDone = !taker && (await second).status === 0;
  const before = isDone && identifyFinalFiles(trial.cwd);
  paused.kill('SIGCONT');
  await first;
  // What a user's own program has begun to write, it may finish.
  if (isDone && !trial.scenario.showsPartial && !trial.scenario.last)
    assert.deepEqual(identifyFinalFiles(trial.cwd), before, 'a run that had lost its claim changed the results');
  taker?.kill('SIGCONT');
  return Promise.all([first, second]);
}

async function unreadableFolder(trial, way, { listsInputs }) {
  const { inputs, tree } = trial.scenario;
  function spreadOverFolders() {
    for (const day of [0, 1]) fs.mkdirSync(join(trial.cwd, tree, `day${day}`));
    for (const [i, name] of inputs.entries())
      fs.renameSync(join(trial.cwd, name), join(trial.cwd, tree, `day${i % 2}`, basename(name)));
  }
  trial.line = trial.line.replace(inputs.join(' '), trial.pick([tree, `${tree}/*/*`, `${tree}/**/*.*`]));
  await trial.expectOutputOf(way.first, spreadOverFolders);
  spreadOverFolders();
  if (!listsInputs || trial.draw(2)) await way.begin();
  const locked = join(trial.cwd, tree, 'day1');
  fs.chmodSync(locked, 0);
  const result = await way.again({ prefix: BOUND_BY_MODES });
  fs.chmodSync(locked, 0o755);
  return [result];
}

/** `field` is what the scenario must define. With `keepsOlder`, a run that fails may leave earlier results in place. */
const BETWEEN_RUNS = {
  'a replaced input': { field: 'replaced', keepsOlder: true, cause: /changed|replaced/i, run: replacedInput },
  'a run paused past its claim': {
    field: 'line',
    cause: /claim|taken over|took over|being run by|another run/i,
    run: pausedRun,
  },
  'an unreadable folder': {
    field: 'tree',
    cause: /day1.*(permission denied|EACCES)|(permission denied|EACCES).*day1/i,
    run: unreadableFolder,
  },
};

export const RERUN_FAULTS = Object.fromEntries(
  Object.entries(BETWEEN_RUNS).flatMap(([name, { field, run, ...fault }]) =>
    Object.entries(RERUNS).map(([how, rerun]) => [
      `${name}, then ${how}`,
      {
        ...fault,
        name: `${name}, then ${how}`,
        fits: (scenario) => field in scenario && rerun.needs.test(scenario.has),
        run: (trial) => run(trial, rerun.open(trial), rerun),
      },
    ]),
  ),
);
