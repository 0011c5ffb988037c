// Refusals of options. They use the flag's spelling, which the option's name mirrors.
import { RefusedError } from '../io/errors.js';

export function refuseValue(flag: string, accepted: string, value: unknown): never {
  const shown = typeof value === 'number' ? String(value) : JSON.stringify(value);
  throw new RefusedError(`${flag} must be ${accepted}, not ${shown}`);
}

/** Refuses if more than one of these flags has a value. */
export function atMostOne(flags: Record<string, unknown>): void {
  const given = Object.keys(flags).filter((flag) => flags[flag] !== undefined && flags[flag] !== false);
  if (given.length > 1) throw new RefusedError(`${given.join(' and ')} cannot be used together`);
}

/** Reads `90`, `1:30` or `0:01:30.5` as seconds. */
export function parseClock(text: string): number | undefined {
  if (!/^(\d+:){0,2}(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?$/i.test(text)) return undefined;
  return text.split(':').reduce((seconds, part) => seconds * 60 + Number(part), 0);
}
