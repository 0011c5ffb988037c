import { quoteForShell } from '../io/process/command.js';
import { countOf, formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import type { JobReport } from '../job/types.js';
import { formatDuration } from '../view/format.js';

/** How a job ended, in words. `work` says what this run made. */
export function describeJob(report: JobReport, unit: string, work: string): string {
  const { total, done, alreadyDone } = report.items;
  if (report.dryRun) {
    return `Dry run: ${formatCount(total - done)} of ${countOf(total, unit)} to do, for ${report.output}. Nothing was written.`;
  }
  const earlier = alreadyDone > 0 ? ` (${formatCount(alreadyDone)} by earlier runs)` : '';
  const lines = [`${formatCount(done)} of ${countOf(total, unit)} done${earlier}: ${report.output}`];
  if (done > alreadyDone) lines.push(`${work} in ${formatDuration(report.seconds)}.`);
  if (report.failures.length > 0 && report.jobDir === null) {
    lines.push(...report.failures.map(({ cause }) => `shardmill: ${cause}`));
  } else if (report.failures.length > 0) {
    lines.push(
      `Failures (${formatCount(report.failures.length)}):${listSome(report.failures.map(({ source, cause }) => `${source}: ${cause}`))}`,
    );
    lines.push(`The same command tries them again. The logs are in ${report.jobDir}.`);
  }
  return lines.join('\n');
}

/** The words for a submission that was not followed to its end. Undefined for any other report. */
export function describeSubmission({
  slurm,
  output,
  jobDir,
}: Partial<JobReport>): { words: string; isData: boolean } | undefined {
  if (!slurm || slurm.hasEnded) return undefined;
  if (slurm.scripts)
    return { words: slurm.scripts.join('\n').trimEnd() || '# Nothing is left to submit.', isData: true };
  const lines = [
    slurm.submitted > 0 &&
      `Submitted ${countOf(slurm.submitted, 'tasks')} as Slurm jobs ${slurm.jobIds.join(', ')}. The work is not done yet.`,
    slurm.alreadyActive > 0 &&
      `${countOf(slurm.alreadyActive, 'tasks')} ${slurm.alreadyActive === 1 ? 'is' : 'are'} queued or running already, and not submitted again.`,
    `Output:   ${output}`,
    `Logs:     ${slurm.logs}`,
    `Progress: shardmill status ${quoteForShell(jobDir!)}`,
  ];
  return { words: lines.filter(Boolean).join('\n'), isData: false };
}

export function describeKept({ kept }: Partial<JobReport>): string[] {
  if (!kept?.length) return [];
  const lines = kept.map(({ source, output }) => `${output}, from ${source}`);
  return [
    `Kept in the output, though their inputs are gone or not named (${formatCount(kept.length)}):${listSome(lines)}`,
  ];
}
