export type TaskCause =
  'out of memory' | 'time limit' | 'preempted' | 'cancelled' | 'node failure' | 'killed' | 'error';

export interface FailedTask {
  rank: number;
  cause: TaskCause;
  /** The cause in words: for `error`, the last error. */
  detail: string;
  /** Its latest log, if it has one. */
  log: string | null;
}

export interface TaskRuns {
  rank: number;
  /** In milliseconds since 1970. A `stopped` run ended early, and was followed by another or is waiting for one. */
  runs: { startedAt: number; endedAt: number; outcome: 'done' | 'running' | 'stopped' | 'failed' }[];
}

export interface JobStatus {
  /** Whether the job is complete. */
  ok: boolean;
  jobDir: string;
  /** `datatrove`, or the kind of our job. */
  kind: string;
  /** `datatrove`, or the command that made our job, such as `lerobot select`. */
  command: string;
  output: string | null;
  /** `unknown` tasks may be running: Slurm did not answer, and their logs show no end. */
  tasks: Record<'total' | TaskState, number>;
  /** Null for datatrove, which does not count them. `running` and `queued` are what is left in such tasks. */
  items: { unit: string; total: number; done: number; running: number; queued: number; failed: number } | null;
  itemsPerSecond: number | null;
  secondsLeft: number | null;
  /** The unfinished ranks, highest first. */
  missing: number[];
  failedTasks: FailedTask[];
  failedItems: { cause: string; sources: string[] }[];
  /** Only if it was asked for. */
  timeline?: TaskRuns[];
}

export type TaskState = 'done' | 'running' | 'queued' | 'failed' | 'notStarted' | 'unknown';

/** The part of a status that follows from each rank's state. */
export function countTasks(states: readonly TaskState[]): Pick<JobStatus, 'ok' | 'tasks' | 'missing'> {
  const tasks = { total: states.length, done: 0, running: 0, queued: 0, failed: 0, notStarted: 0, unknown: 0 };
  for (const state of states) tasks[state]++;
  return {
    ok: tasks.done === tasks.total,
    tasks,
    missing: [...states.keys()].filter((rank) => states[rank] !== 'done').reverse(),
  };
}
