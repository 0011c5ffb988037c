// Programs that are part of a stream.
import { type Child, readTail, startChild } from './child.js';
import { childError, FaultError } from '../faults.js';

/** A child whose failure quotes the end of its stderr. `stop` kills it, and waits for its end. */
export type Command = Omit<Child, 'ended'> & { ended: Promise<FaultError | undefined>; stop: () => Promise<void> };

export function withComplaint(child: Child, subject: string, clean: (text: string) => string): Command {
  const ended = Promise.all([child.ended, readTail(child.process.stderr)]).then(
    ([failure, tail]) => failure && childError(subject, failure, clean(tail).trim().split('\n').slice(-3).join(' / ')),
  );
  const stop = async (): Promise<void> => {
    child.kill();
    await ended;
  };
  return { ...child, ended, stop };
}

/** A program that reads its stdin and writes its stdout. */
export function startFilter([program, ...args]: readonly string[]): Command {
  return withComplaint(startChild(program, args, { stdio: 'pipe' }), `the program "${program}"`, (text) => text);
}

export const quoteForShell = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
