// Finds keys that are in more than one shard. Only a short hash of each key is kept.
import { hash } from 'node:crypto';
import { forEachLimited, yieldToEventLoop } from '../../io/concurrency.js';
import { locate } from '../../io/locations/index.js';
import type { Failure } from '../../job/types.js';
import { keyOf } from '../batch/batch.js';
import { type ReadSettings, type Shard, ShardReader } from '../batch/reader.js';
import { fromBytesText } from '../format/header.js';
import type { Line } from '../threads/errands.js';
import type { Readers } from './readers.js';

/** 96 bits, in base64. Among ten billion keys, the odds that two share a hash are under one in a billion. */
const HASH_LENGTH = 16;
const HASH_WORDS = 3;
/** A pass has a table of 8 bytes for each of its keys. */
const KEYS_PER_PASS = 4_000_000;

type Reading = Pick<ReadSettings, 'allowUnterminated' | 'signal'>;

/** Follows the first example of a problem that occurs `count` times. */
export const andMore = (count: number): string => (count > 1 ? ` (and ${count - 1} more like it)` : '');

/** The hashes of the keys, as one text. */
export function hashKeys(keys: readonly string[]): string {
  return keys.map((key) => hash('sha256', key, 'base64').slice(0, HASH_LENGTH)).join('');
}

/** Names a sample for a message. Only hashes were kept, so this reads the shard again if it can. */
async function nameSample(shard: Shard | undefined, place: number, reading: Reading): Promise<string> {
  if (shard && !locate(shard.name).isStdio) {
    const settings = { ...reading, onDamage: (): void => undefined };
    let left = place;
    for await (const batch of new ShardReader(shard, settings)) {
      if (left < batch.ends.length) return `the key ${fromBytesText(keyOf(batch, left))}`;
      left -= batch.ends.length;
    }
  }
  return `the key of sample ${place + 1}`;
}

/** One pass over the hashes of all keys, which takes those that leave `pass` when divided by `passes`. */
interface Pass {
  hashes: Uint32Array;
  /** How many keys there are up to the end of each shard. */
  ends: Uint32Array;
  pass: number;
  passes: number;
}

/** The keys of a shard that an earlier one has. Keys are numbered across all shards. */
interface Repeats {
  count: number;
  first: number;
  /** Where `first` was seen before. */
  original: number;
}

/** By shard. The table has open addressing, and holds each key's number plus one. */
export async function findRepeats({ hashes, ends, pass, passes }: Pass, line: Line): Promise<Map<number, Repeats>> {
  const table = new Uint32Array(2 * Math.ceil(ends.at(-1)! / passes) + 1024);
  const found = new Map<number, Repeats>();
  const isSame = (a: number, b: number): boolean =>
    hashes[a] === hashes[b] && hashes[a + 1] === hashes[b + 1] && hashes[a + 2] === hashes[b + 2];
  for (let shard = 0, start = 0; shard < ends.length; start = ends[shard++]) {
    for (let key = start; key < ends[shard]; key++) {
      const at = key * HASH_WORDS;
      if ((hashes[at] >>> 1) % passes !== pass) continue;
      let slot = (hashes[at + 1] >>> 1) % table.length;
      while (table[slot] !== 0 && !isSame((table[slot] - 1) * HASH_WORDS, at)) slot = (slot + 1) % table.length;
      const original = (table[slot] ||= key + 1) - 1;
      if (original >= start) continue;
      if (!found.has(shard)) found.set(shard, { count: 0, first: key, original });
      found.get(shard)!.count++;
    }
    if (start >>> 20 !== ends[shard] >>> 20) await yieldToEventLoop(line.signal);
  }
  return found;
}

/** The hashes lie in memory that all threads see. */
function share(texts: readonly string[]): Pick<Pass, 'hashes' | 'ends'> {
  const ends = new Uint32Array(texts.length);
  for (const [shard, { length }] of texts.entries()) ends[shard] = (ends[shard - 1] ?? 0) + length / HASH_LENGTH;
  const size = HASH_WORDS * Uint32Array.BYTES_PER_ELEMENT;
  const memory = new SharedArrayBuffer(ends.at(-1)! * size);
  for (const [shard, text] of texts.entries())
    Buffer.from(memory, (ends[shard - 1] ?? 0) * size, (text.length / HASH_LENGTH) * size).write(text, 'base64');
  return { hashes: new Uint32Array(memory), ends };
}

/** A failure for each shard that has a key of an earlier one. */
export async function findSharedKeys(
  checks: readonly { source: string; keyHashes?: string }[],
  shards: readonly Shard[],
  readers: Readers,
  reading: Reading,
): Promise<Failure[]> {
  if (!checks.some(({ keyHashes }) => keyHashes)) return [];
  const { hashes, ends } = share(checks.map(({ keyHashes = '' }) => keyHashes));
  const lanes = Math.max(1, readers.threads);
  const passes = Math.max(lanes, Math.ceil(ends.at(-1)! / KEYS_PER_PASS));
  const repeats = new Map<number, Repeats>();
  await forEachLimited([...Array(passes).keys()], lanes, async (pass) => {
    for (const [shard, more] of await readers.run('findRepeats', { hashes, ends, pass, passes })) {
      const known = repeats.get(shard);
      const count = more.count + (known?.count ?? 0);
      repeats.set(shard, { ...(known && known.first < more.first ? known : more), count });
    }
  });
  const byLabel = new Map(shards.map((shard) => [shard.label, shard]));
  const failures: Failure[] = [];
  for (const [shard, { count, first, original }] of [...repeats].sort(([a], [b]) => a - b)) {
    const { source } = checks[shard];
    const key = await nameSample(byLabel.get(source), first - (ends[shard - 1] ?? 0), reading);
    const owner = checks[ends.findIndex((end) => end > original)];
    failures.push({ source, cause: `${key} is in ${owner.source} too${andMore(count)}` });
  }
  return failures;
}
