// Measures a process together with all that it starts. It reads /proc, so elsewhere it knows less.
import { readFileSync, readlinkSync } from 'node:fs';
import { attempt } from '../errors.js';
import { listFolder } from '../fs/files.js';

const SAMPLE_MS = 50;
const TICKS_PER_SECOND = 100;
/** Linux's PF_EXITING. */
const EXITING_FLAG = 4;

interface Usage {
  seconds: number;
  cpuSeconds: number;
  /** The largest sum of resident memory that was seen. Pages that processes share count once for each. */
  peakBytes: number;
}

/** Empty if the process has ended meanwhile, or there is no /proc. */
const readProc = (path: string): string => attempt(() => readFileSync(`/proc/${path}`, 'latin1')) ?? '';

function childrenOf(pid: number | string): number[] {
  const threads = attempt(() => listFolder(`/proc/${pid}/task`)) ?? [];
  return threads.flatMap((thread) => readProc(`${pid}/task/${thread}/children`).split(' ').filter(Boolean).map(Number));
}

export function descendantsOf(pid: number): number[] {
  return childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child)]);
}

/** The fields of /proc/PID/stat after the command's name, which may hold spaces. */
export function statFields(pid: number | string): string[] {
  const stat = readProc(`${pid}/stat`);
  return stat.slice(stat.lastIndexOf(')') + 2).split(' ');
}

const groupOf = (pid: number | string): number => Number(statFields(pid)[2]);

/** The process groups of a process's descendants. */
export const groupsBelow = (pid: number): number[] =>
  descendantsOf(pid)
    .map(groupOf)
    .filter((group) => group > 1);

/** The processes, zombies aside, that are in one of these groups or have this `NAME=VALUE` in their environment. */
export function findProcesses(groups: ReadonlySet<number>, variable: string): { pid: number; group: number }[] {
  return listFolder('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((name) => ({ pid: Number(name), group: groupOf(name) }))
    .filter(({ pid, group }) => groups.has(group) || readProc(`${pid}/environ`).includes(variable))
    .filter(({ pid }) => /\) [^ZX] [^)]*$/.test(readProc(`${pid}/stat`)));
}

/** Whether a process has ended, or it or a descendant is ending. Such a one has let go of its files unasked. */
export function isEnding(pid: number): boolean {
  const isExiting = (fields: string[]): boolean => (Number(fields[6]) & EXITING_FLAG) !== 0;
  const own = statFields(pid);
  // A zombie below it may have been there for hours.
  const below = descendantsOf(pid).map(statFields);
  return own[0] === '' || isExiting(own) || below.some((fields) => fields[0] !== 'Z' && isExiting(fields));
}

/** The real paths of a process's open files. */
export const openFilesOf = (pid: number): string[] =>
  (attempt(() => listFolder(`/proc/${pid}/fd`)) ?? []).flatMap(
    (fd) => attempt(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) ?? [],
  );

/** The resident memory of a process and its descendants. */
export function treeBytes(pid: number | string, parentCommand?: string): number {
  const command = readProc(`${pid}/cmdline`);
  if (command === parentCommand) return 0; // between fork and exec, it shows its parent's memory
  const own = Number(/VmRSS:\s*(\d+)/.exec(readProc(`${pid}/status`))?.[1] ?? 0) * 1024;
  if (own === 0) return 0;
  return childrenOf(pid).reduce((sum, child) => sum + treeBytes(child, command), own);
}

/** The CPU time of this process and of its children that have ended. */
function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  const [childUser = 0, childSystem = 0] = statFields('self').slice(13, 15).map(Number);
  return (user + system) / 1e6 + (childUser + childSystem) / TICKS_PER_SECOND;
}

/** Watching memory costs a little CPU time itself. */
export async function measureUsage<T>(action: () => Promise<T>, watchesMemory = true): Promise<Usage & { value: T }> {
  let peakBytes = 0;
  const sample = (): void => {
    peakBytes = Math.max(peakBytes, treeBytes(process.pid) || process.memoryUsage.rss());
  };
  const timer = watchesMemory ? setInterval(sample, SAMPLE_MS) : undefined;
  const started = performance.now();
  const cpuBefore = cpuSeconds();
  try {
    const value = await action();
    sample();
    return { value, seconds: (performance.now() - started) / 1000, cpuSeconds: cpuSeconds() - cpuBefore, peakBytes };
  } finally {
    clearInterval(timer);
  }
}
