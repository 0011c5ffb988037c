// Writes a parquet file. Columns that do not change are copied from another file as the bytes that they are, which is
// quick, and exact for types that we know nothing of.
import { closeSync, openSync, writeFileSync } from 'node:fs';
import type { ColumnMetaData, SchemaElement } from 'hyparquet';
import { ByteWriter, ParquetWriter } from 'hyparquet-writer';
import { copyRange } from '../../io/fs/files.js';
import { chunkStart } from './damage.js';
import { type ParquetFile, type RowGroup } from './reader.js';
import type { Column } from './schema.js';

/** The writer has its own copy of the reader's types, a few versions older. */
type ColumnChunk = ParquetWriter['row_groups'][number]['columns'][number];

/** The writer spoils the newer annotation of integers, so they get the older one. It would also re-spell JSON. */
function writable(element: SchemaElement): SchemaElement {
  const { logical_type: logical, converted_type: converted } = element;
  if (converted === 'JSON') return { ...element, converted_type: undefined, logical_type: { type: 'JSON' } };
  if (logical?.type !== 'INTEGER') return element;
  return {
    ...element,
    logical_type: undefined,
    converted_type: `${logical.isSigned ? '' : 'U'}INT_${logical.bitWidth}` as typeof converted,
  };
}

class ParquetOutput {
  private readonly bytes = new ByteWriter();
  private readonly writer: ParquetWriter;
  private readonly floatColumns: Set<string>;

  constructor(
    private readonly fd: number,
    private readonly columns: readonly Column[],
    footerKeys: ReadonlyMap<string, string>,
  ) {
    this.floatColumns = new Set(
      columns
        .filter((column) => column.some(({ type }) => type === 'FLOAT' || type === 'DOUBLE'))
        .map(([{ name }]) => name),
    );
    this.writer = new ParquetWriter({
      writer: this.bytes,
      schema: [
        { name: 'schema', num_children: columns.length },
        ...columns.flat().map(writable),
      ] as ParquetWriter['schema'],
      kvMetadata: [...footerKeys].map(([key, value]) => ({ key, value })),
    });
  }

  /** Adds a row group. The columns that `values` lacks are copied from `source`. */
  append(values: ReadonlyMap<string, unknown[]>, source?: { file: ParquetFile; group: RowGroup }): void {
    const columnData = [...values].map(([name, data]) => ({
      name,
      data,
      offsetIndex: false,
      encoding: this.floatColumns.has(name) ? ('PLAIN' as const) : undefined, // a dictionary takes -0 for 0
      statistics: name.endsWith('index'), // readers skip row groups by these
    }));
    void this.writer.write({ columnData, rowGroupSize: columnData[0].data.length });
    this.flush();
    const group = this.writer.row_groups.at(-1)!;
    group.columns = this.columns.flatMap(([{ name }]) =>
      values.has(name)
        ? group.columns.filter((chunk) => chunk.meta_data!.path_in_schema[0] === name)
        : source!.group.chunks.get(name)!.map((chunk) => this.copy(source!.file, chunk)),
    );
    group.total_byte_size = group.columns.reduce((sum, chunk) => sum + chunk.meta_data!.total_uncompressed_size, 0n);
    group.total_compressed_size = undefined;
  }

  finish(): void {
    void this.writer.finish();
    this.flush();
  }

  private copy(file: ParquetFile, chunk: ColumnMetaData): ColumnChunk {
    const { type, encodings, path_in_schema, codec, num_values, total_uncompressed_size, total_compressed_size } =
      chunk;
    const moved = BigInt(this.bytes.offset - chunkStart(chunk));
    copyRange(file.fd, chunkStart(chunk), Number(total_compressed_size), this.fd);
    this.bytes.offset += Number(total_compressed_size);
    const meta_data = {
      type,
      encodings,
      path_in_schema,
      codec,
      num_values,
      total_uncompressed_size,
      total_compressed_size,
      statistics: { null_count: chunk.statistics?.null_count },
      data_page_offset: chunk.data_page_offset + moved,
      dictionary_page_offset: chunk.dictionary_page_offset ? chunk.dictionary_page_offset + moved : undefined,
    };
    return { file_offset: 0n, meta_data } as ColumnChunk;
  }

  private flush(): void {
    writeFileSync(this.fd, this.bytes.getBytes());
    this.bytes.index = 0;
  }
}

export async function writeParquet(
  path: string,
  columns: readonly Column[],
  footerKeys: ReadonlyMap<string, string>,
  fill: (output: ParquetOutput) => Promise<void> | void,
): Promise<void> {
  const fd = openSync(path, 'w');
  try {
    const output = new ParquetOutput(fd, columns, footerKeys);
    await fill(output);
    output.finish();
  } finally {
    closeSync(fd);
  }
}
