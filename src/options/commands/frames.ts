// The options of `frames`, and those that `clips` and `bench` share with it.
import { refuseValue } from '../checks.js';
import {
  CLUSTER,
  DECODER,
  GEOMETRY,
  imageFormat,
  imageQuality,
  INPUT_HELP,
  INPUTS,
  JOB,
  onError,
  SAMPLING,
  tmpDir,
  workerCount,
} from '../groups.js';
import {
  bytes,
  choice,
  kindOf,
  MAX_WAIT_SECONDS,
  negatable,
  positive,
  single,
  texts,
  toggle,
  whole,
  words,
} from '../kinds.js';
import { defineCommand, group } from '../table.js';

export const DEFAULT_EVERY = 4;
export const DEFAULT_VIDEOS_PER_SHARD = 50;
export const DEFAULT_SHARD_BYTES = 2 ** 30;

/** For pictures that are to look as they do in a player. */
export const AS_SHOWN = {
  deinterlace: negatable('Keep one field of interlaced frames; --no-deinterlace keeps both', {
    shownDefault: 'on, but for unscaled frames',
    isSetting: true,
  }),
  squarePixels: negatable('Stretch non-square pixels as a player does; --no-square-pixels does not', {
    shownDefault: 'on, but for unscaled frames',
    isSetting: true,
  }),
};

export const IMAGES = group('Images', {
  format: imageFormat('jpg, png or webp', { default: 'jpg', isSetting: true }),
  quality: imageQuality('JPEG or WebP quality, 1 to 100', { default: 95, isSetting: true }),
  ...GEOMETRY,
  matrix: choice('auto', 'bt601')("bt601 ignores the video's colour matrix, as OpenCV does", {
    default: 'auto',
    isSetting: true,
  }),
  toneMap: negatable('Map HDR to SDR; --no-tone-map keeps the stored values', { shownDefault: 'on', isSetting: true }),
  ...AS_SHOWN,
});

export const DECODING = group('Decoding', {
  prune: negatable('Skip frames that nobody needs; --no-prune decodes all', { shownDefault: 'on' }),
  workers: workerCount('Decoders at a time', { shownDefault: 'the usable cores' }),
  ...DECODER,
});

export const IN_AND_OUT = 'Input and output';

export const keepTree = negatable(
  'Mirror the input folders and archives in the output, so that videos may share a name',
  {
    default: false,
    isSetting: true,
    group: IN_AND_OUT,
  },
);

/** The options that a task needs besides the settings. They may differ from run to run. */
export const TUNING = {
  ...group(IN_AND_OUT, {
    onError: onError('skip closes an archive without the videos that failed', { shownDefault: 'fail' }),
    tmpDir: tmpDir('For fetched videos and other temporary files', { shownDefault: 'beside the output, or TMPDIR' }),
    allowDamaged: toggle('Keep what can be decoded of a damaged video'),
  }),
  ...DECODING,
  stallTimeout: positive(MAX_WAIT_SECONDS)('Kill a decoder after this many seconds without progress', {
    shownDefault: '120',
    group: 'Decoding',
  }),
  overwrite: JOB.overwrite,
  fsync: JOB.fsync,
};

const everything = kindOf<'all'>({
  ...choice('all')(''),
  check: (value, flag) =>
    value === 'all' ? value : refuseValue(flag, 'all (for a buffer, pipe -o - into "shardmill cat -s N")', value),
});

export const EXTRACTION = group(IN_AND_OUT, {
  ...INPUTS,
  videosPerShard: whole(1, 1e9)('For numbered shards; with -s all, the videos in a unit of resuming', {
    shownDefault: `${DEFAULT_VIDEOS_PER_SHARD}`,
    isSetting: true,
  }),
  shuffle: everything('all shuffles the samples exactly', { aliases: ['s'], isSetting: true }),
  seed: whole(0, Number.MAX_SAFE_INTEGER)('Make the shuffle repeatable', {
    shownDefault: 'drawn, and printed',
    isSetting: true,
  }),
  maxSize: bytes(1)('The most tar bytes in a shard, such as 500M', { shownDefault: '1G with -s all', isSetting: true }),
  index: toggle('Write the wids and open_clip index files and a dataset card too', { isSetting: true }),
  extensions: words('Take these too from folders and archives, such as gif,h264; may be repeated'),
});

export const FRAMES = defineCommand({
  name: 'frames',
  summary: 'Extract frames from videos',
  usage: `$0 frames INPUT... -o OUTPUT\n\n${INPUT_HELP}\nIt holds a video, or is a tar shard of videos.`,
  options: {
    output: single('A folder; or for samples -, x.tar, x-%06d.tar or pipe:CMD. It may be s3://', {
      aliases: ['o', 'output-dir'],
      isRequired: true,
      group: IN_AND_OUT,
    }),
    ...group('Which frames', SAMPLING),
    ...IMAGES,
    ...group(IN_AND_OUT, {
      keepTree,
      carry: toggle("Give each sample its video's .txt, .cls and .json", { isSetting: true }),
      savVidDir: texts('Take DIR/*/*.mp4, as SA-V is laid out; may be repeated', { namesInputs: true }),
      adopt: toggle('Keep existing folders that are complete, and redo the others'),
    }),
    ...EXTRACTION,
    ...TUNING,
    ...JOB,
    ...CLUSTER,
  },
  examples: [
    ['frames videos -o frames', 'Every 4th frame'],
    ["frames videos -s all -o 'train-%06d.tar' --max-size 1G", 'Shuffled, into shards'],
    ['frames videos -o small --fps 1 --short-side 256', 'One small frame a second'],
  ],
});
