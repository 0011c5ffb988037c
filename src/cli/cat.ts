import type { Argv } from 'yargs';
import type { CatReport } from '../commands/cat.js';
import { refuseValue } from '../options/checks.js';
import { formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import {
  jobFlags,
  listFlag,
  numberFlag,
  onceFlag,
  positionals,
  sharesFlag,
  sizeFlag,
  switchFlag,
  textFlag,
  valueFlag,
} from './flags.js';
import { clusterFlags } from './cluster-flags.js';
import { pictureFlags } from './picture-flags.js';
import { type GlobalFlags, runSession } from './session.js';
import { describeIgnored, describeWritten, INPUT_HELP, inputFlags, outputFlags } from './shard-flags.js';

const readShuffle = (text: string): number | 'all' =>
  text === 'all'
    ? text
    : /^\d+$/.test(text)
      ? Number(text)
      : refuseValue('--shuffle', 'a number of samples, or all', text);

const allOf = (conditions: string | string[]): string =>
  Array.isArray(conditions) ? conditions.map((condition) => `(${condition}\n)`).join(' && ') : conditions;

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
  attach: onceFlag('attach', 'Add DIR/<key>.<ext> as fields'),
  where: { ...textFlag("Keep the samples for which this holds, such as 'json.score > 5'"), coerce: allOf },
  fields: listFlag("Keep and rename fields, such as 'json,image:jpg|png'", String),
  ...pictureFlags,
  format: textFlag<'jpg' | 'png' | 'webp'>("jpg, png or webp [each image's own]"),
  upscale: switchFlag('Enlarge small images; --no-upscale keeps their size'),
  'drop-undecodable': switchFlag('Leave out, and list, the samples with a broken image'),
  map: onceFlag('map', 'A JavaScript module that makes a sample, several or null of each'),
  join: switchFlag('Make one sample of the fields that share a key, before --attach'),
  'join-type': textFlag<'inner' | 'left' | 'outer'>('inner, left or outer [outer; left for --attach]'),
  sort: switchFlag('Order by key, gathering scattered members'),
  unique: textFlag<'key' | 'content'>('Keep the first of the samples with equal key, content or field:NAME'),
  shuffle: valueFlag('Shuffle through a buffer of N samples, or all exactly', readShuffle, { alias: 's' }),
  seed: numberFlag('seed', 'Make the shuffle repeatable [drawn, and printed]'),
  skip: numberFlag('skip', 'Leave out the first N samples'),
  count: numberFlag('count', 'Stop after N samples', 'c'),
  rekey: switchFlag('Number the samples afresh'),
  memory: sizeFlag('memory', 'Memory for ordering; the rest goes to disk [1G]'),
  'tmp-dir': textFlag('Where that goes [beside the output]'),
};

const writeFlags = {
  ...outputFlags,
  split: sharesFlag('split', 'Split by a hash, such as train=98,val=2, with {split} in the output'),
  'split-by': textFlag('What is hashed, such as json.video [key]'),
  dummy: switchFlag("Write nothing; print each sample's key and source"),
};

const DROPPED_BY = { keys: 'keys', excludeKeys: 'exclude-keys', where: 'where', map: 'map', joinType: 'join-type' };
const UNMATCHED = {
  keys: 'Keys in --keys that no sample has',
  excludeKeys: 'Keys in --exclude-keys that no sample has',
  files: 'Keys in --attach that no sample has',
  samples: 'Samples with no file in --attach',
  join: 'Keys with no partner in the join',
};

function describeDropped({ dropped, unmatched, undecodable, splits = {} }: CatReport): string[] {
  const broken = undecodable.map(({ key, cause }) => `${key}: ${cause}`);
  return [
    ...Object.entries(splits).map(([name, count]) => `Samples in ${name}: ${formatCount(count)}.`),
    ...Object.entries(dropped).flatMap(([name, count]) =>
      count > 0 ? `Dropped by --${DROPPED_BY[name as keyof typeof dropped]}: ${formatCount(count)}.` : [],
    ),
    ...Object.entries(unmatched).flatMap(([name, { count, examples }]) =>
      count > 0
        ? `${UNMATCHED[name as keyof typeof unmatched]}: ${formatCount(count)}, such as ${examples.slice(0, 3).join(', ')}.`
        : [],
    ),
    ...(unmatched.samples?.count && !dropped.joinType ? ['--join-type inner leaves those samples out.'] : []),
    ...(broken.length > 0 ? [`Dropped as undecodable: ${formatCount(broken.length)}${listSome(broken)}`] : []),
  ];
}

function describe(report: CatReport, isDummy: boolean): string {
  const counted = (count: number, words: string): string[] => (count > 0 ? [`${words}: ${formatCount(count)}.`] : []);
  const advice = report.ok || report.failures.length > 0 ? '' : ' (pass --on-error skip to accept that)';
  return [
    ...(isDummy && report.ok ? [] : describeWritten(report)),
    ...describeIgnored(report.ignored),
    ...describeDropped(report),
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
    'Filter, resize, shuffle, join and split WebDataset shards',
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
