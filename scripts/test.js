// `npm test`: sets up, then runs every test, or the files that are named.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import './setup.js';
import { root } from './system.js';

const all = readdirSync(join(root, 'test'), { recursive: true }).filter((name) => name.endsWith('.test.js'));
const files = process.argv.length > 2 ? process.argv.slice(2) : all.map((name) => join('test', name));
const options = ['--test', '--test-reporter=spec', `--test-concurrency=${Math.min(4, availableParallelism())}`];
process.exitCode = spawnSync(process.execPath, [...options, ...files], { cwd: root, stdio: 'inherit' }).status ?? 1;
