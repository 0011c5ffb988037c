// `--events FD`: progress, notices and the outcome as JSON Lines, for a program that runs the command.
import { closeSync, constants, fstatSync, openSync, readdirSync, readFileSync, readlinkSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { Writable } from 'node:stream';
import type { Progress } from '../io/control.js';
import { countOf } from '../io/counts.js';
import { attempt, RefusedError } from '../io/errors.js';

export type Outcome = { event: 'report'; report: object; message: string } | { event: 'error'; message: string };

const PROGRESS_INTERVAL_MS = 100;
const MAX_BACKLOG_BYTES = 1 << 22;
/** The outcome is sent in pieces, to tell a slow reader from one that has stalled. */
const PIECE_BYTES = 1 << 14;
const O_ACCMODE = 3;
const O_CLOEXEC = 0o2000000;

const linkOf = (fd: number | string): string | undefined => attempt(() => readlinkSync(`/proc/self/fd/${fd}`));

function flagsOf(fd: number | string): number | undefined {
  const flags = attempt(() => /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8'))?.[1]);
  return flags === undefined ? undefined : parseInt(flags, 8);
}

const isReadOnly = (fd: number | string): boolean => ((flagsOf(fd) ?? O_ACCMODE) & O_ACCMODE) === constants.O_RDONLY;

/** A number that the caller left closed may be one of Node's own by now: a poller, or a pipe with both ends here. */
function isNodes(fd: number): boolean {
  const link = linkOf(fd) ?? '';
  if (!link.startsWith('pipe:')) return link.startsWith('anon_inode:');
  return readdirSync('/proc/self/fd').some((other) => linkOf(other) === link && isReadOnly(other));
}

/**
 * Node has no fcntl, so it opens the file again where the flags are wrong: its children inherit a high number,
 * and a pipe must not block, which would also change it for others who write there.
 */
function ownDescriptor(fd: number, isPipe: boolean): number {
  const isInherited = ((flagsOf(fd) ?? O_CLOEXEC) & O_CLOEXEC) === 0;
  if (!isInherited && !isPipe) return fd;
  const { O_WRONLY, O_APPEND, O_NONBLOCK, O_NOCTTY } = constants;
  const own = attempt(() => openSync(`/proc/self/fd/${fd}`, O_WRONLY | O_NOCTTY | (isPipe ? O_NONBLOCK : O_APPEND)));
  if (own !== undefined) closeSync(fd);
  else if (isInherited)
    throw new RefusedError(`--events: descriptor ${fd} cannot be kept from child processes; use one from 3 to 15`);
  return own ?? fd;
}

function openStream(given: number): Writable {
  const refuse = (): never => {
    throw new RefusedError(
      `--events: descriptor ${given} is not a file, or the writing end alone of a pipe; in a shell, add ${given}>events.jsonl`,
    );
  };
  const stats = attempt(() => fstatSync(given));
  if (!stats || isReadOnly(given) || isNodes(given)) return refuse();
  const fd = ownDescriptor(given, stats.isFIFO());
  if (stats.isFIFO() || stats.isSocket()) return attempt(() => new Socket({ fd, readable: false }).unref()) ?? refuse();
  return new Writable({
    write(bytes: Buffer, _encoding, done): void {
      try {
        for (let at = 0; at < bytes.length;) at += writeSync(fd, bytes, at);
      } catch (error) {
        return done(error as Error);
      }
      done();
    },
  });
}

const lineOf = (event: object): Buffer => Buffer.from(`${JSON.stringify(event)}\n`);

/** The work never waits for the reader: one that is behind misses progress, and then notices. */
export class Events {
  private readonly stream: Writable;
  private unsent: Progress | undefined;
  private unit: string | undefined;
  private timer: NodeJS.Timeout | undefined;
  private skipped = 0;
  private hasEnded = false;

  constructor(fd: number) {
    this.stream = openStream(fd).on('error', () => undefined);
  }

  update(progress: Progress): void {
    if (this.hasEnded) return;
    // The first count of a unit tells what earlier runs did, and the last that it is complete.
    const isFirst = progress.unit !== this.unit;
    if (isFirst) this.sendProgress();
    this.unit = progress.unit;
    this.unsent = progress;
    if (isFirst) this.sendProgress();
    this.timer ??= setInterval(() => {
      if (this.stream.writableLength === 0) this.sendProgress();
    }, PROGRESS_INTERVAL_MS).unref();
  }

  notice(message: string): void {
    if (this.stream.writableLength > MAX_BACKLOG_BYTES) this.skipped++;
    else {
      this.sendSkipped();
      this.send({ event: 'notice', message });
    }
  }

  /** Sends the last event. If the reader is gone, or takes nothing for `patienceMs`, that event goes to stderr. */
  async end(outcome: Outcome, patienceMs: number): Promise<void> {
    clearInterval(this.timer);
    this.sendSkipped();
    this.sendProgress();
    this.hasEnded = true;
    const line = lineOf(outcome);
    for (let at = 0; at < line.length; at += PIECE_BYTES) {
      if (await this.isTaken(line.subarray(at, at + PIECE_BYTES), patienceMs)) continue;
      this.stream.destroy();
      process.stderr.write(`shardmill: the last event could not be written to --events:\n${line.toString()}`);
      return;
    }
  }

  private isTaken(piece: Buffer, patienceMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => resolve(false), patienceMs);
      this.stream.write(piece, (error) => {
        clearTimeout(timer);
        resolve(!error);
      });
    });
  }

  private send(event: object): void {
    if (!this.hasEnded && this.stream.writable) this.stream.write(lineOf(event));
  }

  private sendProgress(): void {
    if (this.unsent) this.send({ event: 'progress', ...this.unsent });
    this.unsent = undefined;
  }

  private sendSkipped(): void {
    const message = `(${countOf(this.skipped, 'lines')} left out, since they were not read in time)`;
    if (this.skipped > 0) this.send({ event: 'notice', message });
    this.skipped = 0;
  }
}
