import type { CatReport } from '../commands/cat.js';
import { formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import { CAT } from '../options/commands/cat.js';
import { flagOf } from '../options/table.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';
import { describeIgnored, describeWritten } from './shard-summary.js';

const UNMATCHED = {
  keys: 'Keys in --keys that no sample has',
  excludeKeys: 'Keys in --exclude-keys that no sample has',
  files: 'Keys in --attach that no sample has',
  samples: 'Samples with no file in --attach',
  join: 'Keys with no partner in the join',
};

const counted = (count: number, words: string): string[] => (count > 0 ? [`${words}: ${formatCount(count)}.`] : []);

function describeDropped({ dropped, splits = {} }: CatReport): string[] {
  return [
    ...Object.entries(splits).map(([name, count]) => `Samples in ${name}: ${formatCount(count)}.`),
    ...Object.entries(dropped).flatMap(([name, count]) => counted(count, `Dropped by --${flagOf(name)}`)),
  ];
}

function describeUnmatched({ dropped, unmatched, undecodable }: CatReport): string[] {
  const broken = undecodable.map(({ key, cause }) => `${key}: ${cause}`);
  return [
    ...Object.entries(unmatched).flatMap(([name, { count, examples }]) =>
      count > 0
        ? `${UNMATCHED[name as keyof typeof unmatched]}: ${formatCount(count)}, such as ${examples.slice(0, 3).join(', ')}.`
        : [],
    ),
    ...(unmatched.samples?.count && !dropped.joinType ? ['--join-type inner leaves those samples out.'] : []),
    ...(broken.length > 0 ? [`Dropped as undecodable: ${formatCount(broken.length)}${listSome(broken)}`] : []),
  ];
}

function describeMasks({ masks = {} }: CatReport): string[] {
  const fields = Object.entries(masks).map(([field, count]) => `${field}: ${formatCount(count)}`);
  return fields.length > 0 ? [`Kept as masks, with no new values (--masks says which)${listSome(fields)}`] : [];
}

function describeCaveats(report: CatReport, skips: boolean): string[] {
  const advice = skips || report.ok || report.failures.length > 0 ? '' : ' (pass --on-error skip to accept that)';
  return [
    ...describeUnmatched(report),
    ...Object.entries(report.lacking).flatMap(([field, count]) => counted(count, `Samples without ${field}`)),
    ...counted(report.emptied, 'Samples left out for having none of the fields'),
    ...counted(report.damaged.length, `Damaged shards, read only in part${advice}`),
  ];
}

function describe(report: CatReport, isDummy: boolean, skips: boolean): string {
  return [
    ...(isDummy && report.ok ? [] : describeWritten(report)),
    ...describeIgnored(report.ignored),
    ...describeDropped(report),
    ...describeMasks(report),
    ...counted(report.merged, 'Pieces merged into other samples'),
    ...counted(report.duplicates, 'Duplicates removed'),
    ...describeCaveats(report, skips),
  ].join('\n');
}

export const addCat = cliCommand(CAT, async (options, flags) => {
  const { cat } = await import('../commands/cat.js');
  const { output = '-', dummy = false } = options;
  await runSession(flags, (control) => cat({ ...options, ...control }), {
    describe: (report) => describe(report, dummy, options.onError === 'skip'),
    caveats: (report) => describeCaveats(report, options.onError === 'skip'),
    usesStdout: output === '-' && !dummy,
  });
});
