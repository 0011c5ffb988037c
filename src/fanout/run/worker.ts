// One run of the user's program.
import { closeSync, fchmodSync, fstatSync, mkdirSync, openSync, writeSync } from 'node:fs';
import { constants } from 'node:os';
import { dirname } from 'node:path';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort from 'get-port';
import { type Child, startChild } from '../../io/process/child.js';
import { SIGNAL_LAG_MS } from '../../io/control.js';
import { attempt } from '../../io/errors.js';
import { describeChildFailure } from '../../io/faults.js';
import { isEnding } from '../../io/process/usage.js';
import { PRIVATE_MODE } from '../../job/store/format.js';
import type { Ending } from './harvest.js';
import { Background, type Expected } from './background.js';
import type { Slot } from '../../io/process/devices.js';

export interface Program {
  command: readonly string[];
  env: Record<string, string>;
  cwd: string;
}

export type Placeholders = Record<'manifest' | 'output_dir' | 'chunk' | 'chunks' | 'chunk_manifest' | 'device', string>;

type OnText = (text: string) => void;

interface WorkerRun {
  program: Program;
  slot: Slot;
  values: Placeholders;
  env: Record<string, string>;
  log: string;
  onLine: OnText;
  stallSeconds: number | undefined;
  expected: Expected;
  /** `mayHaveFailed` knows before `onFailure` does, which waits for the program's last words. */
  onStart: (mayHaveFailed: () => boolean) => void;
  onFailure: (ending: Ending) => void;
  signal: AbortSignal | undefined;
}

const PLACEHOLDER = /\{(manifest|output_dir|chunk|chunks|chunk_manifest|device)\}/g;
const USUAL_ARGUMENTS =
  '--jsonl_path {manifest} --output_dir {output_dir} --chunk_id {chunk} --total_chunks {chunks}'.split(' ');
const GRACE_MS = 3000;
const MAX_LINE_CHARACTERS = 4000;

/** A command with no placeholder gets the usual arguments. */
export function completeCommand(command: readonly string[]): { command: readonly string[]; placeholders: Set<string> } {
  const placeholders = new Set(command.flatMap((word) => [...word.matchAll(PLACEHOLDER)].map(([, name]) => name)));
  return placeholders.size > 0 ? { command, placeholders } : completeCommand([...command, ...USUAL_ARGUMENTS]);
}

/**
 * A program was stopped only if this run was too. Otherwise its writer may have died long before, while a script
 * around it lived on, and the files that it then let go of prove nothing.
 */
async function endingOf(ended: Awaited<Child['ended']>, signal: AbortSignal | undefined): Promise<Ending> {
  // A shell reports its child's death by a signal as a status above 128.
  if (ended?.signal === 'SIGTERM' || ended?.status === 128 + constants.signals.SIGTERM)
    await sleep(SIGNAL_LAG_MS, undefined, { signal }).catch(() => undefined);
  return signal?.aborted ? 'stopped' : 'crashed';
}

/** SIGTERM, and SIGKILL after a grace period. */
async function stop(child: Child): Promise<void> {
  child.kill('SIGTERM');
  await Promise.race([child.ended, sleep(GRACE_MS, undefined, { ref: false })]);
  child.kill();
}

/** Of a line that redraws itself, as progress bars do, only the last state is passed on. */
function followLines(stream: Readable | null, onText: OnText, onLine: OnText): Promise<void> {
  let rest = '';
  const lastState = (line: string): string => line.trimEnd().split('\r').at(-1)!.slice(-MAX_LINE_CHARACTERS);
  stream?.setEncoding('utf8').on('data', (text: string) => {
    onText(text);
    const lines = (rest + text).split('\n');
    rest = lines.pop()!.slice(-MAX_LINE_CHARACTERS);
    for (const line of lines) onLine(lastState(line));
  });
  return new Promise(
    (resolve) => stream?.on('close', () => resolve(rest === '' ? undefined : onLine(lastState(rest)))) ?? resolve(),
  );
}

/** Gives undefined for success, or what went wrong with the program's last words. */
export async function runWorker(run: WorkerRun): Promise<string | undefined> {
  const { program, slot, values, signal, stallSeconds } = run;
  const [name, ...args] = program.command.map((word) =>
    word.replace(PLACEHOLDER, (_, key: keyof Placeholders) => values[key]),
  );
  const defaults = {
    OMP_NUM_THREADS: '1',
    MASTER_ADDR: 'localhost',
    // Each worker that uses torch.distributed listens on this port, so no two may have the same.
    MASTER_PORT: String(await getPort({ host: '127.0.0.1' })),
    PYTHONUNBUFFERED: '1',
  };
  const own = Object.entries(program.env).map(
    ([key, value]) => [key, value.replaceAll('{device}', slot.device)] as const,
  );
  signal?.throwIfAborted();
  mkdirSync(dirname(run.log), { recursive: true });
  const log = openSync(run.log, 'a', PRIVATE_MODE);
  attempt(() => fchmodSync(log, fstatSync(log).mode & 0o770));
  let printedAt = 0;
  let heardAt = Date.now();
  let exitedAt = 0;
  let lastWords = ['', ''];
  let hasStalled = false;
  const record = (text: string): void => {
    heardAt = printedAt = Date.now();
    attempt(() => writeSync(log, text)); // a full log disk is no reason to stop the work
  };
  record(`--- ${new Date().toISOString()} ${slot.label}: ${[name, ...args].join(' ')}\n`);
  let stopping: Promise<void> | undefined;
  let problem: string | undefined;
  const background = new Background(run.expected, () => stopping !== undefined, stallSeconds);
  const linger = async (groups: ReadonlySet<number>): Promise<void> => {
    // `background.wait` has a time limit of its own, so the stall timer is put off until after it.
    exitedAt = Date.now();
    const outcome = await background.wait(groups, () => printedAt).catch(() => 'unfinished');
    if (outcome === 'idle') run.onLine('stopping the idle processes that the program left behind');
    if (outcome === 'unfinished')
      problem = 'exited, and the processes that it left behind did not finish; have it wait for them';
  };
  const child = startChild(name, args, {
    linger,
    cwd: program.cwd,
    followsDescendants: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    env: { ...defaults, ...process.env, ...Object.fromEntries(own), ...slot.env, ...run.env, ...background.env },
  });
  run.onStart(() => {
    const { pid, exitCode, signalCode } = child.process;
    if (pid === undefined || exitCode !== null || signalCode !== null) return exitCode !== 0;
    return stopping !== undefined || (process.platform === 'linux' && isEnding(pid));
  });
  const streams = [child.process.stdout, child.process.stderr];
  const followed = streams.map((stream, i) =>
    followLines(stream, record, (line) => {
      lastWords = lastWords.with(i, line.trim() || lastWords[i]);
      run.onLine(line);
    }),
  );
  const abort = (): void => void (stopping ??= stop(child));
  const watch = (): void => {
    if (Date.now() - Math.max(heardAt, exitedAt && exitedAt + stallSeconds! * 1000) < stallSeconds! * 1000) return;
    heardAt = Math.max(heardAt, run.expected.lastChangeAt());
    hasStalled = Date.now() - heardAt >= stallSeconds! * 1000;
    if (hasStalled) {
      clearInterval(timer);
      abort();
    }
  };
  const timer = stallSeconds === undefined ? undefined : setInterval(watch, Math.min(1000, stallSeconds * 250));
  signal?.addEventListener('abort', abort);
  const ended = await child.ended;
  background.kill();
  clearInterval(timer);
  signal?.removeEventListener('abort', abort);
  // Something that the program left behind may hold its pipes open.
  await Promise.all([stopping, Promise.race([Promise.all(followed), sleep(1000, undefined, { ref: false })])]);
  for (const stream of streams) stream?.destroy();
  if (stopping) problem = 'was stopped';
  if (ended) problem = describeChildFailure(ended);
  if (hasStalled) problem = `showed no sign of life for ${stallSeconds} s and was stopped`;
  record(`--- ${problem ?? 'ended well'}\n`);
  closeSync(log);
  if (problem) run.onFailure(await endingOf(ended, signal));
  const words = lastWords[1] || lastWords[0];
  const missing = ended?.startError?.code === 'ENOENT' ? `"${name}" ` : '';
  return problem && `the program ${missing}${problem}${words && `: ${words}`}`;
}
