// The options of the functions that only write samples. `cat` has the same outputs.
import { BUCKET_ACCESS, JOB, tmpDir } from '../groups.js';
import { bytes, MAX_COUNT, single, toggle, whole } from '../kinds.js';
import { defineCommand } from '../table.js';

const OUTPUT_HELP = 'A file, s3://BUCKET/KEY, - or pipe:CMD; with %06d in it, numbered shards';

export const SHARD_OUTPUT = {
  output: single(OUTPUT_HELP, { aliases: ['o'], default: '-' }),
  maxCount: whole(1, MAX_COUNT)('The most samples in a shard', { isSetting: true }),
  maxSize: bytes(1)('The most tar bytes in a shard, such as 500M or 1G', { isSetting: true }),
  shards: whole(1, 1e9)('Write this many shards, with equal counts', { isSetting: true }),
  index: toggle('Write the wids and open_clip index files and a dataset card too', { isSetting: true }),
};

export const PACK = defineCommand({
  name: 'pack',
  summary: 'Make WebDataset shards of a folder',
  usage: '$0 pack DIR',
  options: {
    input: single('The folder. Its files are named by their paths below it', { isPositional: true, isRequired: true }),
    ...SHARD_OUTPUT,
    ...BUCKET_ACCESS,
    ...JOB,
  },
  examples: [["pack frames -o 'train-%06d.tar' --max-size 1G", 'A frame tree to shards']],
});

export const WRITE_SAMPLES = defineCommand({
  name: 'writeSamples',
  summary: false,
  options: {
    output: single(OUTPUT_HELP, { isRequired: true }),
    maxCount: SHARD_OUTPUT.maxCount,
    maxSize: SHARD_OUTPUT.maxSize,
    index: SHARD_OUTPUT.index,
    tmpDir: tmpDir('For temporary files', { shownDefault: 'beside the output' }),
    ...BUCKET_ACCESS,
    ...JOB,
  },
  examples: [],
});
