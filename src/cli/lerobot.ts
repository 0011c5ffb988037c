import { countOf } from '../io/counts.js';
import { listSome, RefusedError } from '../io/errors.js';
import type { DatasetReport } from '../lerobot/job/merging.js';
import { LEROBOT_EXPORT, LEROBOT_MERGE, LEROBOT_SELECT, LEROBOT_TO_VIDEO } from '../options/commands/lerobot.js';
import { formatDuration } from '../view/format.js';
import { type AddCommand, cliCommand } from './command.js';
import { runSession } from './session.js';

function describeDataset(report: DatasetReport, from: string, resumes = true): string {
  const what = `${countOf(report.episodes, 'episodes')} (${countOf(report.frames, 'frames')}) ${from}`;
  if (report.dryRun) return `Dry run: ${what} would go to ${report.output}. Nothing was written.`;
  if (!report.ok) {
    const failures = report.failures.map(
      ({ source, cause }) => `shardmill: ${source === report.output ? '' : `${source}: `}${cause}\n`,
    );
    const next = resumes ? 'goes on from the files that are finished' : 'starts again';
    return `${failures.join('')}No new dataset is in place. The same command ${next}.`;
  }
  if (report.items.alreadyDone === report.items.total) return `Already complete: ${what} at ${report.output}`;
  return `Wrote ${what} to ${report.output} in ${formatDuration(report.seconds)}.`;
}

const addMerge = cliCommand(LEROBOT_MERGE, async (options, flags) => {
  const { lerobotMerge } = await import('../commands/lerobot-merge.js');
  await runSession(flags, (control) => lerobotMerge({ ...options, ...control }), {
    describe: (report) => describeDataset(report, `of ${countOf(report.datasets, 'datasets')}`),
    afterword({ skipped, outputRepoId }) {
      const lines = outputRepoId === null ? [] : [`Repo id: ${outputRepoId}`];
      const problems = skipped.map(({ source, cause }) => `${source}: ${cause}`);
      if (problems.length > 0) lines.push(`Left out by --allow-missing:${listSome(problems, Infinity)}`);
      return lines;
    },
  });
});

const addSelect = cliCommand(LEROBOT_SELECT, async (options, flags) => {
  const { lerobotSelect } = await import('../commands/lerobot-select.js');
  await runSession(flags, (control) => lerobotSelect({ ...options, ...control }), {
    describe: (report) =>
      Object.values(report.splits ?? { report })
        .map((one) => describeDataset(one, 'of the dataset'))
        .join('\n'),
  });
});

const addExport = cliCommand(LEROBOT_EXPORT, async (options, flags) => {
  const { lerobotExport } = await import('../commands/lerobot-export.js');
  await runSession(flags, (control) => lerobotExport({ ...options, ...control }), {
    describe: (report) => describeDataset(report, `as ${options.to}`, false),
  });
});

const addToVideo = cliCommand(LEROBOT_TO_VIDEO, async (options, flags) => {
  const { lerobotToVideo } = await import('../commands/lerobot-to-video.js');
  await runSession(flags, (control) => lerobotToVideo({ ...options, ...control }), {
    describe: (report) =>
      options.task !== undefined && report.ok && !report.dryRun
        ? 'This task is done. The one that ends last joins the shards.'
        : describeDataset(report, 'as video'),
    afterword: ({ shardsDir }) =>
      shardsDir === null ? [] : [`Shards: ${shardsDir} (not needed once the job is complete)`],
  });
});

export const addLerobot: AddCommand = (cli) => {
  cli.command(
    'lerobot',
    'Merge LeRobot datasets, select episodes, export to v2.1, or convert to video',
    (command) => {
      for (const add of [addMerge, addSelect, addExport, addToVideo]) add(command);
      return command
        .usage('$0 lerobot merge|select|export|to-video')
        .example('$0 lerobot merge --shards-dir shards --num-shards 3 -o merged', 'Numbered shards to one dataset');
    },
    () => {
      throw new RefusedError('name what to do: "shardmill lerobot merge", "select", "export" or "to-video"');
    },
  );
};
