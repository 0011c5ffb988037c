// What a task asks of Slurm, checked, and spelled as sbatch wants it.
import { atMostOne, positiveNumber, refuseValue, wholeNumber } from '../../options/checks.js';
import { refuseOwnArray } from './passed-options.js';

/** None has a default unless a command gives it one: the site's own apply. */
export interface Resources {
  /** The most tasks that run at once. */
  maxParallel?: number;
  partition?: string;
  account?: string;
  qos?: string;
  /** In any of Slurm's forms, such as `90`, `08:00:00` or `1-12`. */
  timeLimit?: string;
  cpusPerTask?: number;
  /** Such as `1.5G`. A bare number is megabytes. Give one of the two. */
  memPerCpu?: string;
  mem?: string;
  /** For each task: `2`, or with a type `a100:2`. */
  gpus?: string | number;
  /** Passed to sbatch as they are. */
  sbatchArg?: readonly string[];
}

export interface ResourceOptions extends Resources {
  /** The time limit, in minutes. */
  timeout?: number;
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

function oneLine<T extends string | undefined>(flag: string, text: T): T {
  return text !== undefined && /[\r\n\0]|^$/.test(text) ? refuseValue(flag, 'one line of text', text) : text;
}

/** `options` over `earlier`. A new memory flag replaces both of the earlier ones, since sbatch takes only one. */
export function checkResources(options: ResourceOptions, earlier: Resources = {}): Resources {
  const { timeLimit, timeout, mem, memPerCpu, gpus } = options;
  atMostOne({ '--time-limit': timeLimit, '--timeout': timeout });
  atMostOne({ '--mem': mem, '--mem-per-cpu': memPerCpu });
  const seconds =
    timeLimit === undefined
      ? timeout !== undefined && Math.ceil(60 * positiveNumber('--timeout', timeout))
      : readTimeLimit(timeLimit);
  const given: Resources = {
    maxParallel: wholeNumber('--max-parallel', options.maxParallel, 1),
    partition: oneLine('--partition', options.partition),
    account: oneLine('--account', options.account),
    qos: oneLine('--qos', options.qos),
    timeLimit: seconds === false ? undefined : formatTimeLimit(seconds),
    cpusPerTask: wholeNumber('--cpus-per-task', options.cpusPerTask, 1),
    memPerCpu: inMegabytes('--mem-per-cpu', memPerCpu),
    mem: inMegabytes('--mem', mem),
    gpus:
      gpus === undefined || /^([\w.-]+:)?\d+$/.test(String(gpus))
        ? gpus
        : refuseValue('--gpus', 'a number, or TYPE:NUMBER', gpus),
    sbatchArg: options.sbatchArg?.map((arg) =>
      oneLine('--sbatch-arg', arg).startsWith('-')
        ? arg
        : refuseValue('--sbatch-arg', 'an option, such as --constraint=fast', arg),
    ),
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

/** The warning can come a minute early, so it stays a small part of the limit. */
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
