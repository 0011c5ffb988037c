// Has a planned job's unfinished tasks done, wherever that is to be.
import { setTimeout as sleep } from 'node:timers/promises';
import { forgetHub } from '../../io/locations/hub.js';
import { forgetListings } from '../../io/locations/store.js';
import type { Executor } from './executor.js';
import { LocalRunner, type OnResult, type Tally } from './local.js';
import { allRanks } from '../store/plan.js';
import { pollSeconds } from '../slurm/client.js';
import type { Resources } from '../slurm/resources.js';
import { viewQueue } from '../slurm/submissions.js';
import { submit } from '../slurm/submit.js';
import { StatusReader } from '../status/ours.js';
import { sortedBySource } from './report.js';
import { asOnlooker, surveyTask } from './survey.js';
import type { JobKind, JobReport, Run } from '../types.js';

export type Execution = Tally & Pick<JobReport, 'ok' | 'slurm'>;

/**
 * Polls until no task is left, more often while the job is young. If it is not complete then, this looks on for two more
 * intervals, since a task's last files may take a minute to show on this host. Finished tasks get as long to
 * leave Slurm's queue, since until then a run with other inputs would be refused.
 */
async function waitForEnd(reader: StatusReader, unit: string, run: Run): ReturnType<StatusReader['read']> {
  const longest = pollSeconds() * 1000;
  let quietSince: number | undefined;
  let status = await reader.read();
  for (let waited = 0; ;) {
    const { tasks, items } = status;
    run.onProgress?.({ unit, done: items!.done, failed: items!.failed, total: items!.total });
    quietSince = tasks.running + tasks.queued + tasks.unknown > 0 ? undefined : (quietSince ?? waited);
    const hasLeft = status.ok && (await viewQueue(run.job.folder)).active.length === 0;
    if (hasLeft || waited >= (quietSince ?? Infinity) + 2 * longest) return status;
    const pause = Math.min(longest, longest / 15 + (waited - (status.ok ? quietSince! : 0)) / 4);
    await sleep(pause, undefined, { signal: run.signal });
    waited += pause;
    if (!status.ok) status = await reader.read();
  }
}

/** Counts every item as the records have it; with a `kind`, against the disk. */
async function tallyRecords(kind: JobKind | undefined, run: Run, onResult: OnResult): Promise<Tally> {
  const { plan } = run.job;
  const tally: Tally = { items: { total: plan.itemCount, done: 0, alreadyDone: 0, failed: 0 }, failures: [] };
  for (const rank of allRanks(plan)) {
    const { done, failures } = await surveyTask(kind, asOnlooker(run), rank);
    for (const [item, { result, runId }] of done) {
      const isEarlier = runId !== run.tuning.runId;
      tally.items.done++;
      if (isEarlier) tally.items.alreadyDone++;
      onResult(item, result, isEarlier);
    }
    for (const failure of failures) tally.items.failed = tally.failures.push(failure);
  }
  return tally;
}

async function executeOnSlurm(
  kind: JobKind,
  run: Run,
  resources: Resources,
  waits: boolean,
  onResult: OnResult,
): Promise<Execution> {
  const slurm = await submit(kind, run, resources);
  const isPending = slurm.submitted + slurm.alreadyActive > 0;
  if (isPending && !waits) {
    const { items } = await tallyRecords(undefined, run, onResult);
    return { ok: true, slurm, items: { ...items, failed: 0 }, failures: [] };
  }
  if (isPending)
    run.onNotice?.(
      `waiting for Slurm jobs ${slurm.jobIds.join(', ')}; their logs are in ${slurm.logs}, and they go on if you stop this`,
    );
  const status = isPending ? await waitForEnd(new StatusReader(run.job, kind), kind.unit, run) : undefined;
  if (isPending) for (const forget of [forgetListings, forgetHub]) forget();
  const tally = await tallyRecords(kind, run, onResult);
  tally.failures = sortedBySource(tally.failures);
  for (const { rank, cause, detail, log } of status?.failedTasks ?? []) {
    if (cause !== 'error' || tally.items.failed === 0)
      tally.failures.push({ source: `task ${rank}`, cause: `${detail}${log ? ` (see ${log})` : ''}` });
  }
  const ok = tally.items.done === tally.items.total && (status?.ok ?? true);
  return { ok, slurm: { ...slurm, hasEnded: true }, ...tally };
}

export async function execute(
  kind: JobKind,
  run: Run,
  executor: Executor,
  waits: boolean,
  onResult: OnResult,
): Promise<Execution> {
  if (executor.at === 'slurm') return executeOnSlurm(kind, run, executor.resources, waits, onResult);
  const tally = await new LocalRunner(kind, run, onResult).use((runner) =>
    executor.at === 'share' ? runner.runShare(executor.index) : runner.runAll(),
  );
  return { ok: tally.items.done === tally.items.total, ...tally };
}
