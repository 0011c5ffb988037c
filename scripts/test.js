// Sets up, then runs the files that are named, or else every `*.test.js`, or with --full every `*.full.js`
// and the `longTest`s of the others.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import './setup.js';
import { provideFfmpeg } from './ffmpeg.js';
import { provideMinio, providePythonPeers, providePythonTools } from './peers.js';
import { findFreePort, hasSlurm, spawnMinio, startSlurm } from './servers.js';
import { root, say } from './system.js';

const { values, positionals } = parseArgs({ options: { full: { type: 'boolean' } }, allowPositionals: true });
const all = readdirSync(join(root, 'test'), { recursive: true }).map((name) => join('test', name));
const quick = all.filter((name) => name.endsWith('.test.js'));
const hasLongTests = (name) => readFileSync(join(root, name), 'utf8').includes('longTest(');
const full = [...all.filter((name) => name.endsWith('.full.js')), ...quick.filter(hasLongTests)];
const files = positionals.length > 0 ? positionals : values.full ? full : quick;
if (positionals.length === 0) process.env.SHARDMILL_TEST_SUITE = values.full ? 'full' : 'quick';
const isWholeFullSuite = values.full && positionals.length === 0;

if (!providePythonPeers()) say('going on without the Python readers');
if (files.some((name) => name.includes('test/python/')) && !providePythonTools()) say('going on without pytest');
const wantsMinio = files.some((name) => name.endsWith('.full.js'));
const hasMinio = wantsMinio && provideMinio();
if (wantsMinio && !hasMinio) say('going on without MinIO');
provideFfmpeg();

const folder = mkdtempSync(join(tmpdir(), 'shardmill-suite-'));
// The line about skips waits in a file, so that it comes after the runner's own closing lines.
const skips = join(folder, 'skips');
writeFileSync(skips, '');
// Many of the full tests wait for Slurm or for a timeout, so more of them run at once.
const concurrency = Math.min(4, availableParallelism() + 1) + (values.full ? 1 : 0);
const options = [
  '--test',
  `--test-concurrency=${concurrency}`,
  '--test-reporter=spec',
  '--test-reporter-destination=stdout',
  '--test-reporter=./scripts/skip-reporter.js',
  `--test-reporter-destination=${skips}`,
];

// A signal ends the runner and not this process, which still has servers to stop.
let runner;
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => runner?.kill(signal));

// test/helpers/slurm.js and minio.js use these servers, and start their own in a file that runs alone.
const slurm = isWholeFullSuite && hasSlurm() ? startSlurm() : undefined;
const minioPort = isWholeFullSuite && hasMinio ? await findFreePort() : undefined;
const minio = minioPort && spawnMinio(minioPort, folder);
try {
  const env = { ...process.env, SHARDMILL_TEST_SLURM: slurm?.folder, SHARDMILL_TEST_MINIO_PORT: minioPort };
  runner = spawn(process.execPath, [...options, ...files], { cwd: root, env, stdio: 'inherit' });
  const [status] = await once(runner, 'exit');
  process.exitCode = status ?? 1;
  process.stdout.write(readFileSync(skips));
} finally {
  if (minio?.kill('SIGKILL')) await once(minio, 'exit');
  slurm?.stop();
  rmSync(folder, { recursive: true });
}
