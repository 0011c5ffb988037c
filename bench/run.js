// `npm run bench -- [SUITE...] [--videos DIR] [--rounds N] [--rows A,B] [--cache DIR] [--plot FILE] [--without-avx512]`
// --rows picks among the rows of a suite, and --cache keeps the videos for the next run.
import { existsSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import '../scripts/setup.js';
import { root } from '../scripts/system.js';

const SUITES = [
  'frames',
  'clips',
  'mp4',
  'shots',
  'duplicates',
  'probe',
  'shards',
  'images',
  'cores',
  'remote',
  'jobs',
  'fanout',
  'lerobot',
];
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    videos: { type: 'string' },
    rounds: { type: 'string', default: '3' },
    rows: { type: 'string' },
    cache: { type: 'string' },
    plot: { type: 'string' },
    'without-avx512': { type: 'boolean' },
  },
});
if (values['without-avx512']) process.env.SHARDMILL_AVX512 = '0';
const fromCaller = (path) => resolve(process.env.INIT_CWD ?? '.', path);
const named = values.videos ?? positionals.find((word) => !SUITES.includes(word));
const videoFolder = named ? fromCaller(named) : join(root, '../shared/data/video/real');
const chosen = SUITES.filter((suite) => positionals.includes(suite));
const suites = chosen.length > 0 ? chosen : SUITES;
if (
  suites.some((suite) =>
    ['frames', 'clips', 'mp4', 'shots', 'probe', 'images', 'cores', 'remote', 'lerobot'].includes(suite),
  ) &&
  !existsSync(videoFolder)
) {
  console.error(`${videoFolder} does not exist. Name a folder of videos: npm run bench -- --videos DIR`);
  process.exit(2);
}

const machine = `${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.versions.node}${values['without-avx512'] ? ', our AVX-512 code off' : ''}`;
console.log(machine);
// The build exists only once the set-up has run.
for (const suite of suites) {
  const { default: runSuite } = await import(`./${suite}.js`);
  await runSuite({
    videoFolder,
    cacheFolder: values.cache && fromCaller(values.cache),
    rounds: Number(values.rounds),
    rows: values.rows?.split(','),
  });
}
const [{ races }, { plotBars }] = [await import('./harness.js'), await import('../dist/src/view/bar-chart.js')];
const plot = values.plot ? fromCaller(values.plot) : join(root, 'bench/results.png');
if (races.length > 0)
  await plotBars(plot, `Wall time, shorter is better (${machine})`, races).then(() =>
    console.log(`\nPlotted in ${plot}`),
  );
