// The commands for LeRobot datasets.
import { refuseValue } from '../checks.js';
import { CLUSTER, CLUSTER_HEADING, DECODER, JOB, SLURM, workerCount } from '../groups.js';
import {
  checkText,
  choice,
  kindOf,
  negatable,
  operands,
  pairs,
  positive,
  shares,
  single,
  text,
  texts,
  toggle,
  whole,
} from '../kinds.js';
import { defineCommand, group } from '../table.js';

export type Ranges = [first: number, last: number][];

/** Reads `1,4-9` or `[1, 4]` as ranges with both ends included. */
export function parseRanges(given: unknown, flag: string): Ranges {
  const list = Array.isArray(given) ? given.join() : checkText(given, flag);
  const parts = list
    .replace(/^\s*\[(.*)\]\s*$/s, '$1')
    .split(/[,\s]+/)
    .filter(Boolean);
  const refuse = (): never => refuseValue(flag, 'numbers and ranges, such as 1,4-9', list);
  if (parts.length === 0) refuse();
  return parts.map((part) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? refuse();
    return Number(last) >= Number(first) ? [Number(first), Number(last)] : refuse();
  });
}

const episodeList = kindOf<string | readonly number[], Ranges>({
  kind: 'string',
  parse: (words, flag) => words.flatMap((word) => parseRanges(word, flag).map((range) => range.join('-'))).join(),
  check: parseRanges,
});

const CODEC_ALIASES: Record<string, string | undefined> = { av1: 'libsvtav1', libx264: 'h264', libx265: 'hevc' };
const knownCodec = choice('libsvtav1', 'libaom-av1', 'h264', 'hevc')('');
const codec = kindOf({
  ...knownCodec,
  check: (value, flag) => knownCodec.check(CODEC_ALIASES[String(value)] ?? value, flag),
});

const input = single('The dataset', { isPositional: true, isRequired: true });

const OUTPUT = {
  output: single('The new dataset: a folder that is new or empty', { aliases: ['o', 'output-dir'], isRequired: true }),
  workers: workerCount('Files at a time', { shownDefault: 'the usable cores, up to 16' }),
};

/** lerobot's options for filling files, with its defaults. A megabyte is 2^20 bytes. */
export const PACKING = group('Files', {
  chunksSize: whole(1, 1e9)('Files in a chunk folder', { default: 1000, aliases: ['chunk-size'], isSetting: true }),
  dataFilesSizeInMb: positive(1e9)('The size at which a data file is full', { default: 100, isSetting: true }),
  videoFilesSizeInMb: positive(1e9)('The size at which a video is full', { default: 200, isSetting: true }),
  concatenateData: negatable('Join data files; --no-concatenate-data keeps them apart', {
    default: true,
    isSetting: true,
  }),
  concatenateVideos: negatable('Join videos; --no-concatenate-videos keeps them apart', {
    default: true,
    isSetting: true,
  }),
});

export const RECONCILING = {
  renameFeature: pairs('OLD=NEW')('OLD=NEW, in each input that has it; may be repeated', { isSetting: true }),
  dropFeature: texts('Leave this feature out; may be repeated', { isSetting: true, holds: 'text' }),
  robotType: text("The output's robot_type, whatever the inputs have", { isSetting: true }),
};

const MERGING = {
  ...OUTPUT,
  ...PACKING,
  ...RECONCILING,
  ...JOB,
  ...group(`${CLUSTER_HEADING} [16 cores, 8G for each, 08:00:00]`, SLURM),
};

export const SHARDS = {
  inputs: operands('Datasets, merged in this order after any shards. Braces expand', { isPositional: true }),
  shardsDir: single('Take shard_0000, shard_0001 and so on from this folder'),
  numShards: whole(1, 100_000)('How many there must be; needed unless to-video wrote them'),
  allowMissing: toggle('Merge the good datasets, and list the others'),
};

export const LEROBOT_MERGE = defineCommand({
  name: 'lerobot merge',
  summary: 'Merge datasets, or numbered shards, into one',
  usage: '$0 lerobot merge [DATASET...] -o OUTPUT',
  options: { ...MERGING, ...SHARDS, outputRepoId: text('Shown in the report; the format does not store it') },
  examples: [
    ['lerobot merge --shards-dir shards --num-shards 100 -o droid', 'Refuses unless all 100 are sound'],
    ['lerobot merge monday tuesday -o week', 'Two recordings'],
    ['lerobot merge old -o new', 'From v2.0 or v2.1 to v3.0'],
  ],
});

export const LEROBOT_SELECT = defineCommand({
  name: 'lerobot select',
  summary: 'Copy some episodes to a new dataset, or split one',
  usage: '$0 lerobot select DATASET -o OUTPUT',
  options: {
    input,
    ...MERGING,
    episodes: episodeList('Keep these, such as 1,4-9; may be repeated'),
    excludeEpisodes: episodeList('Keep all but these; may be repeated'),
    split: shares('Split in order, such as train=90,val=10, with {split} in the output'),
  },
  examples: [
    ['lerobot select all --exclude-episodes 3,17 -o good', 'Without two bad episodes'],
    ["lerobot select all --split train=90,val=10 -o 'out/{split}'", 'Two datasets'],
  ],
});

export const LEROBOT_EXPORT = defineCommand({
  name: 'lerobot export',
  summary: 'Write a dataset in the older format v2.1',
  usage: '$0 lerobot export DATASET --to v2.1 -o OUTPUT',
  options: {
    input,
    to: choice('v2.1')('The format: v2.1', { isRequired: true, isSetting: true }),
    ...OUTPUT,
    ...RECONCILING,
    ...JOB,
    ...group(`${CLUSTER_HEADING} [16 cores, 8G for each, 08:00:00]`, SLURM),
  },
  examples: [['lerobot export new --to v2.1 -o old', 'For GR00T, or lerobot 0.3']],
});

const inherited = <Entry>(entry: Entry): Omit<Entry, 'default'> => ({
  ...entry,
  default: undefined,
  shownDefault: "the input's own",
});

export const LEROBOT_TO_VIDEO = defineCommand({
  name: 'lerobot to-video',
  summary: 'Convert an image dataset to video',
  usage: '$0 lerobot to-video DATASET -o OUTPUT',
  options: {
    input,
    ...OUTPUT,
    codec: codec('libsvtav1, libaom-av1, h264 or hevc', { default: 'libsvtav1', isSetting: true }),
    crf: whole(0, 63)('Quality; lower is better', { default: 30, isSetting: true }),
    gop: whole(1, 100_000)('Frames from one keyframe to the next', { default: 2, isSetting: true }),
    shardsDir: single("Keep the shards here, on the output's file system", {
      shownDefault: 'OUTPUT.shards, if there are tasks',
    }),
    ffmpeg: DECODER.ffmpeg,
    ...PACKING,
    chunksSize: inherited(PACKING.chunksSize),
    dataFilesSizeInMb: inherited(PACKING.dataFilesSizeInMb),
    videoFilesSizeInMb: inherited(PACKING.videoFilesSizeInMb),
    ...JOB,
    ...CLUSTER,
  },
  examples: [
    ['lerobot to-video images -o videos', "With lerobot's defaults"],
    ['lerobot to-video images -o videos --tasks 100 --partition cpu', '100 shards, and then their merge'],
  ],
});
