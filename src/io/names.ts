// Names as users type them: braces, and paths.
import { dirname, resolve, sep } from 'node:path';
import { RefusedError } from './errors.js';

const MAX_BRACE_NAMES = 1_000_000;
const MAX_BRACE_CHARACTERS = 400_000_000;
const MAX_BRACE_GROUPS = 100;

/** What other programs fill in: `{name}`, `{0..9}`, `%s`, `%5d` and `%(name)s`. */
export const FOREIGN_PLACEHOLDER = /\{[^{}/]*\}|%(\(\w+\))?\d*[sdiu](?![a-zA-Z\d])/;

/** Expands braces in full, or refuses. */
export async function expandBraces(pattern: string): Promise<string[]> {
  const bare = pattern.replace(/\\./gs, '').replace(/[^{}]/g, '');
  if (bare === '') return [pattern];
  let depth = 0;
  for (const brace of bare) if ((depth += brace === '{' ? 1 : -1) < 0) break;
  if (depth !== 0) throw new RefusedError('its braces are not balanced');
  if (bare.length > 2 * MAX_BRACE_GROUPS) throw new RefusedError(`it has more than ${MAX_BRACE_GROUPS} brace groups`);
  // No name is longer than the pattern, so the count is the only limit that the library can reach.
  const limit = Math.min(MAX_BRACE_NAMES, Math.floor(MAX_BRACE_CHARACTERS / pattern.length));
  const { expand } = await import('brace-expansion');
  const names = expand(pattern, { max: limit + 1, maxLength: Infinity, maxSteps: Infinity });
  if (names.length > limit) throw new RefusedError(`it expands to more than ${limit} names; list them with -T`);
  return names;
}

/** The deepest folder that holds all of these files, whose names are absolute paths or URLs. */
export function commonFolder(names: readonly string[]): string {
  let common = dirname(names[0] ?? '/');
  for (const name of names) while (!isInside(name, common) && common !== dirname(common)) common = dirname(common);
  return common;
}

/** Whether the absolute `path` lies below `folder`. */
export function isInside(path: string, folder: string): boolean {
  return path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** A program's name or path, made to mean the same from any working folder. */
export const anchorProgram = (name: string | undefined): string | undefined =>
  name?.includes('/') ? resolve(name) : name;
