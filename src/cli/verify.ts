import type { VerifyReport } from '../commands/verify.js';
import { countOf, formatCount } from '../io/counts.js';
import { VERIFY } from '../options/commands/inspect.js';
import { cliCommand } from './command.js';
import { runSession } from './session.js';
import { describeIgnored } from './shard-summary.js';

const describeWarnings = ({ warnings }: VerifyReport): string[] =>
  warnings.map(({ source, message }) => `warning: ${source}: ${message}`);

function describe(report: VerifyReport): string {
  if (report.dryRun) return `Dry run: ${report.items.total - report.items.done} to check.`;
  const verdict = report.ok ? 'no problems' : `problems: ${formatCount(report.failures.length)}`;
  const contents = {
    shards: `${countOf(report.samples, 'samples')} in ${countOf(report.items.total - (report.jobDir === null ? 0 : 1), 'shards')}`,
    frames: `${countOf(report.frames, 'frames')} of ${countOf(report.videos, 'videos')}`,
    clips: `${countOf(report.frames, 'frames')} in ${countOf(report.videos, 'clips')}`,
    lerobot: `${countOf(report.frames, 'frames')} in ${countOf(report.episodes, 'episodes')}`,
  };
  return [
    ...report.failures.map(({ source, cause }) => `${source}: ${cause}`),
    ...describeIgnored(report.ignored),
    ...describeWarnings(report),
    `${contents[report.kind]}, ${verdict}`,
  ].join('\n');
}

export const addVerify = cliCommand(VERIFY, async (options, flags) => {
  const { verify } = await import('../commands/verify.js');
  await runSession(flags, (control) => verify({ ...options, ...control }), { describe, caveats: describeWarnings });
});
