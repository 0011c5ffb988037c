// Rows from CSV or TSV, as spreadsheets and pandas save them.
import { countOf } from '../io/counts.js';
import { findRepeat } from '../io/lists.js';
import { RecordSplitter, UnendedRecord } from './csv-records.js';
import { findLayout, joinWords, numberedNames } from './headerless.js';
import type { Row, TableSettings } from './row.js';
import { checkQuotes } from './stray-quotes.js';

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

const isBlank = (cell: string): boolean => cell.trim() === '';

function rowOf(record: readonly string[], names: readonly string[], number: number): Row {
  const cells: Row['cells'] = {};
  for (let i = 0; i < names.length; i++) cells[names[i]] = record[i];
  if (record.length === names.length || (record.length > names.length && record.slice(names.length).every(isBlank)))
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
  const rows: Row[] = [];
  let names = layout.names.length > 0 ? layout.names : undefined;
  let number = 0;
  const splitter = new RecordSplitter(delimiter, (record, strays) => {
    const isEmpty = record.every(isBlank);
    if (++number <= above && !isEmpty && !/^sep=/i.test(record[0]))
      settings.onNotice?.(`passing over row ${number}, which is above the header`);
    if (number <= above || isEmpty) return;
    if (strays) checkQuotes(record, strays, number, delimiter, settings);
    if (!hasHeader) names ??= numberedNames(record.length);
    if (names) rows.push(rowOf(delimiter === ' ' ? joinWords(record, names.length) : record, names, number));
    else names = checkHeader(record);
  });
  try {
    for await (const chunk of chunks) {
      splitter.add(chunk);
      yield rows.splice(0);
    }
    splitter.end();
    yield rows;
  } catch (error) {
    if (error instanceof UnendedRecord)
      throw new Error(`row ${number + 1} opens a quote that is never closed, or is too long`);
    throw error;
  }
}
