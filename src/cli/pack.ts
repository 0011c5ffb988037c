import { PACK } from '../options/commands/pack.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';
import { describeIgnored, describeWritten } from './shard-summary.js';

export const addPack = cliCommand(PACK, async (options, flags) => {
  const { pack } = await import('../commands/pack.js');
  await runSession(flags, (control) => pack({ ...options, ...control }), {
    describe: (report) => [...describeWritten(report), ...describeIgnored(report.ignored)].join('\n'),
    caveats: (report) => describeIgnored(report.ignored),
    usesStdout: (options.output ?? '-') === '-',
  });
});
