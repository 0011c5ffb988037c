// Rows from a parquet file.
import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { TempFolder } from '../io/temp-folder.js';
import type { Row } from './row.js';

/** A row group may be far larger than memory once its values are objects. */
const BYTES_AT_ONCE = 32 << 20;
const ROWS_AT_ONCE = 100_000;
const ROWS_PER_BLOCK = 5000;

export async function* parquetRows(path: string): AsyncGenerator<Row[]> {
  const file = await asyncBufferFromFile(path);
  const metadata = await parquetMetadataAsync(file);
  let first = 0;
  for (const group of metadata.row_groups) {
    const end = first + Number(group.num_rows);
    const rowBytes = Number(group.total_byte_size) / Number(group.num_rows);
    const step = Math.min(ROWS_AT_ONCE, Math.ceil(BYTES_AT_ONCE / rowBytes));
    while (first < end) {
      const rowEnd = Math.min(end, first + step);
      const rows = await parquetReadObjects({ file, metadata, compressors, utf8: false, rowStart: first, rowEnd });
      if (rows.length !== rowEnd - first) throw new Error('it has fewer rows than its footer says');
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
