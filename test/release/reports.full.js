// The same command lines give the same exit codes in a release and in main, and main's reports lose no field.
import assert from 'node:assert/strict';
import { needsPython, newFolder } from '../helpers/run.js';
import { FANOUT, FANOUT_OUTPUTS, resetFolder, WORKER } from './inputs.js';
import { main, testLastRelease } from './versions.js';

/** Each step is an exit code and a command line. The steps of a group run in turn, in one folder. */
const GROUPS = {
  frames: {
    inputs: ['videos', 'damaged'],
    steps: [
      [0, 'frames videos -o out/frames --dry-run'],
      [0, 'frames videos -o out/frames'],
      [2, 'frames videos -o out/frames --every 2'],
      [0, 'frames videos/a.mp4 damaged/x.mp4 -o out/f-%d.tar --on-error skip'],
      [0, 'verify out/frames'],
      [0, 'preview videos/a.mp4 --count 2 -o out/sheet.png'],
    ],
  },
  'status, retry and cancel': {
    inputs: ['videos', 'damaged'],
    steps: [
      [1, 'frames videos/a.mp4 damaged/x.mp4 -o out/frames'],
      [1, 'status out/frames'],
      [1, 'retry out/frames'],
      [0, 'cancel out/frames'],
      [0, 'frames videos/a.mp4 -o out/frames'],
      [0, 'status out/frames'],
      [2, 'status out/none'],
    ],
  },
  shards: {
    inputs: ['tars', 'files', 'damaged'],
    steps: [
      [0, 'cat tars -s all --seed 1 -o out/t-%06d.tar --shards 2 --index'],
      [0, 'status out/t-%06d.tar.job'],
      [0, 'retry out/t-%06d.tar.job'],
      [0, 'cat tars -o out/staged/t-%06d.tar --shards 2 --task 0/1'],
      [0, 'cat tars -o out/sent/t-%06d.tar --shards 2 --slurm 1 --dry-run'],
      [0, 'cat tars/a.tar damaged/x.tar --on-error skip -o out/some.tar'],
      [1, 'cat tars/a.tar damaged/x.tar -o out/all.tar'],
      [2, 'cat none.tar -o out/all.tar'],
      [2, 'cat tars --no-such-flag'],
      [0, 'pack files -o out/p-%06d.tar --max-count 10'],
      [0, 'ls tars --summary'],
      [1, 'ls damaged/x.tar'],
      [0, 'index tars'],
      [0, 'verify tars'],
      [1, 'verify tars/a.tar damaged/x.tar'],
    ],
  },
  'fanout and audit': {
    inputs: ['program'],
    steps: [
      [1, `audit ${FANOUT_OUTPUTS}`],
      [1, `${FANOUT} --retries 0 -- false {chunk_manifest}`],
      [0, `${FANOUT} ${WORKER}`],
      [0, `audit ${FANOUT_OUTPUTS}`],
    ],
  },
  lerobot: {
    inputs: ['sets', 'images'],
    options: needsPython,
    steps: [
      [2, 'lerobot merge sets/a sets/none -o out/merged'],
      [0, 'lerobot merge sets/a sets/b sets/none --allow-missing --output-repo-id lab/set -o out/merged'],
      [0, 'lerobot to-video images -o out/video --codec h264'],
      [0, 'verify out/merged'],
    ],
  },
  'bench and doctor': {
    inputs: ['videos'],
    steps: [
      [0, 'bench videos/a.mp4'],
      [0, 'doctor'],
    ],
  },
};

const typeOf = (value) => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

/** The fields of `old` that `now` lacks, or has with another type. An old element needs one new element like it. */
function lostFields(old, now, path) {
  if (typeOf(old) !== typeOf(now)) return [`${path} was ${typeOf(old)}, and is ${typeOf(now)}`];
  if (typeOf(old) === 'object')
    return Object.keys(old).flatMap((key) => lostFields(old[key], now[key], `${path}.${key}`));
  if (typeOf(old) !== 'array') return [];
  return old.flatMap((element) => {
    const losses = now.map((other) => lostFields(element, other, `${path}[]`));
    return losses.sort((a, b) => a.length - b.length)[0] ?? [`${path} is empty`];
  });
}

async function reportsOf(version, { inputs, steps }) {
  const cwd = newFolder();
  await resetFolder(cwd, inputs);
  const reports = [];
  for (const [status, line] of steps) {
    const { stdout } = await version.expectExit(status, line.replace(/ -- |$/, ' --json$&'), { cwd });
    reports.push(JSON.parse(stdout));
  }
  return reports;
}

for (const [name, group] of Object.entries(GROUPS)) {
  testLastRelease(
    `exit codes and JSON fields of ${name}`,
    async (release) => {
      const old = await reportsOf(release, group);
      const now = await reportsOf(main, group);
      const lost = group.steps.flatMap(([, line], i) => lostFields(old[i], now[i], `${line}: report`));
      assert.deepEqual([...new Set(lost)], []);
    },
    group.options,
  );
}

testLastRelease('a closed pipe ends a run quietly with 141', async (release) => {
  const cwd = newFolder();
  await resetFolder(cwd, ['tars', 'videos']);
  for (const line of ['cat tars', 'ls tars', 'frames videos/a.mp4 -o -']) {
    for (const version of [release, main]) {
      // The command starts only once a write to its stdout has failed.
      const { child, result } = version.start(line, { cwd, prefix: ['sh', '-c', 'yes 2> /dev/null; exec "$@"', 'sh'] });
      child.stdout.destroy();
      const { status, stderr } = await result;
      assert.deepEqual({ status, stderr }, { status: 141, stderr: '' }, `${version.name}: ${line}`);
    }
  }
});
