// `npm run demo`: sets up, makes a few clips and extracts their frames.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import './setup.js';
import { root } from './system.js';

// The build exists only once the set-up has run.
const { frames } = await import('../dist/src/index.js');
const { makeSampleClips } = await import('../dist/src/video/tools.js');

const folder = join(root, 'demo-output');
const videos = join(folder, 'videos');
rmSync(folder, { recursive: true, force: true });
mkdirSync(videos, { recursive: true });
console.log(`Making 6 clips (720p, 5 s) in ${videos}`);
await makeSampleClips({}, videos, 6);

console.log('shardmill frames demo-output/videos -o demo-output/frames');
const report = await frames({ inputs: [videos], output: join(folder, 'frames'), onNotice: console.error });
const rate = (count) => Math.round(count / report.seconds);
console.log(
  `Wrote ${report.frames} frames in ${report.seconds.toFixed(1)} s with the ${report.decoder} decoder and the ${report.encoder} encoder: ` +
    `${rate(report.frames)} JPEGs a second, from ${rate(report.sourceFrames)} source frames a second.\n` +
    `They are in ${report.output}`,
);
process.exitCode = report.ok ? 0 : 1;
