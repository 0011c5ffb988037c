// Slurm's programs. Nothing here needs accounting (sacct).
import { runProgram } from '../../io/child.js';
import { RefusedError } from '../../io/errors.js';
import { describeChildFailure } from '../../io/faults.js';

const DEFAULT_MAX_ARRAY_SIZE = 1001;
const IDS_PER_CALL = 5000;
const TIMEOUT_SECONDS = 120;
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
}

/** Its processes are there, and may go on at any time. */
export const isPaused = ({ state }: QueueRow): boolean => PAUSED.has(state);

/** A job's variables would pass into one that it submits. On a login node they are the user's choice, and stay. */
function submitEnvironment(): NodeJS.ProcessEnv {
  const isInJob = process.env.SLURM_JOB_ID !== undefined;
  const isKept = (name: string): boolean =>
    !isInJob || name === 'SLURM_CONF' || !/^(SLURM|SBATCH|SRUN)_|^CUDA_VISIBLE_DEVICES$/.test(name);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => isKept(name)));
}

/** A user's own defaults for these programs would hide or spare some of our jobs. */
function ask(program: string, args: readonly string[], cluster?: string): ReturnType<typeof runProgram> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(SQUEUE|SCANCEL)_/.test(name)));
  return runProgram(program, [...(cluster ? [`--clusters=${cluster}`] : []), ...args], {
    env,
    timeoutSeconds: TIMEOUT_SECONDS,
  });
}

/** The limit is on an array's highest index, which is one less. */
export async function maxArraySize(): Promise<number> {
  const { stdout } = await ask('scontrol', ['show', 'config']);
  return Number(/^MaxArraySize\s*=\s*(\d+)/m.exec(stdout)?.[1]) || DEFAULT_MAX_ARRAY_SIZE;
}

export async function sbatch(options: readonly string[], script: string): Promise<SlurmJob> {
  const { failure, stdout, stderr } = await runProgram('sbatch', ['--parsable', ...options, script], {
    env: submitEnvironment(),
  });
  const [, id, cluster] = [...stdout.matchAll(/^(\d+)(?:;(\S+))?\s*$/gm)].at(-1) ?? [];
  if (failure || !id)
    throw new RefusedError(stderr || `sbatch ${failure ? describeChildFailure(failure) : `gave no job id: ${stdout}`}`);
  return { id, cluster };
}

function readRow(line: string): QueueRow[] {
  const [, id, arrayId, index, state, name, command] = /^(\d+)\t(\d+)\t(\S+)\t(\w+)\t(.*?)\t(.*)$/.exec(line) ?? [];
  if (!id) return [];
  return [
    {
      id,
      arrayId,
      index: Number(index),
      state,
      activity: RUNNING.has(state) ? 'running' : ENDED.has(state) ? 'ended' : 'queued',
      name,
      command,
    },
  ];
}

/** What Slurm still knows of these jobs. Undefined if it did not answer, which does not mean that they have ended. */
export async function queryQueue(jobs: readonly SlurmJob[]): Promise<QueueRow[] | undefined> {
  const rows: QueueRow[][] = [];
  for (const cluster of new Set(jobs.map((job) => job.cluster))) {
    const ids = [...new Set(jobs.filter((job) => job.cluster === cluster).map(({ id }) => id))];
    for (let at = 0; at < ids.length; at += IDS_PER_CALL) {
      const list = ids.slice(at, at + IDS_PER_CALL).join();
      const { failure, stdout, stderr } = await ask(
        'squeue',
        ['-h', '-r', '-t', 'all', '-o', '%A\t%F\t%K\t%T\t%j\t%o', '-j', list],
        cluster,
      );
      if (failure && !stderr.includes('Invalid job id')) return undefined;
      rows.push(stdout.split('\n').flatMap(readRow));
    }
  }
  return rows.flat();
}

export async function scancel(jobs: readonly SlurmJob[]): Promise<void> {
  for (const cluster of new Set(jobs.map((job) => job.cluster))) {
    const { failure, stderr } = await ask(
      'scancel',
      ['--quiet', ...jobs.filter((job) => job.cluster === cluster).map(({ id }) => id)],
      cluster,
    );
    if (failure) throw new Error(stderr || `scancel ${describeChildFailure(failure)}`);
  }
}

/** `id` must be `ARRAY_INDEX`: one task's own job id is the array's, and that would restart them all. */
export async function requeue(id: string): Promise<void> {
  const { failure, stderr } = await ask('scontrol', ['requeue', id]);
  // Slurm stops a requeued job at once, and may catch scontrol still running.
  if (failure && failure.signal !== 'SIGTERM')
    throw new Error(
      `the time limit is near, and the task cannot requeue itself: ${stderr || describeChildFailure(failure)}`,
    );
}
