// The parquet and Arrow libraries trust what they read. This turns a damaged file into an error that says so.
import type { ColumnMetaData, FileMetaData } from 'hyparquet';

export const chunkStart = (chunk: ColumnMetaData): number =>
  Number(chunk.dictionary_page_offset || chunk.data_page_offset);

export function checkFooter({ row_groups: groups, num_rows: rows }: FileMetaData, size: number): void {
  // Some writers leave the total at 0.
  if (rows !== 0n && groups.reduce((sum, group) => sum + group.num_rows, 0n) !== rows)
    throw new Error('it is damaged: its footer gives two counts of rows');
  for (const { meta_data: chunk } of groups.flatMap(({ columns }) => columns)) {
    const [start, length] = chunk ? [chunkStart(chunk), Number(chunk.total_compressed_size)] : [NaN, NaN];
    if (!(start >= 0 && length >= 0 && start + length <= size)) throw new Error('its footer points beyond its end');
  }
}

export function asDamage(error: unknown): unknown {
  const hasTripped = error instanceof TypeError || error instanceof RangeError;
  return hasTripped ? new Error(`it is damaged (${error.message})`) : error;
}
