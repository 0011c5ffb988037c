import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cat, index } from '../../dist/src/index.js';
import { needsMinio, relayedBucket } from '../helpers/minio.js';
import { newFolder } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';

test("Energon's files in a bucket follow the shards", needsMinio, async (context) => {
  const { bucket } = await relayedBucket(context);
  const logsDir = newFolder();
  async function write(...keys) {
    await bucket.put('in.tar', await tarOf(keys.map((key) => [`${key}.txt`, key])));
    const output = `${bucket.url}/set/train/%d.tar`;
    await cat({ inputs: [`${bucket.url}/in.tar`], output, maxCount: 2, logsDir });
  }
  async function counts() {
    assert.deepEqual((await index({ inputs: [`${bucket.url}/set/`], for: 'energon' })).failures, []);
    return JSON.parse(await bucket.get('set/.nv-meta/.info.json')).shard_counts;
  }
  await write('a', 'b', 'c');
  assert.deepEqual(await counts(), { 'train/0.tar': 2, 'train/1.tar': 1 });
  await bucket.put('set/.nv-meta/index.sqlite', Buffer.from('keys'));
  await write('d');
  assert.equal(String(await bucket.get('set/.nv-meta/.index.sqlite.old')), 'keys');
  assert.deepEqual(await bucket.keys('set/'), [
    'set/.nv-meta/.index.sqlite.old',
    'set/.nv-meta/dataset.yaml',
    'set/.nv-meta/split.yaml',
    'set/train/0.tar',
  ]);
  assert.deepEqual(await counts(), { 'train/0.tar': 1 });
});
