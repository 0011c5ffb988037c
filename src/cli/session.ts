// What every command shares: signals, progress, the final report, and the one place that picks an exit code.
import { constants } from 'node:os';
import { type Control, StoppedBySignal } from '../io/control.js';
import { describeError, errorCode, RefusedError } from '../io/errors.js';
import { openFileLimit } from '../io/fs/open-files.js';
import { ProgressView } from '../view/progress.js';

import { describeKept, describeSubmission } from './job-summary.js';

export interface GlobalFlags {
  json?: boolean;
  quiet?: boolean;
  verbose?: boolean;
}

interface Presentation<Report> {
  /** The report in words. */
  describe(report: Report): string;
  /** Lines that follow those words, or the words for a submission. */
  afterword?(report: Report): string[];
  /** Whether those words are the command's data, and so go to stdout, even under --quiet. */
  isData?: boolean;
  /** Whether stdout carries something else, so that --json goes to stderr. */
  usesStdout?: boolean;
}

const Exit = { Done: 0, Incomplete: 1, Refused: 2, ClosedPipe: 141 };
/** How long a finished run may go on printing after a signal. */
const LINGER_MS = 1000;
const FEW_FILES = 128;
const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGUSR2'] as const;

/** Node's module loader reports running out of file descriptors as a missing package. */
function fileLimitHint(): string {
  const limit = openFileLimit();
  return limit < FEW_FILES ? ` (only ${limit} files may be open at once; raise that with "ulimit -n")` : '';
}

/** Read now, since later there may be no descriptor left to read it with. */
const FILE_LIMIT_HINT = fileLimitHint();

export function reportError(error: unknown, flags: GlobalFlags, usesStdout = false): void {
  if (errorCode(error) === 'EPIPE') process.exitCode = Exit.ClosedPipe;
  else {
    const message = describeError(error) + FILE_LIMIT_HINT;
    process.stderr.write(`shardmill: ${flags.verbose && error instanceof Error ? error.stack : message}\n`);
    if (flags.json)
      (usesStdout ? process.stderr : process.stdout).write(`${JSON.stringify({ ok: false, error: message })}\n`);
    process.exitCode = error instanceof RefusedError ? Exit.Refused : Exit.Incomplete;
  }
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
  process.stderr.on('error', () => undefined);
  process.stdout.on('error', (error: Error) =>
    stop(errorCode(error) === 'EPIPE' ? Exit.ClosedPipe : Exit.Incomplete, error),
  );
  try {
    const report = await call({
      signal: stopping.signal,
      onProgress: flags.quiet ? undefined : (progress) => view.update(progress),
      onNotice: flags.quiet ? undefined : (message) => view.notice(message),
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
    if (flags.json) (presentation.usesStdout ? process.stderr : process.stdout).write(`${JSON.stringify(report)}\n`);
    else if (words !== '' && isData) process.stdout.write(`${words}\n`);
    else if (words !== '' && (!flags.quiet || !report.ok)) view.print(words + (report.ok ? '' : FILE_LIMIT_HINT));
    process.exitCode = report.ok ? Exit.Done : Exit.Incomplete;
  } catch (error) {
    view.close();
    reportError(stopping.signal.aborted ? stopping.signal.reason : error, flags, presentation.usesStdout);
  }
  // All is cleaned up, but a write to a stalled reader would keep the process alive.
  if (stopCode !== undefined) process.exit(stopCode);
}
