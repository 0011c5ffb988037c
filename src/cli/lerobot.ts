import type { Argv, InferredOptionTypes } from 'yargs';
import { countOf } from '../io/counts.js';
import type { DatasetTotals } from '../lerobot/job/merging.js';
import { refuseValue } from '../options/checks.js';
import { listSome, RefusedError } from '../io/errors.js';
import type { JobReport } from '../job/types.js';
import { formatDuration } from '../view/format.js';
import { clusterFlags, resourceFlags } from './cluster-flags.js';
import {
  ffmpegFlag,
  jobFlags,
  numberFlag,
  onlyPositional,
  positionals,
  repeatedFlag,
  sharesFlag,
  switchFlag,
  textFlag,
} from './flags.js';
import { type GlobalFlags, runSession } from './session.js';

const commonFlags = {
  output: { ...textFlag('The new dataset: a folder that is new or empty', ['o', 'output-dir']), demandOption: true },
  workers: numberFlag('workers', 'Files at a time [the usable cores, up to 16]'),
} as const;

const packingFlags = {
  'data-files-size-in-mb': numberFlag('data-files-size-in-mb', 'The size at which a data file is full [100]'),
  'video-files-size-in-mb': numberFlag('video-files-size-in-mb', 'The size at which a video is full [200]'),
  'chunks-size': numberFlag('chunks-size', 'Files in a chunk folder [1000]', 'chunk-size'),
  'concatenate-data': switchFlag('Join data files; --no-concatenate-data keeps them apart'),
  'concatenate-videos': switchFlag('Join videos; --no-concatenate-videos keeps them apart'),
};

const readRenaming = (text: string): string[] =>
  /^([^=]+)=(.+)$/s.exec(text)?.slice(1) ?? refuseValue('--rename-feature', 'OLD=NEW', text);

const reconcileFlags = {
  'rename-feature': {
    ...repeatedFlag('OLD=NEW, in each input that has it; may be repeated'),
    coerce: (value: string | string[]) =>
      Object.fromEntries([value].flat().map(readRenaming)) as Record<string, string>,
  },
  'drop-feature': repeatedFlag('Leave this feature out; may be repeated'),
  'robot-type': textFlag("The output's robot_type, whatever the inputs have"),
};

/** A flag that is given again adds to the list. */
const episodesFlag = (describe: string): ReturnType<typeof textFlag<string>> => ({
  ...textFlag(describe),
  coerce: (value) => [value].flat().join(),
});

function describeDataset(report: JobReport & DatasetTotals, from: string): string {
  const what = `${countOf(report.episodes, 'episodes')} (${countOf(report.frames, 'frames')}) ${from}`;
  if (report.dryRun) return `Dry run: ${what} would go to ${report.output}. Nothing was written.`;
  if (!report.ok) {
    const failures = report.failures.map(
      ({ source, cause }) => `shardmill: ${source === report.output ? '' : `${source}: `}${cause}`,
    );
    return [...failures, 'No new dataset is in place. The same command goes on from the files that are finished.'].join(
      '\n',
    );
  }
  if (report.items.alreadyDone === report.items.total) return `Already complete: ${what} at ${report.output}`;
  return `Wrote ${what} to ${report.output} in ${formatDuration(report.seconds)}.`;
}

const mergeFlags = { ...commonFlags, ...reconcileFlags, ...packingFlags, ...jobFlags, ...resourceFlags };

function withMergeFlags(
  command: Argv<GlobalFlags>,
): Argv<Omit<GlobalFlags, keyof typeof mergeFlags> & InferredOptionTypes<typeof mergeFlags>> {
  return command
    .options(mergeFlags)
    .group(Object.keys(packingFlags), 'Files:')
    .group(Object.keys(jobFlags), 'Job:')
    .group(Object.keys(resourceFlags), 'Cluster [16 cores, 8G for each, 08:00:00]:');
}

function addMerge(cli: Argv<GlobalFlags>): void {
  cli.command(
    'merge',
    'Merge datasets, or numbered shards, into one',
    (command) =>
      withMergeFlags(command)
        .usage('$0 lerobot merge [DATASET...] -o OUTPUT')
        .options({
          'shards-dir': textFlag('Take shard_0000, shard_0001 and so on from this folder'),
          'num-shards': numberFlag('num-shards', 'How many there must be [up to the highest that is there]'),
          'output-repo-id': textFlag('Shown in the report; the format does not store it'),
          'allow-missing': switchFlag('Merge the good datasets, and list the others'),
        })
        .example('$0 lerobot merge --shards-dir shards --num-shards 100 -o droid', 'Refuses unless all 100 are sound')
        .example('$0 lerobot merge monday tuesday -o week', 'Two recordings')
        .example('$0 lerobot merge old -o new', 'From v2.0 or v2.1 to v3.0'),
    async (argv) => {
      const { lerobotMerge } = await import('../commands/lerobot-merge.js');
      await runSession(argv, (control) => lerobotMerge({ ...argv, inputs: positionals(argv, 2), ...control }), {
        describe: (report) => describeDataset(report, `of ${countOf(report.datasets, 'datasets')}`),
        afterword: ({ skipped, outputRepoId }) => [
          ...(outputRepoId === null ? [] : [`Repo id: ${outputRepoId}`]),
          ...(skipped.length > 0
            ? [
                `Left out by --allow-missing:${listSome(
                  skipped.map(({ source, cause }) => `${source}: ${cause}`),
                  Infinity,
                )}`,
              ]
            : []),
        ],
      });
    },
  );
}

function addSelect(cli: Argv<GlobalFlags>): void {
  cli.command(
    'select',
    'Copy some episodes to a new dataset, or split one',
    (command) =>
      withMergeFlags(command)
        .usage('$0 lerobot select DATASET -o OUTPUT')
        .options({
          episodes: episodesFlag('Keep these, such as 1,4-9'),
          'exclude-episodes': episodesFlag('Keep all but these'),
          split: sharesFlag('split', 'Split in order, such as train=90,val=10, with {split} in the output'),
        })
        .example('$0 lerobot select all --exclude-episodes 3,17 -o good', 'Without two bad episodes')
        .example("$0 lerobot select all --split train=90,val=10 -o 'out/{split}'", 'Two datasets'),
    async (argv) => {
      const { lerobotSelect } = await import('../commands/lerobot-select.js');
      await runSession(
        argv,
        (control) => lerobotSelect({ ...argv, input: onlyPositional(argv, 'dataset', 2), ...control }),
        {
          describe: (report) =>
            Object.values(report.splits ?? { report })
              .map((one) => describeDataset(one, 'of the dataset'))
              .join('\n'),
        },
      );
    },
  );
}

function addToVideo(cli: Argv<GlobalFlags>): void {
  cli.command(
    'to-video',
    'Convert an image dataset to video',
    (command) =>
      command
        .usage('$0 lerobot to-video DATASET -o OUTPUT')
        .options({
          ...commonFlags,
          codec: textFlag<'libsvtav1'>('libsvtav1, libaom-av1, h264 or hevc [libsvtav1]'),
          crf: numberFlag('crf', 'Quality; lower is better [30]'),
          gop: numberFlag('gop', 'Frames from one keyframe to the next [2]'),
          'shards-dir': textFlag('Keep the shards here [OUTPUT.shards, if there are tasks]'),
          ...ffmpegFlag,
          ...packingFlags,
          ...jobFlags,
          ...clusterFlags,
        })
        .group(Object.keys(packingFlags), "Files [the input's own limits]:")
        .group(Object.keys(jobFlags), 'Job:')
        .group(Object.keys(clusterFlags), 'Cluster:')
        .example('$0 lerobot to-video images -o videos', "With lerobot's defaults")
        .example(
          '$0 lerobot to-video images -o videos --tasks 100 --partition cpu',
          '100 shards, and then their merge',
        ),
    async (argv) => {
      const { lerobotToVideo } = await import('../commands/lerobot-to-video.js');
      await runSession(
        argv,
        (control) => lerobotToVideo({ ...argv, input: onlyPositional(argv, 'dataset', 2), ...control }),
        {
          describe: (report) =>
            argv.task !== undefined && report.ok && !report.dryRun
              ? 'This task is done. The one that ends last merges the shards.'
              : describeDataset(report, 'as video'),
          afterword: ({ shardsDir }) =>
            shardsDir === null ? [] : [`Shards: ${shardsDir} (not needed once the job is complete)`],
        },
      );
    },
  );
}

export function addLerobot(cli: Argv<GlobalFlags>): void {
  cli.command(
    'lerobot',
    'Merge LeRobot datasets, select episodes, or convert to video',
    (command) => {
      for (const add of [addMerge, addSelect, addToVideo]) add(command);
      return command
        .usage('$0 lerobot merge|select|to-video')
        .example('$0 lerobot merge --shards-dir shards -o merged', 'Numbered shards to one dataset');
    },
    () => {
      throw new RefusedError('name what to do: "shardmill lerobot merge", "select" or "to-video"');
    },
  );
}
