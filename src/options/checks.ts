// Checks for the options of public functions. Messages use the flag's spelling, which the option's name mirrors.
import { resolve } from 'node:path';
import { RefusedError } from '../io/errors.js';
import { canWrite } from '../io/fs/files.js';
import { looksLikeUrl, shownName } from '../io/redact.js';

export function refuseValue(flag: string, accepted: string, value: unknown): never {
  const shown = typeof value === 'number' ? String(value) : JSON.stringify(value);
  throw new RefusedError(`${flag} must be ${accepted}, not ${shown}`);
}

/** Passes undefined through, so that a default can follow with `??`. */
export function wholeNumber<T extends number | undefined>(flag: string, value: T, low: number, high = Infinity): T {
  if (value === undefined || (Number.isSafeInteger(value) && value >= low && value <= high)) return value;
  return refuseValue(
    flag,
    `a whole number ${high === Infinity ? `of ${low} or more` : `from ${low} to ${high}`}`,
    value,
  );
}

export function positiveNumber<T extends number | undefined>(flag: string, value: T): T {
  if (value === undefined || (Number.isFinite(value) && value > 0)) return value;
  return refuseValue(flag, 'a number above 0', value);
}

export function oneOf<T extends string | undefined>(flag: string, value: T, choices: readonly string[]): T {
  return value === undefined || choices.includes(value) ? value : refuseValue(flag, choices.join(' or '), value);
}

/** Refuses if more than one of these flags has a value. */
export function atMostOne(flags: Record<string, unknown>): void {
  const given = Object.keys(flags).filter((flag) => flags[flag] !== undefined && flags[flag] !== false);
  if (given.length > 1) throw new RefusedError(`${given.join(' and ')} cannot be used together`);
}

export const checkWorkers = ({ workers }: { workers?: number }): number | undefined =>
  wholeNumber('--workers', workers, 1, 1024);

/** Gives the absolute path. */
export function checkTmpDir({ tmpDir }: { tmpDir?: string }): string | undefined {
  if (tmpDir === undefined) return undefined;
  if (looksLikeUrl(tmpDir) || !canWrite(resolve(tmpDir)))
    throw new RefusedError(`cannot write to --tmp-dir ${shownName(tmpDir)}`);
  return resolve(tmpDir);
}

/** Reads `90`, `1:30` or `0:01:30.5` as seconds. */
export function parseClock(text: string): number | undefined {
  if (!/^(\d+:){0,2}(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?$/i.test(text)) return undefined;
  return text.split(':').reduce((seconds, part) => seconds * 60 + Number(part), 0);
}
