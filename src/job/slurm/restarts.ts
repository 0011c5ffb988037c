// Limits the restarts of a task that gets nowhere. Slurm's own count is no guide, since preemption raises it too.
import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { readJson, writeDurably } from '../../io/fs/files.js';
import { paths } from '../store/folder.js';
import { readRecords } from '../store/journal.js';
import { readItems } from '../store/plan.js';
import { ResultRecords } from '../store/result-records.js';
import type { Job, JobKind } from '../types.js';

const MAX_IDLE_RESTARTS = 3;

interface Starts {
  task: string;
  progress: number;
  idleRestarts: number;
}

/** Notes that Slurm has started `task` for this rank, and throws if it has done so too often in vain. */
export function noteStart(job: Job, kind: JobKind, rank: number, task: string): void {
  const done = readRecords(paths.journal(paths.generation(job), rank)).filter(({ state }) => state === 'done').length;
  const inner = readItems(job, rank).reduce((sum, item) => sum + (kind.progressOf?.(item, job).done ?? 0), 0);
  const now = done + inner + new ResultRecords(job.folder).count;
  const path = paths.starts(job.folder, rank);
  const before = readJson<Starts>(path);
  // The count can fall, as when fanout sets files aside, so only a new best is progress.
  const isIdle = before?.task === task && now <= before.progress;
  const [progress, idleRestarts] = isIdle ? [before.progress, before.idleRestarts + 1] : [now, 0];
  mkdirSync(dirname(path), { recursive: true });
  writeDurably(path, JSON.stringify({ task, progress, idleRestarts } satisfies Starts));
  if (idleRestarts >= MAX_IDLE_RESTARTS) {
    throw new Error(
      `it was stopped ${idleRestarts} times in a row without finishing anything; retry with a longer --time-limit`,
    );
  }
}
