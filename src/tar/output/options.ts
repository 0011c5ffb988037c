// The options of an output of samples.
import { dirname } from 'node:path';
import { atMostOne, wholeNumber } from '../../options/checks.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import { shownName } from '../../io/redact.js';
import type { JobOptions } from '../../job/types.js';
import type { Limits } from './writer.js';
import { checkArchiveOutput, checkSplitOutput, type Output } from './names.js';

const OTHER_FORMAT =
  /\.(parquet|arrow|zip|jsonl?|[ct]sv|txt|tfrecords?|h(df)?5|np[yz]|pt|mds|lmdb|lance)(\.(gz|zst))?$/i;

export interface SplitOptions {
  /** The most samples in a shard. */
  maxCount?: number;
  /** The most bytes in a shard's tar, before compression. */
  maxSize?: number;
  /** This many shards, with equal counts. */
  shards?: number;
  /** Writes the wids and open_clip index files beside the output. */
  index?: boolean;
}

export interface OutputOptions extends SplitOptions, JobOptions {
  /** A file, `s3://BUCKET/KEY`, `-` for stdout or `pipe:CMD`. With `%06d` in it, numbered shards. Default: `-`. */
  output?: string;
  /** For temporary files. Default: beside the output, or the system's if it is no file. */
  tmpDir?: string;
}

export interface Delivery {
  output: Output;
  split: SplitOptions;
}

export function checkDelivery(options: OutputOptions, splitNames?: readonly string[]): Delivery {
  const given = options.output ?? '-';
  const output = splitNames ? checkSplitOutput(given, splitNames) : checkArchiveOutput(given);
  const [first = output, second] = output.splits ?? [];
  const isPlace = locate(output.name).isPlace();
  const maxCount = wholeNumber('--max-count', options.maxCount, 1);
  const maxSize = wholeNumber('--max-size', options.maxSize, 1);
  const shards = wholeNumber('--shards', options.shards, 1);
  atMostOne({ '--shards': shards, [maxCount ? '--max-count' : '--max-size']: maxCount ?? maxSize });
  const splits = (maxCount ?? maxSize ?? shards) !== undefined;
  if (splits && !first.isPattern)
    throw new RefusedError("splitting needs a number in the output's name, such as -o 'train-%06d.tar'");
  if (options.index && !isPlace)
    throw new RefusedError('--index needs an output that is a file or in a bucket');
  if (options.index && second && dirname(first.name) === dirname(second.name))
    throw new RefusedError("--index needs a folder for each split, as in -o 'out/{split}/%06d.tar'");
  if (isPlace && OTHER_FORMAT.test(output.name))
    options.onNotice?.(`warning: ${shownName(given)} will be a tar archive, whatever its name says`);
  return { output, split: { maxCount, maxSize, shards, index: options.index || undefined } };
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
