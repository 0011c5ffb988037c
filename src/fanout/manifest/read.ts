// Reads a manifest as lines of JSON. Only the ids are kept in memory; the lines are read again when they are needed.
import { hash } from 'node:crypto';
import { chmodSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { BufferedWriter } from '../../io/bytes/buffered-writer.js';
import { chunksOf } from '../../io/bytes/chunks.js';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { attempt, describeError, listSome, RefusedError } from '../../io/errors.js';
import { FileLocation } from '../../io/locations/file.js';
import { locate } from '../../io/locations/index.js';
import { outsideStrings, parsePythonJson } from '../../io/bytes/python-json.js';
import { PRIVATE_MODE } from '../../job/store/format.js';
import { type OpenTable, openTable, rowsOf } from '../../table/index.js';
import { linesOf } from '../../table/json-lines.js';
import { toJson } from '../../table/json-types.js';
import { findColumn, isTableName } from '../../table/row.js';
import { IdTable } from './entries.js';
import type { Naming } from './naming.js';

const MAX_ENTRIES = 16_000_000;
const HASH_BYTES = 6;
const MAX_CLASHES = 10;
const NEWLINE = Buffer.from('\n');
const NUMBERS = outsideStrings('-?\\d[\\d.eE+-]*');

export interface ManifestSettings {
  path: string;
  idField: string;
  skipBadLines: boolean;
}

/** What is kept of a manifest: its ids, and the line of each. */
export interface ManifestIndex extends ManifestSettings {
  /** The distinct ids, in order. An entry is an index into this table. */
  ids: IdTable;
  /**
   * How many lines that are no entry come before each entry. It has room for `MAX_ENTRIES`, since pages that are never
   * written cost no memory, and a plain manifest writes none.
   */
  linesSkipped: Uint32Array;
  /** The hash of each entry's line, with room in the same way. */
  lineHashes: Buffer;
  /** The file's identity, size and times from before it was read. */
  stamp: string | undefined;
  /** The id of each line that repeats an earlier line. */
  duplicates: string[];
  badLines: { line: number; cause: string }[];
  hasTextIds: boolean;
  hasNestedIds: boolean;
  /** Whether the file is just its entries, so that any program can read it as it is. */
  isPlain: boolean;
}

const hashLine = (text: string): string => hash('sha256', text.trim()).slice(0, 2 * HASH_BYTES);

function stampOf(path: string): string | undefined {
  const stats = attempt(() => statSync(path, { bigint: true }));
  return stats && [stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join();
}

/** Counted from 1. */
const lineNumberOf = ({ linesSkipped }: ManifestIndex, entry: number): number => entry + 1 + linesSkipped[entry];

export const lineHashOf = ({ lineHashes }: ManifestIndex, entry: number): string =>
  lineHashes.toString('hex', entry * HASH_BYTES, (entry + 1) * HASH_BYTES);

/** A number is spelled as Python would put it in a file name, with every digit. Throws if there is no id. */
export function readId(text: string, wanted: string): { id: string; isText: boolean } {
  let entry: Record<string, unknown> | null;
  try {
    entry = parsePythonJson(text) as typeof entry;
  } catch {
    throw new Error('it is not JSON');
  }
  if (typeof entry !== 'object' || entry === null) entry = {};
  const field = Object.hasOwn(entry, wanted) ? wanted : (findColumn(Object.keys(entry), wanted) ?? wanted);
  const value = Object.hasOwn(entry, field) ? entry[field] : undefined;
  if (typeof value === 'string') return { id: value, isText: true };
  if (value === undefined) {
    const likely = ['__key__', 'video'].find((name) => name in entry);
    const advice = likely ? `; pass --id-field ${likely}` : '';
    throw new Error(`it has no "${field}"${advice}`);
  }
  if (typeof value !== 'number') throw new Error(`its "${field}" is neither text nor a number`);
  if (Number.isSafeInteger(value) && !/\d[.eE]/.test(text)) return { id: String(value), isText: false };
  const withQuotes = text.replace(NUMBERS, (all, number?: string) => (number ? `"${number}"` : all));
  const quoted = parsePythonJson(withQuotes) as Record<string, string>;
  const id = /^-?\d+$/.test(quoted[field]) ? quoted[field] : Number.isInteger(value) ? value.toFixed(1) : String(value);
  return { id, isText: false };
}

/** Whether what could be a JSON document is JSON Lines with one entry. */
function isOneEntry({ head }: OpenTable, idField: string): boolean {
  const text = head.toString().trim();
  return !text.includes('\n') && attempt(() => readId(text, idField)) !== undefined;
}

/** Calls `visit` with each line, less its newline, or each row of a table. Gives whether the file was plain JSON Lines. */
async function forEachLine(
  { path, idField }: ManifestSettings,
  visit: (line: Buffer, number: number, problem?: string) => Promise<void> | undefined,
  signal?: AbortSignal,
): Promise<boolean> {
  const table = await openTable(locate(path));
  const { format } = table;
  if (
    format === 'parquet' ||
    (format === 'csv' && isTableName(path)) ||
    (format === 'json' && !isOneEntry(table, idField))
  ) {
    const isKnownColumn = (name: string): boolean => name.toLowerCase() === idField.toLowerCase();
    for await (const rows of rowsOf(table, { isKnownColumn, signal }))
      for (const { cells, number, problem, json } of rows)
        await visit(Buffer.from(json ?? toJson(cells)), number, problem);
    return false;
  }
  let number = 0;
  let isPlain = !table.isCompressed;
  for await (const lines of linesOf(chunksOf(table.source), () => (isPlain = false))) {
    signal?.throwIfAborted();
    for (const line of lines) {
      const waiting = visit(line, ++number);
      if (waiting) await waiting;
    }
  }
  return isPlain;
}

export async function readManifest(
  settings: ManifestSettings,
  naming: Naming,
  signal?: AbortSignal,
  onEntry?: (entry: number, line: string) => void,
): Promise<ManifestIndex> {
  const { path, idField, skipBadLines } = settings;
  const manifest: ManifestIndex = {
    ...settings,
    ids: new IdTable(),
    linesSkipped: new Uint32Array(MAX_ENTRIES),
    lineHashes: Buffer.alloc(MAX_ENTRIES * HASH_BYTES),
    stamp: stampOf(path),
    duplicates: [],
    badLines: [],
    hasTextIds: false,
    hasNestedIds: false,
    isPlain: true,
  };
  const { ids, badLines } = manifest;
  const clashes: string[] = [];
  let lines = 0;
  const visit = (line: Buffer, number: number, problem?: string): undefined => {
    lines = number;
    if (ids.length === MAX_ENTRIES && line.toString().trim() !== '')
      throw new Error('it has more than 16,000,000 entries; split it');
    try {
      if (problem !== undefined) throw new Error(problem);
      const text = decodeUtf8(line, 'it');
      if (text.trim() === '') return;
      const { id, isText } = readId(text, idField);
      const objection = naming.objectionTo(id);
      if (objection) throw new Error(objection);
      manifest.hasTextIds ||= isText;
      manifest.hasNestedIds ||= id.includes('/');
      if (ids.add(id)) {
        if (number > ids.length) manifest.linesSkipped[ids.length - 1] = number - ids.length;
        manifest.lineHashes.write(hashLine(text), (ids.length - 1) * HASH_BYTES, 'hex');
        onEntry?.(ids.length - 1, text);
        return;
      }
      const first = ids.find(id)!;
      if (lineHashOf(manifest, first) === hashLine(text)) manifest.duplicates.push(id);
      else if (clashes.length < MAX_CLASHES)
        clashes.push(`lines ${lineNumberOf(manifest, first)} and ${number}: ${JSON.stringify(id)}`);
    } catch (error) {
      badLines.push({ line: number, cause: describeError(error) });
      if (badLines.length === 1000 && !skipBadLines) throw new RefusedError('enough');
    }
  };
  const isPlainText = await forEachLine(manifest, visit, signal).catch((error: unknown) => {
    signal?.throwIfAborted();
    if (!(error instanceof RefusedError))
      throw new RefusedError(`cannot read the manifest ${path}: ${describeError(error)}`);
  });
  if (badLines.length > 0 && (!skipBadLines || ids.length === 0)) {
    const advice =
      ids.length > 0
        ? 'Mend them, or pass --skip-bad-lines.'
        : 'Each line must be a JSON object, or a row of a JSON, .csv, .tsv or parquet file; --id-field names its id.';
    throw new RefusedError(
      `${path} has bad lines:${listSome(badLines.map(({ line, cause }) => `line ${line}: ${cause}`))}\n${advice}`,
    );
  }
  if (clashes.length > 0)
    throw new RefusedError(
      `${path} has different lines with one id, which would share one output:${listSome(clashes)}\n` +
        'Give each its own id, or name another field with --id-field.',
    );
  if (ids.length === 0) throw new RefusedError(`the manifest ${path} is empty`);
  manifest.isPlain = isPlainText === true && lines === ids.length;
  return manifest;
}

/** Writes the lines of these entries, which must be in order, unchanged. Gives where each line ends. */
export async function copyEntries(
  manifest: ManifestIndex,
  entries: ArrayLike<number>,
  target: string,
  signal?: AbortSignal,
): Promise<Float64Array> {
  // Lines may hold signed links, and the copy takes the mode of the file that it replaces.
  mkdirSync(dirname(target), { recursive: true });
  writeFileSync(target, '', { flag: 'a', mode: PRIVATE_MODE });
  if (statSync(target).mode & 0o004) chmodSync(target, PRIVATE_MODE);
  const writer = new BufferedWriter(await new FileLocation(target).create(), signal);
  const ends = new Float64Array(entries.length);
  // Hashing takes most of the time, and is needless while the file is untouched.
  const isUntouched = (): boolean => manifest.stamp !== undefined && stampOf(manifest.path) === manifest.stamp;
  const trusts = isUntouched();
  let next = 0;
  const visit = (line: Buffer, number: number): Promise<void> | undefined => {
    if (next === entries.length || number !== lineNumberOf(manifest, entries[next])) return undefined;
    if (!trusts && hashLine(decodeUtf8(line, 'it')) !== lineHashOf(manifest, entries[next])) return undefined;
    ends[next++] = writer.length + line.length + 1;
    if (!writer.tryWrite(line, 0, line.length)) return writer.write(line).then(() => writer.write(NEWLINE));
    return writer.tryWrite(NEWLINE, 0, 1) ? undefined : writer.write(NEWLINE);
  };
  try {
    await forEachLine(manifest, visit, signal);
    if (next < entries.length || (trusts && !isUntouched()))
      throw new Error(`${manifest.path} changed while it was in use`);
    await writer.commit();
    return ends;
  } catch (error) {
    await writer.abort();
    throw error;
  }
}
