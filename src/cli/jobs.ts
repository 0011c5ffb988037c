// status, retry and cancel, and the command that our batch scripts run.
import type { Argv } from 'yargs';
import { quoteForShell } from '../io/process/command.js';
import { countOf, formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import type { JobLocator } from '../job/store/locate.js';
import type { RetryReport } from '../job/run/rerun.js';
import type { JobStatus } from '../job/status/types.js';
import { formatDuration, formatRate } from '../view/format.js';
import { resourceFlags } from './cluster-flags.js';
import { describeFailures } from './failures.js';
import { jobFlags, numberFlag, onlyPositional, pngFlag, positionals, switchFlag, textFlag } from './flags.js';
import { describeJob } from './job-summary.js';
import { type GlobalFlags, runSession } from './session.js';

const locatorFlags = {
  'logs-dir': textFlag('The folder that holds the job folder', 'slurm-output-root-dir'),
  'job-name': textFlag("The job folder's name there [port_droid]"),
};
const usage = (name: string): string => `$0 ${name} JOB\n\nJOB is a job folder, or an output that has one beside it.`;

function locatorOf(argv: JobLocator & { _: (string | number)[] }): JobLocator {
  return {
    job: positionals(argv).length > 0 ? onlyPositional(argv, 'job') : undefined,
    logsDir: argv.logsDir,
    jobName: argv.jobName,
  };
}

function describeCounts({ tasks, items, itemsPerSecond, secondsLeft }: JobStatus): string[] {
  const line = (name: string, counts: Record<string, number>): string =>
    `${name}: ${formatCount(counts.done)} of ${formatCount(counts.total)} done` +
    Object.entries(counts)
      .map(([state, count]) =>
        count > 0 && !['done', 'total'].includes(state)
          ? `, ${formatCount(count)} ${state.replace('notStarted', 'not started')}`
          : '',
      )
      .join('');
  if (!items) return [line('tasks', tasks)];
  const { unit, ...counts } = items;
  const pace =
    itemsPerSecond === null
      ? ''
      : `; ${formatRate(itemsPerSecond)}/s${secondsLeft === null ? '' : `, ${formatDuration(secondsLeft)} left`}`;
  return [line('tasks', tasks), line(unit, counts) + pace];
}

function describeStatus(status: JobStatus): string {
  const { tasks } = status;
  const canRetry = status.kind !== 'datatrove' && tasks.failed + (tasks.running > 0 ? 0 : tasks.notStarted) > 0;
  return [
    `${status.kind} job ${status.jobDir} is ${status.ok ? 'complete' : 'not complete'}`,
    ...describeCounts(status),
    ...(tasks.unknown > 0
      ? ['Unknown tasks may still be running: their logs show no end, and Slurm has no word on them.']
      : []),
    ...describeFailures(status),
    ...(canRetry ? [`To finish it: shardmill retry ${quoteForShell(status.jobDir)}`] : []),
  ].join('\n');
}

async function plotStatus(status: JobStatus, path: string): Promise<void> {
  const { plotTasks } = await import('../view/task-chart.js');
  const failures = new Map(status.failedTasks.map(({ rank, detail }) => [rank, detail.replace(/\/\S*\//g, '')]));
  const tasks = status.timeline!.map((task) => ({ ...task, failure: failures.get(task.rank) }));
  await plotTasks(path, status.jobDir, describeCounts(status).join('; '), tasks);
}

function addStatus(cli: Argv<GlobalFlags>): void {
  cli.command(
    'status',
    "See how far a job has come, ours or datatrove's",
    (command) =>
      command
        .usage(usage('status'))
        .options({
          ...locatorFlags,
          missing: switchFlag('Print only the unfinished ranks, highest first, and exit 0'),
          watch: switchFlag('Go on until nothing is running or queued'),
          plot: pngFlag('plot', 'Draw the tasks over time into this PNG file'),
        })
        .example('$0 status frames', 'Exit 0 only if the job is complete')
        .example('$0 status --missing --logs-dir logs --job-name port_droid', 'Bare ranks, for a script')
        .example('$0 status frames --plot tasks.png', 'Stragglers and failures at a glance'),
    async (argv) => {
      const { missingRanks, status } = await import('../commands/status.js');
      if (argv.missing) {
        const list = (): Promise<{ ok: boolean; missing: number[] }> =>
          Promise.resolve({ ok: true, missing: missingRanks(locatorOf(argv)) });
        return runSession(argv, list, { describe: ({ missing }) => missing.join('\n'), isData: true });
      }
      return runSession(
        argv,
        async (control) => {
          const found = await status({
            ...locatorOf(argv),
            ...control,
            timeline: argv.plot !== undefined,
            watch: argv.watch ? (current) => control.onNotice?.(describeCounts(current).join('; ')) : undefined,
          });
          if (argv.plot) await plotStatus(found, argv.plot);
          return found;
        },
        { describe: describeStatus, isData: true },
      );
    },
  );
}

function describeEntries(
  { dryRun, output, failures }: RetryReport,
  { total, done }: { total: number; done: number },
): string {
  const counts = dryRun
    ? `Dry run: ${formatCount(total - done)} of ${countOf(total, 'entries')} to do, for ${output}. Nothing was written.`
    : `${formatCount(done)} of ${countOf(total, 'entries')} done: ${output}`;
  return [counts, ...new Set(failures.map(({ cause }) => `shardmill: ${cause}`))].join('\n');
}

function addRetry(cli: Argv<GlobalFlags>): void {
  cli.command(
    'retry',
    'Run what is unfinished of a job',
    (command) =>
      command
        .usage(usage('retry'))
        .options({
          ...locatorFlags,
          ...resourceFlags,
          workers: numberFlag('workers', 'Items at a time in each task'),
          'dry-run': jobFlags['dry-run'],
        })
        .example('$0 retry frames --mem-per-cpu 16G', 'Again, with more memory')
        .example('$0 retry frames --slurm 0', 'Finish here'),
    async (argv) => {
      const { retry } = await import('../commands/retry.js');
      await runSession(argv, (control) => retry({ ...argv, ...locatorOf(argv), ...control }), {
        describe: (report) =>
          (report.entries ? describeEntries(report, report.entries) : describeJob(report, 'items', 'Finished')) +
          (report.gaps
            ? `\nThe output lacks:${listSome(report.gaps.map(({ source, cause }) => `${source}: ${cause}`))}`
            : ''),
      });
    },
  );
}

function addCancel(cli: Argv<GlobalFlags>): void {
  cli.command(
    'cancel',
    "End a job's Slurm jobs",
    (command) =>
      command.usage(usage('cancel')).options(locatorFlags).example('$0 cancel frames', 'Finished items are kept'),
    async (argv) => {
      const { cancel } = await import('../commands/cancel.js');
      await runSession(argv, (control) => cancel({ ...locatorOf(argv), ...control }), {
        describe: ({ jobIds, others }) =>
          (jobIds.length > 0
            ? `Cancelled Slurm ${jobIds.length === 1 ? 'job' : 'jobs'} ${jobIds.join(', ')}.`
            : 'None of its Slurm jobs is queued or running.') +
          (others.length > 0
            ? ` These run its tasks too, and were not submitted by shardmill, so they go on:${listSome(others)}`
            : ''),
      });
    },
  );
}

function addTask(cli: Argv<GlobalFlags>): void {
  cli.command(
    'task',
    false,
    (command) => command.options({ submission: { ...numberFlag('submission', 'The array'), demandOption: true } }),
    async (argv) => {
      const { runSubmittedTask } = await import('../commands/task.js');
      await runSession(
        argv,
        (control) => runSubmittedTask(onlyPositional(argv, 'job folder'), argv.submission, control),
        {
          describe: ({ items, failures }) =>
            failures.length === 0
              ? `${items.done} of ${countOf(items.total, 'items')} done`
              : `shardmill: ${items.failed} of ${countOf(items.total, 'items')} failed, the last ${failures.at(-1)!.source}: ${failures.at(-1)!.cause}`,
        },
      );
    },
  );
}

export function addJobCommands(cli: Argv<GlobalFlags>): void {
  for (const add of [addStatus, addRetry, addCancel, addTask]) add(cli);
}
