// The Hub's token, and how many of its rate-limited requests we spend.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import fc from 'fast-check';
import { chunksOf } from '../../dist/src/io/bytes/chunks.js';
import { inCall } from '../../dist/src/io/call.js';
import { findToken } from '../../dist/src/io/locations/hub-token.js';
import { Tree } from '../../dist/src/io/locations/hub-tree.js';
import { locate } from '../../dist/src/io/locations/index.js';
import { newFolder, SEEDED } from '../helpers/run.js';
import { serve } from '../helpers/tars.js';

test("the token is found in huggingface_hub's order", () => {
  const folder = newFolder();
  fs.mkdirSync(join(folder, 'huggingface'));
  for (const name of ['huggingface/token', 'token', 'named']) fs.writeFileSync(join(folder, name), ` ${name}\r\n`);
  const env = { D: folder };
  for (const [name, value, token] of [
    ['XDG_CACHE_HOME', folder, 'huggingface/token'],
    ['HF_HOME', '$D', 'token'],
    ['HF_TOKEN_PATH', '${D}/named', 'named'],
    ['HUGGING_FACE_HUB_TOKEN', 'older', 'older'],
    ['HF_TOKEN', 'newer\n', 'newer'],
    ['HF_HUB_DISABLE_IMPLICIT_TOKEN', 'yes', undefined],
  ])
    assert.equal(findToken(Object.assign(env, { [name]: value })).token, token);
});

test('a file is resolved once, and again when its link expires; the token stays with the Hub', async (t) => {
  let [resolves, oldestLink] = [0, 1];
  const tokens = new Set();
  const cdn = await serve(t, ({ url, headers }, response) => {
    tokens.add(headers.authorization);
    if (Number(url.slice(1)) < oldestLink) return response.writeHead(403).end();
    const at = Number(/\d+/.exec(headers.range));
    response.writeHead(headers.range ? 206 : 200, { 'content-range': `bytes ${at}-${at}/4` }).end('abcd'[at]);
  });
  const host = await serve(t, ({ headers }, response) => {
    if (headers.authorization !== 'Bearer stored') return response.writeHead(401).end();
    const location = `http://${cdn}/${++resolves}`;
    response.writeHead(302, { location, 'x-linked-etag': '"1"', 'x-linked-size': 4 }).end();
  });
  process.env.HF_ENDPOINT = `http://${host}`;
  fs.writeFileSync((process.env.HF_TOKEN_PATH = join(newFolder(), 'token')), 'stored');
  const read = async (start) =>
    text(chunksOf(await locate('hf://datasets/me/set/a').open('4:1', { start, end: start + 1 })));
  await inCall({}, async () => {
    for (; oldestLink <= 2; oldestLink++)
      assert.deepEqual([(await Promise.all([0, 1, 2, 3].map(read))).join(''), resolves], ['abcd', oldestLink]);
  });
  assert.deepEqual([...tokens], [undefined]);
});

function treeOf(keys, pageSize) {
  const requests = [];
  const tree = new Tree(async (folder, isDeep, at = 0) => {
    requests.push(`${folder} ${isDeep} ${at}`);
    const all = keys.filter((key) => isListed(key, folder, isDeep)).map((key) => ({ key }));
    return { entries: all.slice(at, at + pageSize), next: at + pageSize < all.length ? at + pageSize : undefined };
  });
  const list = async (prefix, isDeep) => {
    const found = [];
    for await (const { objects } of tree.pages(prefix, isDeep)) found.push(...objects.map(({ key }) => key));
    return found.sort();
  };
  return { list, requests };
}
const isListed = (key, prefix, isDeep) => key.startsWith(prefix) && (isDeep || !key.includes('/', prefix.length));

test('any listings give the right files, and no page is fetched twice', async () => {
  const folder = fc.array(fc.constantFrom('a/', 'b/', 'a-/'), { maxLength: 3 }).map((parts) => parts.join(''));
  const key = fc.tuple(folder, fc.constantFrom('x', 'y', 'a.z')).map((parts) => parts.join(''));
  const asks = fc.array(fc.tuple(fc.oneof(folder, key), fc.boolean()), { minLength: 5 });
  const property = fc.asyncProperty(fc.uniqueArray(key), asks, async (keys, wanted) => {
    const { list, requests } = treeOf(keys, 3);
    const expected = wanted.map((ask) => keys.filter((one) => isListed(one, ...ask)).sort());
    for (let round = 0; round < 2; round++)
      assert.deepEqual(await Promise.all(wanted.map((ask) => list(...ask))), expected);
    assert.equal(new Set(requests).size, requests.length);
  });
  await fc.assert(property, SEEDED);
});

test('many folders take few listings, and one folder takes only its own', async () => {
  const folders = Array.from({ length: 200 }, (_, i) => `d/${i}/`);
  const { list, requests } = treeOf(
    folders.map((folder) => `${folder}x`),
    1000,
  );
  await list('d/0/', false);
  assert.deepEqual(requests, ['d/0/ false 0']);
  await Promise.all(folders.map((folder) => list(folder, false)));
  assert.equal(requests.length, 4);
});
