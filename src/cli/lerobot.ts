import type { Argv } from 'yargs';
import type { DatasetTotals } from '../lerobot/job/merging.js';
import { listSome, RefusedError } from '../io/errors.js';
import type { JobReport } from '../job/types.js';
import { formatCount, formatDuration } from '../view/format.js';
import { clusterFlags, resourceFlags } from './cluster-flags.js';
import { ffmpegFlag, jobFlags, numberFlag, onlyPositional, positionals, switchFlag, textFlag } from './flags.js';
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

function describeDataset(report: JobReport & DatasetTotals, from: string): string {
  const what = `${formatCount(report.episodes)} episodes (${formatCount(report.frames)} frames) ${from}`;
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

function addMerge(cli: Argv<GlobalFlags>): void {
  cli.command(
    'merge',
    'Merge datasets, or numbered shards, into one',
    (command) =>
      command
        .usage('$0 lerobot merge [DATASET...] -o OUTPUT')
        .options({
          ...commonFlags,
          'shards-dir': textFlag('Take shard_0000, shard_0001 and so on from this folder'),
          'num-shards': numberFlag('num-shards', 'How many there must be [up to the highest that is there]'),
          'output-repo-id': textFlag('Shown in the report; the format does not store it'),
          'allow-missing': switchFlag('Merge the good datasets, and list the others'),
          ...packingFlags,
          ...jobFlags,
          ...resourceFlags,
        })
        .group(Object.keys(packingFlags), 'Files:')
        .group(Object.keys(jobFlags), 'Job:')
        .group(Object.keys(resourceFlags), 'Cluster [16 cores, 8G for each, 08:00:00]:')
        .example('$0 lerobot merge --shards-dir shards --num-shards 100 -o droid', 'Refuses unless all 100 are sound')
        .example('$0 lerobot merge monday tuesday -o week', 'Two recordings'),
    async (argv) => {
      const { lerobotMerge } = await import('../commands/lerobot-merge.js');
      await runSession(argv, (control) => lerobotMerge({ ...argv, inputs: positionals(argv, 2), ...control }), {
        describe: (report) => describeDataset(report, `of ${formatCount(report.datasets)} datasets`),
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
            argv.task !== undefined && report.ok
              ? 'This share is done. The task that ends last merges the shards.'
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
    'Merge LeRobot datasets, or convert one to video',
    (command) => {
      for (const add of [addMerge, addToVideo]) add(command);
      return command
        .usage('$0 lerobot merge|to-video')
        .example('$0 lerobot merge --shards-dir shards -o merged', 'Numbered shards to one dataset');
    },
    () => {
      throw new RefusedError('name what to do: "shardmill lerobot merge" or "shardmill lerobot to-video"');
    },
  );
}
