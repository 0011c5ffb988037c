import type { JobReport } from './types.js';

/** `started` is from `performance.now()`. */
export const secondsSince = (started: number): number => Math.round(performance.now() - started) / 1000;

/** The report of work that kept no records. */
export function reportWithoutJob(
  output: string,
  started: number,
  { dryRun, items, failures }: Pick<JobReport, 'dryRun' | 'items' | 'failures'>,
): JobReport {
  return { ok: failures.length === 0, dryRun, output, jobDir: null, items, failures, seconds: secondsSince(started) };
}
