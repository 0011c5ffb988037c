// Why a task ended, from its log or from Slurm's state.
import { fstatSync } from 'node:fs';
import { ifExists } from '../../io/errors.js';
import { readAt, withFile } from '../../io/fs/files.js';
import type { FailedTask, TaskCause } from './types.js';

export type TaskEnd = Pick<FailedTask, 'cause' | 'detail'>;

/** In order of precedence. The prefix of Slurm's lines varies, so none is matched. */
const IN_LOG: [RegExp, TaskCause][] = [
  [/oom[-_]kill|: Out Of Memory|Exceeded job memory limit|heap out of memory/, 'out of memory'],
  [/DUE TO TIME LIMIT/, 'time limit'],
  [/DUE TO PREEMPTION/, 'preempted'],
  [/DUE TO NODE FAILURE/, 'node failure'],
  // A requeued task that has left the queue was cancelled while it waited.
  [/\*\*\* .* CANCELLED AT /, 'cancelled'],
];

const IN_QUEUE: Record<string, TaskCause | undefined> = {
  OUT_OF_MEMORY: 'out of memory',
  TIMEOUT: 'time limit',
  DEADLINE: 'time limit',
  PREEMPTED: 'preempted',
  NODE_FAIL: 'node failure',
  BOOT_FAIL: 'node failure',
  CANCELLED: 'cancelled',
};

/** The last `bytes` of a log; undefined if there is none. */
export function readLogEnd(path: string, bytes = 256 << 10): string | undefined {
  return ifExists(() =>
    withFile(path, (fd) =>
      readAt(fd, Math.max(0, fstatSync(fd).size - bytes), Math.min(bytes, fstatSync(fd).size)).toString(),
    ),
  );
}

/** What Slurm did to the task, if anything. */
export function endedBySlurm(log: string, state?: string): TaskEnd | undefined {
  const cause = IN_LOG.find(([pattern]) => pattern.test(log))?.[1] ?? IN_QUEUE[state ?? ''];
  return cause && { cause, detail: cause };
}

export function lastMatch(log: string, pattern: RegExp): TaskEnd | undefined {
  const detail = [...log.matchAll(pattern)].at(-1)?.[1].trim();
  return detail ? { cause: 'error', detail } : undefined;
}

/** What is left of a cause without its numbers and paths. Causes that share it are alike. */
export const gistOf = (cause: string): string => cause.replace(/\S*\/\S+|\d+/g, '');

export const KILLED: TaskEnd = { cause: 'killed', detail: 'killed, with no last words in its log' };
