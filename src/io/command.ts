// The shell command of a `pipe:` input or output.
import { existsSync } from 'node:fs';
import type { StdioOptions } from 'node:child_process';
import { type Child, readTail, startChild } from './child.js';
import { scrub } from './redact.js';

export const isCommand = (name: string): boolean => name.startsWith('pipe:');

/** A child whose `ended` also quotes the end of its stderr. */
function withComplaint(child: Child, subject: string, clean: (text: string) => string): Child {
  const ended = Promise.all([child.ended, readTail(child.process.stderr)]).then(([failure, tail]) => {
    const complaint = clean(tail).trim().split('\n').slice(-3).join(' / ');
    return failure && `${subject} ${failure}${complaint && `: ${complaint}`}`;
  });
  return { ...child, ended };
}

/** With bash, a failure anywhere in a pipeline fails the command. */
export function startCommand(name: string, stdio: StdioOptions): Child {
  const [shell, ...options] = existsSync('/bin/bash') ? ['/bin/bash', '--norc', '-o', 'pipefail'] : ['/bin/sh'];
  const child = startChild(shell, [...options, '-c', name.slice('pipe:'.length)], { stdio });
  return withComplaint(child, 'the command', (text) => scrub(text, name));
}

/** A program that reads its stdin and writes its stdout. */
export function startFilter([program, ...args]: readonly string[]): Child {
  return withComplaint(startChild(program, args, { stdio: 'pipe' }), `the program "${program}"`, (text) => text);
}

export const quoteForShell = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** The same command, made to run in `folder` wherever it is started from. */
export function inFolder(name: string, folder: string): string {
  return `pipe:cd ${quoteForShell(folder)} || exit\n${name.slice('pipe:'.length)}`;
}
