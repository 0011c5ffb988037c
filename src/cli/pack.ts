import type { Argv } from 'yargs';
import { jobFlags, onlyPositional } from './flags.js';
import { type GlobalFlags, runSession } from './session.js';
import { describeIgnored, describeWritten, outputFlags } from './shard-flags.js';

export function addPack(cli: Argv<GlobalFlags>): void {
  cli.command(
    'pack',
    'Make WebDataset shards of a folder',
    (command) =>
      command
        .usage('$0 pack DIR')
        .options({ ...outputFlags, ...jobFlags })
        .example("$0 pack frames -o 'train-%06d.tar' --max-size 1G", 'A frame tree to shards'),
    async (argv) => {
      const { pack } = await import('../commands/pack.js');
      await runSession(argv, (control) => pack({ ...argv, input: onlyPositional(argv, 'folder'), ...control }), {
        describe: (report) => [...describeWritten(report), ...describeIgnored(report.ignored)].join('\n'),
        usesStdout: (argv.output ?? '-') === '-',
      });
    },
  );
}
