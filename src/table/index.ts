// Rows from CSV, TSV, JSON Lines or parquet, whichever the content is. Each reader loads only when it is needed.
import { type ByteSource, chunksOf, peek } from '../io/bytes/chunks.js';
import { yieldToEventLoop } from '../io/concurrency.js';
import { decompress } from '../io/bytes/decompress.js';
import type { Location } from '../io/locations/location.js';
import { jsonRows } from './json-lines.js';
import type { Row, TableSettings } from './row.js';

const HEAD_BYTES = 64 << 10;

export interface OpenTable {
  format: 'csv' | 'jsonl' | 'parquet';
  head: Buffer;
  /** The decompressed bytes. The caller of `openTable` must read or close them. */
  source: ByteSource;
  isCompressed: boolean;
}

export async function openTable(location: Location, version?: string): Promise<OpenTable> {
  const raw = await location.open(version);
  try {
    const { source: plain, compression } = await decompress(raw);
    const [head, source] = await peek(plain, HEAD_BYTES);
    const start = head.toString('utf8', 0, HEAD_BYTES).trimStart();
    const format = start.startsWith('PAR1') && head.includes(0) ? 'parquet' : start.startsWith('{') ? 'jsonl' : 'csv';
    return { format, head, source, isCompressed: compression !== undefined };
  } catch (error) {
    await raw.close();
    throw error;
  }
}

async function blocksOf({ format, head, source }: OpenTable, settings: TableSettings): Promise<AsyncIterable<Row[]>> {
  if (format === 'jsonl') return jsonRows(chunksOf(source));
  if (format === 'parquet') {
    const { parquetRows, streamedParquetRows } = await import('./parquet/rows.js');
    return source.file ? parquetRows(source.file.path) : streamedParquetRows(chunksOf(source));
  }
  const start = head.toString('utf8', 0, 1024);
  if (start.startsWith('PK\x03\x04')) throw new Error('it is a workbook or a zip file; save it as "CSV UTF-8"');
  if (/^\s*\[\s*\{/.test(start)) throw new Error('it is one JSON array; write it as JSON Lines, an object a line');
  return (await import('./csv.js')).csvRows(head, chunksOf(source), settings);
}

/** Gives the rows in blocks, without blank ones, and closes the table. */
export async function* rowsOf(table: OpenTable, settings: TableSettings): AsyncGenerator<Row[]> {
  try {
    for await (const rows of await blocksOf(table, settings)) {
      await yieldToEventLoop(settings.signal);
      yield rows;
    }
  } finally {
    await table.source.close();
  }
}
