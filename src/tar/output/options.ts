// The options of an output of samples.
import { basename, dirname } from 'node:path';
import { atMostOne } from '../../options/checks.js';
import { SHARD_OUTPUT } from '../../options/commands/pack.js';
import { type Checked, type Settings, settingsOf } from '../../options/table.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { statIfExists } from '../../io/fs/files.js';
import { locate } from '../../io/locations/index.js';
import { quoteForShell } from '../../io/process/command.js';
import { shownName } from '../../io/redact.js';
import type { JobOptions } from '../../job/types.js';
import type { Limits } from './writer.js';
import { checkArchiveOutput, checkSplitOutput, type Output } from './names.js';

const OTHER_FORMAT =
  /\.(parquet|arrow|zip|jsonl?|[ct]sv|txt|tfrecords?|h(df)?5|np[yz]|pt|mds|lmdb|lance)(\.(gz|zst))?$/i;

/** It may go on, as in `a.tar.tmp`. */
const ARCHIVE_NAME = /\.(tar|tgz|tzst|tbz2|txz)\b|\.(gz|zstd?)$/i;

export type SplitOptions = Settings<typeof SHARD_OUTPUT>;
export type OutputOptions = Checked<typeof SHARD_OUTPUT> & JobOptions & { tmpDir?: string };

export interface Delivery {
  output: Output;
  split: SplitOptions;
}

/** One new file whose name does not say that it is an archive was meant to be a folder, or another format. */
function refuseSurprisingTar(given: string, { name, isPattern }: Output): void {
  const location = locate(name);
  if (isPattern || !location.isPlace() || ARCHIVE_NAME.test(basename(name))) return;
  if (location.path !== undefined && statIfExists(location.path)) return;
  const shown = shownName(given);
  const stem = shown.replace(OTHER_FORMAT, '');
  throw new RefusedError(
    `${shown} would be one tar archive, which its name does not say; give -o ${quoteForShell(`${stem}.tar`)}, ` +
      `or -o ${quoteForShell(`${stem}/%06d.tar`)} for a folder of shards`,
  );
}

export function checkDelivery(options: OutputOptions, splitNames?: readonly string[]): Delivery {
  const { output: given, maxCount, maxSize, shards } = options;
  const output = splitNames ? checkSplitOutput(given, splitNames) : checkArchiveOutput(given);
  const [first = output, second] = output.splits ?? [];
  const isPlace = locate(output.name).isPlace();
  atMostOne({ '--shards': shards, [maxCount ? '--max-count' : '--max-size']: maxCount ?? maxSize });
  const splits = (maxCount ?? maxSize ?? shards) !== undefined;
  if (splits && !first.isPattern)
    throw new RefusedError("splitting needs a number in the output's name, such as -o 'train-%06d.tar'");
  if (options.index && !isPlace) throw new RefusedError('--index needs an output that is a file or in a bucket');
  if (options.index && second && dirname(first.name) === dirname(second.name))
    throw new RefusedError("--index needs a folder for each split, as in -o 'out/{split}/%06d.tar'");
  for (const one of output.splits ?? [output]) refuseSurprisingTar(given, one);
  if (isPlace && OTHER_FORMAT.test(output.name))
    options.onNotice?.(`warning: ${shownName(given)} will be a tar archive, whatever its name says`);
  return { output, split: settingsOf(SHARD_OUTPUT, options) };
}

export function limitsOf(
  { maxCount, maxSize, shards, split }: SplitOptions & { split?: unknown },
  total: number | undefined,
  control: Control,
): Limits {
  if (shards === undefined) return { maxCount, maxSize, hasSplits: split !== undefined };
  if (total! < shards)
    control.onNotice?.(
      `with only ${countOf(total!, 'samples')}, there will be ${countOf(total!, 'shards')}, not ${shards}`,
    );
  return { even: { shards, total: total! } };
}
