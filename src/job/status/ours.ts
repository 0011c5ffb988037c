// The status of one of our jobs.
import { join } from 'node:path';
import { forgetListings } from '../../io/locations/store.js';
import { groupBy } from '../../io/lists.js';
import { readJson } from '../../io/fs/files.js';
import type { TaskAttempt } from '../store/attempts.js';
import { liveClaims } from '../store/claim.js';
import { isOutdated, OUTDATED_CAUSE } from '../revisions.js';
import { commandName } from '../command-name.js';
import { paths } from '../store/folder.js';
import { allRanks, readItems } from '../store/plan.js';
import { type Attempt, isActive, taskId, viewQueue } from '../slurm/submissions.js';
import { readMarkers, surveyTask } from '../run/survey.js';
import type { Failure, Job, JobKind, Run } from '../types.js';
import { endedBySlurm, gistOf, KILLED, lastMatch, readLogEnd } from './causes.js';
import { countTasks, type FailedTask, type JobStatus, type TaskState } from './types.js';

/** The first line that each start of a task adds to its Slurm log. */
export const START_LINE = 'shardmill task starts';
const RATE_WINDOW_MS = 600_000;

/** What a task's records come to. */
interface TaskCounts {
  total: number;
  done: number;
  failed: number;
  failures: Failure[];
  isDone: boolean;
  /** Set by kinds that count within their items. */
  perSecond?: number;
  /** When the items of its last minutes ended, and when the first of those began. */
  endTimes: number[];
  firstStart: number;
  isChecked: boolean;
}

/** Undefined if the task never started. */
function explain(job: Job, rank: number, attempt: Attempt | undefined): FailedTask | undefined {
  if (isOutdated(job)) return { rank, cause: 'error', detail: OUTDATED_CAUSE, log: paths.log(job.folder, rank) };
  const own = readJson<TaskAttempt>(paths.attempt(paths.generation(job), rank));
  if (own && (!attempt || (own.startedAt > attempt.array.at && own.slurmId !== taskId(attempt))))
    return { rank, ...(own.end ?? KILLED), log: paths.log(job.folder, rank) };
  if (!attempt) return undefined;
  const log = join(paths.slurmLogs(job.folder), `${taskId(attempt)}.out`);
  const text = readLogEnd(log);
  if (text === undefined) {
    const failed = attempt.row?.state === 'FAILED';
    const detail = failed
      ? 'it left no log; can its node write to the job folder?'
      : 'cancelled before it started, by hand or because an earlier phase failed';
    return { rank, cause: failed ? 'error' : 'cancelled', detail, log: null };
  }
  const last = text.slice(Math.max(0, text.lastIndexOf(START_LINE)));
  const anyLine = last.includes(START_LINE) ? undefined : lastMatch(last, /(.+)/g);
  const end = endedBySlurm(last, attempt.row?.state) ?? lastMatch(last, /^shardmill: (.*)/gm) ?? anyLine ?? KILLED;
  return { rank, ...end, log };
}

/** Causes that differ only in their numbers and paths are one. */
function groupByCause(failures: readonly Failure[]): JobStatus['failedItems'] {
  const groups = groupBy(failures, ({ source, cause }) => gistOf(cause.replaceAll(source, '')));
  return [...groups.values()]
    .map((group) => ({ cause: group[0].cause, sources: group.map(({ source }) => source) }))
    .sort((a, b) => b.sources.length - a.sources.length);
}

function rateOf(counts: readonly TaskCounts[]): number | null {
  const newest = counts.reduce((latest, { endTimes }) => Math.max(latest, endTimes.at(-1) ?? 0), 0);
  const recent = counts.filter(({ endTimes }) => endTimes.at(-1)! > newest - RATE_WINDOW_MS);
  const from = recent.reduce((first, { firstStart }) => Math.min(first, firstStart), newest);
  const since = Math.max(from, newest - RATE_WINDOW_MS);
  const ended = recent.reduce((sum, { endTimes }) => sum + endTimes.filter((at) => at >= since).length, 0);
  return newest > since ? (1000 * ended) / (newest - since) : null;
}

/** Reads a status again and again, and remembers the tasks that are complete. */
export class StatusReader {
  private readonly complete = new Map<number, TaskCounts>();
  private readonly run: Run;

  constructor(
    private readonly job: Job,
    private readonly kind: JobKind,
  ) {
    this.run = { job, tuning: {}, cache: {} };
  }

  async read(): Promise<JobStatus> {
    const { job, kind } = this;
    const { folder, plan } = job;
    // The queue and the claims are read first: a task that has left them by then has written its marker.
    const early = readMarkers(folder, plan.worldSize);
    const queue = early.size < plan.worldSize ? await viewQueue(folder, plan.generation) : undefined;
    const claimed = new Set((await liveClaims(folder, { trustsHeartbeat: true })).map(({ name }) => Number(name)));
    const markers = readMarkers(folder, plan.worldSize);
    forgetListings();
    const items = { unit: kind.unit, total: 0, done: 0, running: 0, queued: 0, failed: 0 };
    const counts: TaskCounts[] = [];
    const states: TaskState[] = [];
    const failedTasks: FailedTask[] = [];
    for (const rank of allRanks(plan)) {
      // Results are looked at, which is slow, only before the job is called complete.
      const task = await this.count(rank, markers.has(rank), markers.size === plan.worldSize);
      const attempt = queue?.attempts.get(rank);
      let state: TaskState;
      if (markers.has(rank) && task.isDone) state = 'done';
      else if (isActive(attempt)) state = attempt!.row!.activity === 'running' ? 'running' : 'queued';
      else if (claimed.has(rank) && !attempt?.row) state = 'running';
      else {
        const failure = explain(job, rank, attempt);
        // A log that just stops is that of a task that was killed, or of one that still runs.
        const hasNoEnd = failure?.cause === 'killed' || failure?.log === null;
        if (!failure) state = 'notStarted';
        else if (hasNoEnd && claimed.has(rank) && failure.log === paths.log(folder, rank)) state = 'running';
        else state = hasNoEnd && attempt && !queue!.isKnown ? 'unknown' : 'failed';
        if (state === 'failed') failedTasks.push(failure!);
      }
      if (state !== 'done' && state !== 'running' && kind.recount)
        // The stored counts stand if the inputs cannot be read any more.
        Object.assign(task, await kind.recount(readItems(job, rank)[0], this.run).catch(() => ({})));
      if (state === 'queued') Object.assign(task, { failed: 0, failures: [] });
      if (state === 'running' || state === 'queued') items[state] += task.total - task.done - task.failed;
      for (const name of ['total', 'done', 'failed'] as const) items[name] += task[name];
      counts.push(task);
      states.push(state);
    }
    const inner = counts.filter(({ perSecond }, rank) => perSecond !== undefined && states[rank] === 'running');
    const itemsPerSecond = kind.progressOf
      ? inner.reduce((sum, task) => sum + task.perSecond!, 0) || null
      : rateOf(counts);
    const left = items.running + items.queued;
    const tasks = countTasks(states);
    const flaw = tasks.ok ? await kind.findFlaw?.(this.run) : undefined;
    return {
      ...tasks,
      ok: tasks.ok && !flaw,
      jobDir: folder,
      kind: plan.command,
      command: commandName(plan),
      output: plan.output,
      items,
      itemsPerSecond,
      secondsLeft: itemsPerSecond && left > 0 ? left / itemsPerSecond : null,
      failedTasks,
      failedItems: groupByCause(
        flaw ? [{ source: plan.output, cause: flaw }] : counts.flatMap(({ failures }) => failures),
      ),
    };
  }

  private async count(rank: number, hasMarker: boolean, checksResults: boolean): Promise<TaskCounts> {
    const known = this.complete.get(rank);
    if (hasMarker && known && (known.isChecked || !checksResults)) return known;
    const { items, done, failures } = await surveyTask(checksResults ? this.kind : undefined, this.run, rank);
    const records = [...done.values()].sort((a, b) => a.at - b.at);
    const recent = records.filter(({ at }) => at > records.at(-1)!.at - RATE_WINDOW_MS);
    const firstStart = recent.reduce((first, { at, seconds }) => Math.min(first, at - 1000 * seconds), Infinity);
    const counts: TaskCounts = {
      total: items.length,
      done: done.size,
      failed: failures.length,
      isDone: done.size === items.length,
      failures,
      endTimes: recent.map(({ at }) => at),
      firstStart,
      isChecked: checksResults,
    };
    const inner = this.kind.progressOf?.(items[0], this.job);
    if (inner) Object.assign(counts, inner, counts.isDone && { done: inner.total, failed: 0, failures: [] });
    if (hasMarker && counts.isDone) this.complete.set(rank, counts);
    return counts;
  }
}
