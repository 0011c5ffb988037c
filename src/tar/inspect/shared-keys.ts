// Finds keys that are in more than one shard. Only a short hash of each key is kept.
import { hash } from 'node:crypto';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { locate } from '../../io/locations/index.js';
import type { Failure } from '../../job/types.js';
import { keyOf } from '../batch/batch.js';
import { type ReadSettings, type Shard, ShardReader } from '../batch/reader.js';
import { fromBytesText } from '../format/header.js';

/** 96 bits, in base64. Among ten billion keys, the odds that two share a hash are under one in a billion. */
const HASH_LENGTH = 16;
const KEYS_PER_PASS = 2_000_000;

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

/** A failure for each shard that has a key of an earlier one. */
export async function findSharedKeys(
  checks: readonly { source: string; keyHashes?: string }[],
  shards: readonly Shard[],
  reading: Reading,
): Promise<Failure[]> {
  const total = checks.reduce((sum, { keyHashes = '' }) => sum + keyHashes.length / HASH_LENGTH, 0);
  const passes = Math.ceil(total / KEYS_PER_PASS);
  const repeats = checks.map(() => ({ count: 0, place: Infinity, owner: 0 }));
  for (let pass = 0; pass < passes; pass++) {
    const owners = new Map<string, number>();
    for (const [shard, { keyHashes = '' }] of checks.entries()) {
      const hashes = Buffer.from(keyHashes, 'base64');
      const size = (HASH_LENGTH * 3) / 4;
      for (let at = 0; at < hashes.length; at += size) {
        if (hashes.readUInt32LE(at) % passes !== pass) continue;
        const key = hashes.toString('latin1', at, at + size);
        const owner = owners.get(key);
        if (owner === undefined) owners.set(key, shard);
        else if (owner !== shard) {
          repeats[shard].count++;
          if (at / size < repeats[shard].place) Object.assign(repeats[shard], { place: at / size, owner });
        }
      }
      await yieldToEventLoop(reading.signal);
    }
  }
  const byLabel = new Map(shards.map((shard) => [shard.label, shard]));
  const failures: Failure[] = [];
  for (const [shard, { count, place, owner }] of repeats.entries()) {
    if (count === 0) continue;
    const { source } = checks[shard];
    const key = await nameSample(byLabel.get(source), place, reading);
    failures.push({ source, cause: `${key} is in ${checks[owner].source} too${andMore(count)}` });
  }
  return failures;
}
