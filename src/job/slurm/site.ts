// The limits that a site sets on a submission.
import { ask } from './programs.js';
import { parseSlurmTime, passedValue, type Resources } from './resources.js';

const DEFAULT_MAX_ARRAY_SIZE = 1001;

interface SiteLimits {
  /** The most tasks in one array. */
  arraySize: number;
  /** The shortest time limit that a task may get. Infinity if none is known. */
  limitSeconds: number;
}

/** The clusters that sbatch is told to choose from. Undefined stands for the default one. */
export function targetClusters({ sbatchArg }: Resources): string[] | undefined {
  const { SBATCH_CLUSTERS, SLURM_CLUSTERS } = process.env;
  const names = passedValue(sbatchArg, 'clusters') ?? (SLURM_CLUSTERS || SBATCH_CLUSTERS);
  return names && names !== 'all' ? names.split(',') : undefined;
}

/** Slurm has several words for no limit, and 0 is one. */
const secondsOf = (text: string | undefined): number => parseSlurmTime(text ?? '') || Infinity;

async function readLimitSeconds(resources: Resources, cluster: string | undefined): Promise<number> {
  const { SBATCH_TIMELIMIT, SBATCH_PARTITION } = process.env;
  const asked = passedValue(resources.sbatchArg, 'time') ?? resources.timeLimit ?? SBATCH_TIMELIMIT;
  if (asked) return secondsOf(asked);
  const names = passedValue(resources.sbatchArg, 'partition') ?? resources.partition ?? SBATCH_PARTITION;
  const { stdout } = await ask('scontrol', ['--all', '--oneliner', 'show', 'partition'], { cluster });
  const limits = stdout.split(/(?=^PartitionName=)/m).flatMap((partition) => {
    const field = (name: string): string => new RegExp(`(?:^|\\s)${name}=(\\S+)`).exec(partition)?.[1] ?? '';
    const isUsed = names ? names.split(',').includes(field('PartitionName')) : field('Default') === 'YES';
    return isUsed ? [secondsOf(field('DefaultTime')), secondsOf(field('MaxTime'))] : [];
  });
  return Math.min(...limits);
}

/** Where there is a choice of clusters or partitions, the strictest counts. */
export async function readSiteLimits(resources: Resources): Promise<SiteLimits> {
  const limits = { arraySize: Infinity, limitSeconds: secondsOf(passedValue(resources.sbatchArg, 'timeMin')) };
  for (const cluster of targetClusters(resources) ?? [undefined]) {
    const { stdout } = await ask('scontrol', ['show', 'config'], { cluster });
    // MaxArraySize is one more than the highest index, and our indexes start at 0.
    const maxSize = Number(/^MaxArraySize\s*=\s*(\d+)/m.exec(stdout)?.[1]) || DEFAULT_MAX_ARRAY_SIZE;
    const maxTasks = Number(/^SchedulerParameters\s*=.*\bmax_array_tasks=(\d+)/im.exec(stdout)?.[1]) || Infinity;
    limits.arraySize = Math.min(limits.arraySize, maxSize, maxTasks);
    limits.limitSeconds = Math.min(limits.limitSeconds, await readLimitSeconds(resources, cluster));
  }
  return limits;
}
