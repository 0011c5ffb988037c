// Sorts texts and JSON values by a text, in bounded memory.
import type { RecordSorter } from '../../io/sort/sorter.js';

/** Adds a text to be sorted by the bytes of `key`, and then by arrival. `place` is its row's. */
export function addText(sorter: RecordSorter, key: string, place: number, text: string): Promise<void> | undefined {
  const { count } = sorter;
  // Two zeros come first, so that a key sorts before one that goes on with a zero and more.
  const arrival = String.fromCharCode(
    0,
    0,
    count / 2 ** 32,
    count >>> 24,
    (count >>> 16) & 255,
    (count >>> 8) & 255,
    count & 255,
  );
  const sortKey = (/[^\0-\x7f]/.test(key) ? Buffer.from(key).toString('latin1') : key) + arrival;
  return sorter.addText(sortKey, text, place);
}

export const addTo = (sorter: RecordSorter, key: string, place: number, value: unknown): Promise<void> | undefined =>
  addText(sorter, key, place, JSON.stringify(value));
