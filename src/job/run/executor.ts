// Where a job runs: here, on Slurm, or as one share in a user's own batch script.
import { locateProgram } from '../../io/process/child.js';
import { atMostOne, refuseValue } from '../../options/checks.js';
import { type CLUSTER, MAX_TASKS } from '../../options/groups.js';
import type { Checked } from '../../options/table.js';
import type { Control } from '../../io/control.js';
import { countOf } from '../../io/counts.js';
import { RefusedError } from '../../io/errors.js';
import { checkResources, type Resources } from '../slurm/resources.js';

export type ClusterOptions = Checked<typeof CLUSTER>;

export type Executor = { tasks?: number; resources: Resources } & (
  { at: 'here' | 'slurm' } | { at: 'share'; index: number; tasks: number }
);

function shareFromSlurm(tasks: number | undefined, env: NodeJS.ProcessEnv): [index: number, count: number] {
  if (env.SLURM_JOB_ID === undefined)
    throw new RefusedError('--task auto needs a Slurm job; elsewhere give --task I/N');
  // The batch script itself has SLURM_NTASKS too, but is one process. Only a step has this count.
  const [process, processes] = env.SLURM_STEP_NUM_TASKS
    ? [Number(env.SLURM_PROCID), Number(env.SLURM_STEP_NUM_TASKS)]
    : [0, 1];
  if (env.SLURM_ARRAY_TASK_ID === undefined) return [process, processes];
  const [id, min, max, step, count] = ['ID', 'MIN', 'MAX', 'STEP', 'COUNT'].map((name) =>
    Number(env[`SLURM_ARRAY_TASK_${name}`] ?? 1),
  );
  if (tasks !== undefined && tasks !== count * processes) return [id * processes + process, tasks];
  if ((max - min) / step + 1 !== count)
    throw new RefusedError('this array has gaps; add --tasks N, and each index I then does task I of N');
  return [((id - min) / step) * processes + process, count * processes];
}

export function readShareFlag(
  task: string,
  tasks: number | undefined,
  env = process.env,
): [index: number, count: number] {
  const named = /^(\d+)\/(\d+)$/.exec(task)?.slice(1).map(Number);
  const [index, count] = task === 'auto' ? shareFromSlurm(tasks, env) : (named ?? [NaN, NaN]);
  if (!(index < count && count <= MAX_TASKS))
    refuseValue('--task', 'auto, or I/N with I from 0 to N-1', task === 'auto' ? `${index}/${count}` : task);
  if (tasks !== undefined && tasks !== count)
    throw new RefusedError(`--task counts ${countOf(count, 'tasks')} in all, and --tasks is ${tasks}`);
  return [index, count];
}

/** `defaults` are the command's own resources, or those of the run before. */
export function chooseExecutor(
  options: ClusterOptions & Control & { dryRun?: boolean },
  defaults?: Resources,
): Executor {
  const resources = checkResources(options, defaults);
  const { tasks } = options;
  atMostOne({ '--task': options.task, '--slurm': options.slurm });
  if (options.task !== undefined) {
    const [index, count] = readShareFlag(options.task, tasks);
    return { at: 'share', index, tasks: count, resources };
  }
  if (!(options.slurm ?? options.partition !== undefined)) {
    const { account, qos, timeLimit, timeout, gpus, sbatchArg, wait } = options;
    if (options.slurm === undefined && (account ?? qos ?? timeLimit ?? timeout ?? gpus ?? sbatchArg ?? wait))
      options.onNotice?.('this runs here; add --partition or --slurm to submit it');
    return { at: 'here', tasks, resources };
  }
  if (locateProgram('sbatch') || (options.dryRun && options.slurm)) return { at: 'slurm', tasks, resources };
  if (options.slurm) throw new RefusedError('--slurm needs sbatch, which is not on the PATH; --slurm 0 runs here');
  options.onNotice?.('there is no sbatch on the PATH, so this runs here and not on Slurm');
  return { at: 'here', tasks, resources };
}

/** Whether the user asked for the work to be split into tasks. */
export const isSplit = (executor: Executor): boolean => executor.at !== 'here' || executor.tasks !== undefined;

export function refuseCluster(executor: Executor): void {
  if (executor.at !== 'here')
    throw new RefusedError("tasks cannot share one archive; give the output a number, such as -o 'train-%06d.tar'");
}
