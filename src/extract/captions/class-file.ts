// The file of --classes: a name on each line, whose place is its number. It only grows, so no number changes its meaning.
import { mkdirSync, readFileSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { describeError, errorCode, ifExists, RefusedError } from '../../io/errors.js';
import { removeIfEmpty, statIfExists, writeDurably } from '../../io/fs/files.js';
import { findRepeat } from '../../io/lists.js';
import { type HeldClaim, pause, takeClaim } from '../../job/store/claim.js';
import { hiddenName, paths } from '../../job/store/folder.js';

interface ClassFile {
  bytes: Buffer;
  names: string[];
}

/** In the order of Python's `sorted`. */
export const sortClasses = (names: Iterable<string>): string[] =>
  [...new Set(names)].sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));

/** Undefined if it is absent. */
export function readClassFile(path: string): ClassFile | undefined {
  try {
    const stats = statIfExists(path);
    if (!stats) return undefined;
    if (!stats.isFile()) throw new Error('it is no plain file');
    const bytes = readFileSync(path);
    const text = decodeUtf8(bytes, 'it').trimEnd();
    const names = text === '' ? [] : text.split(/\r\n?|\n/).map((line) => line.trim());
    if (names.includes('')) throw new Error(`line ${names.indexOf('') + 1} is empty`);
    const twice = findRepeat(names, (name) => name);
    if (twice !== undefined) throw new Error(`it has "${twice}" twice`);
    return { bytes, names };
  } catch (error) {
    throw new RefusedError(`cannot take classes from ${path}: ${describeError(error)}`);
  }
}

/** What the spellings of one name share, as Kinetics' `air drumming` and its folder `air_drumming` do. */
export const plainClass = (name: string): string =>
  name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s._-]/g, '');

/** The names on a line that has more than a name: `1 Archery`, `0,abseiling` or `"abseiling": 0,`. */
function namesWithin(line: string): string[] {
  const bare = /^[a-z]?\d+[\s,:]+(.+)$|^(.+?)[\s,:]+\d+$/.exec(line)?.slice(1).join('') ?? line;
  if (bare === line && !/[\t"]|^[[{]|,\S/.test(line)) return [];
  return [bare, ...bare.split(/[\t,;:"'[\]{}]/)].map(plainClass).filter((name) => /\D/.test(name));
}

/** A class that the file has in another form would get a second number. */
function refuseTwins(path: string, listed: readonly string[], missing: readonly string[]): void {
  const lines = listed.map(namesWithin).filter((names) => names.length > 0);
  const within = new Set(2 * lines.length >= listed.length ? lines.flat() : []);
  const spellings = new Map(listed.map((name) => [plainClass(name), name]));
  for (const name of missing) {
    const plain = plainClass(name);
    if (within.size > 1 && within.has(plain))
      throw new RefusedError(
        `${path} has a number or other text beside "${name}"; --classes needs a file with only a name on each line`,
      );
    if (spellings.has(plain))
      throw new RefusedError(
        `the class "${name}" looks like "${spellings.get(plain)}" in ${path}; spell them alike, or if they are two classes, add it to the file yourself`,
      );
  }
}

/** Those of `wanted` that the file lacks, in the order in which they are added. */
export function missingFrom(path: string, listed: readonly string[], wanted: Iterable<string>): string[] {
  const known = new Set(listed);
  const missing = sortClasses([...wanted].filter((name) => !known.has(name)));
  const unfit = missing.find((name) => name !== name.trim() || /[\r\n]/.test(name));
  if (unfit !== undefined)
    throw new RefusedError(`the class ${JSON.stringify(unfit)} cannot be a line of ${path}; rename it`);
  if (missing.length > 0) refuseTwins(path, listed, missing);
  return missing;
}

async function claim(folder: string, signal: AbortSignal | undefined): Promise<HeldClaim> {
  for (;;) {
    try {
      const taken = await takeClaim(folder, 'classes', true);
      if (!('rival' in taken)) return taken;
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') throw error; // the last holder has just removed the folder
    }
    await pause(signal);
  }
}

/** Gives all of the file's names. It is replaced whole, under a claim, so readers need none. */
export async function addClasses(
  path: string,
  wanted: ReadonlySet<string>,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  const real = ifExists(() => realpathSync(path)) ?? path;
  const folder = `${hiddenName(real)}.lock`;
  let held: HeldClaim | undefined;
  try {
    mkdirSync(dirname(real), { recursive: true });
    held = await claim(folder, signal);
    const { bytes = Buffer.alloc(0), names = [] } = readClassFile(real) ?? {};
    const missing = missingFrom(path, names, wanted);
    if (missing.length === 0) return names;
    const text = bytes.toString();
    const newline = text.includes('\r\n') ? '\r\n' : '\n';
    const lines = [...(names.length > 0 ? [text.replace(/(?<=\S[ \t]*)[\r\n]\s*$/, '')] : []), ...missing];
    held.assertClaim();
    writeDurably(real, lines.join(newline) + newline);
    return [...names, ...missing];
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof RefusedError
      ? error
      : new RefusedError(`cannot add classes to ${path}: ${describeError(error)}`);
  } finally {
    held?.release();
    for (const own of [paths.claims(folder), folder]) removeIfEmpty(own);
  }
}
