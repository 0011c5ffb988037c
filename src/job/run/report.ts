import { describeError, errorCode, RefusedError } from '../../io/errors.js';
import { compareText } from '../../io/fs/folders.js';
import type { JobOptions, JobReport } from '../types.js';

/** `started` is from `performance.now()`. */
export const secondsSince = (started: number): number => Math.round(performance.now() - started) / 1000;

/** For a report's lists, so that they do not depend on which item finished first. */
export const sortedBySource = <T extends { source: string }>(list: readonly T[]): T[] =>
  list.toSorted((a, b) => compareText(a.source, b.source));

/** The report of work that kept no records. */
export function reportWithoutJob(
  output: string,
  started: number,
  { dryRun, items, failures }: Pick<JobReport, 'dryRun' | 'items' | 'failures'>,
): JobReport {
  return { ok: failures.length === 0, dryRun, output, jobDir: null, items, failures, seconds: secondsSince(started) };
}

/** Gives work that is no job a job's report: one item, done or failed. A refusal, an abort or a closed pipe is thrown. */
export async function reportOnce(output: string, options: JobOptions, work: () => Promise<void>): Promise<JobReport> {
  const started = performance.now();
  const dryRun = options.dryRun ?? false;
  const failures: JobReport['failures'] = [];
  try {
    if (!dryRun) await work();
  } catch (error) {
    options.signal?.throwIfAborted();
    if (error instanceof RefusedError || errorCode(error) === 'EPIPE') throw error;
    failures.push({ source: output, cause: describeError(error) });
  }
  const items = { total: 1, done: dryRun ? 0 : 1 - failures.length, alreadyDone: 0, failed: failures.length };
  return reportWithoutJob(output, started, { dryRun, items, failures });
}
