// Writes rows as parquet, CSV or JSON Lines, with one type for each column.
import type { ByteSink } from '../io/bytes/sink.js';
import { floatJson } from './json-types.js';
import { plainColumn } from './parquet/schema.js';

export type TableFormat = 'parquet' | 'csv' | 'jsonl';
export type Cell = string | number | boolean | null;
export type Cells = Record<string, Cell>;
/** Each column's type, in their order. Any cell may be null. */
export type ColumnTypes<Row = Cells> = { [Name in keyof Row]: Parameters<typeof plainColumn>[1] };

type Blocks = AsyncIterable<readonly Cells[]> | Iterable<readonly Cells[]>;

const ROWS_PER_GROUP = 16_384;
/** What a spreadsheet takes for the start of a formula, even in quotes. */
const FORMULA = /^\s*[=+\-@]|^[\t\r]/;

export const formatNamedBy = (name: string): TableFormat | undefined =>
  /\.(parquet|csv|jsonl)$/i.exec(name)?.[1].toLowerCase() as TableFormat | undefined;

function csvText(text: string): string {
  const safe = FORMULA.test(text) ? `'${text}` : text;
  // Some spreadsheets part cells at semicolons or tabs.
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function lineWriter(format: 'csv' | 'jsonl', columns: ColumnTypes): (row: Cells) => string {
  const isCsv = format === 'csv';
  const writers = Object.entries(columns).map(([name, type]) => {
    const key = isCsv ? '' : `${JSON.stringify(name)}:`;
    return ({ [name]: cell }: Cells): string => {
      if (cell === null) return isCsv ? '' : `${key}null`;
      if (typeof cell === 'string') return key + (isCsv ? csvText(cell) : JSON.stringify(cell));
      return key + (type === 'DOUBLE' ? floatJson(cell as number) : String(cell));
    };
  });
  return (row) => {
    const cells = writers.map((write) => write(row)).join();
    return isCsv ? `${cells}\n` : `{${cells}}\n`;
  };
}

async function writeParquet(blocks: Blocks, columns: ColumnTypes, sink: ByteSink): Promise<void> {
  const { ParquetOutput } = await import('./parquet/writer.js');
  const types = Object.entries(columns);
  const schema = types.map(([name, type]) => plainColumn(name, type));
  const output = new ParquetOutput(sink, schema, new Map());
  const group: Cells[] = [];
  const flush = async (): Promise<void> => {
    const rows = group.splice(0);
    const valuesOf = (name: string, type: string): unknown[] =>
      rows.map(({ [name]: cell }) => (type === 'INT64' && cell !== null ? BigInt(cell) : cell));
    if (rows.length > 0) await output.append(new Map(types.map(([name, type]) => [name, valuesOf(name, type)])));
  };
  for await (const rows of blocks) for (const row of rows) if (group.push(row) === ROWS_PER_GROUP) await flush();
  await flush();
  await output.finish();
}

/** Text is written block by block, as it comes. The sink is committed, or aborted if anything fails. */
export async function writeTable(
  blocks: Blocks,
  columns: ColumnTypes,
  format: TableFormat,
  sink: ByteSink,
): Promise<void> {
  try {
    if (format === 'parquet') await writeParquet(blocks, columns, sink);
    else {
      const lineOf = lineWriter(format, columns);
      if (format === 'csv') await sink.write(Buffer.from(`${Object.keys(columns).map(csvText).join()}\n`));
      for await (const rows of blocks) if (rows.length > 0) await sink.write(Buffer.from(rows.map(lineOf).join('')));
    }
    await sink.commit();
  } catch (error) {
    await sink.abort();
    throw error;
  }
}
