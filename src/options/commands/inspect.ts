// The options of the commands that look at shards and write no samples.
import { CLUSTER, CLUSTER_HEADING, INPUT_HELP, INPUTS, JOB_RECORDS, workerCount } from '../groups.js';
import { callback, checkText, choice, listOf, literalPath, single, splitWords, toggle, words } from '../kinds.js';
import { defineCommand, group } from '../table.js';

export interface ListedSample {
  key: string;
  /** The shard that holds it. */
  source: string;
  /** By field, in lower case: its size, and its bytes if they were asked for. */
  fields: Map<string, { bytes: number; data?: Buffer }>;
  /** Only with `hash`: it changes when the name or the content of any field but `__source__` does. */
  hash?: string;
}

export const LS = defineCommand({
  name: 'ls',
  summary: 'List the samples of shards',
  usage: `$0 ls [INPUT...]\n\n${INPUT_HELP}`,
  options: {
    ...INPUTS,
    output: single('Write the lines of --jsonl, a manifest for fanout, to this .jsonl file. It may be s3://', {
      aliases: ['o'],
    }),
    summary: toggle('Print counts, fields and sizes for each shard', { only: 'cli', isForTerminal: true }),
    fields: words('Show only these fields; with --jsonl, their content', { isForTerminal: true }),
    jsonl: toggle('Print one JSON object a sample', { only: 'cli', isForTerminal: true }),
    hash: toggle('Give each sample a hash of its content', { only: 'library' }),
    onSamples: callback<(samples: ListedSample[]) => Promise<void> | void>(
      'Receives the samples in order, with the bytes of `fields`. Without it, shards are read in parallel',
    ),
  },
  examples: [
    ['ls train --summary', 'What each shard holds'],
    ['ls train --fields json,txt --jsonl', 'Labels and captions'],
  ],
});

/** What `verify` and `index` share. They keep records only when they are split into tasks. */
export const EACH_SHARD = {
  ...INPUTS,
  workers: workerCount('Shards at a time', { shownDefault: 'one or two for each core' }),
  ...CLUSTER,
  ...group(CLUSTER_HEADING, JOB_RECORDS),
};

const fieldNames = listOf((value, flag) => checkText(value, flag).replace(/^\./, '').toLowerCase(), splitWords);

export const VERIFY = defineCommand({
  name: 'verify',
  summary: 'Check tar shards, a frame tree, a folder of clips or a LeRobot dataset',
  usage: `$0 verify SHARD... | FRAMES | DATASET\n\n${INPUT_HELP}`,
  options: {
    deep: toggle('Decode every image, video and JSON field, or every image of a frame tree', { isSetting: true }),
    uniqueKeys: toggle('Fail if a key is in two shards', { isSetting: true }),
    optional: fieldNames('Fields that some samples may lack', { isSetting: true }),
    ...EACH_SHARD,
  },
  examples: [
    ['verify train', 'Exit 0 only if every shard is there and sound'],
    ['verify frames --deep', 'Numbering, stray files, and every image'],
  ],
});

export const INDEX = defineCommand({
  name: 'index',
  summary: 'Write the wids, open_clip, DALI or Energon index files for shards',
  usage: '$0 index SHARD...',
  options: {
    output: literalPath('The folder for the index files', {
      aliases: ['o'],
      shownDefault: 'the one that holds the shards',
    }),
    for: choice('dali', 'energon')('Write the files of DALI or Megatron-Energon instead', { isSetting: true }),
    splits: choice('folders', 'none')('For Energon: each top folder is a split, or all shards are in train', {
      isSetting: true,
      shownDefault: 'by train, val and test in the paths',
    }),
    ...EACH_SHARD,
  },
  examples: [['index train', 'Writes train/shardindex.json and train/sizes.json']],
});
