// The options of `probe` and `shots`.
import { CLUSTER, DECODER, INPUT_HELP, INPUTS, JOB, onError } from '../groups.js';
import { between, png, positive, single, texts, toggle } from '../kinds.js';
import { defineCommand, group } from '../table.js';
import { trainer } from '../trainers.js';
import { EXTRACTION, IN_AND_OUT, TUNING } from './frames.js';

const INPUT = `${INPUT_HELP}\nIt holds a video, or is a tar shard of videos.`;
const MAX_SECONDS = 1e9;

const TABLE = group(IN_AND_OUT, {
  output: single('A .parquet, .csv or .jsonl file. It may be s3://', {
    aliases: ['o'],
    shownDefault: 'JSON Lines on stdout',
  }),
  where: single('Keep the rows for which this JavaScript expression of their columns holds', { holds: 'text' }),
  plot: png('Draw histograms into this PNG file', { only: 'cli' }),
  ...INPUTS,
  extensions: EXTRACTION.extensions,
});

/** They may differ from run to run. */
export const TABLE_TUNING = {
  ...group(IN_AND_OUT, {
    onError: onError('skip gives exit 0 though videos are broken', { shownDefault: 'fail' }),
    tmpDir: TUNING.tmpDir,
  }),
  ...group('Decoding', { workers: TUNING.workers, ...DECODER, stallTimeout: TUNING.stallTimeout }),
};

export const PROBE = defineCommand({
  name: 'probe',
  summary: 'Make a table of what videos are like',
  usage: `$0 probe INPUT... [-o TABLE]\n\n${INPUT}`,
  options: {
    deep: toggle('Decode every frame, which finds damage inside the packets', { isSetting: true }),
    for: trainer('Say what this trainer would skip, cut or play at the wrong speed: wan, hunyuan or ltx'),
    ...TABLE,
    ...TABLE_TUNING,
    ...JOB,
    ...CLUSTER,
  },
  examples: [
    ['probe videos -o videos.parquet --plot videos.png', 'A row for each video'],
    ["probe videos --where 'height < 720 || variable_rate'", 'Only some, as JSON Lines'],
  ],
});

export const SHOTS = defineCommand({
  name: 'shots',
  summary: 'Make a table of the shots in videos, with scores and duplicates',
  usage: `$0 shots INPUT... [-o TABLE]\n\n${INPUT}`,
  options: {
    ...group('Shots', {
      sensitivity: between(0.1, 10)('From 0.1 to 10; more finds fainter cuts, and more false ones', {
        default: 1,
        isSetting: true,
      }),
      minSeconds: between(0, MAX_SECONDS)('Leave out shorter shots'),
      maxSeconds: positive(MAX_SECONDS)('Divide longer shots into equal parts, which may be half as long', {
        isSetting: true,
      }),
      against: texts('Also look for duplicates of the shots in this table; may be repeated'),
    }),
    ...TABLE,
    ...TABLE_TUNING,
    ...JOB,
    ...CLUSTER,
  },
  examples: [
    ['shots videos -o shots.parquet --plot shots.png', 'A row for each shot'],
    ["shots videos -o shots.csv --min-seconds 2 --where '!duplicate_of'", 'Long enough, and each once'],
    ['shots train -o train.parquet --against test.parquet', 'Find test clips in training data'],
  ],
});
