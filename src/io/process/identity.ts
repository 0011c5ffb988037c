// Names a process, so that another can tell later whether it still lives.
import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { errorCode, ifExists } from '../errors.js';
import { statFields } from './usage.js';

export interface ProcessName {
  host: string;
  /** Containers can share a host name and not their process ids. */
  pidSpace: string;
  pid: number;
  /** Tells a process from a later one with the same id. */
  startTicks?: string;
}

/** Undefined if the process is gone or there is no /proc. */
function startTicksOf(pid: number): string | undefined {
  const fields = statFields(pid);
  return fields[0] === 'Z' ? 'ended' : fields[19];
}

let self: ProcessName | undefined;

export function thisProcess(): ProcessName {
  return (self ??= {
    host: hostname(),
    pidSpace: ifExists(() => readlinkSync('/proc/self/ns/pid')) ?? '',
    pid: process.pid,
    startTicks: startTicksOf(process.pid),
  });
}

/** Undefined for a process on another host or in another container. */
export function isAlive({ host, pidSpace, pid, startTicks }: ProcessName): boolean | undefined {
  if (host !== thisProcess().host || pidSpace !== thisProcess().pidSpace) return undefined;
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (errorCode(error) !== 'EPERM') return false;
  }
  const now = startTicksOf(pid);
  return now !== 'ended' && (now ?? startTicks) === (startTicks ?? now);
}
