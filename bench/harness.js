// Timing and memory for whole commands. Contenders take turns, so that a slow minute on the machine hits them all.
import { spawn } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ifExists } from '../dist/src/io/errors.js';
import { measureUsage, treeBytes } from '../dist/src/io/process/usage.js';
import { formatTable } from '../dist/src/view/format.js';
import { provideFfmpeg } from '../scripts/ffmpeg.js';
import { root } from '../scripts/system.js';

export const FFMPEG = provideFfmpeg();

export const shardmill = [process.execPath, join(root, 'bin/shardmill.cjs')];
export const benchFile = (name) => join(root, 'bench', name);
export const shell = (script, ...args) => ['bash', '-o', 'pipefail', '-c', script, 'bash', ...args];
export const remove = (...paths) => paths.forEach((path) => rmSync(path, { recursive: true, force: true }));

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'shardmill-bench-'));
  process.on('exit', () => remove(folder));
  return folder;
}

/** The CPU time that the main thread of our latest command has had. */
let mainSeconds = 0;

function followMainThread(child) {
  const look = () => {
    const nanoseconds = ifExists(() => readFileSync(`/proc/${child.pid}/task/${child.pid}/schedstat`, 'utf8'));
    if (nanoseconds) mainSeconds = parseInt(nanoseconds) / 1e9;
  };
  const timer = setInterval(look, 25);
  child.on('exit', () => clearInterval(timer));
}

/** Runs a command to its end, and throws if it fails. */
export function execute([program, ...args], { env, onStart, accept = [0] } = {}) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], env: { ...process.env, ...env } });
  let [stdout, stderr] = ['', ''];
  child.stdout.on('data', (text) => (stdout += text));
  child.stderr.on('data', (text) => (stderr += text));
  if (args[0] === shardmill[1]) followMainThread(child);
  onStart?.(child);
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (status) => {
      if (accept.includes(status)) resolve(stdout);
      else reject(new Error(`${program} ${args.join(' ')} failed with ${status}: ${stderr}`));
    });
  });
}

export const ffmpeg = (...args) => execute([FFMPEG, '-v', 'error', '-nostdin', ...args]);

/** The peak of a command's resident memory, children included, in MB. */
export async function peakMegabytes(command, options) {
  let [peak, timer] = [0, undefined];
  const onStart = (child) => {
    timer = setInterval(() => (peak = Math.max(peak, treeBytes(child.pid))), 20);
    options?.onStart?.(child);
  };
  await execute(command, { ...options, onStart }).finally(() => clearInterval(timer));
  return Math.round(peak / 1e6);
}

/** Every race so far, for the plot. */
export const races = [];

/** Node's start and the reading of the flags cost the same whatever the work, so they are left out of the share. */
async function measureStart() {
  const runs = [];
  for (let i = 0; i < 3; i++) runs.push(await execute([...shardmill, '--version']).then(() => mainSeconds));
  return median(runs);
}

/** How long a run is on which the cost of flushing is measured. */
const FLUSH_RUN_SECONDS = Number(process.env.BENCH_FLUSH_SECONDS ?? 20);

/** How many times the work of `run` makes a run of that length. The first call only warms the caches. */
export async function repeatsForFlushRace(run, reset) {
  let seconds;
  for (let i = 0; i < 2; i++) {
    await reset();
    ({ seconds } = await measureUsage(run, false));
  }
  const start = await measureUsage(() => execute([...shardmill, '--version']), false);
  return Math.max(1, Math.round(FLUSH_RUN_SECONDS / Math.max(seconds / 2, seconds - start.seconds)));
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * Each contender is `{ name, run }`; the first is ours. One with `isUnequal` does another amount of work, and one
 * with `timesItself` prints its wall time. Each ends with its files on the disk: a `sync` after it counts in its time,
 * unless it has `skipsSync`. `check` runs untimed after every run, throws if the output is wrong, and gives its size in
 * words. `reset` runs untimed before it.
 */
export async function race(title, contenders, { rounds, reset, check, warmMegabytes }) {
  const results = contenders.map(({ name }) => ({ name, walls: [], cpus: [], shares: [] }));
  const start = await measureStart();
  for (let round = 0; round < rounds; round++) {
    for (const [index, contender] of contenders.entries()) {
      await reset();
      await execute(['sync']);
      // A virtual machine's first use of free memory is slow. This spares whoever runs first that cost.
      if (warmMegabytes)
        await execute([
          'sh',
          '-c',
          'f=$(mktemp) && dd if=/dev/zero of="$f" bs=1M count="$0" && rm "$f"',
          String(warmMegabytes),
        ]);
      mainSeconds = 0;
      const { seconds, cpuSeconds, value } = await measureUsage(contender.run, false);
      const flushing = contender.skipsSync ? undefined : await measureUsage(() => execute(['sync']), false);
      results[index].walls.push((contender.timesItself ? Number(value) : seconds) + (flushing?.seconds ?? 0));
      results[index].cpus.push(cpuSeconds + (flushing?.cpuSeconds ?? 0));
      if (mainSeconds > 0) results[index].shares.push((mainSeconds - start) / (cpuSeconds - start));
      results[index].output = await check(contender);
    }
  }
  const rows = results.map(({ name, walls, cpus, shares, output }) => [
    name,
    median(walls).toFixed(2),
    `${Math.min(...walls).toFixed(2)}-${Math.max(...walls).toFixed(2)}`,
    median(cpus).toFixed(1),
    shares.length > 0 ? `${(100 * median(shares)).toFixed(1)}%` : '',
    (median(walls) / median(results[0].walls)).toFixed(2),
    output,
  ]);
  console.log(
    `\n${title}\n${formatTable([['', 'wall s', 'range', 'CPU s', 'main thread', 'times ours', 'output'], ...rows])}`,
  );
  const bars = results.map(({ name, walls }, index) => {
    const value = median(walls);
    const ratio = index > 0 ? `  (${(value / median(results[0].walls)).toFixed(2)}×)` : '';
    return { name, value, label: `${value.toFixed(2)} s${ratio}`, isOurs: index === 0 || name.startsWith('shardmill') };
  });
  if (!contenders.some(({ isUnequal }) => isUnequal)) races.push({ title, bars });
}
