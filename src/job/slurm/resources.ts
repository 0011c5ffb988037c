// What a task asks of Slurm, checked, and spelled as sbatch wants it.
import type { Control } from '../../io/control.js';
import { RefusedError } from '../../io/errors.js';
import { atMostOne, refuseValue } from '../../options/checks.js';
import type { RESOURCES, SLURM } from '../../options/groups.js';
import type { Checked } from '../../options/table.js';

export type Resources = Checked<typeof RESOURCES>;

/**
 * The options of --sbatch-arg as sbatch reads them, which takes `-t5`, `-Ht5` and any unambiguous start of a long name.
 * The group is the option's value. `HOQsvW` are the short options that take none.
 */
const SPELLINGS = {
  array: /^(?:--ar(?:r|ra|ray)?(?:[=\s]|$)|-[HOQsvW]*a)\s*(.*)/,
  clusters: /^(?:--clusters?[=\s]|-[HOQsvW]*M)\s*(.*)/,
  export: /^--export[=\s]\s*(.*)/,
  partition: /^(?:--part(?:i|it|iti|itio|ition)?[=\s]|-[HOQsvW]*p)\s*(.*)/,
  time: /^(?:--time[=\s]|-[HOQsvW]*t)\s*(.*)/,
  timeMin: /^--time-(?:m|mi|min)?[=\s]\s*(.*)/,
};

/** The value of an option among the arguments. As in sbatch, the last counts. */
export function passedValue(args: readonly string[] | undefined, name: keyof typeof SPELLINGS): string | undefined {
  return args?.flatMap((arg) => SPELLINGS[name].exec(arg)?.[1] ?? []).at(-1);
}

export function refuseOwnArray(args: readonly string[] | undefined): void {
  const arg = args?.find((one) => SPELLINGS.array.test(one));
  if (arg !== undefined)
    throw new RefusedError(
      `--sbatch-arg cannot set the array (${arg}), since each index stands for a task; use --tasks and --max-parallel`,
    );
}

/** In seconds. Undefined if it is in none of Slurm's numeric forms. */
export function parseSlurmTime(text: string): number | undefined {
  const [, days, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (clock === undefined) return undefined;
  const parts = clock.split(':').map(Number);
  const units = days !== undefined || parts.length === 3 ? [3600, 60, 1] : [60, 1];
  return parts.reduce((sum, part, i) => sum + part * units[i], Number(days ?? 0) * 86_400);
}

function readTimeLimit(text: string): number {
  const seconds = parseSlurmTime(text) ?? refuseValue('--time-limit', 'minutes, HH:MM:SS or D-HH:MM:SS', text);
  return seconds > 0 ? seconds : refuseValue('--time-limit', 'more than 0', text);
}

function formatTimeLimit(seconds: number): string {
  const clock = [(seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map((part) =>
    String(Math.floor(part)).padStart(2, '0'),
  );
  return `${Math.floor(seconds / 86_400)}-${clock.join(':')}`;
}

function inMegabytes(flag: string, text: string | undefined): string | undefined {
  if (text === undefined) return undefined;
  const [, number, unit] =
    /^(\d+\.?\d*) ?([KMGT]?)I?B?$/.exec(text.toUpperCase()) ?? refuseValue(flag, 'a size, such as 8G or 1500M', text);
  return `${Math.ceil(Number(number) * 1024 ** ('KMGT'.indexOf(unit || 'M') - 1))}M`;
}

/** `options` over `earlier`. A new memory flag replaces both of the earlier ones, since sbatch takes only one. */
export function checkResources(options: Checked<typeof SLURM> & Control, earlier: Resources = {}): Resources {
  const { maxParallel, partition, account, qos, timeLimit, timeout, cpusPerTask, mem, memPerCpu, gpus } = options;
  atMostOne({ '--time-limit': timeLimit, '--timeout': timeout });
  atMostOne({ '--mem': mem, '--mem-per-cpu': memPerCpu });
  const seconds = timeLimit === undefined ? timeout && Math.ceil(60 * timeout) : readTimeLimit(timeLimit);
  const given: Resources = {
    maxParallel,
    partition,
    account,
    qos,
    timeLimit: seconds === undefined ? undefined : formatTimeLimit(seconds),
    cpusPerTask: cpusPerTask ?? options.cores,
    memPerCpu: inMegabytes('--mem-per-cpu', memPerCpu),
    mem: inMegabytes('--mem', mem),
    gpus,
    sbatchArg: options.sbatchArg,
  };
  refuseOwnArray(given.sbatchArg);
  const setsMemory =
    (mem ?? memPerCpu) !== undefined || given.sbatchArg?.some((arg) => /^--mem(-per-\w+)?[= ]/.test(arg));
  const kept = setsMemory ? { ...earlier, mem: undefined, memPerCpu: undefined } : earlier;
  return { ...kept, ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)) };
}

export function gpuCount({ gpus }: Resources): number {
  return Number(/\d+$/.exec(String(gpus ?? 0))![0]);
}

/** How long before the time limit a task is warned. Slurm may warn a minute early, so it is a small part of the limit. */
function warningSeconds(limitSeconds: number): number {
  return Math.min(120, Math.max(10, Math.floor(limitSeconds / 10)));
}

/** sbatch's options for these resources, each one word. `limitSeconds` is the time limit, wherever it comes from. */
export function resourceOptions(resources: Resources, limitSeconds: number): string[] {
  const values = {
    partition: resources.partition,
    account: resources.account,
    qos: resources.qos,
    time: resources.timeLimit,
    'cpus-per-task': resources.cpusPerTask,
    'mem-per-cpu': resources.memPerCpu,
    mem: resources.mem,
    gres: gpuCount(resources) > 0 ? `gpu:${resources.gpus}` : undefined,
    // USR1 would open Node's debugger. `B:` sends the signal to the batch script, which is our process.
    signal: `B:USR2@${warningSeconds(limitSeconds)}`,
  };
  const own = Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}=${value}`]));
  const passed = (resources.sbatchArg ?? []).map((arg) =>
    arg.replace(/^(--[\w-]+) +/, '$1=').replace(/^(-\w) +/, '$1'),
  );
  return [...own, ...passed];
}
