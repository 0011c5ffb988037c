// `npm run bench -- [SUITE...] [--videos DIR] [--rounds N]`
import { existsSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import '../scripts/setup.js';
import { root } from '../scripts/system.js';

const SUITES = ['frames', 'shards', 'jobs', 'fanout', 'lerobot'];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { videos: { type: 'string' }, rounds: { type: 'string', default: '3' } },
});
const fromCaller = (path) => resolve(process.env.INIT_CWD ?? '.', path);
const named = values.videos ?? positionals.find((word) => !SUITES.includes(word));
const videoFolder = named ? fromCaller(named) : join(root, '../shared/data/video/real');
const chosen = SUITES.filter((suite) => positionals.includes(suite));
const suites = chosen.length > 0 ? chosen : SUITES;
if (suites.some((suite) => ['frames', 'lerobot'].includes(suite)) && !existsSync(videoFolder)) {
  console.error(`${videoFolder} does not exist. Name a folder of videos: npm run bench -- --videos DIR`);
  process.exit(2);
}

console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.versions.node}`);
for (const suite of suites) {
  const { default: runSuite } = await import(`./${suite}.js`);
  await runSuite({ videoFolder, rounds: Number(values.rounds) });
}
