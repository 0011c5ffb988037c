// What a program leaves running when it exits with success, as a script does that starts its writers with `&`.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../../io/errors.js';
import { signalGroup } from '../../io/process/child.js';
import { findProcesses, openFilesOf } from '../../io/process/usage.js';

const LOOK_MS = 200;
/** The program's own last words may still be in the pipe when it exits. */
const DRAIN_MS = 2000;
const MARK = 'SHARDMILL_WORKER_START';
const QUIET_SECONDS = 30;
/** The start of the marks of all of this process's workers. */
const OUR_MARKS = randomUUID();

/** The files that any of our workers has open or mapped. Undefined where the system does not tell. */
export function filesHeldByWorkers(): string[] | undefined {
  if (process.platform !== 'linux') return undefined;
  const mappedBy = (pid: number): string[] =>
    Array.from(
      (attempt(() => readFileSync(`/proc/${pid}/maps`, 'utf8')) ?? '').matchAll(/ rw.s [^/\n]*(\/.*)/g),
      ([, path]) => path,
    );
  const processes = findProcesses(new Set(), `${MARK}=${OUR_MARKS}`);
  return processes.length > 0 ? processes.flatMap(({ pid }) => [...openFilesOf(pid), ...mappedBy(pid)]) : undefined;
}

/** What one start of the program is to make. */
export interface Expected {
  /** When an output last changed, in milliseconds since 1970. */
  lastChangeAt(): number;
  isOutput(realPath: string): boolean;
  /** False if other workers write to the same outputs. */
  isOnlyWriter: boolean;
  /** `whole` if each output is there and is known to be whole, and `there` if some may be cut. */
  state(): Promise<'whole' | 'there' | 'missing'>;
}

export class Background {
  /** A mark that every descendant of the program inherits, so that it is found even if it leaves the process group. */
  readonly env = { [MARK]: `${OUR_MARKS}-${randomUUID()}` };

  constructor(
    private readonly expected: Expected,
    private readonly isStopped: () => boolean,
    private readonly quietSeconds = QUIET_SECONDS,
  ) {}

  /**
   * Waits while those processes may still be writing. Gives `idle` if some outlast the wait with every output there, and
   * none has written or printed since the program exited. One that has may only be pausing between two writes.
   */
  async wait(groups: ReadonlySet<number>, printedAt: () => number): Promise<'ended' | 'idle' | 'unfinished'> {
    const { expected } = this;
    const exitedAt = Date.now();
    let activeAt = exitedAt;
    let changedAt = 0;
    let changedAtExit = 0;
    for (let look = 0; this.find(groups).length > 0; look++) {
      if (this.isStopped()) return 'unfinished';
      if (look === 0) changedAtExit = expected.lastChangeAt();
      // Helpers such as Python's resource tracker end within a look. The longer the wait, the rarer the checks.
      if (Number.isInteger(Math.log2(look)) && !this.holdsOutput(groups) && (await expected.state()) === 'whole') break;
      if (Date.now() - activeAt > this.quietSeconds * 1000) {
        const before = changedAt;
        changedAt = expected.lastChangeAt();
        if (!this.holdsOutput(groups) && (changedAt === before || changedAt < activeAt)) {
          const state = await expected.state();
          const wasBusy = (changedAt > changedAtExit && expected.isOnlyWriter) || printedAt() > exitedAt + DRAIN_MS;
          return state === 'missing' || (state === 'there' && wasBusy) ? 'unfinished' : 'idle';
        }
        activeAt = Date.now();
      }
      await sleep(LOOK_MS);
    }
    return 'ended';
  }

  /** Kills the descendants that have left the program's process groups. */
  kill(): void {
    for (const { group } of this.find(new Set())) signalGroup(group, 'SIGKILL');
  }

  private find(groups: ReadonlySet<number>): { pid: number; group: number }[] {
    if (process.platform === 'linux') return findProcesses(groups, `${MARK}=${this.env[MARK]}`);
    return [...groups].filter((group) => signalGroup(group, 0)).map((group) => ({ pid: group, group }));
  }

  private holdsOutput(groups: ReadonlySet<number>): boolean {
    return this.find(groups).some(({ pid }) => openFilesOf(pid).some((path) => this.expected.isOutput(path)));
  }
}
