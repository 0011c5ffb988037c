import { decodeUtf8 } from '../io/bytes/text.js';

/** A row of a table, or why it cannot be read. */
export interface Row {
  /** As the user's tools show it: a spreadsheet's row, a line of JSON, or from 1 in parquet. */
  number: number;
  /** By column. CSV has only text. An integer that a double cannot hold is a bigint. */
  cells: Record<string, unknown>;
  problem?: string;
}

export interface TableSettings {
  /** Tells the header of a CSV from a title above it. */
  isKnownColumn: (name: string) => boolean;
  signal?: AbortSignal;
  onNotice?: (message: string) => void;
}

export const MAX_ROW_BYTES = 64 << 20;

export const isTableName = (name: string): boolean => /\.(csv|tsv|parquet|pq)(\.(gz|zst|xz|bz2))?$/i.test(name);

/** The column with this name, in any letter case if none has it exactly. */
export function findColumn(names: readonly string[], wanted: string): string | undefined {
  return names.includes(wanted) ? wanted : names.find((name) => name.toLowerCase() === wanted.toLowerCase());
}

/** Undefined for a cell that holds no single value. */
export function textOf(cell: unknown): string | undefined {
  if (cell instanceof Uint8Array) return decodeUtf8(cell, 'a cell of bytes');
  if (typeof cell === 'string') return cell;
  if (typeof cell === 'bigint' || typeof cell === 'boolean' || Number.isFinite(cell)) return String(cell as number);
  return undefined;
}
