// When each task ran, from the times in its log. Our logs and datatrove's both start each line with one.
import { paths } from '../store/folder.js';
import { readRecords } from '../store/journal.js';
import type { Job } from '../types.js';
import { readLogEnd } from './causes.js';
import type { JobStatus, TaskRuns } from './types.js';

const LINE = /^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?) (.*)/gm;
/** In the node's local time. */
const SLURM_TIME = /(?<=CANCELLED AT |^\[)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/gm;
const START = /^task \d+ starts on |Launching pipeline for rank=/;

/** `job` is absent for datatrove's folders. */
export function readTimeline(status: JobStatus, job: Job | undefined): TaskRuns[] {
  const missing = new Set(status.missing);
  const failed = new Map(status.failedTasks.map(({ rank, log }) => [rank, log]));
  return Array.from({ length: status.tasks.total }, (_, rank) => {
    const runs: TaskRuns['runs'] = [];
    let isOpen = false;
    for (const [, time, words] of (readLogEnd(paths.log(status.jobDir, rank)) ?? '').matchAll(LINE)) {
      const at = Date.parse(time.replace(' ', 'T'));
      if (START.test(words) || runs.length === 0) runs.push({ startedAt: at, endedAt: at, outcome: 'stopped' });
      runs.at(-1)!.endedAt = at;
      isOpen = !/^task \d+ (stopped|ends)/.test(words);
    }
    // A run that was killed has no last line, and lasted at least until its last item.
    for (const { at } of job ? readRecords(paths.journal(paths.generation(job), rank)) : []) {
      const run = runs.findLast(({ startedAt }) => startedAt <= at);
      if (run && at > run.endedAt) run.endedAt = at;
    }
    const last = runs.at(-1);
    const log = failed.get(rank);
    const killedAt = log && [...(readLogEnd(log) ?? '').matchAll(SLURM_TIME)].at(-1)?.[0];
    if (last && killedAt) last.endedAt = Math.max(last.endedAt, Date.parse(killedAt));
    if (last && (!missing.has(rank) || failed.has(rank))) last.outcome = failed.has(rank) ? 'failed' : 'done';
    else if (last && isOpen && status.tasks.running > 0)
      Object.assign(last, { outcome: 'running', endedAt: Date.now() });
    return { rank, runs };
  });
}
