// Sets up, then runs the files that are named, or else every `*.test.js`, or with --full every `*.full.js`.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import './setup.js';
import { provideFfmpeg } from './ffmpeg.js';
import { provideMinio, providePythonPeers } from './peers.js';
import { root, say } from './system.js';

if (!providePythonPeers()) say('going on without the Python readers');
if (!provideMinio()) say('going on without MinIO');
provideFfmpeg();

const { values, positionals } = parseArgs({ options: { full: { type: 'boolean' } }, allowPositionals: true });
const ending = values.full ? '.full.js' : '.test.js';
const all = readdirSync(join(root, 'test'), { recursive: true }).filter((name) => name.endsWith(ending));
const files = positionals.length > 0 ? positionals : all.map((name) => join('test', name));

// The line about skips waits in a file, so that it comes after the runner's own closing lines.
const folder = mkdtempSync(join(tmpdir(), 'shardmill-skips-'));
const skips = join(folder, 'line');
writeFileSync(skips, '');
const options = [
  '--test',
  `--test-concurrency=${Math.min(4, availableParallelism() + 1)}`,
  '--test-reporter=spec',
  '--test-reporter-destination=stdout',
  '--test-reporter=./scripts/skip-reporter.js',
  `--test-reporter-destination=${skips}`,
];
process.exitCode = spawnSync(process.execPath, [...options, ...files], { cwd: root, stdio: 'inherit' }).status ?? 1;
process.stdout.write(readFileSync(skips));
rmSync(folder, { recursive: true });
