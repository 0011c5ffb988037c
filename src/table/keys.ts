// A list of keys: one a line, a JSON array, or a column of a table.
import { attempt, describeError, RefusedError } from '../io/errors.js';
import { readLines } from '../io/inputs.js';
import type { Location } from '../io/locations/location.js';
import { openTable, rowsOf } from './index.js';
import { parseCells } from './json-lines.js';
import { findColumn, isTableName, textOf } from './row.js';

const KEY_COLUMNS = ['__key__', 'key'];

/** The key of a JSON array's member that is no row. */
function bareKey(json: string | undefined): string | undefined {
  const value = json === undefined ? undefined : attempt(() => parseCells(json));
  return typeof value === 'boolean' ? undefined : textOf(value)?.trim();
}

/** Undefined for text of one column, which is a plain list, with or without a header. */
async function readColumn(location: Location): Promise<string[] | undefined> {
  const table = await openTable(location);
  const keys: string[] = [];
  let hasHeader = false;
  const isKnownColumn = (name: string): boolean => {
    const isKnown = KEY_COLUMNS.includes(name.toLowerCase());
    hasHeader ||= isKnown;
    return isKnown;
  };
  for await (const rows of rowsOf(table, { isKnownColumn }))
    for (const { number, cells, problem, json } of rows) {
      const bare = problem === undefined ? undefined : bareKey(json);
      if (bare) {
        keys.push(bare);
        continue;
      }
      const names = Object.keys(cells);
      const named = KEY_COLUMNS.flatMap((name) => findColumn(names, name) ?? []).at(0);
      if (named === undefined && names.length === 1 && table.format === 'csv') return undefined;
      const column = named ?? (names.length === 1 ? names[0] : undefined);
      if (problem !== undefined) throw new Error(`row ${number}: ${problem}`);
      if (column === undefined) throw new Error(`it has no column named key, only ${names.join(', ')}`);
      const key = textOf(cells[column])?.trim();
      if (!key) throw new Error(`row ${number} has no key`);
      keys.push(key);
    }
  return keys.length === 0 && !hasHeader && table.format === 'csv' ? undefined : keys;
}

export async function readKeys(location: Location): Promise<string[]> {
  const name = location.label.replace(/\?\*+$/, '');
  if (!isTableName(name) && !/\.(jsonl?|ndjson)(\.(gz|zst|xz|bz2))?$/i.test(name)) return readLines(location);
  const keys = await readColumn(location).catch((error: unknown) => {
    throw new RefusedError(`cannot read ${location.label}: ${describeError(error)}`);
  });
  return keys ?? readLines(location);
}
