// The one set of cluster flags.
import { refuseValue } from '../options/checks.js';
import { numberFlag, repeatedFlag, switchFlag, textFlag } from './flags.js';

const SWITCH_WORDS: Record<string, boolean | undefined> = { '': true, 1: true, true: true, 0: false, false: false };

/** `--slurm` alone must not take the input after it for its value, and `--sbatch-arg` must take the option after it. */
export function spellOutClusterFlags(args: readonly string[]): string[] {
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  const ours = args.slice(0, end);
  const spelled = ours.flatMap((arg, i) => {
    if (ours[i - 1] === '--sbatch-arg') return [];
    if (arg === '--sbatch-arg') return [`${arg}=${ours[i + 1] ?? ''}`];
    return [arg === '--slurm' && !/^(\d+|true|false)$/.test(ours[i + 1] ?? '') ? '--slurm=1' : arg];
  });
  return [...spelled, ...args.slice(end)];
}

export const resourceFlags = {
  slurm: {
    type: 'string',
    describe: 'Run on Slurm: 1 or 0 [1 if there is a --partition]',
    coerce: (value: string | boolean | string[]): boolean =>
      SWITCH_WORDS[String([value].flat().at(-1))] ?? refuseValue('--slurm', '1 or 0', value),
  },
  wait: switchFlag('Follow the Slurm jobs, and exit with their outcome'),
  'max-parallel': numberFlag('max-parallel', 'The most tasks that run at once'),
  partition: textFlag("Slurm's partition"),
  account: textFlag("Slurm's account"),
  qos: textFlag("Slurm's quality of service"),
  'time-limit': textFlag('For each task, such as 08:00:00; near it a task requeues itself'),
  timeout: numberFlag('timeout', 'The time limit, in minutes'),
  'cpus-per-task': numberFlag('cpus-per-task', 'Cores for each task'),
  'mem-per-cpu': textFlag('Memory for each core, such as 2G'),
  mem: textFlag('Memory for each task'),
  gpus: textFlag('GPUs for each task: N or TYPE:N'),
  'sbatch-arg': repeatedFlag('One more option for sbatch; may be repeated'),
} as const;

export const clusterFlags = {
  ...resourceFlags,
  tasks: numberFlag('tasks', 'Split the work into this many tasks [32 on Slurm]', 'n-jobs'),
  task: textFlag('In your own batch script, do part I of N: I/N from 0, or auto'),
} as const;
