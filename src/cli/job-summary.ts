import { listSome } from '../io/errors.js';
import type { JobReport } from '../job/types.js';
import { formatCount, formatDuration } from '../view/format.js';

/** How a job ended, in words. `work` says what this run made. */
export function describeJob(report: JobReport, unit: string, work: string): string {
  const { total, done, alreadyDone, failed } = report.items;
  if (report.dryRun) {
    return `Dry run: ${formatCount(total - done)} of ${formatCount(total)} ${unit} to do, for ${report.output}. Nothing was written.`;
  }
  const earlier = alreadyDone > 0 ? ` (${formatCount(alreadyDone)} by earlier runs)` : '';
  const lines = [`${formatCount(done)} of ${formatCount(total)} ${unit} done${earlier}: ${report.output}`];
  if (done > alreadyDone) lines.push(`${work} in ${formatDuration(report.seconds)}.`);
  if (report.failures.length > 0 && report.jobDir === null) {
    lines.push(...report.failures.map(({ cause }) => `shardmill: ${cause}`));
  } else if (report.failures.length > 0) {
    lines.push(
      `${formatCount(failed)} failed:${listSome(report.failures.map(({ source, cause }) => `${source}: ${cause}`))}`,
    );
    lines.push(`The same command tries them again. The logs are in ${report.jobDir}.`);
  }
  return lines.join('\n');
}
