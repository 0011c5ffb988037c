// Writes a parquet file. Columns that do not change are copied from another file as the bytes that they are, which is
// quick, and exact for types that we know nothing of.
import { readSync } from 'node:fs';
import type { ColumnMetaData, SchemaElement } from 'hyparquet';
import { ByteWriter, ParquetWriter } from 'hyparquet-writer';
import type { ByteSink } from '../../io/bytes/sink.js';
import { chunkStart } from './damage.js';
import type { ParquetFile, RowGroup } from './reader.js';
import type { Column } from './schema.js';

const BLOCK_BYTES = 1 << 20;
/** What stays true of a chunk when it moves. */
const SIZES = ['num_values', 'total_uncompressed_size', 'total_compressed_size'] as const;
const COPIED = ['type', 'encodings', 'path_in_schema', 'codec', ...SIZES] as const;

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

/** Committing or aborting the sink is left to the caller. */
export class ParquetOutput {
  private readonly bytes = new ByteWriter();
  private readonly writer: ParquetWriter;

  constructor(
    private readonly sink: Pick<ByteSink, 'write'>,
    private readonly columns: readonly Column[],
    footerKeys: ReadonlyMap<string, string>,
  ) {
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
  async append(values: ReadonlyMap<string, unknown[]>, source?: { file: ParquetFile; group: RowGroup }): Promise<void> {
    const floats = this.columns.filter((column) => column.some(({ type }) => type === 'FLOAT' || type === 'DOUBLE'));
    const floatNames = new Set(floats.map(([{ name }]) => name));
    const columnData = [...values].map(([name, data]) => ({
      name,
      data,
      offsetIndex: false,
      encoding: floatNames.has(name) ? ('PLAIN' as const) : undefined, // a dictionary takes -0 for 0
      statistics: name.endsWith('index'), // readers skip row groups by these
    }));
    void this.writer.write({ columnData, rowGroupSize: columnData[0].data.length });
    const group = this.writer.row_groups.at(-1)!;
    const written = group.columns.splice(0);
    for (const [{ name }] of this.columns) {
      if (values.has(name))
        group.columns.push(...written.filter((chunk) => chunk.meta_data!.path_in_schema[0] === name));
      else
        for (const chunk of source!.group.chunks.get(name)!) group.columns.push(await this.copy(source!.file, chunk));
    }
    group.total_byte_size = group.columns.reduce((sum, chunk) => sum + chunk.meta_data!.total_uncompressed_size, 0n);
    group.total_compressed_size = undefined;
    if (this.bytes.index >= BLOCK_BYTES) await this.flush();
  }

  finish(): Promise<void> {
    void this.writer.finish();
    return this.flush();
  }

  private async copy(file: ParquetFile, chunk: ColumnMetaData): Promise<ColumnChunk> {
    const moved = BigInt(this.bytes.offset - chunkStart(chunk));
    await this.copyBytes(file.fd, chunkStart(chunk), Number(chunk.total_compressed_size));
    const meta_data = {
      ...Object.fromEntries(COPIED.map((name) => [name, chunk[name]])),
      statistics: { null_count: chunk.statistics?.null_count },
      data_page_offset: chunk.data_page_offset + moved,
      dictionary_page_offset: chunk.dictionary_page_offset ? chunk.dictionary_page_offset + moved : undefined,
    };
    return { file_offset: 0n, meta_data } as ColumnChunk;
  }

  private async copyBytes(fd: number, position: number, length: number): Promise<void> {
    const { bytes } = this;
    for (const end = position + length; position < end;) {
      if (bytes.index >= BLOCK_BYTES) await this.flush();
      const wanted = Math.min(BLOCK_BYTES, end - position);
      bytes.ensure(wanted);
      const count = readSync(fd, bytes.view, bytes.index, wanted, position);
      if (count === 0) throw new Error('an input got shorter while it was read');
      bytes.index += count;
      bytes.offset += count;
      position += count;
    }
  }

  private async flush(): Promise<void> {
    await this.sink.write(Buffer.from(this.bytes.buffer, 0, this.bytes.index));
    this.bytes.index = 0;
  }
}
