import type { Argv } from 'yargs';
import type { VerifyReport } from '../commands/verify.js';
import { countOf, formatCount } from '../io/counts.js';
import { listFlag, numberFlag, positionals, recordFlags, switchFlag } from './flags.js';
import { clusterFlags } from './cluster-flags.js';
import { type GlobalFlags, runSession } from './session.js';
import { describeIgnored, INPUT_HELP, inputFlags } from './shard-flags.js';

function describe(report: VerifyReport): string {
  if (report.dryRun) return `Dry run: ${report.items.total - report.items.done} to check.`;
  const verdict = report.ok ? 'no problems' : `problems: ${formatCount(report.failures.length)}`;
  const contents = {
    shards: `${countOf(report.samples, 'samples')} in ${countOf(report.items.total - (report.jobDir === null ? 0 : 1), 'shards')}`,
    frames: `${countOf(report.frames, 'frames')} of ${countOf(report.videos, 'videos')}`,
    lerobot: `${countOf(report.frames, 'frames')} in ${countOf(report.episodes, 'episodes')}`,
  };
  return [
    ...report.failures.map(({ source, cause }) => `${source}: ${cause}`),
    ...describeIgnored(report.ignored),
    ...report.warnings.map(({ source, message }) => `warning: ${source}: ${message}`),
    `${contents[report.kind]}, ${verdict}`,
  ].join('\n');
}

export function addVerify(cli: Argv<GlobalFlags>): void {
  cli.command(
    'verify',
    'Check tar shards, a frame tree or a LeRobot dataset',
    (command) =>
      command
        .usage(`$0 verify SHARD... | FRAMES | DATASET\n\n${INPUT_HELP}`)
        .options({
          ...inputFlags,
          deep: switchFlag('Decode every image, video and JSON field, or every image of a frame tree'),
          'unique-keys': switchFlag('Fail if a key is in two shards'),
          optional: listFlag('Fields that some samples may lack', String),
          workers: numberFlag('workers', 'Shards at a time [twice the usable cores]'),
          ...clusterFlags,
          ...recordFlags,
        })
        .group(Object.keys({ ...clusterFlags, ...recordFlags }), 'Cluster:')
        .example('$0 verify train', 'Exit 0 only if every shard is there and sound')
        .example('$0 verify frames --deep', 'Numbering, stray files, and every image'),
    async (argv) => {
      const { verify } = await import('../commands/verify.js');
      await runSession(argv, (control) => verify({ ...argv, inputs: positionals(argv), ...control }), { describe });
    },
  );
}
