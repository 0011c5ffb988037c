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
  /** A file, `-` or `pipe:CMD` that lists the inputs, one a line. Several add up, and follow `inputs`. */
  filelist?: string | readonly string[];
}

/** The inputs as the user gave them. It is plain data, so that a job can keep it and list its inputs again. */
export interface InputRequest extends InputOptions {
  cwd: string;
}

/** The lists that were named, in order. */
export const filelistsOf = ({ filelist = [] }: InputOptions): string[] => [filelist].flat();

/** A single list is stored as a string, however it was given, so that equal requests are stored alike. */
export function requestOf(options: InputOptions): InputRequest {
  const lists = filelistsOf(options);
  return { inputs: options.inputs, filelist: lists.length > 1 ? lists : lists[0], cwd: process.cwd() };
}

async function canReadAgain(list: Location): Promise<boolean> {
  if (list.path === undefined) return !list.isStdio;
  return !list.path.startsWith('/dev/') && (await list.info().catch(() => undefined)) !== undefined;
}

/** Whether every list of inputs can be read a second time. */
export const canListAgain = async (request: InputRequest): Promise<boolean> =>
  (await Promise.all(filelistsOf(request).map((list) => canReadAgain(locate(list, request.cwd))))).every(Boolean);

export async function readLines(location: Location): Promise<string[]> {
  try {
    return await readList(chunksOf(await location.open()), location.label);
  } catch (error) {
    if (error instanceof RefusedError) throw error;
    throw new RefusedError(`cannot read ${location.label}: ${describeError(error)}`);
  }
}

/** Expands each input, and refuses with every bad one named, not just the first. */
async function expandEach(inputs: readonly string[], cwd: string, accept: Accept): Promise<Found[][]> {
  const outcomes = await mapLimited(inputs, REQUEST_CONCURRENCY, (input) =>
    expandInput(input, cwd, accept).catch((error: unknown) => {
      currentCall().control.signal?.throwIfAborted();
      const cause = describeError(error);
      return cause.includes(shownName(input)) ? cause : `${shownName(input)}: ${cause}`;
    }),
  );
  const problems = outcomes.filter((outcome) => typeof outcome === 'string');
  if (problems.length === 1) throw new RefusedError(problems[0]);
  if (problems.length > 1) throw new RefusedError(`${problems.length} inputs cannot be used:${listSome(problems)}`);
  return outcomes as Found[][];
}

async function expandInput(input: string, cwd: string, accept: Accept): Promise<Found[]> {
  const { path } = locate(input, cwd);
  // The pattern leaves an IPv6 address whole.
  const parts = path !== undefined && existsSync(path) ? [input] : input.split(/(?<!\[[\da-f:]*)::/i);
  return (await mapLimited(parts, 1, (part) => locate(part, cwd).list(accept))).flat();
}

function assertStdinOnce(names: readonly string[]): void {
  if (names.indexOf('-') !== names.lastIndexOf('-')) throw new RefusedError('stdin (-) can be read only once');
}

/** What each argument, and each line of the lists, leads to. `accept` filters what folders and globs hold. */
export async function resolveInputs(
  request: InputRequest,
  accept: Accept,
): Promise<{ label: string; found: Found[] }[]> {
  const lists = filelistsOf(request);
  assertStdinOnce(lists);
  const listed = await mapLimited(lists, 1, async (list) => {
    const lines = await readLines(locate(list, request.cwd));
    if (lines.length === 0) throw new RefusedError(`the list ${shownName(list)} is empty`);
    return lines;
  });
  const inputs = [request.inputs ?? [], ...listed].flat();
  const groups = await expandEach(inputs, request.cwd, accept);
  assertStdinOnce([...lists, ...groups.flat().map(({ location }) => location.name)]);
  return groups.map((found, i) => ({ label: findStream(inputs[i])?.label ?? shownName(inputs[i]), found }));
}
