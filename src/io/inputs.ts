// From arguments, or a list of them, to locations.
import { existsSync } from 'node:fs';
import { currentCall } from './call.js';
import { chunksOf } from './bytes/chunks.js';
import { mapLimited } from './concurrency.js';
import { describeError, listSome, RefusedError } from './errors.js';
import type { Accept } from './fs/find.js';
import { locate } from './locations/index.js';
import type { Found, Location } from './locations/location.js';
import { REQUEST_CONCURRENCY } from './locations/store.js';
import { findStream } from './locations/stream.js';
import { shownName } from './redact.js';
import { readList } from './bytes/text.js';

export interface InputOptions {
  /** Files, folders, globs, brace patterns, `::` lists, `-`, `pipe:CMD`, http(s) URLs, `s3://` and `hf://datasets/`. */
  inputs?: readonly string[];
  /** A file, `-` or `pipe:CMD` that lists the inputs, one a line. It wins over `inputs`. */
  filelist?: string;
}

/** The inputs as the user gave them. It is plain data, so that a job can keep it and list its inputs again. */
export interface InputRequest extends InputOptions {
  cwd: string;
}

export const requestOf = ({ inputs, filelist }: InputOptions): InputRequest => ({
  inputs,
  filelist,
  cwd: process.cwd(),
});

/** Whether the list of inputs can be had a second time. */
export async function canListAgain({ filelist, cwd }: InputRequest): Promise<boolean> {
  if (filelist === undefined) return true;
  const list = locate(filelist, cwd);
  if (list.path === undefined) return list.scheme !== 'stdio';
  return !list.path.startsWith('/dev/') && (await list.info().catch(() => undefined)) !== undefined;
}

export async function readLines(location: Location): Promise<string[]> {
  try {
    return await readList(chunksOf(await location.open()), location.label);
  } catch (error) {
    throw error instanceof RefusedError
      ? error
      : new RefusedError(`cannot read ${location.label}: ${describeError(error)}`);
  }
}

/** Resolves each input, and refuses with every bad one named, not just the first. */
async function resolveEach<T>(inputs: readonly string[], resolveOne: (input: string) => Promise<T>): Promise<T[]> {
  const outcomes = await mapLimited(inputs, REQUEST_CONCURRENCY, (input) =>
    resolveOne(input).then(
      (result) => ({ result, problems: [] }),
      (error: unknown) => {
        currentCall().control.signal?.throwIfAborted();
        const cause = describeError(error);
        return {
          result: undefined,
          problems: [cause.includes(shownName(input)) ? cause : `${shownName(input)}: ${cause}`],
        };
      },
    ),
  );
  const problems = outcomes.flatMap((outcome) => outcome.problems);
  if (problems.length === 1) throw new RefusedError(problems[0]);
  if (problems.length > 1) throw new RefusedError(`${problems.length} inputs cannot be used:${listSome(problems)}`);
  return outcomes.map(({ result }) => result!);
}

async function expandInput(input: string, cwd: string, accept: Accept): Promise<Found[]> {
  const { path } = locate(input, cwd);
  // The pattern leaves an IPv6 address whole.
  const parts = path !== undefined && existsSync(path) ? [input] : input.split(/(?<!\[[\da-f:]*)::/i);
  return (await mapLimited(parts, 1, (part) => locate(part, cwd).list(accept))).flat();
}

/** What each argument, or each line of the list, leads to. `accept` filters what folders and globs hold. */
export async function resolveInputs(
  { inputs: named = [], filelist, cwd }: InputRequest,
  accept: Accept,
): Promise<{ label: string; found: Found[] }[]> {
  const inputs = filelist === undefined ? named : await readLines(locate(filelist, cwd));
  if (inputs.length === 0 && filelist !== undefined) throw new RefusedError(`the list ${shownName(filelist)} is empty`);
  const groups = await resolveEach(inputs, (input) => expandInput(input, cwd, accept));
  const stdinUses = groups.flat().filter(({ location }) => location.name === '-').length;
  if (stdinUses + Number(filelist === '-') > 1) throw new RefusedError('stdin (-) can be read only once');
  return groups.map((found, i) => ({ label: findStream(inputs[i])?.label ?? shownName(inputs[i]), found }));
}
