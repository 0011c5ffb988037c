// Rows from CSV or TSV, as spreadsheets and pandas save them.
import { CsvError, Parser } from 'csv-parse';
import { countOf } from '../io/counts.js';
import { errorCode } from '../io/errors.js';
import { MAX_ROW_BYTES, type Row, type TableSettings } from './row.js';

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
  const twice = names.find((name, i) => name !== '' && names.indexOf(name) < i);
  if (twice !== undefined) throw new Error(`it has two columns named "${twice}"`);
  while (names.at(-1) === '') names.pop();
  return names.map((name, i) => name || `Unnamed: ${i}`);
}

/** An unmatched quote makes one cell of many rows, and that may well be valid CSV. */
function checkQuotes(record: readonly string[], number: number, delimiter: string, settings: TableSettings): void {
  for (const cell of record.filter((each) => /[\r\n]/.test(each))) {
    const rowLike = cell.split(/[\r\n]/).filter((line, i) => i > 0 && line.includes(delimiter));
    const advice = 'put that cell in quotes, and write its own quote as ""';
    // The parser gives a cell its opening quote back if it finds no proper closing one.
    if (rowLike.some((line) => cell.startsWith('"') || /^\S+\.[a-z]\w{1,3}$/i.test(line.split(delimiter)[0])))
      throw new Error(`row ${number} opens a quote that takes in the rows after it; ${advice}`);
    if (delimiter === '\t' && rowLike.length > 0)
      settings.onNotice?.(`warning: a quote in row ${number} may have taken in the rows after it; if so, ${advice}`);
  }
}

function rowOf(record: readonly string[], names: readonly string[], number: number): Row {
  const cells: Row['cells'] = {};
  for (let i = 0; i < names.length; i++) cells[names[i]] = record[i];
  if (record.length >= names.length && record.slice(names.length).every((cell) => cell.trim() === ''))
    return { number, cells };
  return { number, cells, problem: `it has ${countOf(record.length, 'cells')}, and the header has ${names.length}` };
}

/** `head` is the first of the `chunks`. */
export async function* csvRows(
  head: Buffer,
  chunks: AsyncIterable<Buffer>,
  settings: TableSettings,
): AsyncGenerator<Row[]> {
  const { delimiter, above } = findHeader(new TextDecoder().decode(head), settings);
  const rows: Row[] = [];
  let names: string[] | undefined;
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
      checkQuotes(record, number, delimiter, settings);
      if (names) rows.push(rowOf(record, names, number));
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
      parser.write(decoder.decode(chunk, { stream: true }));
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
