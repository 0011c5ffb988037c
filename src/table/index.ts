// Rows from CSV, TSV, JSON, JSON Lines or parquet, whichever the content is. Each reader loads only when it is needed.
import { type ByteSource, chunksOf, peek } from '../io/bytes/chunks.js';
import { yieldToEventLoop } from '../io/concurrency.js';
import { decompress } from '../io/bytes/decompress.js';
import type { Location } from '../io/locations/location.js';
import { jsonRows, parseCells } from './json-lines.js';
import { MAX_OBJECT_BYTES, type Row, type TableSettings } from './row.js';

const HEAD_BYTES = 64 << 10;

export interface OpenTable {
  format: 'csv' | 'json' | 'jsonl' | 'parquet';
  head: Buffer;
  /** The decompressed bytes. The caller of `openTable` must read or close them. */
  source: ByteSource;
  isCompressed: boolean;
}

/** Whether text that starts with `{` is JSON Lines, perhaps with a broken first one. Undefined while it has one line. */
function isJsonLines(head: Buffer): boolean | undefined {
  const end = head.indexOf(10, head.indexOf('{'));
  const next = end < 0 ? '' : head.toString('utf8', end, end + HEAD_BYTES).trimStart();
  if (next === '') return undefined;
  const last =
    head
      .toString('latin1', Math.max(0, end - 1024), end)
      .trimEnd()
      .at(-1) ?? '';
  if (last === '}') return !/^[,\]}]/.test(next);
  if (/[[:]/.test(last) || /^["\]},]/.test(next)) return false;
  // Rows in an array have a comma or a bracket after them.
  return last !== ',' || (/^.*\}\s*(\n\s*\{|$)/.test(next) && !/^.*\][^"]*\}\s*$/.test(next));
}

function formatOf(head: Buffer): OpenTable['format'] {
  const start = head.toString('utf8', 0, HEAD_BYTES).trimStart();
  if (start.startsWith('PAR1') && head.includes(0)) return 'parquet';
  if (start.startsWith('{')) return isJsonLines(head) ? 'jsonl' : 'json';
  return /^\[\s*([{"]|\]\s*$|-?\d+\s*(,|\]\s*$))/.test(start) ? 'json' : 'csv';
}

/** Only a second line tells JSON Lines from a document on one line, so the head of either reaches into it. */
async function peekTable(plain: ByteSource): Promise<[Buffer, ByteSource]> {
  const [head, source] = await peek(plain, HEAD_BYTES);
  const isObject = head.toString('utf8', 0, HEAD_BYTES).trimStart().startsWith('{');
  if (!isObject || head.length < HEAD_BYTES || isJsonLines(head) !== undefined) return [head, source];
  const pieces: Buffer[] = [];
  for (let bytes = 0, afterBreak = 0; bytes <= MAX_OBJECT_BYTES && afterBreak < HEAD_BYTES;) {
    const chunk = await source.read();
    if (!chunk) break;
    pieces.push(Buffer.from(chunk));
    bytes += chunk.length;
    const at = afterBreak > 0 ? 0 : chunk.indexOf(10);
    if (at >= 0) afterBreak += chunk.length - at;
  }
  const longer = [Buffer.concat(pieces.splice(0))];
  return [longer[0], { ...source, read: async () => longer.pop() ?? source.read() }];
}

export async function openTable(location: Location, version?: string): Promise<OpenTable> {
  const raw = await location.open(version);
  try {
    const { source: plain, compression } = await decompress(raw);
    const [head, source] = await peekTable(plain);
    return { format: formatOf(head), head, source, isCompressed: compression !== undefined };
  } catch (error) {
    await raw.close();
    throw error;
  }
}

async function blocksOf({ format, head, source }: OpenTable, settings: TableSettings): Promise<AsyncIterable<Row[]>> {
  if (format === 'jsonl') return jsonRows(chunksOf(source), parseCells);
  if (format === 'json') return (await import('./json-document.js')).jsonDocumentRows(head, chunksOf(source), settings);
  if (format === 'parquet') {
    const { parquetRows, streamedParquetRows } = await import('./parquet/rows.js');
    return source.file ? parquetRows(source.file.path) : streamedParquetRows(chunksOf(source));
  }
  const start = head.toString('utf8', 0, 1024);
  if (start.startsWith('PK\x03\x04')) throw new Error('it is a workbook or a zip file; save it as "CSV UTF-8"');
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
