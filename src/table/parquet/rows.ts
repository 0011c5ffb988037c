// Rows from a parquet file.
import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { type DataType, Type } from '@uwdata/flechette';
import {
  asyncBufferFromFile,
  type FileMetaData,
  parquetMetadataAsync,
  parquetReadObjects,
  type SchemaTree,
} from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import { ARROW_SCHEMA_KEY, readArrowFields } from './arrow-schema.js';
import { checkFooter, throwAsDamage } from './damage.js';
import { type Convert, takeOverDecimals } from './decimals.js';
import type { Row } from '../row.js';

/** Rows are read in steps, since a row group may be far larger than memory once its values are objects. */
const BYTES_AT_ONCE = 32 << 20;
const ROWS_AT_ONCE = 100_000;
const ROWS_PER_BLOCK = 5000;

/** The library's own decoding would replace invalid bytes in silence. */
const parsers = { stringFromBytes: (bytes?: Uint8Array) => bytes && decodeUtf8(bytes, 'a cell') };

const PER_SECOND: Record<string, number> = { MILLIS: 1e3, MICROS: 1e6, NANOS: 1e9 };

/** The unit of a duration, or of a list of durations. */
function ticksPerSecond(type: DataType): number | undefined {
  if (type.typeId === Type.Duration) return 1000 ** type.unit;
  return 'children' in type && type.children.length === 1 ? ticksPerSecond(type.children[0].type) : undefined;
}

/**
 * The columns that we convert ourselves: decimals, and times and durations, which are stored as counts of some unit.
 * Only Arrow's own schema tells a duration from an integer.
 */
function findConversions(metadata: FileMetaData, schema: SchemaTree): [name: string, Convert][] {
  const arrow = metadata.key_value_metadata?.find(({ key }) => key === ARROW_SCHEMA_KEY)?.value;
  const fields = new Map((arrow ? readArrowFields(arrow) : []).map((field) => [field.name, field]));
  return schema.children.flatMap((column): [string, Convert][] => {
    let leaf = column;
    while (leaf.children.length === 1) [leaf] = leaf.children;
    const { name } = column.element;
    const type = leaf.element.logical_type;
    const field = fields.get(name);
    const ticks = type?.type === 'TIME' ? PER_SECOND[type.unit] : field && ticksPerSecond(field.type);
    const convert = ticks ? (cell: unknown) => inSeconds(cell, ticks) : takeOverDecimals(column);
    return convert ? [[name, convert]] : [];
  });
}

function inSeconds(cell: unknown, ticks: number): unknown {
  if (cell === undefined || cell === null) return null;
  if (Array.isArray(cell)) return cell.map((each) => inSeconds(each, ticks));
  if (typeof cell !== 'object' || cell instanceof Uint8Array) return Number(cell) / ticks;
  return Object.fromEntries(Object.entries(cell).map(([name, each]) => [name, inSeconds(each, ticks)]));
}

/** Times and durations come as seconds. */
export async function* parquetRows(path: string): AsyncGenerator<Row[]> {
  const file = await asyncBufferFromFile(path);
  const metadata = await parquetMetadataAsync(file).catch(throwAsDamage);
  const conversions = findConversions(metadata, checkFooter(metadata, file.byteLength));
  const reading = { file, metadata, compressors, parsers, utf8: false };
  let first = 0;
  for (const group of metadata.row_groups) {
    const end = first + Number(group.num_rows);
    const rowBytes = Number(group.total_byte_size) / Number(group.num_rows);
    const step = Math.min(ROWS_AT_ONCE, Math.ceil(BYTES_AT_ONCE / rowBytes));
    while (first < end) {
      const rowEnd = Math.min(end, first + step);
      const rows = await parquetReadObjects({ ...reading, rowStart: first, rowEnd }).catch(throwAsDamage);
      if (rows.length !== rowEnd - first) throw new Error('it has fewer rows than its footer says');
      for (const [name, convert] of conversions) for (const row of rows) row[name] = convert(row[name]);
      for (let at = 0; at < rows.length; at += ROWS_PER_BLOCK)
        yield rows.slice(at, at + ROWS_PER_BLOCK).map((cells) => ({ number: ++first, cells }));
    }
  }
}

/** Parquet is read from its end, so a stream goes to disk first. */
export async function* streamedParquetRows(chunks: AsyncIterable<Buffer>): AsyncGenerator<Row[]> {
  const temp = new TempFolder(tmpdir());
  try {
    const path = temp.newFile();
    await writeFile(path, chunks);
    yield* parquetRows(path);
  } finally {
    await temp.remove();
  }
}
