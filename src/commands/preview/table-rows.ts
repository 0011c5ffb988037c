// Picks rows that are evenly spread over a table, or over the order of one column, in bounded memory.
import { tmpdir } from 'node:os';
import type { Control } from '../../io/control.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { isShortage } from '../../io/faults.js';
import { TempFolder } from '../../io/fs/temp-folder.js';
import type { Location } from '../../io/locations/location.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { isEmpty } from '../../extract/manifest/cells.js';
import { openTable, rowsOf } from '../../table/index.js';
import { findColumn, type Row, type TableSettings, textOf } from '../../table/row.js';
import { spreadEvenly } from '../../video/select/frame-times.js';

const SORT_BYTES = 16 << 20;
const MAX_COLUMNS = 1000;
/** Text is sorted by this many of its first letters. */
const KEY_LETTERS = 256;
const NO_BYTES = Buffer.alloc(0);

export interface Picked {
  /** `rank` counts from 0, among the `ranked`. */
  rows: { row: Row; rank: number }[];
  /** The rows that have a value to sort by, and all rows. */
  ranked: number;
  total: number;
  columns: string[];
}

/** CSV has only text, so text that spells a number counts as one. */
export function numberIn(cell: unknown): number | undefined {
  const number = isEmpty(cell) || typeof cell === 'boolean' ? NaN : Number(textOf(cell));
  return Number.isNaN(number) ? undefined : number;
}

const bits = Buffer.alloc(8);

/** Bytes that sort as the values do: numbers, and then text. Undefined for a cell that holds no single value. */
function keyOf(cell: unknown): string | undefined {
  const number = numberIn(cell);
  if (number === undefined) {
    const text = isEmpty(cell) ? undefined : textOf(cell);
    return text && `t${Buffer.from(text.slice(0, KEY_LETTERS)).toString('latin1')}\0`;
  }
  bits.writeDoubleBE(Math.abs(number));
  if (number < 0) for (let at = 0; at < bits.length; at++) bits[at] ^= 0xff;
  return (number < 0 ? 'm' : 'n') + bits.toString('latin1');
}

/** It reads the table twice: for the order, and for the rows. Those with no value in `sort` are left out. */
export async function pickRows(
  table: Location,
  count: number,
  sort: string | undefined,
  settings: TableSettings & Control,
): Promise<Picked> {
  const temp = new TempFolder(tmpdir());
  try {
    const version = (await table.info())?.version;
    const blocks = async (): Promise<AsyncIterable<Row[]>> => rowsOf(await openTable(table, version), settings);
    const sorter = new RecordSorter(SORT_BYTES, temp.newFile);
    const columns = new Set<string>();
    let total = 0;
    for await (const rows of await blocks()) {
      for (const { number, cells, problem } of rows) {
        if (problem !== undefined) throw new Error(`row ${number}: ${problem}`);
        const names = Object.keys(cells);
        if (columns.size < MAX_COLUMNS) for (const name of names) columns.add(name);
        const place = total++;
        const column = sort === undefined ? undefined : findColumn(names, sort);
        const key = column === undefined ? undefined : keyOf(cells[column]);
        const spilling = key && sorter.add(key + place.toString(36).padStart(8, '0'), NO_BYTES, 0, 0, place);
        if (spilling) await spilling;
      }
      settings.onProgress?.({ unit: 'rows', done: total, failed: 0 });
    }
    const ranked = sort === undefined ? total : sorter.count;
    const wanted = spreadEvenly(count, ranked);
    const ranks = new Map(sort === undefined ? [...wanted].map((place) => [place, place]) : []);
    let rank = 0;
    for (const { tag } of await sorter.sorted()) if (wanted.has(rank++)) ranks.set(tag, rank - 1);
    const picked: Picked['rows'] = [];
    let place = 0;
    for await (const rows of await blocks()) {
      for (const row of rows) if (ranks.has(place++)) picked.push({ row, rank: ranks.get(place - 1)! });
      if (picked.length === ranks.size) break;
    }
    return { rows: picked.sort((a, b) => a.rank - b.rank), ranked, total, columns: [...columns] };
  } catch (error) {
    settings.signal?.throwIfAborted();
    throw isShortage(error) ? error : new RefusedError(`cannot read the table ${table.label}: ${describeError(error)}`);
  } finally {
    await temp.remove();
  }
}
