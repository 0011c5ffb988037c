// `npm run model -- [--steps N] [--seed S] [--only REGEX] [--lanes N]`: edits projects at random, and checks each rerun.
// `--sequence N [--take 1,4]` replays one sequence, or some of its steps, and `--reduce` looks for fewer that still fail.
// The seed fixes each edit and the way to rerun, though not what a command is doing when it is stopped.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { formatTable } from '../../dist/src/view/format.js';
import { range } from '../helpers/clips.js';
import { runStepsInProcess } from '../helpers/lerobot.js';
import { needsPython } from '../helpers/run.js';
import { SCENARIOS } from './scenarios.js';
import { runSequence, STEPS_PER_SEQUENCE } from './sequence.js';

const text = (fallback) => ({ type: 'string', default: fallback });
const { values } = parseArgs({
  options: {
    steps: text('2000'),
    seed: text('1'),
    only: text(''),
    lanes: text('1'),
    lane: { type: 'string' },
    sequence: { type: 'string' },
    take: { type: 'string' },
    reduce: { type: 'boolean' },
  },
});

const chosen = SCENARIOS.filter(({ name }) => name.match(values.only));
const scenarios = chosen.filter((scenario) => !(scenario.needsPython && needsPython.skip));
if (scenarios.length === 0) throw new Error(`no command that can run here matches --only ${values.only}`);

/** Shares out the steps by weight, and cuts each command's part into sequences. */
function planSequences() {
  if (values.sequence !== undefined) {
    const steps = values.take?.split(',').filter(Boolean).map(Number) ?? range(1, STEPS_PER_SEQUENCE + 1);
    return scenarios.map((scenario) => ({ scenario, sequence: Number(values.sequence), steps }));
  }
  const turns = scenarios.flatMap((scenario) => range(0, scenario.weight).map((turn) => ({ scenario, turn })));
  turns.sort((a, b) => a.turn - b.turn);
  return scenarios.flatMap((scenario) => {
    const count = range(0, Number(values.steps)).filter((i) => turns[i % turns.length].scenario === scenario).length;
    return range(0, count, STEPS_PER_SEQUENCE).map((first, sequence) => ({
      scenario,
      sequence,
      steps: range(1, Math.min(STEPS_PER_SEQUENCE, count - first) + 1),
    }));
  });
}

async function runAndPrint({ scenario, sequence, steps }) {
  const started = performance.now();
  let { done, failure } = await runSequence(scenario, values.seed, sequence, steps);
  const result = { name: scenario.name, done, hasFailed: failure !== undefined, ms: performance.now() - started };
  if (!failure) return result;
  let taken = steps.filter((step) => step <= failure.step);
  for (const omitted of values.reduce ? taken.slice(0, -1).reverse() : []) {
    const fewer = taken.filter((step) => step !== omitted);
    const again = await runSequence(scenario, values.seed, sequence, fewer);
    if (again.failure) [taken, failure] = [fewer, again.failure];
  }
  const replay = `npm run model -- --seed ${values.seed} --only '^${scenario.name}$' --sequence ${sequence} --take '${taken.join()}'`;
  console.log(
    [`FAILED ${scenario.name}: ${replay}`, ...failure.story, ...failure.message.trim().split('\n')].join('\n  '),
  );
  return result;
}

async function runLane(lane, lanes) {
  await runStepsInProcess();
  const results = [];
  for (const planned of planSequences().filter((_, i) => i % lanes === lane)) results.push(await runAndPrint(planned));
  return results;
}

/** A lane is a process, since each has a current folder of its own. */
async function forkLane(lane) {
  const child = fork(new URL(import.meta.url), [...process.argv.slice(2), '--lane', String(lane)]);
  let results;
  child.on('message', (message) => (results = message));
  await once(child, 'close');
  if (!results) throw new Error(`lane ${lane} ended early`);
  return results;
}

function printSummary(results) {
  const rows = scenarios.map(({ name }) => {
    const own = results.filter((result) => result.name === name);
    const steps = own.flatMap(({ done }) => done);
    const seconds = own.reduce((sum, { ms }) => sum + ms / 1000, 0).toFixed(1);
    const refused = steps.filter((step) => step.includes('refused')).length;
    return [name, steps.length, refused, own.filter(({ hasFailed }) => hasFailed).length, seconds].map(String);
  });
  console.log(formatTable([['command', 'steps', 'refused', 'broke a rule', 'seconds'], ...rows]));
  const steps = results.flatMap(({ done }) => done);
  const names = [...new Set(steps.flat())].sort();
  const counts = names.map((name) => [name, String(steps.filter((step) => step.includes(name)).length)]);
  console.log(`\n${formatTable([['edit, rerun or outcome', 'steps'], ...counts])}\n`);
  for (const { name } of chosen.filter((scenario) => !scenarios.includes(scenario)))
    console.log(`${name} was skipped: it ${needsPython.skip}`);
  const failures = results.filter(({ hasFailed }) => hasFailed).length;
  console.log(`${steps.length} steps passed, and ${failures} broke a rule (seed ${values.seed})`);
  process.exitCode = failures > 0 ? 1 : 0;
}

const lanes = Number(values.lanes);
if (values.lane !== undefined) process.send(await runLane(Number(values.lane), lanes), () => process.disconnect());
else printSummary(lanes === 1 ? await runLane(0, 1) : (await Promise.all(range(0, lanes).map(forkLane))).flat());
