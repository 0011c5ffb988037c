// Slurm's programs. Nothing here needs accounting (sacct).
import { groupBy } from '../../io/lists.js';
import { describeChildFailure } from '../../io/faults.js';
import { ask, OWN_CLUSTER } from './programs.js';

const IDS_PER_CALL = 5000;
const PAUSED = new Set(['SUSPENDED', 'STOPPED']);
const RUNNING = new Set([...PAUSED, 'RUNNING', 'CONFIGURING', 'COMPLETING', 'SIGNALING', 'STAGE_OUT', 'RESIZING']);
const ENDED = new Set([
  'COMPLETED',
  'FAILED',
  'CANCELLED',
  'TIMEOUT',
  'OUT_OF_MEMORY',
  'NODE_FAIL',
  'PREEMPTED',
  'BOOT_FAIL',
  'DEADLINE',
  'REVOKED',
]);

/** How often to ask the controller, which all users share. */
export const pollSeconds = (): number => Number(process.env.SHARDMILL_POLL_SECONDS) || 30;

export interface SlurmJob {
  id: string;
  /** Set if sbatch sent the job to another cluster. */
  cluster?: string;
}

/** One task of an array, or one plain job. */
export interface QueueRow {
  id: string;
  arrayId: string;
  index: number;
  state: string;
  activity: 'running' | 'queued' | 'ended';
  name: string;
  /** The batch script's path. */
  command: string;
  /** Milliseconds since 1970, by the controller's clock. NaN if it is not given. */
  submittedAt: number;
}

/** Whether a job is suspended or stopped: its processes are there, and may go on at any time. */
export const isPaused = ({ state }: QueueRow): boolean => PAUSED.has(state);

function readRow(line: string): QueueRow[] {
  const [, id, arrayId, index, state, name, command, time] =
    /^(\d+)\t(\d+)\t(\S+)\t(\w+)\t(.*?)\t([^\t]*)(?:\t(.*))?$/.exec(line) ?? [];
  if (!id) return [];
  const activity = RUNNING.has(state) ? 'running' : ENDED.has(state) ? 'ended' : 'queued';
  return [{ id, arrayId, index: Number(index), state, activity, name, command, submittedAt: 1000 * Number(time) }];
}

async function squeue(filters: readonly string[], cluster: string | undefined): Promise<QueueRow[] | undefined> {
  const args = ['-h', '-t', 'all', '-o', '%A\t%F\t%K\t%T\t%j\t%o\t%V', ...filters];
  const { failure, stdout, stderr } = await ask('squeue', args, { cluster });
  return failure && !stderr.includes('Invalid job id') ? undefined : stdout.split('\n').flatMap(readRow);
}

/** A user's jobs, with an array's waiting tasks folded into one row. Undefined if Slurm did not answer. */
export function queryUser(uid: number, cluster: string | undefined): Promise<QueueRow[] | undefined> {
  return squeue(['--all', `--user=${uid}`], cluster);
}

/** What Slurm still knows of these jobs. Undefined if it did not answer, which does not mean that they have ended. */
export async function queryQueue(jobs: readonly SlurmJob[]): Promise<QueueRow[] | undefined> {
  const rows: QueueRow[][] = [];
  for (const [cluster, own] of groupBy(jobs, (job) => job.cluster)) {
    const ids = [...new Set(own.map(({ id }) => id))];
    for (let at = 0; at < ids.length; at += IDS_PER_CALL) {
      const found = await squeue(['-r', '-j', ids.slice(at, at + IDS_PER_CALL).join()], cluster);
      if (!found) return undefined;
      rows.push(found);
    }
  }
  return rows.flat();
}

export async function scancel(jobs: readonly SlurmJob[]): Promise<void> {
  for (const [cluster, own] of groupBy(jobs, (job) => job.cluster)) {
    const { failure, stderr } = await ask('scancel', ['--quiet', ...own.map(({ id }) => id)], { cluster });
    if (failure) throw new Error(stderr || `scancel ${describeChildFailure(failure)}`);
  }
}

/** `id` must be `ARRAY_INDEX`: one task's own job id is the array's, and that would restart them all. */
export async function requeue(id: string): Promise<void> {
  // The call's own signal has fired by now, and would end the retries.
  const { signal } = new AbortController();
  const { failure, stderr } = await ask('scontrol', ['requeue', id], { cluster: OWN_CLUSTER, signal });
  // Slurm stops a requeued job at once, and may catch scontrol still running. It is pending if an earlier try worked.
  if (failure && failure.signal !== 'SIGTERM' && !stderr.includes('pending execution'))
    throw new Error(
      `the time limit is near, and the task cannot requeue itself: ${stderr || describeChildFailure(failure)}`,
    );
}
