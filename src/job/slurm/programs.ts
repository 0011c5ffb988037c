// How Slurm's programs are run: with which variables, on which cluster, and how often.
import { type ProgramResult, runProgram } from '../../io/process/child.js';
import { FaultError } from '../../io/faults.js';
import { TransientError, Retry } from '../../io/net/retry.js';

const TIMEOUT_SECONDS = 120;
const PASSING =
  /timed out|unable to contact slurm controller|zero bytes were|communication \w+ failure|connection (refused|reset)|standby mode|temporarily (unavailable|disabled)|try again|unexpected (missing socket|message)/i;
const NO_ACCOUNTING = /can't be reached now|problem talking to database/i;
/** What Slurm sets in a job. Apart from the bindings, SBATCH_* variables are the user's own. */
const OF_A_JOB =
  /^SLURM_(?!(CONF|CONF_SERVER|CLUSTERS)$)|^SRUN_|^SBATCH_(CPU|MEM)_BIND|^(CUDA|HIP|ROCR)_VISIBLE_DEVICES$|^GPU_DEVICE_ORDINAL$/;
/** A user's own defaults for these programs would hide or spare some of our jobs. */
const FILTERS = /^(SQUEUE|SCANCEL)_/;

function environmentWithout(names: RegExp): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !names.test(name)));
}

/** A job's variables would pass into one that it submits. On a login node they are the user's choice, and stay. */
export function submitEnvironment(): NodeJS.ProcessEnv {
  return process.env.SLURM_JOB_ID === undefined ? process.env : environmentWithout(OF_A_JOB);
}

/** The controller was busy or out of reach. It may have done what was asked all the same. */
export function isUnanswered({ failure, stderr }: ProgramResult): boolean {
  return failure !== undefined && (failure.signal === 'SIGKILL' || PASSING.test(stderr));
}

/** Stands for the cluster that this machine belongs to, whatever SLURM_CLUSTERS says. */
export const OWN_CLUSTER = Symbol('own cluster');

interface AskOptions {
  /** Default: where the user's own commands go. */
  cluster?: string | typeof OWN_CLUSTER;
  /** Ends the retries. Default: that of the current call. */
  signal?: AbortSignal;
}

async function askPatiently(program: string, args: readonly string[], options: AskOptions): Promise<ProgramResult> {
  const { cluster, signal } = options;
  const env = {
    ...environmentWithout(FILTERS),
    SLURM_TIME_FORMAT: '%s',
    ...(cluster && { SLURM_CLUSTERS: undefined }),
  };
  const words = typeof cluster === 'string' ? [`--clusters=${cluster}`, ...args] : args;
  const retry = new Retry('Slurm', 'machine', signal);
  for (;;) {
    const result = await runProgram(program, words, { env, timeoutSeconds: TIMEOUT_SECONDS });
    // A site without a database calls it "temporarily unavailable" too.
    if (!isUnanswered(result) || NO_ACCOUNTING.test(result.stderr)) return result;
    try {
      await retry.waitAfter(new TransientError(result.stderr || `${program} does not answer`, { isBrief: true }));
    } catch (error) {
      if (error instanceof FaultError) return result;
      throw error;
    }
  }
}

/** Runs a program that does no harm if it runs twice, and tries again while the controller does not answer. */
export async function ask(program: string, args: readonly string[], options: AskOptions = {}): Promise<ProgramResult> {
  const result = await askPatiently(program, args, options);
  if (!result.failure || typeof options.cluster !== 'string' || !NO_ACCOUNTING.test(result.stderr)) return result;
  // --clusters needs accounting, even to name our own. On any other cluster, the same job id is another job.
  const here: AskOptions = { ...options, cluster: OWN_CLUSTER };
  const { stdout } = await askPatiently('scontrol', ['show', 'config'], here);
  const isOwn = /^ClusterName\s*=\s*(\S+)/m.exec(stdout)?.[1].toLowerCase() === options.cluster.toLowerCase();
  return isOwn ? askPatiently(program, args, here) : result;
}
