// Reads a JSONL manifest. Only the ids are kept in memory; the lines are read again when they are needed.
import { isUtf8 } from 'node:buffer';
import { BufferedWriter } from '../io/buffered-writer.js';
import { chunksOf } from '../io/chunks.js';
import { decompress } from '../io/decompress.js';
import { describeError, listSome, RefusedError } from '../io/errors.js';
import { openSink } from '../io/sink.js';
import { openSource } from '../io/source.js';
import { IdTable } from './id-table.js';
import type { Naming } from './naming.js';

const MAX_LINE_BYTES = 64 << 20;
const MAX_ENTRIES = 16_000_000;
const NEWLINE = Buffer.from('\n');
const BOM = Buffer.from('\uFEFF');
const STRING_OR = (other: string): RegExp => new RegExp(`"[^"\\\\]*(?:\\\\.[^"\\\\]*)*"|(${other})`, 'g');
const NUMBERS = STRING_OR('-?\\d[\\d.eE+-]*');
const PYTHON_CONSTANTS = STRING_OR('NaN|-?Infinity');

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

/** Python writes NaN and Infinity, which JSON does not have. */
function parseLoosely(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(text.replace(PYTHON_CONSTANTS, (all, constant?: string) => (constant ? 'null' : all)));
  }
}

/** A number is spelled as Python would put it in a file name, with every digit. Throws if there is no id. */
export function readId(text: string, field: string): { id: string; isText: boolean } {
  let entry: Record<string, unknown> | null;
  try {
    entry = parseLoosely(text) as typeof entry;
  } catch {
    throw new Error('it is not JSON');
  }
  const value = typeof entry === 'object' && entry && Object.hasOwn(entry, field) ? entry[field] : undefined;
  if (typeof value === 'string') return { id: value, isText: true };
  if (typeof value !== 'number')
    throw new Error(value === undefined ? `it has no "${field}"` : `its "${field}" is neither text nor a number`);
  if (Number.isSafeInteger(value) && !/\d[.eE]/.test(text)) return { id: String(value), isText: false };
  const quoted = parseLoosely(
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
  const raw = await openSource(path);
  const { source, compression } = await decompress(raw).catch(async (error: unknown) => {
    await raw.close();
    throw error;
  });
  let [pieces, pieceBytes, number, hasBom] = [[] as Buffer[], 0, 0, false];
  const refuseLongLine = (): never => {
    throw new Error(`line ${number + 1} is longer than 64 MiB`);
  };
  const take = (last: Buffer): Promise<void> | undefined => {
    if (pieceBytes + last.length > MAX_LINE_BYTES) refuseLongLine();
    let line = last;
    if (pieces.length > 0) [line, pieces, pieceBytes] = [Buffer.concat([...pieces, last]), [], 0];
    // Joined files can have a BOM on any line.
    if (line[0] === BOM[0] && line.subarray(0, 3).equals(BOM)) [line, hasBom] = [line.subarray(3), true];
    return visit(line, ++number);
  };
  for await (const chunk of chunksOf(source)) {
    signal?.throwIfAborted();
    let start = 0;
    for (let end; (end = chunk.indexOf(10, start)) >= 0; start = end + 1) {
      const waiting = take(chunk.subarray(start, end));
      if (waiting) await waiting;
    }
    if (start < chunk.length) pieces.push(Buffer.from(chunk.subarray(start)));
    if ((pieceBytes += chunk.length - start) > MAX_LINE_BYTES) refuseLongLine();
  }
  if (pieces.length > 0) await take(Buffer.alloc(0));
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
  const writer = new BufferedWriter(await openSink(target), signal);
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
