// From arguments, or a list of them, to the names of sources.
import { existsSync } from 'node:fs';
import { chunksOf } from './chunks.js';
import { describeError, RefusedError } from './errors.js';
import { expandBraces, findFiles, type FoundFile, resolveEach } from './names.js';
import { shownName } from './redact.js';
import { isFileName, openSource } from './source.js';
import { readList } from './text.js';

export interface InputOptions {
  /** Files, folders, globs, brace patterns, `::` lists, `-`, `pipe:CMD` and http(s) URLs. */
  inputs?: readonly string[];
  /** A file, `-` or `pipe:CMD` that lists the inputs, one a line. It wins over `inputs`. */
  filelist?: string;
}

/** The lines of a text source. */
export async function readLines(name: string): Promise<string[]> {
  try {
    return await readList(chunksOf(await openSource(name)), shownName(name));
  } catch (error) {
    throw error instanceof RefusedError
      ? error
      : new RefusedError(`cannot read ${shownName(name)}: ${describeError(error)}`);
  }
}

async function expandInput(input: string, accept: (name: string) => boolean): Promise<FoundFile[]> {
  const found: FoundFile[][] = [];
  // The second pattern leaves an IPv6 address whole.
  for (const part of existsSync(input) && isFileName(input) ? [input] : input.split(/(?<!\[[\da-f:]*)::/i)) {
    if (isFileName(part))
      found.push(await findFiles(existsSync(part) ? part : part.replace(/^file:(\/\/)?/, ''), accept));
    else {
      const names = await expandBraces(part);
      found.push((names.length === 1 ? [part] : names).map((path) => ({ path, treePath: '' })));
    }
  }
  return found.flat();
}

/** The sources of each argument. `accept` filters what folders and globs hold. */
export async function resolveInputs(options: InputOptions, accept: (name: string) => boolean): Promise<FoundFile[][]> {
  const inputs = options.filelist === undefined ? (options.inputs ?? []) : await readLines(options.filelist);
  if (inputs.length === 0 && options.filelist !== undefined)
    throw new RefusedError(`the list ${shownName(options.filelist)} is empty`);
  const groups = await resolveEach(inputs, (input) => expandInput(input, accept), shownName);
  const stdinUses = groups.flat().filter(({ path }) => path === '-').length + (options.filelist === '-' ? 1 : 0);
  if (stdinUses > 1) throw new RefusedError('stdin (-) can be read only once');
  return groups;
}
