// status, retry and cancel, and the command that our batch scripts run.
import { quoteForShell } from '../io/process/command.js';
import { countOf, formatCount } from '../io/counts.js';
import { listSome } from '../io/errors.js';
import type { RetryReport } from '../job/run/rerun.js';
import type { JobStatus } from '../job/status/types.js';
import { CANCEL, RETRY, STATUS, TASK } from '../options/commands/jobs.js';
import { formatDuration, formatRate } from '../view/format.js';
import { cliCommand } from './command.js';
import { describeFailures } from './failures.js';
import { describeJob } from './job-summary.js';
import { runSession } from './session.js';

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
    `${status.command} job ${status.jobDir} is ${status.ok ? 'complete' : 'not complete'}`,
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

export const addStatus = cliCommand(STATUS, async (options, flags) => {
  const { missingRanks, status } = await import('../commands/status.js');
  if (flags.missing) {
    const list = (): Promise<{ ok: boolean; missing: number[] }> =>
      Promise.resolve({ ok: true, missing: missingRanks(options) });
    return runSession(flags, list, { describe: ({ missing }) => missing.join('\n'), isData: true });
  }
  return runSession(
    flags,
    async (control) => {
      const found = await status({
        ...options,
        ...control,
        timeline: flags.plot !== undefined,
        watch: flags.watches ? (current) => control.onNotice?.(describeCounts(current).join('; ')) : undefined,
      });
      if (flags.plot) await plotStatus(found, flags.plot);
      return found;
    },
    { describe: describeStatus, isData: true },
  );
});

function describeEntries(
  { dryRun, output, failures }: RetryReport,
  { total, done }: { total: number; done: number },
): string {
  const counts = dryRun
    ? `Dry run: ${formatCount(total - done)} of ${countOf(total, 'entries')} to do, for ${output}. Nothing was written.`
    : `${formatCount(done)} of ${countOf(total, 'entries')} done: ${output}`;
  return [counts, ...new Set(failures.map(({ cause }) => `shardmill: ${cause}`))].join('\n');
}

export const addRetry = cliCommand(RETRY, async (options, flags) => {
  const { retry } = await import('../commands/retry.js');
  await runSession(flags, (control) => retry({ ...options, ...control }), {
    describe: (report) =>
      (report.entries ? describeEntries(report, report.entries) : describeJob(report, 'items', 'Finished')) +
      (report.gaps
        ? `\nThe output lacks:${listSome(report.gaps.map(({ source, cause }) => `${source}: ${cause}`))}`
        : ''),
  });
});

export const addCancel = cliCommand(CANCEL, async (options, flags) => {
  const { cancel } = await import('../commands/cancel.js');
  await runSession(flags, (control) => cancel({ ...options, ...control }), {
    describe: ({ jobIds, others }) =>
      (jobIds.length > 0
        ? `Cancelled Slurm ${jobIds.length === 1 ? 'job' : 'jobs'} ${jobIds.join(', ')}.`
        : 'None of its Slurm jobs is queued or running.') +
      (others.length > 0
        ? ` These run its tasks too, and were not submitted by shardmill, so they go on:${listSome(others)}`
        : ''),
  });
});

export const addTask = cliCommand(TASK, async ({ job, submission }, flags) => {
  const { runSubmittedTask } = await import('../commands/task.js');
  await runSession(flags, (control) => runSubmittedTask(job, submission, control), {
    describe: ({ items, failures }) =>
      failures.length === 0
        ? `${items.done} of ${countOf(items.total, 'items')} done`
        : `shardmill: ${items.failed} of ${countOf(items.total, 'items')} failed, the last ${failures.at(-1)!.source}: ${failures.at(-1)!.cause}`,
  });
});
