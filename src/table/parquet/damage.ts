// The parquet and Arrow libraries trust what they read. This turns a damaged file into an error that says so.
import { type ColumnMetaData, type FileMetaData, parquetSchema, type SchemaTree } from 'hyparquet';

export const damage = (why: string): Error => new Error(`it is damaged (${why})`);

/** Only for what a library throws: a TypeError in our own code is a bug, and must not pass for damage. */
export function throwAsDamage(error: unknown): never {
  throw error instanceof TypeError || error instanceof RangeError ? damage('its bytes are not valid parquet') : error;
}

/** `call` holds one call of a library, and none of our own logic. */
export function callLibrary<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    return throwAsDamage(error);
  }
}

export const chunkStart = (chunk: ColumnMetaData): number =>
  Number(chunk.dictionary_page_offset || chunk.data_page_offset);

const leavesOf = (tree: SchemaTree): SchemaTree[] =>
  tree.children.length > 0 ? tree.children.flatMap(leavesOf) : [tree];

/** Checks all that our readers rely on in a footer, and gives its schema. */
export function checkFooter(metadata: FileMetaData, fileBytes: number): SchemaTree {
  const { row_groups: groups, num_rows: rows } = metadata;
  const schema = callLibrary(() => parquetSchema(metadata));
  const paths = new Set(schema.children.flatMap(leavesOf).map(({ path }) => JSON.stringify(path)));
  if (groups.some(({ num_rows }) => typeof num_rows !== 'bigint' || num_rows < 0n))
    throw damage('a row group has no count of rows');
  // Some writers leave the total at 0.
  if (rows !== 0n && groups.reduce((sum, group) => sum + group.num_rows, 0n) !== rows)
    throw damage('its footer gives two counts of rows');
  for (const { columns } of groups) {
    const lacking = new Set(paths);
    for (const { meta_data: chunk } of columns) {
      const start = chunk ? chunkStart(chunk) : NaN;
      const length = Number(chunk?.total_compressed_size);
      if (!(start >= 0 && length >= 0 && start + length <= fileBytes))
        throw new Error('its footer points beyond its end');
      lacking.delete(JSON.stringify(chunk!.path_in_schema));
    }
    if (lacking.size > 0 || columns.length !== paths.size)
      throw damage('a row group has other columns than the schema');
  }
  return schema;
}
