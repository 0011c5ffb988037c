// The closing words that the commands for tar shards share.
import { countOf, formatCount } from '../io/counts.js';
import type { WriteReport } from '../tar/output/written.js';
import { formatBytes, formatDuration } from '../view/format.js';

export function describeIgnored({ dotFiles, other }: { dotFiles: number; other: number }): string[] {
  if (dotFiles + other === 0) return [];
  return [
    `Members that belong to no sample: ${formatCount(dotFiles + other)} (${formatCount(dotFiles)} of them dot files).`,
  ];
}

const MAX_FAILURES = 20;

export function describeWritten(report: WriteReport): string[] {
  const where = report.output === '-' ? 'stdout' : report.output;
  if (report.dryRun) return [`Dry run: the inputs and ${where} are in order. Nothing was written.`];
  if (report.failures.length > 0) {
    const unlisted = report.failures.length - MAX_FAILURES;
    const resume = report.jobDir === null ? [] : ['Any shard that was finished is kept, and is not written again.'];
    return [
      ...report.failures
        .slice(0, MAX_FAILURES)
        .map(({ source, cause }) => `shardmill: ${source.startsWith('task ') ? `${source}: ` : ''}${cause}`),
      ...(unlisted > 0 ? [`shardmill: and ${countOf(unlisted, 'more failures')}, which --json lists`] : []),
      ...resume,
    ];
  }
  if (report.jobDir !== null && report.shards.length === 0)
    return ['This task is done. The one that ends last finishes the shards.'];
  const shards = report.jobDir === null ? '' : ` in ${countOf(report.shards.length, 'shards')}`;
  const what = `${countOf(report.samples, 'samples')}${shards} (${formatBytes(report.bytes)})`;
  const wasDone = report.items.alreadyDone === report.items.total;
  return [
    wasDone
      ? `Already complete: ${what} at ${where}`
      : `Wrote ${what} to ${where} in ${formatDuration(report.seconds)}.`,
  ];
}
