import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { findSharedKeys, findRepeats, hashKeys } from '../../dist/src/tar/inspect/shared-keys.js';
import { SEEDED } from '../helpers/run.js';

test('shared keys are the same for any number of threads', async () => {
  const keyLists = fc.array(fc.array(fc.nat(40).map(String), { maxLength: 20 }), { minLength: 1, maxLength: 6 });
  const holds = async (shards, threads) => {
    const expected = shards.flatMap((keys, shard) => {
      const ownerOf = (key) => shards.findIndex((others) => others.includes(key));
      const { length, 0: first } = keys.filter((key) => ownerOf(key) < shard);
      const more = length > 1 ? ` (and ${length - 1} more like it)` : '';
      const cause = `the key of sample ${keys.indexOf(first) + 1} is in ${ownerOf(first)} too${more}`;
      return length > 0 ? { source: String(shard), cause } : [];
    });
    const checks = shards.map((keys, shard) => ({ source: String(shard), keyHashes: hashKeys(keys) }));
    const readers = { threads, run: (_, pass) => findRepeats(pass, {}) };
    assert.deepEqual(await findSharedKeys(checks, [], readers, {}), expected);
  };
  await fc.assert(fc.asyncProperty(keyLists, fc.nat(5), holds), SEEDED);
});
