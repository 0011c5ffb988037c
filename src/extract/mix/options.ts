// Checks `-s all`, `--seed` and `--max-size` against the output.
import { RefusedError } from '../../io/errors.js';
import { locate } from '../../io/locations/index.js';
import { DEFAULT_SHARD_BYTES } from '../../options/commands/frames.js';
import type { Output } from '../../tar/output/names.js';
import type { ExtractRequest } from '../settings.js';

export type Mixing = Pick<ExtractRequest, 'shuffle' | 'seed' | 'maxSize'>;

/** Undefined if the samples go out as they come. `archive` is undefined for a folder. */
export function checkMixing(options: ExtractRequest, archive: Output | undefined): Mixing | undefined {
  const { shuffle, seed, maxSize, videosPerShard } = options;
  if (seed !== undefined && !shuffle) throw new RefusedError('--seed needs -s all');
  if ((shuffle ?? maxSize) === undefined) return undefined;
  if (maxSize !== undefined && !archive?.isPattern)
    throw new RefusedError("--max-size needs a number in the output's name, such as -o 'train-%06d.tar'");
  if (!archive) throw new RefusedError("-s all needs an archive or shards, such as -o 'train-%06d.tar'");
  if (!archive.isPattern) return { shuffle, seed };
  if (!shuffle && videosPerShard !== undefined)
    throw new RefusedError('--max-size and --videos-per-shard both say where a shard ends; give one of them');
  if (!locate(archive.name).isPlace())
    throw new RefusedError(
      `with ${shuffle ? '-s all' : '--max-size'}, a rerun reads the shards back, and a command's cannot be; ` +
        'write them to a disk or to s3://, or pipe -o - into "shardmill cat" with these flags',
    );
  return { shuffle, seed, maxSize: maxSize ?? DEFAULT_SHARD_BYTES };
}
