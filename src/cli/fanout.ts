import type { FanoutReport } from '../commands/fanout.js';
import { FANOUT } from '../options/commands/fanout.js';
import { describeAudit } from './audit.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';

function describe({ dryRun, audit, failures, jobDir }: FanoutReport): string {
  if (dryRun) return 'Dry run: the manifest, the devices and the program are in order. Nothing was started.';
  const lines = audit ? [describeAudit(audit)] : [];
  if (failures.length === 0) return lines[0] ?? "This task's part is done.";
  const logs = `The workers' logs are in ${jobDir}/worker_logs. The same command does what is missing.`;
  return [...lines, ...failures.map(({ cause }) => `shardmill: ${cause}`), logs].join('\n');
}

export const addFanout = cliCommand(FANOUT, async (options, flags) => {
  const { fanout } = await import('../commands/fanout.js');
  await runSession(flags, (control) => fanout({ ...options, ...control }), { describe });
});
