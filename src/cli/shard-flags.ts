// The flags and the closing words that the commands for tar shards share.
import { countOf, formatCount } from '../io/counts.js';
import type { WriteReport } from '../tar/output/written.js';
import { formatBytes, formatDuration } from '../view/format.js';
import { numberFlag, sizeFlag, switchFlag, textFlag } from './flags.js';

export const INPUT_HELP =
  'An input is a file, a folder, a glob, a brace pattern, a :: list, -, pipe:CMD, or an http(s), s3 or hf URL.';

export const inputFlags = {
  filelist: textFlag('Read the inputs from this file, - or pipe:CMD, one a line', 'T'),
  'allow-unterminated': switchFlag('Accept archives with no end marker, as tarpcat writes them, or with odd padding'),
};

export const outputFlags = {
  output: textFlag('A file, s3://BUCKET/KEY, - or pipe:CMD; with %06d in it, numbered shards [-]', 'o'),
  'max-count': numberFlag('max-count', 'The most samples in a shard'),
  'max-size': sizeFlag('max-size', 'The most tar bytes in a shard, such as 500M or 1G'),
  shards: numberFlag('shards', 'Write this many shards, with equal counts'),
  index: switchFlag('Write the wids and open_clip index files too'),
};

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
