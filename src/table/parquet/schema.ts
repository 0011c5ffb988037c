// Parquet schemas, one top-level column at a time.
import type { SchemaElement, SchemaTree } from 'hyparquet';

/** A column's elements, depth first. */
export type Column = SchemaElement[];

export function columnOf({ element, children }: SchemaTree): Column {
  return [element, ...children.flatMap(columnOf)];
}

/** How deeply its lists nest. */
export const listDepth = (column: Column): number =>
  column.filter(({ repetition_type }) => repetition_type === 'REPEATED').length;

/** Equal for columns whose chunks can stand in one file. */
export function layoutOf(column: Column): string {
  return JSON.stringify(column.map((element) => ({ ...element, field_id: undefined })));
}

/** A plain value, or lists of them `depth` deep, as pyarrow writes them. */
export function plainColumn(name: string, type: 'INT64' | 'DOUBLE' | 'BOOLEAN' | 'STRING', depth = 0): Column {
  if (depth > 0) {
    return [
      { name, repetition_type: 'OPTIONAL', num_children: 1, converted_type: 'LIST', logical_type: { type: 'LIST' } },
      { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
      ...plainColumn('element', type, depth - 1),
    ];
  }
  if (type !== 'STRING') return [{ name, type, repetition_type: 'OPTIONAL' }];
  return [{ name, type: 'BYTE_ARRAY', repetition_type: 'OPTIONAL', converted_type: 'UTF8', logical_type: { type } }];
}

const DTYPES: Record<string, string | undefined> = {
  BOOLEAN: 'bool',
  INT32: 'int32',
  INT64: 'int64',
  FLOAT: 'float32',
  DOUBLE: 'float64',
};

/** Undefined unless the column holds one plain number or text in each row. */
export function dtypeOf([{ type, converted_type: converted, logical_type: logical }, ...inner]: Column):
  string | undefined {
  if (inner.length > 0 || !type) return undefined;
  return converted === 'UTF8' ? 'string' : (converted ?? logical) ? undefined : DTYPES[type];
}
