// Flags that several commands have, and the readers of their values.
import { dirname, resolve } from 'node:path';
import type { Options } from 'yargs';
import { parseClock, refuseValue } from '../options/checks.js';

import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/fs/files.js';

/** Of a flag that is given twice, the last counts. */
function last(value: string | string[]): string {
  return Array.isArray(value) ? value.at(-1)! : value;
}

const VALUE_KINDS = new Map<string, 'number' | 'size'>();
/** One name can be a number in one command and text in another, so the first word of its help tells them apart. */
const keyOf = (name: string, describe: string): string => `${name} ${describe.split(/\s/)[0]}`;
export const valueKindOf = (name: string, describe: string): string | undefined =>
  VALUE_KINDS.get(keyOf(name, describe));

/** A flag with one value, which `read` turns into an option. */
export function valueFlag<T>(
  describe: string,
  read: (text: string) => T,
  more: Pick<Options, 'alias'> = {},
): { type: 'string'; describe: string; requiresArg: true; coerce: (value: string | string[]) => T } {
  return { type: 'string', describe, requiresArg: true, coerce: (value) => read(last(value)), ...more };
}

export function textFlag<T extends string = string>(
  describe: string,
  alias?: string | string[],
): ReturnType<typeof valueFlag<T>> {
  return valueFlag(describe, (text) => text as T, { alias });
}

/** For a stage, where keeping only the last would pass over the others in silence. */
export function onceFlag(name: string, describe: string): ReturnType<typeof textFlag<string>> {
  const coerce = (value: string | string[]): string => {
    if (!Array.isArray(value)) return value;
    throw new RefusedError(`--${name} can be given once; pipe the samples into a second cat for another`);
  };
  return { ...textFlag(describe), coerce };
}

export function numberFlag(
  name: string,
  describe: string,
  alias?: string | string[],
): ReturnType<typeof valueFlag<number>> {
  VALUE_KINDS.set(keyOf(name, describe), 'number');
  const read = (text: string): number =>
    text.trim() === '' || Number.isNaN(Number(text)) ? refuseValue(`--${name}`, 'a number', text) : Number(text);
  return valueFlag(describe, read, { alias });
}

/** K, M, G and T are powers of 1024, with or without `iB`. KB, MB, GB and TB are powers of 1000. */
export function sizeFlag(name: string, describe: string): ReturnType<typeof valueFlag<number>> {
  VALUE_KINDS.set(keyOf(name, describe), 'size');
  return valueFlag(describe, (text) => {
    const [, number, prefix, suffix] =
      /^(\d+\.?\d*(?:e\d+)?) ?([kmgt]?)(i?b?)$/.exec(text.toLowerCase()) ??
      refuseValue(`--${name}`, 'a size, such as 500M or 1G', text);
    return Math.floor(Number(number) * (suffix === 'b' ? 1000 : 1024) ** ' kmgt'.indexOf(prefix || ' '));
  });
}

export function pixelsFlag(
  name: string,
  describe: string,
): ReturnType<typeof valueFlag<{ width: number; height: number }>> {
  VALUE_KINDS.set(keyOf(name, describe), 'size');
  return valueFlag(describe, (text) => {
    const [, width, height = width] =
      /^(\d+)(?:[x×](\d+))?$/i.exec(text) ?? refuseValue(`--${name}`, 'N or WIDTHxHEIGHT, such as 640x360', text);
    return { width: Number(width), height: Number(height) };
  });
}

/** Values apart by commas or spaces. The flag may be given again, to add more. */
export function listFlag<T>(
  describe: string,
  read: (text: string) => T,
): { type: 'string'; describe: string; requiresArg: true; coerce: (value: string | string[]) => T[] } {
  return {
    type: 'string',
    describe,
    requiresArg: true,
    coerce: (value) =>
      [value].flat().flatMap((text) =>
        text
          .split(/[,\s]+/)
          .filter(Boolean)
          .map(read),
      ),
  };
}

/** Names with numbers, such as `train=98,val=2`. */
export function sharesFlag(name: string, describe: string): ReturnType<typeof valueFlag<Record<string, number>>> {
  return valueFlag(describe, (text) => {
    const pairs = text.split(',').map((pair) => /^\s*([^=\s]+)=(\d*\.?\d+)%?\s*$/.exec(pair));
    if (pairs.includes(null) || new Set(pairs.map((pair) => pair![1])).size < pairs.length)
      refuseValue(`--${name}`, 'different names with their shares, such as train=98,val=2', text);
    return Object.fromEntries(pairs.map((pair) => [pair![1], Number(pair![2])]));
  });
}

/** A flag whose every value is kept as it is. */
export function repeatedFlag(describe: string): ReturnType<typeof listFlag<string>> {
  return { type: 'string', describe, requiresArg: true, coerce: (value) => [value].flat() };
}

export function switchFlag(describe: string, alias?: string): { type: 'boolean'; describe: string; alias?: string } {
  return { type: 'boolean', describe, alias };
}

export function readClock(flag: string, text: string): number {
  return parseClock(text) ?? refuseValue(flag, 'seconds or [HH:]MM:SS', text);
}

/** The arguments after the command's name. They are not declared to yargs, which would lose a lone `-`. */
export function positionals(argv: { _: (string | number)[] }, commandWords = 1): string[] {
  return argv._.slice(commandWords).map(String);
}

export function onlyPositional(argv: { _: (string | number)[] }, what: string, commandWords = 1): string {
  const words = positionals(argv, commandWords);
  if (words.length !== 1) throw new RefusedError(`name one ${what}; ${words.length} were given`);
  return words[0];
}

export const globalFlags = {
  'help-all': switchFlag('Show help, with the cluster flags'),
  json: switchFlag('Print the final report as one JSON object'),
  quiet: switchFlag('Print no progress and no messages, except for a failure', 'q'),
  verbose: switchFlag('Print more, and stack traces', 'v'),
};

/** Checked before any work, since the picture is drawn last. */
export function pngFlag(name: string, describe: string, alias?: string): ReturnType<typeof valueFlag<string>> {
  const read = (path: string): string =>
    /\.png$/i.test(path) && canWrite(dirname(resolve(path)))
      ? resolve(path)
      : refuseValue(`--${name}`, 'a .png file that can be written', path);
  return valueFlag(describe, read, { alias });
}

export const ffmpegFlag = { ffmpeg: textFlag('The ffmpeg program [SHARDMILL_FFMPEG, then PATH]') };
export const decoderChoiceFlags = {
  decoder: textFlag<'auto' | 'libav' | 'ffmpeg'>(
    'libav needs no ffmpeg program; auto takes it unless one is named [auto]',
  ),
  ...ffmpegFlag,
};

export const recordFlags = {
  overwrite: switchFlag('Redo the planned items, replacing their results'),
  'dry-run': switchFlag('Check and plan, but write nothing'),

  'logs-dir': textFlag('Keep the job folder here, not beside the output', 'slurm-output-root-dir'),
  'job-name': textFlag("The job folder's name in --logs-dir"),
};

export const jobFlags = { ...recordFlags, fsync: switchFlag('Flush each result to disk before recording it') };
