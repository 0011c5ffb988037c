// Has a planned job's unfinished tasks done, wherever that is to be.
import { setTimeout as sleep } from 'node:timers/promises';
import { readJson, writeDurably } from '../io/files.js';
import { paths } from './folder.js';
import { type LocalRun, LocalRunner, type Tally } from './local.js';
import { allRanks } from './plan.js';
import { pollSeconds } from './slurm/client.js';
import type { Resources } from './slurm/resources.js';
import { submit } from './slurm/submit.js';
import { StatusReader } from './status/ours.js';
import { surveyTask } from './survey.js';
import type { Job, JobKind, JobReport, Tuning } from './types.js';
import type { Venue } from './venue.js';

/** How the job was last run, for `retry`. */
export interface Launch {
  onSlurm: boolean;
  resources: Resources;
  tuning: Tuning;
}

export function saveLaunch(folder: string, venue: Venue, tuning: Tuning): void {
  const launch: Launch = { onSlurm: venue.at === 'slurm', resources: venue.resources, tuning };
  writeDurably(paths.launch(folder), `${JSON.stringify(launch, null, 2)}\n`);
}

export function readLaunch(folder: string): Launch {
  return readJson<Launch>(paths.launch(folder)) ?? { onSlurm: false, resources: {}, tuning: {} };
}

export type Outcome = Tally & Pick<JobReport, 'ok' | 'slurm'>;

/** A task's last files may take a minute to show on this host, so a job that looks unfinished gets a second look. */
async function waitForEnd(
  reader: StatusReader,
  unit: string,
  run: LocalRun<unknown, unknown>,
): ReturnType<StatusReader['read']> {
  for (let quietLooks = 0; ; await sleep(pollSeconds() * 1000, undefined, { signal: run.signal })) {
    const status = await reader.read();
    const { tasks, items } = status;
    run.onProgress?.({ unit, done: items!.done, failed: items!.failed, total: items!.total });
    quietLooks = tasks.running + tasks.queued + tasks.unknown > 0 ? 0 : quietLooks + 1;
    if (status.ok || quietLooks > 2) return status;
  }
}

/** Counts every item; with a `kind`, against the disk. Those recorded before `since` count as an earlier run's. */
async function tallyRecords(
  job: Job,
  kind: JobKind | undefined,
  since: number,
  run: LocalRun<unknown, unknown>,
): Promise<Tally> {
  const tally: Tally = { items: { total: job.plan.itemCount, done: 0, alreadyDone: 0, failed: 0 }, failures: [] };
  for (const rank of allRanks(job.plan)) {
    const { done, failures } = await surveyTask(job, kind, rank);
    for (const [item, { result, at }] of done) {
      tally.items.done++;
      if (at < since) tally.items.alreadyDone++;
      run.onResult?.(item, result, at < since);
    }
    for (const failure of failures) tally.items.failed = tally.failures.push(failure);
  }
  return tally;
}

async function executeOnSlurm(
  job: Job,
  kind: JobKind,
  resources: Resources,
  waits: boolean,
  run: LocalRun<unknown, unknown>,
): Promise<Outcome> {
  const since = Date.now();
  const slurm = await submit(job, kind, resources, run.tuning, run.signal);
  const isPending = slurm.submitted + slurm.alreadyActive > 0;
  if (isPending && !waits) {
    const { items } = await tallyRecords(job, undefined, Infinity, run);
    return { ok: true, slurm, items: { ...items, failed: 0 }, failures: [] };
  }
  if (isPending)
    run.onNotice?.(
      `waiting for Slurm jobs ${slurm.jobIds.join(', ')}; their logs are in ${slurm.logs}, and they go on if you stop this`,
    );
  const status = isPending ? await waitForEnd(new StatusReader(job, kind), kind.unit, run) : undefined;
  const tally = await tallyRecords(job, kind, since, run);
  for (const { rank, cause, detail, log } of status?.failedTasks ?? []) {
    if (cause !== 'error' || tally.items.failed === 0)
      tally.failures.push({ source: `task ${rank}`, cause: `${detail}${log ? ` (see ${log})` : ''}` });
  }
  return { ok: tally.items.done === tally.items.total, slurm: { ...slurm, hasEnded: true }, ...tally };
}

export async function execute(
  job: Job,
  kind: JobKind,
  venue: Venue,
  waits: boolean,
  run: LocalRun<unknown, unknown>,
): Promise<Outcome> {
  if (venue.at !== 'share') saveLaunch(job.folder, venue, run.tuning);
  if (venue.at === 'slurm') return executeOnSlurm(job, kind, venue.resources, waits, run);
  const tally = await new LocalRunner(job, kind, run).use((runner) =>
    venue.at === 'share' ? runner.runShare(venue.index) : runner.runAll(),
  );
  return { ok: tally.items.done === tally.items.total, ...tally };
}
