// From what users type to file names: braces, globs and folders.
import { existsSync } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { describeError, listSome, RefusedError } from './errors.js';

const MAX_BRACE_NAMES = 1_000_000;
const MAX_BRACE_CHARACTERS = 400_000_000;
const MAX_BRACE_GROUPS = 100;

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

/** A file that an input led to. */
export interface FoundFile {
  /** As the user would write it. */
  path: string;
  /** Its path below the folder, or the fixed part of the pattern, that led to it. */
  treePath: string;
}

/** Orders text by UTF-16 code unit, the same in every locale. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** The files under a folder, in a fixed order. Dot files are ignored, and links are followed but never in a circle. */
async function walkFolder(folder: string, accept: (name: string) => boolean): Promise<string[]> {
  const files: string[] = [];
  const visit = async (path: string, parents: readonly string[]): Promise<void> => {
    const real = await realpath(path);
    if (parents.includes(real)) return;
    const entries = await readdir(path, { withFileTypes: true });
    for (const entry of entries.sort((a, b) => compareText(a.name, b.name))) {
      if (entry.name.startsWith('.')) continue;
      const child = join(path, entry.name);
      // A dead link counts as a file, so that it is reported and not passed over.
      const target = entry.isSymbolicLink() ? await stat(child).catch(() => entry) : entry;
      if (target.isDirectory()) await visit(child, [...parents, real]);
      else if (accept(entry.name)) files.push(child);
    }
  };
  await visit(folder, []);
  return files;
}

/** The folder that holds everything a pattern can match. */
function fixedFolder(pattern: string): string {
  return dirname(`${pattern.split(/[*?[{]/)[0]}x`);
}

async function matchGlob(pattern: string): Promise<string[]> {
  if (!/[*?[]/.test(pattern)) throw new RefusedError(`no such file or folder: ${pattern}`);
  const { glob } = await import('tinyglobby');
  const cwd = fixedFolder(pattern);
  const rest = relative(cwd, pattern).replace(/[()!+@|{}]/g, '\\$&');
  const matches = await glob(rest, { cwd, onlyFiles: false, expandDirectories: false });
  if (matches.length === 0) throw new RefusedError(`nothing matches ${pattern}`);
  return matches.map((match) => join(cwd, match)).sort(compareText);
}

/**
 * The files that one input names. A name that exists is taken literally. `accept` filters what is found in folders
 * and by globs; a file that is named is always taken.
 */
export async function findFiles(input: string, accept: (name: string) => boolean): Promise<FoundFile[]> {
  const isLiteral = existsSync(input);
  const found: string[] = [];
  for (const name of isLiteral ? [input] : await expandBraces(input)) {
    const isNamed = isLiteral || existsSync(name);
    for (const path of isNamed ? [name] : await matchGlob(name)) {
      if ((await stat(path)).isDirectory()) for (const file of await walkFolder(path, accept)) found.push(file);
      else if (isNamed || accept(basename(path))) found.push(path);
    }
  }
  if (isLiteral && found[0] === input) return [{ path: input, treePath: '' }];
  const root = isLiteral ? input : fixedFolder(input);
  return found.map((path) => ({ path, treePath: relative(root, path) }));
}

/** Resolves each input, and refuses with every bad one named, not just the first. */
export async function resolveEach<T>(
  inputs: readonly string[],
  resolveOne: (input: string) => Promise<T>,
  label: (input: string) => string = (input) => input,
): Promise<T[]> {
  const results: T[] = [];
  const problems: string[] = [];
  for (const input of inputs) {
    try {
      results.push(await resolveOne(input));
    } catch (error) {
      const cause = describeError(error);
      problems.push(cause.includes(input) ? cause : `${label(input)}: ${cause}`);
    }
  }
  if (problems.length === 1) throw new RefusedError(problems[0]);
  if (problems.length > 1) throw new RefusedError(`${problems.length} inputs cannot be used:${listSome(problems)}`);
  return results;
}

/** The deepest folder that holds all of these files. */
export function commonFolder(paths: readonly string[]): string {
  let common = dirname(resolve(paths[0] ?? 'x'));
  for (const path of paths) while (!isInside(resolve(path), common)) common = dirname(common);
  return common;
}

/** Whether the absolute `path` lies below `folder`. */
export function isInside(path: string, folder: string): boolean {
  return path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}
