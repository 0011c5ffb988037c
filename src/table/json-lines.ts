// Lines of JSON, as bytes and as rows.
import { outsideStrings, parsePythonJson } from '../io/bytes/python-json.js';
import { decodeUtf8, lineBlocks } from '../io/bytes/text.js';
import { MAX_ROW_BYTES, type Row } from './row.js';

const BOM = Buffer.from('\uFEFF');
const LONG_INTEGERS = outsideStrings('(?<![\\d.eE+-])-?\\d{16,}(?![\\d.eE])');
const NOT_FINITE = outsideStrings('Infinity|NaN');
/** Marks a long integer while it passes through the parser as a string. No real text starts like this. */
const INTEGER_MARK = '\0integer ';
const NAN_MARK = '\0NaN';

/** Gives the lines in blocks, less their newlines. A block is valid until the next one. */
export async function* linesOf(chunks: AsyncIterable<Buffer>, onBom?: () => void): AsyncGenerator<Buffer[]> {
  let count = 0;
  const refuseLongLine = (): never => {
    throw new Error(`line ${count + 1} is longer than 64 MiB`);
  };
  for await (const block of lineBlocks(chunks, [10], MAX_ROW_BYTES, refuseLongLine)) {
    const lines: Buffer[] = [];
    for (let start = 0, end; start <= block.length; start = end + 1) {
      end = block.indexOf(10, start);
      if (end < 0) end = block.length;
      // Joined files can have a BOM on any line.
      const isMarked = block[start] === BOM[0] && block.subarray(start, start + 3).equals(BOM);
      if (isMarked) onBom?.();
      lines.push(block.subarray(isMarked ? start + 3 : start, end));
    }
    count += lines.length;
    yield lines;
  }
}

const exactly = (digits: string): number | bigint =>
  Number.isSafeInteger(Number(digits)) ? Number(digits) : BigInt(digits);

/** An integer keeps every digit, as a bigint if need be. */
export function parseExactJson(text: string): unknown {
  if (!/\d{16}/.test(text)) return parsePythonJson(text);
  return parsePythonJson(
    text.replace(LONG_INTEGERS, (all, digits?: string) => (digits ? JSON.stringify(INTEGER_MARK + digits) : all)),
    (_, value) =>
      typeof value === 'string' && value.startsWith(INTEGER_MARK) ? exactly(value.slice(INTEGER_MARK.length)) : value,
  );
}

function withNaNs(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value === NAN_MARK ? NaN : value;
  if (Array.isArray(value)) return value.map(withNaNs);
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, withNaNs(inner)]));
}

/** Python's Infinity and NaN stay what they are, as in parquet, since a null would read as an empty cell. */
export function parseCells(text: string): unknown {
  if (!text.includes('Infinity') && !text.includes('NaN')) return parseExactJson(text);
  const marked = text.replace(NOT_FINITE, (all, word?: string) =>
    word === 'NaN' ? JSON.stringify(NAN_MARK) : word ? '1e999' : all,
  );
  return withNaNs(parseExactJson(marked));
}

/** No row for a blank line. */
export function jsonRow(line: Buffer, number: number, parse: (text: string) => unknown): Row | undefined {
  let problem = 'it is not UTF-8';
  try {
    const text = decodeUtf8(line, 'it');
    if (text.trim() === '') return undefined;
    problem = 'it is no JSON object';
    const cells = parse(text);
    if (typeof cells === 'object' && cells !== null && !Array.isArray(cells))
      return { number, cells: cells as Row['cells'] };
  } catch {
    // `problem` names the step that failed.
  }
  return { number, cells: {}, problem };
}

export async function* jsonRows(chunks: AsyncIterable<Buffer>, parse = parseExactJson): AsyncGenerator<Row[]> {
  let number = 0;
  for await (const lines of linesOf(chunks)) yield lines.flatMap((line) => jsonRow(line, ++number, parse) ?? []);
}
