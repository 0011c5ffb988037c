// Rows from CSV or TSV, as spreadsheets and pandas save them.
import { CsvError, Parser } from 'csv-parse';
import { countOf } from '../io/counts.js';
import { errorCode } from '../io/errors.js';
import { findRepeat } from '../io/lists.js';
import { findLayout, joinWords, numberedNames } from './headerless.js';
import { MAX_ROW_BYTES, type Row, type TableSettings } from './row.js';
import { QuoteChecker } from './stray-quotes.js';

const DELIMITERS = [',', '\t', ';', '|'];
const MAX_TITLE_ROWS = 10;

/** The delimiter and the number of rows above the header, from the first lines. */
function findHeader(head: string, { isKnownColumn }: TableSettings): { delimiter: string; above: number } {
  const lines = head.split(/\r\n|\r|\n/, MAX_TITLE_ROWS + 1);
  const byCells = (line: string): string[] =>
    DELIMITERS.toSorted((a, b) => line.split(b).length - line.split(a).length);
  for (const [above, line] of lines.entries()) {
    const delimiter = byCells(line).find((each) =>
      line.split(each).some((cell) => isKnownColumn(cell.replaceAll('"', '').trim())),
    );
    if (delimiter !== undefined) return { delimiter, above };
  }
  const filled = lines.findIndex((line) => /[^\s,;|]/.test(line) && !/^"?sep=/i.test(line));
  const above = Math.max(0, filled);
  return { delimiter: byCells(lines[above])[0], above };
}

function checkHeader(record: readonly string[]): string[] {
  const names = record.map((name) => name.trim());
  const twice = findRepeat(names.filter(Boolean), (name) => name);
  if (twice !== undefined) throw new Error(`it has two columns named "${twice}"`);
  while (names.at(-1) === '') names.pop();
  return names.map((name, i) => name || `Unnamed: ${i}`);
}

function rowOf(record: readonly string[], names: readonly string[], number: number): Row {
  const cells: Row['cells'] = {};
  for (let i = 0; i < names.length; i++) cells[names[i]] = record[i];
  if (record.length >= names.length && record.slice(names.length).every((cell) => cell.trim() === ''))
    return { number, cells };
  return {
    number,
    cells,
    problem: `it has ${countOf(record.length, 'cells')}, and ${names[0] === '1' ? 'the table' : 'the header'} has ${names.length}`,
  };
}

/** `head` is the first of the `chunks`. */
export async function* csvRows(
  head: Buffer,
  chunks: AsyncIterable<Buffer>,
  settings: TableSettings,
): AsyncGenerator<Row[]> {
  const { hasHeader = true } = settings;
  const start = new TextDecoder().decode(head);
  const layout = hasHeader ? { names: [], ...findHeader(start, settings) } : { above: 0, ...findLayout(start) };
  const { delimiter, above } = layout;
  const quotes = new QuoteChecker(delimiter, settings);
  const rows: Row[] = [];
  let names = layout.names.length > 0 ? layout.names : undefined;
  let number = 0;
  const parser = new Parser({
    delimiter,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    relax_quotes: true,
    max_record_size: MAX_ROW_BYTES,
  });
  const take = (): Row[] => {
    for (let record: string[] | null; (record = parser.read() as string[] | null);) {
      const isBlank = record.every((cell) => cell.trim() === '');
      if (++number <= above && !isBlank && !/^sep=/i.test(record[0]))
        settings.onNotice?.(`passing over row ${number}, which is above the header`);
      if (number <= above || isBlank) continue;
      quotes.check(record, number);
      if (!hasHeader) names ??= numberedNames(record.length);
      if (names) rows.push(rowOf(delimiter === ' ' ? joinWords(record, names.length) : record, names, number));
      else names = checkHeader(record);
    }
    if (parser.errored) throw parser.errored;
    return rows.splice(0);
  };
  // `decodeUtf8` takes whole texts, and a chunk can end inside a character.
  const decoder = new TextDecoder('utf-8', { fatal: true });
  parser.on('error', () => undefined); // `take` throws it
  try {
    for await (const chunk of chunks) {
      const text = decoder.decode(chunk, { stream: true });
      quotes.add(text);
      parser.write(text);
      yield take();
    }
    await new Promise((resolve) => parser.end(decoder.decode(), () => resolve(undefined)));
    yield take();
  } catch (error) {
    if (errorCode(error) === 'ERR_ENCODING_INVALID_ENCODED_DATA')
      throw new Error('it is not UTF-8, but perhaps UTF-16 or Latin-1; save it as "CSV UTF-8"');
    if (error instanceof CsvError)
      throw new Error(`row ${number + 1} opens a quote that is never closed, or is too long`);
    throw error;
  }
}
