// node main-thread.js FUNCTION OPTIONS: the main thread's share of a call's CPU time, less Node's start.
import assert from 'node:assert/strict';
import { cat, frames } from '../dist/src/index.js';
import { measureUsage } from '../dist/src/io/usage.js';
import { mainThreadSeconds } from './harness.js';

const [name, options] = process.argv.slice(2);
const before = mainThreadSeconds();
const { value, cpuSeconds } = await measureUsage(() => ({ cat, frames })[name](JSON.parse(options)), false);
const share = (100 * (mainThreadSeconds() - before)) / cpuSeconds;
assert.ok(value.ok);
console.log(`The main thread had ${share.toFixed(1)}% of ${cpuSeconds.toFixed(1)} CPU seconds.`);
