// The options of an output of samples.
import { atMostOne, wholeNumber } from '../../io/checks.js';
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { isPlaceName } from '../../io/locations/index.js';
import type { JobOptions } from '../../job/types.js';
import type { Limits } from '../writer.js';
import { checkArchiveOutput, type Output } from './names.js';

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

export function checkDelivery(options: OutputOptions): Delivery {
  const output = checkArchiveOutput(options.output ?? '-');
  const maxCount = wholeNumber('--max-count', options.maxCount, 1);
  const maxSize = wholeNumber('--max-size', options.maxSize, 1);
  const shards = wholeNumber('--shards', options.shards, 1);
  atMostOne({ '--shards': shards, [maxCount ? '--max-count' : '--max-size']: maxCount ?? maxSize });
  const splits = (maxCount ?? maxSize ?? shards) !== undefined;
  if (splits && !output.isPattern)
    throw new RefusedError("splitting needs a number in the output's name, such as -o 'train-%06d.tar'");
  if (options.index && !isPlaceName(output.name))
    throw new RefusedError('--index needs an output that is a file or in a bucket');
  return { output, split: { maxCount, maxSize, shards, index: options.index || undefined } };
}

export function limitsOf(
  { maxCount, maxSize, shards }: SplitOptions,
  total: number | undefined,
  control: Control,
): Limits {
  if (shards === undefined) return { maxCount, maxSize };
  if (total! < shards)
    control.onNotice?.(`there are only ${total} samples, so there will be ${total} shards, not ${shards}`);
  return { even: { shards, total: total! } };
}
