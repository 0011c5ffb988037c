// Tells a CSV cell of several lines from rows that a stray quote has taken in. The latter may well be valid CSV too.
import type { TableSettings } from './row.js';

const ADVICE = 'put that cell in quotes, and write its own quote as ""';
const MEDIA = /^(mp4|m4[av]|mkv|mov|avi|webm|mpe?g|wav|flac|mp3|jpe?g|png)$/;

const extensionOf = (cell: string): string | undefined => /\.([a-z]\w{1,3})$/i.exec(cell)?.[1].toLowerCase();
const isNumber = (cell: string): boolean => /^-?\d[\d.:]*$/.test(cell);

/** How strongly two cells look like values of one column. It takes 2 to make a row. */
function likeness(cell: string, own: string): number {
  const [extension, ownExtension] = [cell, own].map(extensionOf);
  if (extension && ownExtension)
    return extension === ownExtension || (MEDIA.test(extension) && MEDIA.test(ownExtension)) ? 2 : 0;
  if (cell.length >= 5 && cell.length === own.length && /^[\w-]+$/.test(cell + own) && /\d/.test(cell)) return 2;
  return isNumber(cell) && isNumber(own) ? 1 : 0;
}

/** Whether a line of the cell starts as the record does, or ends as it does. */
function holdsRows(record: readonly string[], column: number, delimiter: string): boolean {
  const lines = record[column].split(/\r\n|\r|\n/);
  const needed = delimiter === '\t' ? 1 : 2;
  return lines.some((line, i) => {
    const cells = line.split(delimiter);
    // Prose has a space after each comma, and a table has none.
    if (delimiter !== '\t' && cells.slice(1).every((cell) => cell.startsWith(' '))) return false;
    let score = 0;
    for (let k = 0; k < cells.length - 1; k++) {
      if (i > 0 && k < column) score += likeness(cells[k], record[k]);
      if (i < lines.length - 1 && k < record.length - 1 - column)
        score += likeness(cells.at(-1 - k)!, record.at(-1 - k)!);
    }
    return score >= needed;
  });
}

/** Takes each record of several lines. `strays` are its columns whose quote is not properly closed. */
export function checkQuotes(
  record: readonly string[],
  strays: readonly number[],
  number: number,
  delimiter: string,
  { onNotice }: TableSettings,
): void {
  for (const [column, cell] of record.entries()) {
    if (!/[\r\n]/.test(cell)) continue;
    const problem = `row ${number} opens a quote that takes in the rows after it; ${ADVICE}`;
    if (strays.includes(column)) throw new Error(problem);
    if (holdsRows(record, column, delimiter))
      throw new Error(`${problem}. If it is one cell, save the table as JSON Lines or parquet`);
    if (delimiter === '\t' && /[\r\n].*\t/.test(cell))
      onNotice?.(`warning: a quote in row ${number} may have taken in the rows after it; if so, ${ADVICE}`);
  }
}
