// Reads a parquet file one column of one row group at a time, so that memory does not grow with the file.
import { closeSync, fstatSync, openSync } from 'node:fs';
import { type ColumnMetaData, type FileMetaData, parquetMetadata, type SchemaTree } from 'hyparquet';
import { compressors } from 'hyparquet-compressors';
import { assembleColumn } from 'hyparquet/src/assemble.js';
import { readColumn } from 'hyparquet/src/column.js';
import { DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import { isFlatColumn } from 'hyparquet/src/schema.js';
import { describeError } from '../../io/errors.js';
import { fileVersion, readAt } from '../../io/fs/files.js';
import { callLibrary, checkFooter, chunkStart } from './damage.js';

const asItIs = <T>(value: T): T => value;
/** Times and JSON stay raw: a Date would lose what is finer than a millisecond, and parsed JSON its spelling. */
const PARSERS = {
  ...DEFAULT_PARSERS,
  jsonFromBytes: asItIs,
  timestampFromMicroseconds: asItIs,
  timestampFromNanoseconds: asItIs,
};

/** Gives the name under which a stored column is shown, or null to leave it out. */
type RenameColumn = (name: string) => string | null;

export interface RowGroup {
  firstRow: number;
  rows: number;
  /** By top-level column: one chunk for each of its leaves. */
  chunks: Map<string, ColumnMetaData[]>;
}

function readFooter(fd: number, size: number): FileMetaData {
  const tail = readAt(fd, Math.max(0, size - 8), 8);
  if (tail.toString('latin1', 4) !== 'PAR1') throw new Error('it is cut short, or is not parquet');
  const length = Math.min(size, tail.readUInt32LE(0) + 8);
  const footer = readAt(fd, size - length, length);
  return callLibrary(() => parquetMetadata(footer, { geoparquet: false }));
}

function withName(tree: SchemaTree, name: string, isTop = true): SchemaTree {
  const children = tree.children.map((child) => withName(child, name, false));
  const element = isTop ? { ...tree.element, name } : tree.element;
  return { ...tree, element, path: tree.path.with(0, name), children };
}

export class ParquetFile {
  readonly columns = new Map<string, SchemaTree>();
  readonly groups: RowGroup[] = [];
  readonly rows: number = 0;
  readonly uncompressedBytes: number = 0;
  readonly footerKeys: Map<string, string>;
  readonly version: string;
  /** The columns that are not shown under their stored names. */
  readonly hidden: string[] = [];
  private readonly root: SchemaTree;
  /** The decoded columns of the last row group, since callers often read one group in several parts. */
  private last: { group?: RowGroup; decoded: Map<string, unknown> } = { decoded: new Map() };

  constructor(
    readonly fd: number,
    rename: RenameColumn = asItIs,
  ) {
    const stats = fstatSync(fd);
    this.version = fileVersion(stats);
    const metadata = readFooter(fd, stats.size);
    this.root = checkFooter(metadata, stats.size);
    for (const tree of this.root.children) {
      const name = rename(tree.element.name);
      if (name !== tree.element.name) this.hidden.push(tree.element.name);
      if (name !== null) this.columns.set(name, name === tree.element.name ? tree : withName(tree, name));
    }
    this.footerKeys = new Map(metadata.key_value_metadata?.map(({ key, value }) => [key, value ?? '']));
    for (const group of metadata.row_groups) {
      const chunks: RowGroup['chunks'] = new Map([...this.columns.keys()].map((name) => [name, []]));
      for (const chunk of group.columns.map(({ meta_data }) => meta_data!)) {
        const name = rename(chunk.path_in_schema[0]);
        if (name === null) continue;
        chunk.path_in_schema[0] = name;
        chunks.get(name)!.push(chunk);
        this.uncompressedBytes += Number(chunk.total_uncompressed_size);
      }
      if (group.num_rows > 0) this.groups.push({ firstRow: this.rows, rows: Number(group.num_rows), chunks });
      this.rows += Number(group.num_rows);
    }
  }

  /** The groups that hold any of these rows, each with its part of them. */
  *groupsIn(from: number, to: number): Generator<[group: RowGroup, start: number, end: number]> {
    for (const group of this.groups) {
      const start = Math.max(0, from - group.firstRow);
      const end = Math.min(group.rows, to - group.firstRow);
      if (start < end) yield [group, start, end];
    }
  }

  /** One value for each row. 64-bit integers are bigints, and bytes with no annotation stay bytes. */
  column(group: RowGroup, name: string): unknown[] {
    return this.decoding(group, name, 'values', (tree) => {
      const chunks = group.chunks.get(name)!;
      const leaves = new Map(chunks.map((chunk) => [chunk.path_in_schema.join('.'), this.readLeaf(group, chunk)]));
      const values: unknown[] = isFlatColumn(this.pathTo(chunks[0]))
        ? leaves.get(name)!.data.flatMap((page) => Array.from<unknown>(page))
        : callLibrary(() => assembleColumn(tree, leaves, PARSERS, 0, group.rows));
      if (values.length !== group.rows) throw new Error(`it has ${values.length} of ${group.rows} rows`);
      return values;
    });
  }

  /** Every number of a numeric column, row after row, however its lists nest. Each row must have `size`. A null is NaN. */
  numbers(group: RowGroup, name: string, size = 1): Float64Array {
    return this.decoding(group, name, `numbers ${size}`, () => {
      const [chunk] = group.chunks.get(name)!;
      const { data, repetitionLevels: levels = [] } = this.readLeaf(group, chunk);
      const numbers = new Float64Array(data.reduce((sum, page) => sum + page.length, 0));
      let filled = 0;
      for (let at = 0; at < levels.length; at += size)
        if (levels[at] !== 0) throw new Error(`not every row has the ${size} numbers of its shape`);
      for (const page of data) for (let i = 0; i < page.length; i++) numbers[filled++] = Number(page[i] ?? NaN);
      if (filled === Number(chunk.num_values)) return numbers;
      // Pages leave out the nulls inside lists.
      return Float64Array.from(this.column(group, name).flat(Infinity), (value) => Number(value ?? NaN));
    });
  }

  /** A whole column, of a file that is known to be small. */
  wholeColumn(name: string): unknown[] {
    return this.groups.flatMap((group) => this.column(group, name));
  }

  private pathTo({ path_in_schema: [top, ...rest] }: ColumnMetaData): SchemaTree[] {
    const path = [this.root, this.columns.get(top)!];
    for (const name of rest) path.push(path.at(-1)!.children.find(({ element }) => element.name === name)!);
    return path;
  }

  /** Decodes a column once for each row group. The result is shared, and must not be changed. */
  private decoding<T>(group: RowGroup, name: string, form: string, decode: (tree: SchemaTree) => T): T {
    const tree = this.columns.get(name);
    if (!tree) throw new Error(`it has no column "${name}"`);
    if (this.last.group !== group) this.last = { group, decoded: new Map() };
    const { decoded } = this.last;
    const key = `${form} ${name}`;
    try {
      if (!decoded.has(key)) decoded.set(key, decode(tree));
      return decoded.get(key) as T;
    } catch (error) {
      throw new Error(`its column "${name}" cannot be read: ${describeError(error)}`, { cause: error });
    }
  }

  private readLeaf({ rows }: RowGroup, chunk: ColumnMetaData): ReturnType<typeof readColumn> {
    const bytes = readAt(this.fd, chunkStart(chunk), Number(chunk.total_compressed_size));
    const schemaPath = this.pathTo(chunk);
    const { type, codec, path_in_schema: pathInSchema } = chunk;
    const { element } = schemaPath.at(-1)!;
    const reader = { view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length), offset: 0 };
    const selected = { groupStart: 0, selectStart: 0, selectEnd: rows, groupRows: rows };
    const decoder = { type, codec, pathInSchema, schemaPath, element, parsers: PARSERS, compressors, utf8: false };
    return callLibrary(() => readColumn(reader, selected, decoder));
  }
}

/** Opens a parquet file for the length of one call. With `version`, the file must still have it at the end. */
export async function withParquet<T>(
  { path, version }: { path: string; version?: string },
  action: (file: ParquetFile) => Promise<T> | T,
  rename?: RenameColumn,
): Promise<T> {
  const fd = openSync(path, 'r');
  try {
    const result = await action(new ParquetFile(fd, rename));
    if (version !== undefined && fileVersion(fstatSync(fd)) !== version)
      throw new Error(`${path} changed during the run`);
    return result;
  } finally {
    closeSync(fd);
  }
}
