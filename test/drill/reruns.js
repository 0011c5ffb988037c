// The ways of running a job again. Each `open` gets a trial, and gives these functions, which give one result:
// `first` is the user's first command, and does the whole job. `begin` leaves work for `again`, which reruns it.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { finalFiles, jobFolders } from './files.js';
import { SlurmStandIn } from './slurm-stand-in.js';

/** Gives the result of the first that fails, or else of the last. */
async function inTurn(trial, commands) {
  let result;
  for (const command of commands) if ((result = await trial.start(command).result).status !== 0) break;
  return result;
}

function mustSucceed(result) {
  assert.equal(result.status, 0, `before the fault: ${result.stderr}`);
}

/** A shard or a whole unit. What a user's command stored stays, since no run can see that it is gone. */
function removeOneResult({ cwd, scenario: { unit = /.*\.tar$/, last }, pick }) {
  const name = pick(Object.keys(finalFiles(cwd)).flatMap((file) => unit.exec(file) ?? []));
  if (name && !last) rmSync(join(cwd, 'out', name), { recursive: true });
}

function asOneCommand(trial, flags) {
  const first = (options) => trial.start({ flags, ...options }).result;
  async function begin() {
    mustSucceed(await first());
    if (trial.draw(2)) removeOneResult(trial);
  }
  return { first, begin, again: first };
}

function withRetry(trial) {
  const again = (options) =>
    trial.start({ args: ['retry', join(trial.cwd, jobFolders(trial.cwd)[0])], ...options }).result;
  // Some commands keep a job folder only when they are split.
  return { ...asOneCommand(trial, trial.scenario.has.includes('job') ? [] : ['--tasks', '2']), again };
}

function asTasks(trial) {
  const task = (index, options) => ({ flags: ['--task', `${index}/2`], ...options });
  const first = (options) => inTurn(trial, [task(0, options), task(1, options)]);
  const begin = async () => mustSucceed(await trial.start(task(trial.draw(2))).result);
  return { first, begin, again: first };
}

/** `again` runs every task of the last submission, as Slurm does with those that waited or were requeued. */
function asQueuedTasks(trial) {
  const slurm = new SlurmStandIn();
  const splitFlags = trial.scenario.has.includes('tasks') ? ['--tasks', '2'] : [];
  let tasks;
  let restarts = 0;
  function runTasks(some, { prefix = [] } = {}) {
    const own = { SLURM_RESTART_COUNT: String(restarts++), SHARDMILL_POLL_SECONDS: '0.05' };
    const commands = some.map(({ script, env }) => ({
      env: { ...env, ...own },
      prefix: [...prefix, 'sh', '-c', script],
    }));
    return inTurn(trial, commands);
  }
  async function submit() {
    const result = await trial.start({ flags: ['--slurm', '1', ...splitFlags], env: slurm.env }).result;
    tasks = slurm.takeTasks();
    return result;
  }
  return {
    async first() {
      const submitted = await submit();
      return submitted.status === 0 && tasks.length > 0 ? runTasks(tasks) : submitted;
    },
    async begin() {
      mustSucceed(await submit());
      if (trial.draw(3) > 0) mustSucceed(await runTasks(tasks.filter(({ script }) => script === tasks[0].script)));
    },
    again: (options) => runTasks(tasks, options),
  };
}

/** A scenario must have one of `needs`. With `listsInputs`, the rerun is given the inputs, and not only the job. */
export const RERUNS = {
  'the same command': { needs: /job/, listsInputs: true, open: (trial) => asOneCommand(trial, []) },
  retry: { needs: /job|tasks/, open: withRetry },
  '--task': { needs: /tasks/, listsInputs: true, open: asTasks },
  'queued tasks': { needs: /tasks|slurm/, open: asQueuedTasks },
};
