import type { Argv } from 'yargs';
import type { CatReport } from '../commands/cat.js';
import { refuseValue } from '../io/checks.js';
import { formatCount } from '../view/format.js';
import { jobFlags, listFlag, numberFlag, positionals, sizeFlag, switchFlag, textFlag, valueFlag } from './flags.js';
import { clusterFlags } from './cluster-flags.js';
import { type GlobalFlags, runSession } from './session.js';
import { describeIgnored, describeWritten, INPUT_HELP, inputFlags, outputFlags } from './shard-flags.js';

const readShuffle = (text: string): number | 'all' =>
  text === 'all'
    ? text
    : /^\d+$/.test(text)
      ? Number(text)
      : refuseValue('--shuffle', 'a number of samples, or all', text);

const readFlags = {
  ...inputFlags,
  braceexpand: switchFlag('Accepted for tarpcat; braces always expand', 'b'),
  workers: numberFlag('workers', 'Shards open at once; -s N interleaves them [8]', 'p'),
  'on-error': textFlag<'fail' | 'skip'>('skip keeps the whole samples of a damaged shard and goes on [fail]'),
  source: switchFlag('Add a __source__ member; --no-source leaves it out'),
  weights: listFlag('Mix the input arguments in these proportions, such as 3,1', Number),
};

const stageFlags = {
  keys: textFlag('Keep only the keys in this file'),
  'exclude-keys': textFlag('Leave out the keys in this file'),
  fields: listFlag("Keep and rename fields, such as 'json,image:jpg|png'", String),
  join: switchFlag('Make one sample of the fields that share a key'),
  sort: switchFlag('Order by key, gathering scattered members'),
  unique: textFlag<'key' | 'content'>('Keep the first of the samples with equal key, or content'),
  shuffle: valueFlag('Shuffle through a buffer of N samples, or all exactly', readShuffle, { alias: 's' }),
  seed: numberFlag('seed', 'Make the shuffle repeatable [drawn, and printed]'),
  skip: numberFlag('skip', 'Leave out the first N samples'),
  count: numberFlag('count', 'Stop after N samples', 'c'),
  rekey: switchFlag('Number the samples afresh'),
  memory: sizeFlag('memory', 'Memory for ordering; the rest goes to disk [1G]'),
  'tmp-dir': textFlag('Where that goes [beside the output]'),
};

const writeFlags = { ...outputFlags, dummy: switchFlag("Write nothing; print each sample's key and source") };

function describe(report: CatReport, isDummy: boolean): string {
  const counted = (count: number, words: string): string[] => (count > 0 ? [`${words}: ${formatCount(count)}.`] : []);
  const advice = report.ok || report.failures.length > 0 ? '' : ' (pass --on-error skip to accept that)';
  return [
    ...(isDummy && report.ok ? [] : describeWritten(report)),
    ...describeIgnored(report.ignored),
    ...counted(report.merged, 'Pieces merged into other samples'),
    ...counted(report.duplicates, 'Duplicates removed'),
    ...Object.entries(report.lacking).flatMap(([field, count]) => counted(count, `Samples without ${field}`)),
    ...counted(report.emptied, 'Samples left out for having none of the fields'),
    ...counted(report.damaged.length, `Damaged shards, read only in part${advice}`),
  ].join('\n');
}

export function addCat(cli: Argv<GlobalFlags>): void {
  cli.command(
    'cat',
    'Read, shuffle, sort, mix, join and split WebDataset shards',
    (command) =>
      command
        .usage(`$0 cat [INPUT...]\n\n${INPUT_HELP}`)
        .options({ ...readFlags, ...stageFlags, ...writeFlags, ...jobFlags, ...clusterFlags })
        .group(Object.keys(readFlags), 'Reading:')
        .group(Object.keys(stageFlags), 'Stages, in the order in which they apply:')
        .group(Object.keys(writeFlags), 'Writing:')
        .group(Object.keys(jobFlags), 'Job, for numbered shards:')
        .group(Object.keys(clusterFlags), 'Cluster:')
        .example("$0 cat 'in-{000..099}.tar' -s 1000 -o all.tar", 'Through a shuffle buffer')
        .example("$0 cat in -s all -o 'train-%06d.tar' --max-size 1G", 'An exact shuffle, into shards'),
    async (argv) => {
      const { cat } = await import('../commands/cat.js');
      await runSession(argv, (control) => cat({ ...argv, inputs: positionals(argv), ...control }), {
        describe: (report) => describe(report, argv.dummy ?? false),
        usesStdout: (argv.output ?? '-') === '-' && !argv.dummy,
      });
    },
  );
}
