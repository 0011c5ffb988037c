// Sorts JSON values by a text, in bounded memory.
import type { RecordSorter } from '../../io/sort/sorter.js';

/** Adds a value to be sorted by the bytes of `key`, and then by arrival. `place` is its row's. */
export function addTo(sorter: RecordSorter, key: string, place: number, value: unknown): Promise<void> | undefined {
  const sortKey = `${Buffer.from(key).toString('latin1')}\0${sorter.count.toString(36).padStart(7, '0')}`;
  const bytes = Buffer.from(JSON.stringify(value));
  return sorter.add(sortKey, bytes, 0, bytes.length, place);
}
