import { decodeUtf8 } from '../io/bytes/text.js';
import { RefusedError } from '../io/errors.js';

/** A row of a table, or why it cannot be read. */
export interface Row {
  /** As the user's tools show it: a spreadsheet's row, a line of JSON, or from 1 in parquet and in a JSON document. */
  number: number;
  /** By column. CSV has only text. An integer that a double cannot hold is a bigint. */
  cells: Record<string, unknown>;
  problem?: string;
  /** For a row of a JSON document, its text on one line. */
  json?: string;
}

export interface TableSettings {
  /** Tells the header of a CSV from a title above it, and the rows of a JSON document from what is around them. */
  isKnownColumn: (name: string) => boolean;
  /** False for text whose first line is a row. Its columns are then named 1, 2 and so on, and spaces may part them. */
  hasHeader?: boolean;
  signal?: AbortSignal;
  onNotice?: (message: string) => void;
}

export const MAX_ROW_BYTES = 64 << 20;
/** A JSON document that is an object is held whole, since its last member may change what the others mean. */
export const MAX_OBJECT_BYTES = 256 << 20;

export const isTableName = (name: string): boolean => /\.(csv|tsv|parquet|pq)(\.(gz|zst|xz|bz2))?$/i.test(name);

/** The column with this name, in any letter case if none has it exactly. It refuses to choose among several. */
export function findColumn(names: readonly string[], wanted: string): string | undefined {
  if (names.includes(wanted)) return wanted;
  const lower = wanted.toLowerCase();
  const alike = names.filter((name) => name.toLowerCase() === lower);
  const other = alike.find((name) => name !== alike[0]);
  if (other === undefined) return alike.at(0);
  throw new RefusedError(
    `the columns "${alike[0]}" and "${other}" could both be "${wanted}"; rename one, or name it exactly`,
  );
}

export const cellOf = (cells: Row['cells'], column: string | undefined): unknown =>
  column === undefined ? undefined : cells[column];

/** Undefined for a cell that holds no single value. */
export function textOf(cell: unknown): string | undefined {
  if (cell instanceof Uint8Array) return decodeUtf8(cell, 'a cell of bytes');
  if (typeof cell === 'string') return cell;
  if (typeof cell === 'bigint' || typeof cell === 'boolean' || (typeof cell === 'number' && !Number.isNaN(cell)))
    return String(cell);
  return undefined;
}
