// Rows from one JSON document: an array of rows, perhaps under a key, or an object keyed by video.
import { decodeUtf8 } from '../io/bytes/text.js';
import { jsonRow, parseCells } from './json-lines.js';
import { MemberSplitter } from './json-members.js';
import { MAX_OBJECT_BYTES, MAX_ROW_BYTES, type Row, type TableSettings } from './row.js';

const ROWS_PER_BLOCK = 5000;
const NAME = /^\s*("[^"\\]*(?:\\.[^"\\]*)*")\s*:\s*/;

interface Member {
  name: string;
  value: Buffer;
}

const startOf = (bytes: Buffer): string => bytes.toString('latin1', 0, 1024);
const isObject = ({ value }: Member): boolean => value[0] === 0x7b;
const isRowList = ({ value }: Member): boolean => /^\[\s*\{/.test(startOf(value));

function split(bytes: Buffer): Buffer[] {
  const splitter = new MemberSplitter(MAX_OBJECT_BYTES);
  const members = splitter.push(bytes);
  splitter.finish();
  return members;
}

/** In the file's order, and with repeated names, both of which `JSON.parse` would lose. */
function membersOf(object: Buffer): Member[] {
  return split(object).map((bytes, i) => {
    const found = NAME.exec(bytes.toString('latin1', 0, 8192));
    try {
      const name = JSON.parse(decodeUtf8(Buffer.from(found?.[1] ?? '', 'latin1'), 'it')) as string;
      return { name, value: bytes.subarray(found![0].length) };
    } catch {
      throw new Error(`it is not JSON in UTF-8: member ${i + 1} of an object has no name that can be read`);
    }
  });
}

/** A row keeps its text, in which 1.0 and NaN are as they were written. */
function rowOf(bytes: Buffer, number: number): Row {
  const row = jsonRow(bytes, number, parseCells) ?? { number, cells: {}, problem: 'it is empty' };
  row.json = bytes
    .toString()
    .replace(/[\r\n]\s*/g, '')
    .trim();
  return row;
}

/** The name becomes the `video` column, or `entry` if the row names its video itself. */
function keyedRow({ name, value }: Member, number: number): Row {
  const row = rowOf(value, number);
  if (row.problem !== undefined) return { ...row, problem: `${row.problem} (${JSON.stringify(name)})` };
  const names = Object.keys(row.cells).map((each) => each.toLowerCase());
  const column = ['video', 'entry'].find((each) => !names.includes(each));
  if (column === undefined) return row;
  const json = `{"${column}": ${JSON.stringify(name)}${names.length > 0 ? ', ' : ''}${row.json!.slice(1)}`;
  return { number, cells: { [column]: name, ...row.cells }, json };
}

function* inBlocks<T>(items: readonly T[], toRow: (item: T, number: number) => Row): Generator<Row[]> {
  for (let at = 0; at < items.length; at += ROWS_PER_BLOCK)
    yield items.slice(at, at + ROWS_PER_BLOCK).map((item, i) => toRow(item, at + i + 1));
}

/** Of several lists of rows, the one with the most of the wanted columns. */
function chooseList(lists: readonly Member[], { isKnownColumn }: TableSettings): Member {
  const scores = lists.map(({ value }) => Object.keys(rowOf(split(value)[0], 1).cells).filter(isKnownColumn).length);
  const most = scores.reduce((a, b) => Math.max(a, b));
  const best = lists.filter((_, i) => scores[i] === most);
  if (best.length === 1) return best[0];
  const names = best.slice(0, 5).map(({ name }) => JSON.stringify(name));
  throw new Error(
    `it has several lists of rows (${names.join(', ')}); name a column that only one has, or save one alone, as with jq '.[${names[0]}]'`,
  );
}

function objectRows(bytes: Buffer, settings: TableSettings): Iterable<Row[]> {
  const members = membersOf(bytes);
  const known = members.filter(({ name }) => settings.isKnownColumn(name));
  if (known.some(({ value }) => !/^[[{]/.test(startOf(value)))) return [[rowOf(bytes, 1)]];
  const objects = members.filter(isObject);
  const lists = members.filter(isRowList);
  const databases = objects.filter(({ name, value }) => name === 'database' && membersOf(value).some(isObject));
  if (databases.length > 1) throw new Error('it has "database" twice');
  const unwrap = (wrapper: Member): Buffer => {
    const others = members.filter((member) => member !== wrapper).map(({ name }) => name);
    if (others.length > 0)
      settings.onNotice?.(`reading the rows under "${wrapper.name}", and not ${others.slice(0, 10).join(', ')}`);
    return wrapper.value;
  };
  if (databases.length > 0) return inBlocks(membersOf(unwrap(databases[0])), keyedRow);
  if (lists.length > 0) return inBlocks(split(unwrap(chooseList(lists, settings))), rowOf);
  if (known.length > 0)
    throw new Error('it is JSON by column, and not by row; in pandas, write it with to_json(orient="records")');
  return 2 * objects.length > members.length || members.length === 0
    ? inBlocks(members, keyedRow)
    : [[rowOf(bytes, 1)]];
}

/** `head` is the first of the `chunks`. Rows count from 1. */
export async function* jsonDocumentRows(
  head: Buffer,
  chunks: AsyncIterable<Buffer>,
  settings: TableSettings,
): AsyncGenerator<Row[]> {
  if (head.toString('utf8', 0, 64 << 10).trimStart()[0] === '[') {
    const splitter = new MemberSplitter(MAX_ROW_BYTES);
    let number = 0;
    for await (const chunk of chunks) yield splitter.push(chunk).map((bytes) => rowOf(bytes, ++number));
    return splitter.finish();
  }
  if (/\}[ \t]*\r[ \t\r]*\{/.test(head.toString('latin1', 0, 1 << 20)))
    throw new Error("it is JSON Lines whose lines end in a bare CR; convert it, as with tr '\\r' '\\n'");
  const pieces: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    if ((bytes += chunk.length) > MAX_OBJECT_BYTES)
      throw new Error('it is one JSON object of more than 256 MiB; write its rows as an array, or as JSON Lines');
    pieces.push(Buffer.from(chunk));
  }
  yield* objectRows(Buffer.concat(pieces.splice(0)), settings);
}
