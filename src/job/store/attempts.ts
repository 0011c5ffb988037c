// The last start of each task, and how it ended. The task's log says the same for people.
import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { writeDurably } from '../../io/fs/files.js';
import type { TaskEnd } from '../status/causes.js';

export interface TaskAttempt {
  /** Milliseconds since 1970. */
  startedAt: number;
  /** The id of the Slurm job or array task that ran it. */
  slurmId?: string;
  /** Absent while it runs, and if it was killed. */
  end?: TaskEnd;
}

/** The ending of a task whose items were all done when it ended, and are not now. */
export const UNDONE: TaskEnd = {
  cause: 'error',
  detail: 'some of its results are gone, or their inputs have changed',
};

export function writeAttempt(path: string, attempt: TaskAttempt): void {
  mkdirSync(dirname(path), { recursive: true });
  writeDurably(path, JSON.stringify(attempt), { flush: false });
}
