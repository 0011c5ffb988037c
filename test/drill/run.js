// `npm run drill -- [--faults N] [--minutes M] [--seed S] [--only TEXT] [--no-fsync]`: injects faults into every command
// that writes. --no-fsync goes to the runs whose power is cut, and shows that the drill then fails.
// Linux only. The seed fixes each trial's command, fault and moment, though not what the command is doing by then.
import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { randomIndexes, shuffled } from '../../dist/src/tar/order/random.js';
import { formatTable } from '../../dist/src/view/format.js';
import { works } from '../../scripts/system.js';
import { startMinio } from '../helpers/minio.js';
import { newFolder } from '../helpers/run.js';
import { FAULTS } from './faults.js';
import { canCutPower } from './power-cut.js';
import { hasMinio, hasPython, makeInputs, SCENARIOS } from './scenarios.js';
import { openLane, Trial } from './trial.js';

const text = (fallback) => ({ type: 'string', default: fallback });
const { values } = parseArgs({
  options: {
    faults: text('1000'),
    minutes: text('Infinity'),
    seed: text('1'),
    only: text(''),
    'no-fsync': { type: 'boolean' },
    unshared: { type: 'boolean' },
  },
});

// A full or read-only disk is a real mount. In a namespace of our own, it needs no root and cannot outlive us.
const unshare = ['--mount', ...(process.getuid() === 0 ? [] : ['--map-root-user'])];
if (!values.unshared && works('unshare', ...unshare, 'true'))
  process.exit(spawnSync('unshare', [...unshare, ...process.argv, '--unshared'], { stdio: 'inherit' }).status ?? 1);

const hasDisk = canCutPower();

function applies({ needs, needsDisk, fits }, scenario) {
  const { has, inputs } = scenario;
  if (needsDisk && !hasDisk) return false;
  if (fits) return fits(scenario);
  if (needs === 'mounts') return values.unshared && !/stdout|bucket|links/.test(has);
  return needs === 'inputs' ? inputs.length > 0 : has.includes(needs ?? '');
}

const pairs = SCENARIOS.flatMap((scenario) =>
  Object.keys(FAULTS)
    .filter((fault) => applies(FAULTS[fault], scenario) && `${scenario.name}, ${fault}`.match(values.only))
    .map((fault) => ({ scenario, fault })),
);
const draw = randomIndexes(Number(values.seed), 0);
// Every kind of fault comes first, then every pair of command and fault, and then all of them again.
const order = shuffled(pairs, draw);
const firsts = order.filter(({ fault }, i) => order.findIndex((pair) => pair.fault === fault) === i);
const round = [...firsts, ...order.filter((pair) => !firsts.includes(pair))];
const trials = Array.from({ length: Number(values.faults) }, (_, number) => ({
  number,
  ...round[number % round.length],
}));

const inputs = newFolder();
await makeInputs(inputs);
const minio = hasMinio ? await startMinio() : undefined;
const bucket = await minio?.newBucket();
for (const name of ['videos', 'tars']) await bucket?.putFolder(join(inputs, name), `${name}/`);
const tally = new Map(firsts.map(({ fault }) => [fault, { injected: 0, stopped: 0, broken: 0 }]));

/** A lane needs clean runs of its own, so it prefers an upcoming trial of a scenario that it knows. */
function takeTrial(lane) {
  const known = trials.slice(0, 40).findIndex(({ scenario }) => lane.clean.has(scenario));
  return trials.splice(Math.max(0, known), 1)[0];
}

async function work() {
  const lane = await openLane(inputs, minio, bucket);
  lane.cutFlags = values['no-fsync'] ? ['--no-fsync'] : [];
  for (let next; process.uptime() < 60 * Number(values.minutes) && (next = takeTrial(lane));) {
    const { number, scenario, fault } = next;
    if (!lane.clean.has(scenario)) lane.clean.set(scenario, await new Trial(lane, scenario).measureCleanRun());
    tally.get(fault).injected++;
    try {
      if (await new Trial(lane, scenario, randomIndexes(Number(values.seed) * 1e6 + number, 0)).run(FAULTS[fault]))
        tally.get(fault).stopped++;
    } catch (error) {
      tally.get(fault).broken++;
      const difference =
        error.operator === 'deepStrictEqual'
          ? `: ${Object.keys({ ...error.actual, ...error.expected })
              .filter((key) => error.actual[key] !== error.expected[key])
              .slice(0, 4)
              .map((key) => `${key} ${error.actual[key]}`)
              .join(', ')}`
          : '';
      console.log(`trial ${number} (${scenario.name}, ${fault}): ${error.message.slice(0, 900)}${difference}\n`);
    }
  }
  lane.close();
}

// Many trials wait for a timeout, so there are more lanes than cores.
await Promise.all(Array.from({ length: Math.min(8, availableParallelism() + 1) }, work));
await minio?.stop();
console.log(
  formatTable([
    ['fault', 'injected', 'stopped the run', 'broke a promise'],
    ...[...tally].sort().map(([fault, counts]) => [fault, ...Object.values(counts).map(String)]),
  ]),
);
if (!values.unshared) console.log('Skipped: full and read-only disks, since no mount namespace can be made here.');
if (!hasDisk) console.log('Skipped: power cuts, which need root, a loop device and mkfs.ext4.');
if (!hasPython)
  console.log('Skipped: the lerobot commands, whose inputs need the Python readers (see CONTRIBUTING.md).');
if (!hasMinio) console.log('Skipped: buckets, which need MinIO. "npm run test:full" installs it.');
process.exitCode =
  [...tally.values()].some(({ broken }) => broken > 0) ||
  (!(hasPython && hasMinio && hasDisk) && process.env.CI === 'true')
    ? 1
    : 0;
