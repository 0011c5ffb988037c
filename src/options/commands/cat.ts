import { refuseValue } from '../checks.js';
import {
  CLUSTER,
  GEOMETRY,
  imageFormat,
  imageQuality,
  INPUT_HELP,
  INPUTS,
  JOB,
  onError,
  tmpDir,
  workerCount,
} from '../groups.js';
import {
  bytes,
  checkText,
  choice,
  kindOf,
  last,
  listOf,
  MAX_COUNT,
  negatable,
  onlyOne,
  positiveUpTo,
  readNumber,
  shares,
  single,
  splitWords,
  texts,
  toggle,
  whole,
  wholeIn,
  words,
} from '../kinds.js';
import { defineCommand, group } from '../table.js';
import { SHARD_OUTPUT } from './pack.js';

export const DEFAULT_OPEN_SHARDS = 8;
export const DEFAULT_MEMORY_BYTES = 2 ** 30;

const isSetting = true;
const SECOND_CAT = 'pipe the samples into a second cat for another';

const proportions = listOf(positiveUpTo(MAX_COUNT), (word, flag) =>
  splitWords(word, flag).map((one) => readNumber(one, flag)),
);

/** Several conditions become one expression. The line break ends any comment. */
const conditions = kindOf<string | readonly string[], string | undefined>({
  ...texts(''),
  check(value, flag) {
    const all = texts('').check(value, flag);
    return all.length > 1 ? all.map((condition) => `(${condition}\n)`).join(' && ') : all[0];
  },
});

const modulePath = kindOf<string>({ ...single(''), parse: onlyOne(String, SECOND_CAT) });

type Identity = 'key' | 'content' | `field:${string}`;
const identity = kindOf<Identity>({
  kind: 'string',
  parse: onlyOne((word) => word as Identity, SECOND_CAT),
  check: (value, flag) =>
    /^(key|content|field:[^/]+)$/.test(checkText(value, flag))
      ? (value as Identity)
      : refuseValue(flag, 'key or content or field:NAME', value),
});

const shuffleSize = kindOf<number | 'all'>({
  kind: 'string',
  parse: last((word, flag) =>
    word === 'all' ? word : /^\d+$/.test(word) ? Number(word) : refuseValue(flag, 'a number of samples, or all', word),
  ),
  check: (value, flag) => (value === 'all' ? value : wholeIn(0, MAX_COUNT)(value, flag)),
});

/** What `cat` and `readSamples` share. */
export const READING = {
  ...group('Reading', {
    ...INPUTS,
    workers: workerCount('Shards open at once; -s N interleaves them', {
      shownDefault: String(DEFAULT_OPEN_SHARDS),
      aliases: ['p'],
      isSetting,
    }),
    onError: onError('skip keeps the whole samples of a damaged shard and goes on', { shownDefault: 'fail' }),
    source: negatable('Add a __source__ member; --no-source leaves it out', { isSetting }),
    weights: proportions('Mix the input arguments in these proportions, such as 3,1', { isSetting }),
  }),
  ...group('Stages, in the order in which they apply', {
    keys: texts('Keep only the keys in this file; may be repeated', { isSetting }),
    excludeKeys: texts('Leave out the keys in this file; may be repeated', { isSetting }),
    attach: texts('Add DIR/<key>.<ext> as fields; may be repeated', { isSetting }),
    where: conditions("Keep the samples for which this holds, such as 'json.score > 5'", { isSetting, holds: 'text' }),
    fields: words("Keep and rename fields, such as 'json,image:jpg|png'", { isSetting }),
    ...GEOMETRY,
    format: imageFormat('jpg, png or webp', { shownDefault: "each image's own", isSetting }),
    quality: imageQuality('JPEG or WebP quality, 1 to 100', { shownDefault: '95', isSetting }),
    upscale: negatable('Enlarge small images; --no-upscale keeps their size', { isSetting }),
    masks: words('The fields to scale by nearest neighbour, or none', { shownDefault: 'by name and kind', isSetting }),
    boxes: words('Move coordinates in JSON, as FIELD:xyxy, xywh, xy or xyv; or none', { isSetting }),
    dropUndecodable: toggle('Leave out, and list, the samples whose image cannot be converted', { isSetting }),
    map: modulePath('A JavaScript module that makes a sample, several or null of each', { isSetting }),
    join: toggle('Make one sample of the fields that share a key, before --attach', { isSetting }),
    joinType: choice(
      'inner',
      'left',
      'outer',
    )('inner, left or outer', { shownDefault: 'outer; left for --attach', isSetting }),
    sort: toggle('Order by key, gathering scattered members', { isSetting }),
    unique: identity('Keep the first of the samples with equal key, content or field:NAME', { isSetting }),
    shuffle: shuffleSize('Shuffle through a buffer of N samples, or all exactly', { aliases: ['s'], isSetting }),
    seed: whole(0, Number.MAX_SAFE_INTEGER)('Make the shuffle repeatable', {
      shownDefault: 'drawn, and printed',
      isSetting,
    }),
    skip: whole(0, MAX_COUNT)('Leave out the first N samples', { isSetting }),
    count: whole(0, MAX_COUNT)('Stop after N samples', { aliases: ['c'], isSetting }),
    rekey: toggle('Number the samples afresh', { isSetting }),
    memory: bytes(1 << 20)('Memory for ordering; the rest goes to disk', { shownDefault: '1G' }),
    tmpDir: tmpDir('Where that goes', { shownDefault: 'beside the output' }),
  }),
};

export const CAT = defineCommand({
  name: 'cat',
  summary: 'Filter, resize, shuffle, join and split WebDataset shards',
  usage: `$0 cat [INPUT...]\n\n${INPUT_HELP}`,
  options: {
    ...READING,
    braceexpand: toggle('Accepted for tarpcat; braces always expand', {
      aliases: ['b'],
      only: 'cli',
      isForTerminal: true,
      group: 'Reading',
    }),
    ...group('Writing', {
      ...SHARD_OUTPUT,
      split: shares('Split by a hash, such as train=98,val=2, with {split} in the output', { isSetting }),
      splitBy: single('What is hashed, such as json.video', {
        shownDefault: 'the video of our frames and clips, else the key',
        holds: 'text',
        isSetting,
      }),
      dummy: toggle("Write nothing; print each sample's key and source", { isForTerminal: true }),
    }),
    ...group('Job, for numbered shards', JOB),
    ...CLUSTER,
  },
  examples: [
    ["cat 'in-{000..099}.tar' -s 1000 -o all.tar", 'Through a shuffle buffer'],
    ["cat in -s all -o 'train-%06d.tar' --max-size 1G", 'An exact shuffle, into shards'],
  ],
});

export const READ_SAMPLES = defineCommand({ name: 'readSamples', summary: false, options: READING, examples: [] });
