// Child processes that cannot outlive us.
//
// Each child leads a process group of its own. One small shell per thread, the guard, is told which groups are alive
// and kills them when its input closes. The kernel closes that input however we end, SIGKILL included.
import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { attempt } from '../errors.js';
import { type ChildFailure, faultOf } from '../faults.js';
import { groupsBelow } from './usage.js';

const GUARD_SCRIPT = `trap '' INT TERM HUP
groups=' '
while read -r change group; do
  case "$groups" in *" $group "*) groups="\${groups%% $group *} \${groups#* $group }" ;; esac
  if [ "$change" = + ]; then groups="$groups$group "; fi
done
for group in $groups; do kill -s KILL -- "-$group"; done`;

/** The child tells the guard its own group, since we may be killed between starting it and telling the guard. */
const signInScript = (fd: number): string =>
  `trap "" PIPE; echo "+ $$" 2>/dev/null >&${fd}; trap - PIPE; exec "$@" ${fd}>&-`;

const TAIL_CHARACTERS = 2000;
const FOLLOW_MS = 500;

let guard: ChildProcess | undefined;

function startGuard(): ChildProcess {
  const started = spawn('/bin/sh', ['-c', GUARD_SCRIPT], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  const forget = (): void => {
    if (guard === started) guard = undefined;
  };
  started.on('error', forget).on('exit', forget).unref();
  (started.stdin as Socket | undefined)?.on('error', forget).unref();
  return started;
}

/** Ends this thread's guard, which kills any child still alive. A thread that skips this leaves a zombie behind. */
export async function dismissGuard(): Promise<void> {
  const leaving = guard;
  guard = undefined;
  if (!leaving?.stdin) return;
  leaving.ref();
  await new Promise((resolve) => leaving.on('exit', resolve).stdin?.end());
}

/** A running program and all that it starts. */
export interface Child {
  process: ChildProcess;
  /** Settles once the program has ended: undefined for success. */
  ended: Promise<ChildFailure | undefined>;
  kill: (signal?: NodeJS.Signals) => void;
}

/** Starts a program through `signInScript`, unless the shell would drop a variable or hide that the program is missing. */
function spawnSignedIn(program: string, args: readonly string[], options: SpawnOptions): ChildProcess {
  const stdin = guard?.stdin;
  const { env = process.env, stdio = 'pipe' } = options;
  if (!stdin?.writable || !locateProgram(program) || Object.keys(env).some((name) => !/^[A-Za-z_]\w*$/.test(name)))
    return spawn(program, args, options);
  const standard = typeof stdio === 'string' ? [stdio, stdio, stdio] : stdio;
  const words = ['-c', signInScript(standard.length), 'sh', program, ...args];
  return spawn('/bin/sh', words, { ...options, stdio: [...standard, stdin] });
}

/** Signals a process group, and gives whether it exists. */
export const signalGroup = (group: number, signal: NodeJS.Signals | 0): boolean =>
  attempt(() => process.kill(-group, signal)) ?? false;

interface ChildOptions extends SpawnOptions {
  followsDescendants?: boolean;
  /** After a success, what the program left running in these groups lives until this settles. It must not reject. */
  linger?: (groups: ReadonlySet<number>) => Promise<void>;
}

/**
 * Starts a program. No shell reads its arguments. When it ends, whatever it left running in its group is killed.
 * With `followsDescendants`, so are the groups that its descendants start. Those cannot be found once their parent is
 * gone, so they are looked for twice a second, and each is remembered until it is empty.
 */
export function startChild(
  program: string,
  args: readonly string[],
  { followsDescendants, linger, ...options }: ChildOptions,
): Child {
  const watcher = (guard ??= startGuard());
  const child = spawnSignedIn(program, args, { ...options, detached: true });
  const { pid } = child;
  const groups = new Set<number>();
  const remember = (group: number): void => {
    if (!groups.has(group)) watcher.stdin?.write(`+ ${group}\n`);
    groups.add(group);
  };
  const forget = (group: number): void => {
    groups.delete(group);
    watcher.stdin?.write(`- ${group}\n`);
  };
  const follow = (): void => {
    for (const group of groups) if (group !== pid && !signalGroup(group, 0)) forget(group);
    groupsBelow(pid!).forEach(remember);
  };
  if (pid !== undefined) remember(pid);
  const timer = followsDescendants && pid !== undefined ? setInterval(follow, FOLLOW_MS) : undefined;
  const kill = (signal: NodeJS.Signals = 'SIGKILL'): void => {
    if (!groups.has(pid!)) return;
    if (followsDescendants) follow();
    signalGroup(pid!, signal);
  };
  const ended = new Promise<ChildFailure | undefined>((resolve) => {
    child.on('error', (error) => resolve({ startError: faultOf(error) }));
    child.on('exit', (status, signal) => {
      clearInterval(timer);
      const end = (): void => {
        for (const group of groups) {
          signalGroup(group, 'SIGKILL');
          forget(group);
        }
        resolve(signal ? { signal } : status === 0 ? undefined : { status: status! });
      };
      if (status === 0 && linger) void linger(groups).then(end);
      else end();
    });
  });
  return { process: child, ended, kill };
}

/** Reads a stream to its end, so that its writer never blocks, and gives its last `limit` characters. */
export async function readTail(stream: Readable | null | undefined, limit = TAIL_CHARACTERS): Promise<string> {
  let tail = '';
  if (!stream) return tail;
  stream.setEncoding('utf8').on('data', (text: string) => (tail = (tail + text).slice(-limit)));
  await new Promise((resolve) => stream.on('close', resolve).on('error', resolve));
  return tail;
}

export interface ProgramResult {
  /** How the program failed. Undefined for success. */
  failure: ChildFailure | undefined;
  stdout: string;
  stderr: string;
}

/** Runs a program that prints little, and collects what it prints. */
export async function runProgram(
  program: string,
  args: readonly string[],
  { timeoutSeconds, signal, env, cwd }: Pick<SpawnOptions, 'env' | 'cwd' | 'signal'> & { timeoutSeconds?: number } = {},
): Promise<ProgramResult> {
  const child = startChild(program, args, { stdio: ['ignore', 'pipe', 'pipe'], env, cwd });
  const timer = timeoutSeconds === undefined ? undefined : setTimeout(child.kill, timeoutSeconds * 1000);
  const stop = (): void => child.kill();
  signal?.addEventListener('abort', stop);
  const [failure, stdout, stderr] = await Promise.all([
    child.ended,
    readTail(child.process.stdout, Infinity),
    readTail(child.process.stderr),
  ]);
  clearTimeout(timer);
  signal?.removeEventListener('abort', stop);
  return { failure, stdout, stderr: stderr.trim() };
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The absolute path of a program, given as a path or as a name on the PATH. */
export function locateProgram(name: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  const path = (name.includes('/') ? [name] : folders.map((folder) => join(folder, name))).find(isProgram);
  return path && resolve(path);
}
