// node frames-main-thread.js OUTPUT VIDEO...: the main thread's share of a run's CPU time, less Node's start.
import assert from 'node:assert/strict';
import { frames } from '../dist/src/index.js';
import { measureUsage } from '../dist/src/io/usage.js';
import { mainThreadSeconds } from './harness.js';

const [output, ...videos] = process.argv.slice(2);
const before = mainThreadSeconds();
const { value, cpuSeconds } = await measureUsage(() => frames({ inputs: videos, output }), false);
const share = (100 * (mainThreadSeconds() - before)) / cpuSeconds;
assert.equal(value.items.done, videos.length);
console.log(
  `\nOn ${videos.length} tiny clips, the main thread had ${share.toFixed(1)}% of ${cpuSeconds.toFixed(1)} CPU seconds.`,
);
