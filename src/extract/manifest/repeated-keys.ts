// Finds the keys that several rows bring, in bounded memory. A Bloom filter clears nearly all, and only the rest are sorted.
import { yieldToEventLoop } from '../../io/concurrency.js';
import type { TempFolder } from '../../io/fs/temp-folder.js';
import type { SortedRecord } from '../../io/sort/runs.js';
import { RecordSorter } from '../../io/sort/sorter.js';
import { addTo } from './sorting.js';

const LOG_BYTES = 8 << 20;
const SORT_BYTES = 48 << 20;
/** A key has four bits in one word. Of ten million different keys, about 1% are then sorted. */
const WORDS = 1 << 23;

export interface KeyedRow {
  key: string;
  /** Counts through all manifests. */
  place: number;
  row: number;
  manifest: string | undefined;
}

/** The keys have no line breaks. */
type Block = [keys: string, places: number[], rows: number[], manifest: string | null];

/** FNV-1a, with MurmurHash3's last mixing. */
function hashOf(key: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x01000193);
  return mixed(hash);
}

function mixed(hash: number): number {
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

export class RepeatedKeys {
  private seen: Int32Array | undefined;
  /** By word: whether a key has found all its bits set. */
  private doubted: Uint8Array | undefined;
  /** The blocks, in the order of arrival. */
  private readonly log: RecordSorter;
  private block = { keys: [] as string[], places: [] as number[], rows: [] as number[] };

  constructor(private readonly temp: TempFolder) {
    this.log = new RecordSorter(LOG_BYTES, temp.newFile);
  }

  add(key: string, place: number, row: number): void {
    this.block.keys.push(key);
    this.block.places.push(place);
    this.block.rows.push(row);
  }

  /** Ends a block of rows, which are of one manifest. */
  async endBlock(manifest: string | undefined): Promise<void> {
    const { keys, places, rows } = this.block;
    if (keys.length === 0) return;
    this.block = { keys: [], places: [], rows: [] };
    const seen = (this.seen ??= new Int32Array(WORDS));
    for (const hash of keys.map(hashOf)) {
      const word = hash & (WORDS - 1);
      const more = mixed(hash);
      const bits = (1 << more) | (1 << (more >> 5)) | (1 << (more >> 10)) | (1 << (more >> 15));
      if ((seen[word] & bits) === bits) (this.doubted ??= new Uint8Array(WORDS))[word] = 1;
      seen[word] |= bits;
    }
    await addTo(this.log, '', 0, [keys.join('\n'), places, rows, manifest]);
  }

  /** Each row whose key an earlier one has, with the first of those, in the order of the keys. It can be called once. */
  async find(signal: AbortSignal | undefined): Promise<Iterable<[repeat: KeyedRow, first: KeyedRow]>> {
    const { doubted } = this;
    this.seen = this.doubted = undefined;
    if (!doubted) return [];
    const byKey = new RecordSorter(SORT_BYTES, this.temp.newFile);
    for (const record of await this.log.sorted()) {
      await yieldToEventLoop(signal);
      const [keys, places, rows, manifest] = JSON.parse(record.text()) as Block;
      for (const [i, key] of keys.split('\n').entries()) {
        if (!doubted[hashOf(key) & (WORDS - 1)]) continue;
        const keyed: KeyedRow = { key, place: places[i], row: rows[i], manifest: manifest ?? undefined };
        const spilling = addTo(byKey, key, 0, keyed);
        if (spilling) await spilling;
      }
    }
    return repeatsIn(await byKey.sorted());
  }
}

function* repeatsIn(records: Iterable<SortedRecord>): Generator<[KeyedRow, KeyedRow]> {
  let first: KeyedRow | undefined;
  for (const record of records) {
    const keyed = JSON.parse(record.text()) as KeyedRow;
    if (keyed.key === first?.key) yield [keyed, first];
    else first = keyed;
  }
}
