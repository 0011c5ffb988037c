// --where for a manifest. It sees the same values whether a table stores their types or, as a CSV, has only text.
import { describeError, RefusedError } from '../../io/errors.js';
import { compileRowFilter, freeNames } from '../../table/expression.js';
import { type Row, textOf } from '../../table/row.js';

const NUMBER = /^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** What a cell of a CSV spells, if that is no text. `007` is text, and so is an integer that a double cannot hold. */
function valueIn(cell: string): number | boolean | null | undefined {
  const text = cell.trim();
  if (/^(|nan|null)$/i.test(text)) return null;
  if (/^(true|false)$/i.test(text)) return text.length === 4;
  if (/^[+-]?inf(inity)?$/i.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  const isExact = !/^[+-]?\d+$/.test(text) || Number.isSafeInteger(Number(text));
  return NUMBER.test(text) && isExact ? Number(text) : undefined;
}

/** Filters the rows of one manifest, whose columns are known only as they come. */
export class RowFilter {
  private readonly free: string[];
  private columns = -1;
  private names: string[] = [];
  private holds: ReturnType<typeof compileRowFilter> = () => true;
  /** Of a CSV: the columns that have shown text, and those of which a cell has been taken for something else. */
  private readonly texts = new Set<string>();
  private readonly typed = new Set<string>();

  constructor(private readonly text: string) {
    this.free = freeNames(text, []);
    compileRowFilter(text, this.free);
  }

  /** The rows that pass, and those that cannot be read. `columns` has all so far, with those of these rows. */
  filter(rows: readonly Row[], columns: ReadonlySet<string>, format: string): Row[] {
    // Only in JSON may a later row bring another column.
    if (!format.startsWith('json') && columns.size > 0) this.assertColumns(columns);
    if (columns.size !== this.columns) {
      const words = new Set(this.text.match(/[\w$]+/g));
      this.names = [...new Set([...this.free, ...columns])].filter((name) => words.has(name));
      this.holds = compileRowFilter(this.text, this.names);
      this.columns = columns.size;
    }
    const isText = format === 'csv';
    if (isText)
      for (const name of this.names)
        if (!this.texts.has(name) && rows.some(({ cells }) => valueIn(textOf(cells[name]) ?? '') === undefined))
          this.texts.add(name);
    const readers = this.names.map((name) => [name, isText ? this.readerOf(name) : plain] as const);
    return rows.filter(({ number, cells, problem }) => {
      if (problem !== undefined) return true;
      try {
        return this.holds(Object.fromEntries(readers.map(([name, read]) => [name, read(cells[name])])));
      } catch (error) {
        this.assertColumns(columns);
        throw new RefusedError(`--where failed on row ${number}: ${describeError(error)}`);
      }
    });
  }

  assertColumns(columns: ReadonlySet<string>): void {
    compileRowFilter(this.text, [...columns]);
  }

  /** Whether a column that was taken for numbers has turned out to be text. Another pass reads it rightly. */
  mustStartOver(label: string, canReadAgain: boolean): boolean {
    const column = [...this.typed].find((name) => this.texts.has(name));
    this.typed.clear();
    if (column !== undefined && !canReadAgain)
      throw new RefusedError(`${label} must be read twice, since "${column}" has numbers and text; save it as a file`);
    return column !== undefined;
  }

  /** A CSV spells null and empty text alike. It is null, unless the expression takes the column for text. */
  private readerOf(name: string): (cell: unknown) => unknown {
    const [column, equals] = [String.raw`(?<![\w$.])${name}`, String.raw`\s*[!=]==?\s*`];
    const asText = new RegExp(String.raw`${column}(\s*[.[]|${equals}(''|""))|(''|"")${equals}${name}\b`);
    const empty = asText.test(this.text) ? '' : null;
    return (cell = '') => {
      if (cell === '' || typeof cell !== 'string') return empty;
      if (this.texts.has(name)) return cell;
      this.typed.add(name);
      return valueIn(cell);
    };
  }
}

/** A missing cell is null, and so is what pandas writes for one. Parquet gives even small integers as bigints. */
function plain(cell: unknown): unknown {
  if (typeof cell === 'bigint') return Number.isSafeInteger(Number(cell)) ? Number(cell) : String(cell);
  return cell === undefined || Number.isNaN(cell) ? null : cell;
}
