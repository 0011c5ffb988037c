// What every command shares: signals, progress, the final report, and the one place that picks an exit code.
import { constants } from 'node:os';
import { type Control, StoppedBySignal } from '../io/control.js';
import { describeError, errorCode, RefusedError } from '../io/errors.js';
import { openFileLimit } from '../io/fs/open-files.js';
import { ProgressView } from '../view/progress.js';

import type { Events, Outcome } from './events.js';
import { describeKept, describeSubmission } from './job-summary.js';

export interface GlobalFlags {
  json?: boolean;
  quiet?: boolean;
  verbose?: boolean;
  events?: number;
}

interface Presentation<Report> {
  /** The report in words. */
  describe(report: Report): string;
  /** Lines that follow those words, or the words for a submission. */
  afterword?(report: Report): string[];
  /** Those of the words that say what a good run left out. A program that gets no words gets these as notices. */
  caveats?(report: Report): string[];
  /** Whether those words are the command's data, and so go to stdout, even under --quiet. */
  isData?: boolean;
  /** Whether stdout carries something else, so that --json goes to stderr. */
  usesStdout?: boolean;
}

const Exit = { Done: 0, Incomplete: 1, Refused: 2, ClosedPipe: 141 };
/** How long a finished run may go on printing after a signal. */
const LINGER_MS = 1000;
/** How long the reader of --events may take nothing, once the run has ended. */
const STALL_MS = 10_000;
const PARENT_INTERVAL_MS = 200;
/** How long a run whose parent has died may clean up. */
const ORPHAN_MS = 30_000;
const NEVER_MS = 2 ** 31 - 1;
const FEW_FILES = 128;
const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGUSR2'] as const;

/** Node's module loader reports running out of file descriptors as a missing package. */
function fileLimitHint(): string {
  const limit = openFileLimit();
  return limit < FEW_FILES ? ` (only ${limit} files may be open at once; raise that with "ulimit -n")` : '';
}

/** Read now, since later there may be no descriptor left to read it with. */
const FILE_LIMIT_HINT = fileLimitHint();

/** The process that this run must not outlive. The Python module sets it, and it is not for our children or Slurm. */
const PARENT = process.env.SHARDMILL_PARENT;
delete process.env.SHARDMILL_PARENT;

let events: Events | undefined;

/** Comes before the flags are parsed, so that a usage error is an event too, and before any child is started. */
export async function openEvents(fd: number): Promise<void> {
  events = new (await import('./events.js')).Events(fd);
}

/** Whether the outcome is told by the last event alone, and not in words. */
export const isSilent = (flags: GlobalFlags): boolean => events !== undefined && flags.quiet === true;

/** A parent that we watch reads when its own caller lets it, which may be much later. */
async function sendOutcome(outcome: Outcome, isStopped: boolean): Promise<void> {
  await events?.end(outcome, isStopped ? LINGER_MS : PARENT ? NEVER_MS : STALL_MS);
}

/** A pipe's end would not tell that the parent has died, since its forks keep that open. */
function watchParent(): void {
  const timer = setInterval(() => {
    if (String(process.ppid) === PARENT) return;
    clearInterval(timer);
    process.kill(process.pid, 'SIGHUP');
    setTimeout(() => process.kill(process.pid, 'SIGKILL'), ORPHAN_MS).unref();
  }, PARENT_INTERVAL_MS).unref();
}

export async function reportError(
  error: unknown,
  flags: GlobalFlags,
  { usesStdout = false, isStopped = false } = {},
): Promise<void> {
  const message = describeError(error) + FILE_LIMIT_HINT;
  const shown = (flags.verbose && error instanceof Error && error.stack) || message;
  if (errorCode(error) === 'EPIPE') process.exitCode = Exit.ClosedPipe;
  else {
    if (!isSilent(flags)) process.stderr.write(`shardmill: ${shown}\n`);
    if (flags.json)
      (usesStdout ? process.stderr : process.stdout).write(`${JSON.stringify({ ok: false, error: message })}\n`);
    process.exitCode = error instanceof RefusedError ? Exit.Refused : Exit.Incomplete;
  }
  await sendOutcome({ event: 'error', message: shown }, isStopped);
}

/** Makes one library call, and shows its progress and its outcome. */
export async function runSession<Report extends { ok: boolean }>(
  flags: GlobalFlags,
  call: (control: Control) => Promise<Report>,
  presentation: Presentation<Report>,
): Promise<void> {
  const view = new ProgressView(process.stderr);
  const stopping = new AbortController();
  let stopCode: number | undefined;
  let hasEnded = false;
  const stop = (code: number, reason: Error): void => {
    if (hasEnded && reason instanceof StoppedBySignal)
      return void setTimeout(() => process.exit(code), LINGER_MS).unref();
    process.exitCode = stopCode ??= code;
    stopping.abort(reason);
  };
  for (const name of STOP_SIGNALS) {
    // A second Ctrl-C finds no listener, and ends the process at once.
    process[name === 'SIGINT' ? 'once' : 'on'](name, () =>
      stop(128 + constants.signals[name], new StoppedBySignal(name)),
    );
  }
  if (PARENT) watchParent();
  process.stderr.on('error', () => undefined);
  process.stdout.on('error', (error: Error) =>
    stop(errorCode(error) === 'EPIPE' ? Exit.ClosedPipe : Exit.Incomplete, error),
  );
  const watchers = [...(flags.quiet ? [] : [view]), ...(events ? [events] : [])];
  try {
    const report = await call({
      signal: stopping.signal,
      ...(watchers.length > 0 && {
        onProgress: (progress) => watchers.forEach((watcher) => watcher.update(progress)),
        onNotice: (message) => watchers.forEach((watcher) => watcher.notice(message)),
      }),
    });
    view.close();
    // The work has ended, so a signal that came too late to stop it changes nothing.
    hasEnded = true;
    if (stopping.signal.reason instanceof StoppedBySignal) stopCode = undefined;
    const { words: main, isData } = describeSubmission(report) ?? {
      words: presentation.describe(report),
      isData: presentation.isData,
    };
    const words = [
      main,
      ...(isData ? [] : [...(presentation.afterword?.(report) ?? []), ...describeKept(report)]),
    ].join('\n');
    const hasWords = words !== '' && !isSilent(flags);
    const message = words + (report.ok ? '' : FILE_LIMIT_HINT);
    if (flags.json) (presentation.usesStdout ? process.stderr : process.stdout).write(`${JSON.stringify(report)}\n`);
    else if (hasWords && isData) process.stdout.write(`${words}\n`);
    else if (hasWords && (!flags.quiet || !report.ok)) view.print(message);
    if (isSilent(flags) && report.ok)
      for (const line of [...(presentation.caveats?.(report) ?? []), ...describeKept(report)]) events!.notice(line);
    process.exitCode = report.ok ? Exit.Done : Exit.Incomplete;
    await sendOutcome({ event: 'report', report, message }, stopping.signal.aborted);
  } catch (error) {
    view.close();
    const isStopped = stopping.signal.aborted;
    await reportError(isStopped ? stopping.signal.reason : error, flags, { ...presentation, isStopped });
  }
  // All is cleaned up, but a write to a stalled reader would keep the process alive.
  if (stopCode !== undefined) process.exit(stopCode);
}
