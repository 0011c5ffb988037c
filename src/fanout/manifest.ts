// Reads a JSONL manifest. Only the ids are kept in memory; the lines are read again when they are needed.
import { isUtf8 } from 'node:buffer';
import { BufferedWriter } from '../io/buffered-writer.js';
import { chunksOf } from '../io/chunks.js';
import { decompress } from '../io/decompress.js';
import { describeError, listSome, RefusedError } from '../io/errors.js';
import { FileLocation } from '../io/locations/file.js';
import { locate } from '../io/locations/index.js';
import { outsideStrings, parsePythonJson } from '../io/python-json.js';
import { lineBlocks } from '../io/text.js';
import { IdTable } from './id-table.js';
import type { Naming } from './naming.js';

const MAX_LINE_BYTES = 64 << 20;
const MAX_ENTRIES = 16_000_000;
const NEWLINE = Buffer.from('\n');
const BOM = Buffer.from('\uFEFF');
const NUMBERS = outsideStrings('-?\\d[\\d.eE+-]*');

export interface ManifestSettings {
  path: string;
  idField: string;
  skipBadLines: boolean;
}

export interface Manifest {
  path: string;
  /** In order, each once. An entry is an index into this. */
  ids: IdTable;
  /** By entry, counted from 1. */
  lineNumbers: number[];
  /** Ids that come again, once for each further line. */
  duplicates: string[];
  badLines: { line: number; cause: string }[];
  hasTextIds: boolean;
  /** Whether the file is just its entries, so that any program can read it as it is. */
  isPlain: boolean;
}

/** A number is spelled as Python would put it in a file name, with every digit. Throws if there is no id. */
export function readId(text: string, field: string): { id: string; isText: boolean } {
  let entry: Record<string, unknown> | null;
  try {
    entry = parsePythonJson(text) as typeof entry;
  } catch {
    throw new Error('it is not JSON');
  }
  const value = typeof entry === 'object' && entry && Object.hasOwn(entry, field) ? entry[field] : undefined;
  if (typeof value === 'string') return { id: value, isText: true };
  if (typeof value !== 'number')
    throw new Error(value === undefined ? `it has no "${field}"` : `its "${field}" is neither text nor a number`);
  if (Number.isSafeInteger(value) && !/\d[.eE]/.test(text)) return { id: String(value), isText: false };
  const quoted = parsePythonJson(
    text.replace(NUMBERS, (all, number?: string) => (number ? `"${number}"` : all)),
  ) as Record<string, string>;
  const id = /^-?\d+$/.test(quoted[field]) ? quoted[field] : Number.isInteger(value) ? value.toFixed(1) : String(value);
  return { id, isText: false };
}

/** Calls `visit` with each line, less its newline. Gives whether the file was plain text with no BOM. */
async function forEachLine(
  path: string,
  visit: (line: Buffer, number: number) => Promise<void> | undefined,
  signal?: AbortSignal,
): Promise<boolean> {
  const raw = await locate(path).open();
  const { source, compression } = await decompress(raw).catch(async (error: unknown) => {
    await raw.close();
    throw error;
  });
  let number = 0;
  let hasBom = false;
  const refuseLongLine = (): never => {
    throw new Error(`line ${number + 1} is longer than 64 MiB`);
  };
  for await (const block of lineBlocks(chunksOf(source), [10], MAX_LINE_BYTES, refuseLongLine)) {
    signal?.throwIfAborted();
    for (let start = 0, end; start <= block.length; start = end + 1) {
      end = block.indexOf(10, start);
      if (end < 0) end = block.length;
      // Joined files can have a BOM on any line.
      const isMarked = block[start] === BOM[0] && block.subarray(start, start + 3).equals(BOM);
      hasBom ||= isMarked;
      const waiting = visit(block.subarray(isMarked ? start + 3 : start, end), ++number);
      if (waiting) await waiting;
    }
  }
  return !compression && !hasBom;
}

export async function readManifest(
  { path, idField, skipBadLines }: ManifestSettings,
  naming: Naming,
  signal?: AbortSignal,
): Promise<Manifest> {
  const manifest: Manifest = {
    path,
    ids: new IdTable(),
    lineNumbers: [],
    duplicates: [],
    badLines: [],
    hasTextIds: false,
    isPlain: true,
  };
  const { ids, badLines } = manifest;
  let lines = 0;
  const visit = (line: Buffer, number: number): undefined => {
    const text = line.toString();
    lines = number;
    if (text.trim() === '') return;
    if (number === 1 && line.includes(0)) throw new Error('it is UTF-16 or not text; save it as UTF-8');
    if (ids.length === MAX_ENTRIES) throw new Error('it has more than 16,000,000 entries; split it');
    try {
      const { id, isText } = readId(text, idField);
      const objection = id.includes('\uFFFD') && !isUtf8(line) ? 'its id is not UTF-8' : naming.objectionTo(id);
      if (objection) throw new Error(objection);
      manifest.hasTextIds ||= isText;
      if (ids.add(id)) manifest.lineNumbers.push(number);
      else manifest.duplicates.push(id);
    } catch (error) {
      badLines.push({ line: number, cause: describeError(error) });
      if (badLines.length === 1000 && !skipBadLines) throw new RefusedError('enough');
    }
  };
  const isPlainText = await forEachLine(path, visit, signal).catch((error: unknown) => {
    signal?.throwIfAborted();
    if (!(error instanceof RefusedError))
      throw new RefusedError(`cannot read the manifest ${path}: ${describeError(error)}`);
  });
  if (badLines.length > 0 && (!skipBadLines || ids.length === 0)) {
    const advice =
      ids.length > 0
        ? 'Mend them, or pass --skip-bad-lines.'
        : 'Each line must be a JSON object; --id-field names its id.';
    throw new RefusedError(
      `${path} has bad lines:${listSome(badLines.map(({ line, cause }) => `line ${line}: ${cause}`))}\n${advice}`,
    );
  }
  if (ids.length === 0) throw new RefusedError(`the manifest ${path} is empty`);
  manifest.isPlain = isPlainText === true && lines === ids.length;
  return manifest;
}

/** Writes the lines of these entries, which must be in order, unchanged. Gives where each line ends. */
export async function copyEntries(
  manifest: Manifest,
  entries: ArrayLike<number>,
  target: string,
  signal?: AbortSignal,
): Promise<Float64Array> {
  const writer = new BufferedWriter(await new FileLocation(target).create(), signal);
  const ends = new Float64Array(entries.length);
  let next = 0;
  const visit = (line: Buffer, number: number): Promise<void> | undefined => {
    if (next === entries.length || number !== manifest.lineNumbers[entries[next]]) return undefined;
    ends[next++] = writer.length + line.length + 1;
    if (!writer.tryWrite(line, 0, line.length)) return writer.write(line).then(() => writer.write(NEWLINE));
    return writer.tryWrite(NEWLINE, 0, 1) ? undefined : writer.write(NEWLINE);
  };
  try {
    await forEachLine(manifest.path, visit, signal);
    if (next < entries.length) throw new Error(`${manifest.path} changed while it was in use`);
    await writer.commit();
    return ends;
  } catch (error) {
    await writer.abort();
    throw error;
  }
}
