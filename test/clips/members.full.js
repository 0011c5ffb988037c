// A manifest's videos in tar archives in a bucket and on the Hub.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { clips, ls, preview } from '../../dist/src/index.js';
import { needsMinio, relayedBucket } from '../helpers/minio.js';
import { sha256 } from '../helpers/run.js';
import { samplesIn } from '../helpers/samples.js';
import { serve, tarOf } from '../helpers/tars.js';
import { BYTES, folderOf, run } from './fixtures.js';

const NAMES = ['a.mp4', 'b.mp4', 'c.mp4', 'd.mp4'];
const TAR = await tarOf([['unwanted.bin', Buffer.alloc(4 << 20)], ...NAMES.map((name) => [name, BYTES])]);
const FILES = { 'in/p.tar': TAR, 'in/y.tgz': gzipSync(TAR), 'in/z.tgz': gzipSync(TAR), 'in/p.tar#own.mp4': BYTES };

/** Rows have unequal numbers of clips, so that an order by cost would go to and fro among the archives. */
function manifestAt(root) {
  const rows = ['p.tar', 'y.tgz', 'z.tgz'].flatMap((archive) =>
    NAMES.map((name, i) => ({ video: `${root}/in/${archive}#${name}`, timestamp: Array(i + 1).fill([0, 1]) })),
  );
  rows.push({ video: `${root}/in/p.tar#own.mp4`, timestamp: [[0, 1]] });
  return join(folderOf({ 'm.jsonl': rows.map((row) => JSON.stringify(row)).join('\n') }), 'm.jsonl');
}

test('members in a bucket: shares, ranges, one fetch of a compressed archive, and a preview', needsMinio, async (t) => {
  const { relay, bucket } = await relayedBucket(t);
  await bucket.putAll([...Object.entries(FILES), ['videos/a.mp4', BYTES]]);
  const manifest = manifestAt(bucket.url);
  const options = { manifest, output: join(manifest, '../out/%03d.tar'), count: 2, videosPerShard: 1, workers: 1 };
  for (const index of [0, 1]) {
    relay.log = [];
    assert.deepEqual((await clips({ ...options, task: `${index}/2` })).failures, []);
    const gets = relay.log.filter(({ method, path }) => method === 'GET' && path.includes('/in/'));
    const wholes = gets.filter(({ range, path }) => !range && !path.endsWith('mp4'));
    assert.deepEqual(wholes.map(({ path }) => path.slice(-5)).sort(), ['y.tgz', 'z.tgz']);
  }
  assert.equal((await samplesIn(join(manifest, '../out'))).size, 31);
  const { ok, rows } = await preview({ inputs: [manifest], workers: 1 });
  assert.deepEqual([ok, rows.map(({ cells }) => cells.length)], [true, Array(13).fill(6)]);
  for (const command of [ls, preview])
    await assert.rejects(command({ inputs: [`${bucket.url}/videos`] }), /shardmill probe/);
});

test('members on the Hub take no look each', async (t) => {
  const heads = [];
  const host = await serve(t, ({ url, method, headers }, response) => {
    const path = decodeURIComponent(url.split('/resolve/main/')[1] ?? '');
    const entryOf = ([name, bytes]) => ({ type: 'file', path: name, size: bytes.length, oid: sha256(bytes) });
    if (url.includes('/tree/')) return response.end(JSON.stringify(Object.entries(FILES).map(entryOf)));
    if (method === 'HEAD') heads.push(path);
    const whole = FILES[path];
    if (!whole) return response.writeHead(404, { 'x-error-code': 'EntryNotFound' }).end();
    const [, from, to] = /(\d+)-(\d+)/.exec(headers.range) ?? [];
    const body = from ? whole.subarray(+from, +to + 1) : whole;
    const range = from && { 'content-range': `bytes ${from}-${to}/${whole.length}` };
    response
      .writeHead(from ? 206 : 200, { etag: `"${sha256(whole)}"`, 'content-length': body.length, ...range })
      .end(body);
  });
  process.env.HF_ENDPOINT = `http://${host}`;
  const { samples } = await run({ manifest: manifestAt('hf://datasets/me/set'), count: 2 });
  assert.equal(samples.size, 31);
  assert.ok(heads.length <= Object.keys(FILES).length, heads.join());
});
