// Where archives go: one output, or a pattern that numbers shards.
import { fstatSync, type Stats, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { refuseValue } from '../../io/checks.js';
import { inFolder, isCommand } from '../../io/command.js';
import { ifExists, RefusedError } from '../../io/errors.js';
import { canWrite, listFolder } from '../../io/files.js';
import { isUrl } from '../../io/http.js';
import { shownName } from '../../io/redact.js';
import { isFileName } from '../../io/source.js';

import { commandIdentity } from '../../job/folder.js';

/** `%%` is a percent sign, in a name that has a number. */
const PLACEHOLDER = /%%|%(0\d{1,2})?d/g;

/** Plain data, so that a plan can hold it. */
export interface Output {
  /** What to open, from any working folder. */
  name: string;
  /** Free of credentials. For a file it is the absolute path. */
  label: string;
  isPattern: boolean;
}

const numbersIn = (text: string): number => [...text.matchAll(PLACEHOLDER)].filter(([found]) => found !== '%%').length;
export const isPattern = (name: string): boolean => numbersIn(name) > 0;

export function fillPattern(pattern: string, shard: number): string {
  return pattern.replace(PLACEHOLDER, (found, width?: string) =>
    found === '%%' ? '%' : String(shard).padStart(Number(width ?? 0), '0'),
  );
}

/** Only a file's own name is a pattern, not its folder's. */
export function shardName({ name }: Output, shard: number): string {
  return isCommand(name) ? fillPattern(name, shard) : resolve(dirname(name), fillPattern(basename(name), shard));
}

/** The numbers of the files that match the pattern now. */
export function existingShards(output: Output): number[] {
  if (isCommand(output.name)) return [];
  const pattern = basename(output.name);
  const before = fillPattern(
    pattern.slice(0, [...pattern.matchAll(PLACEHOLDER)].find(([found]) => found !== '%%')!.index),
    0,
  );
  return listFolder(dirname(output.name)).flatMap((name) => {
    const digits = /^\d+/.exec(name.slice(before.length))?.[0] ?? '';
    const numbers = Array.from(digits, (_, i) => Number(digits.slice(0, i + 1)));
    return numbers.filter((shard) => fillPattern(pattern, shard) === name).slice(0, 1);
  });
}

export function checkOutput(given: string): Output {
  if (given === '' || isUrl(given) || /^[a-z0-9]+:\/\//.test(given)) {
    refuseValue('--output', "a file, - or a command such as 'pipe:aws s3 cp - s3://bucket/x.tar'", shownName(given));
  }
  if (/\{\w*:\d*d\}/.test(given)) refuseValue('--output', 'a name with %06d for the number', shownName(given));
  if (given === '-') {
    if (process.stdout.isTTY)
      throw new RefusedError('will not write an archive to a terminal; name a file with -o, or pipe it');
    return { name: given, label: given, isPattern: false };
  }
  if (isCommand(given)) {
    const folder = isPattern(given) ? process.cwd().replaceAll('%', '%%') : process.cwd();
    return {
      name: inFolder(given, folder),
      label: isPattern(given) ? commandIdentity(given) : shownName(given),
      isPattern: isPattern(given),
    };
  }
  const name = resolve(given);
  if (isPattern(dirname(given)) && !isPattern(basename(name)))
    refuseValue('--output', "a pattern with the number in the file's name", given);
  const stats = ifExists(() => statSync(name));
  if (stats?.isDirectory() || given.endsWith('/'))
    throw new RefusedError(`${given} is a folder; name a file in it, such as train-%06d.tar`);
  if ((stats?.isFile() ?? true) && !canWrite(dirname(name))) throw new RefusedError(`cannot write to ${dirname(name)}`);
  return { name, label: name, isPattern: isPattern(basename(name)) };
}

/** Where temporary files go unless the user says otherwise. */
export function defaultTempParent({ name }: Output): string {
  const isRegular = isFileName(name) && (ifExists(() => statSync(name).isFile()) ?? true);
  return isRegular ? dirname(name) : tmpdir();
}

/** Files are compared by identity, so links and redirections are caught too. */
export function refuseOutputAmongInputs(output: Output, inputs: readonly string[]): void {
  const identify = (name: string, standardFd: number): string | undefined => {
    const stats: Stats | undefined =
      name === '-' ? fstatSync(standardFd) : isFileName(name) ? ifExists(() => statSync(name)) : undefined;
    return stats?.isFile() ? `${stats.dev}:${stats.ino}` : undefined;
  };
  const names = output.isPattern ? existingShards(output).map((shard) => shardName(output, shard)) : [output.name];
  const taken = new Set(names.flatMap((name) => identify(name, 1) ?? []));
  const input = taken.size === 0 ? undefined : inputs.find((name) => taken.has(identify(name, 0) ?? ''));
  if (input !== undefined) throw new RefusedError(`${input} is both an input and the output; choose another output`);
}
