// Downloads by RFC 9110, proxies, and the Hub, against servers on loopback.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { cat, frames, index, ls } from '../../dist/src/index.js';
import { chunksOf } from '../../dist/src/io/bytes/chunks.js';
import { download } from '../../dist/src/io/net/download.js';
import { pauseAskedBy } from '../../dist/src/io/net/retry.js';
import { proxyFor } from '../../dist/src/io/net/proxy.js';
import { makeClip, numbersInFolder } from '../helpers/clips.js';
import { list, newFolder, SEEDED } from '../helpers/run.js';
import { keysIn, serve, tarOf } from '../helpers/tars.js';

process.env.SHARDMILL_RETRY_SECONDS = '1';
const shardOf = (letter) => tarOf([0, 1, 2].map((i) => [`${letter}${i}.txt`, letter.repeat(20_000)]));
const A = await shardOf('a');
const B = await shardOf('b');
const clip = fs.readFileSync(makeClip(join(newFolder(), 'a.mp4'), '-c:v libx264', { frames: 8 }));
const OLD = 'Wed, 01 Jan 2020 00:00:00 GMT';

async function catUrl(...inputs) {
  const output = join(newFolder(), 'o.tar');
  const { failures } = await cat({ inputs, output });
  return failures[0]?.cause ?? (await keysIn(output)).join();
}

const cut = (response, body, headers) =>
  response
    .writeHead(200, { 'content-length': body.length, ...headers })
    .write(body.subarray(0, 5000), () => setTimeout(() => response.destroy(), 50));
const part = (response, body, start, end, headers) =>
  response
    .writeHead(206, { 'content-range': `bytes ${start}-${end - 1}/${body.length}`, ...headers })
    .end(body.subarray(start, end));

test('whatever parts a server chooses to send, a download gives the exact bytes', async () => {
  const turn = fc.record({
    back: fc.nat(30),
    length: fc.integer({ min: 31, max: 200 }),
    ignoresRange: fc.boolean(),
    statesSize: fc.boolean(),
  });
  await fc.assert(
    fc.asyncProperty(
      fc.uint8Array({ minLength: 1, maxLength: 500, size: 'max' }),
      fc.array(turn, { minLength: 1 }),
      async (bytes, turns) => {
        let count = 0;
        const get = async (range) => {
          const { back, length, ignoresRange, statesSize } = turns[count++ % turns.length];
          const from = Number(/\d+/.exec(range ?? '0')[0]);
          const [start, end] = ignoresRange
            ? [0, bytes.length]
            : [Math.max(0, from - back), Math.min(bytes.length, Math.max(0, from - back) + length)];
          const body = Readable.from([...bytes.subarray(start, end)].map((byte) => Buffer.of(byte)));
          const validator = { tag: '"1"', isStrong: true };
          if (ignoresRange) return { status: 200, headers: {}, body, validator };
          if (from >= bytes.length)
            return { status: 416, headers: { 'content-range': `bytes */${bytes.length}` }, body };
          return {
            status: 206,
            headers: { 'content-range': `bytes ${start}-${end - 1}/${statesSize ? bytes.length : '*'}` },
            body,
            validator,
          };
        };
        assert.deepEqual(await buffer(chunksOf(download({ host: '', blame: 'input', get }))), Buffer.from(bytes));
      },
    ),
    { ...SEEDED, numRuns: 100 },
  );
});

test('two versions of a file are never joined, whatever its validator', async (context) => {
  const cases = {
    strong: [{ etag: '"1"' }, { etag: '"2"' }, '"1"'],
    weak: [{ etag: 'W/"1"' }, { etag: 'W/"1"' }],
    oldDate: [{ 'last-modified': OLD }, { 'last-modified': new Date().toUTCString() }, OLD],
    freshDate: [{ 'last-modified': OLD, date: OLD }, { 'last-modified': OLD }],
    none: [{}, {}],
  };
  const seen = new Map();
  const host = await serve(context, ({ url, headers }, response) => {
    const [, name, state] = url.split('/');
    const [before, after] = cases[name];
    if (!seen.has(url)) return cut(response, A, (seen.set(url), before));
    seen.set(url, headers['if-range']);
    const [body, validators] = state === 'same' ? [A, before] : [B, after];
    // This server does not look at If-Range.
    if (headers.range) part(response, body, 5000, body.length, validators);
    else response.writeHead(200, validators).end(body);
  });
  await Promise.all(
    Object.entries(cases).map(async ([name, [, , condition]]) => {
      assert.equal(await catUrl(`http://${host}/${name}/same`), 'a0,a1,a2', name);
      assert.equal(seen.get(`/${name}/same`), condition, name);
      assert.match(await catUrl(`http://${host}/${name}/changed`), /changed on the server/, name);
    }),
  );
});

test('a wrong part, a wrong length, a circle and a long pause fail with their cause', async (context) => {
  const tag = { etag: '"1"' };
  const replies = {
    'wrong part': (response) => part(response, A, 6000, A.length, tag),
    'without saying': (response) => response.writeHead(206, tag).end(A.subarray(5000)),
    'changed on the server': (response) => response.writeHead(416, { 'content-range': 'bytes */5000' }).end(),
    'none of what is missing': (response) => part(response, A, 0, 100, tag),
    circle: (response) => response.writeHead(302, { location: 'circle' }).end(),
    'pause of 86400 s': (response) => response.writeHead(503, { 'retry-after': 86_400 }).end(),
  };
  const host = await serve(context, ({ url, headers }, response) =>
    headers.range ? replies[decodeURI(url.slice(1))](response) : cut(response, A, tag),
  );
  await Promise.all(
    Object.keys(replies).map(async (words) =>
      assert.match(await catUrl(`http://${host}/${words}`), new RegExp(`: .*${words}`)),
    ),
  );
});

test('Retry-After is obeyed, a content coding is undone, and a login stays with its host', async (context) => {
  const times = [];
  const other = await serve(context, ({ headers }, response) =>
    response.writeHead(headers.authorization ? 400 : 200, { 'content-encoding': 'gzip' }).end(gzipSync(gzipSync(A))),
  );
  const host = await serve(context, (_, response) =>
    response
      .writeHead(times.push(performance.now()) === 1 ? 429 : 307, { 'retry-after': 2, location: `http://${other}/x` })
      .end(),
  );
  assert.equal(await catUrl(`http://me:secret@${host}/a.tgz`), 'a0,a1,a2');
  assert.ok(times.length === 2 && times[1] - times[0] >= 1990);
  assert.equal(pauseAskedBy({ 'retry-after': 'Wed, 01 Jan 2020 00:02:00 GMT', date: OLD }), 120);
  assert.equal(pauseAskedBy({ ratelimit: '"api";r=0;t=55' }), 55);
  assert.equal(pauseAskedBy({ ratelimit: '"api";r=7;t=55', 'retry-after': 'soon' }), undefined);
});

test('a stop ends a pause at once', async (context) => {
  const stopping = new AbortController();
  const host = await serve(context, (_, response) => response.writeHead(429, { 'retry-after': 11 }).end());
  const options = { inputs: [`http://${host}/a.tar`], output: join(newFolder(), '%d.tar'), signal: stopping.signal };
  await assert.rejects(cat({ ...options, onNotice: (words) => stopping.abort(new Error(words)) }), /waiting for .*429/);
});

test('the proxy variables are read as curl reads them', () => {
  const env = {
    HTTP_PROXY: 'upper:1',
    http_proxy: 'lower:1',
    HTTPS_PROXY: 'https://tls:1',
    no_proxy: 'a.org, .b.org,c.org:8080,10.0.0.0/8,::1',
  };
  for (const [url, proxy] of Object.entries({
    'http://x.org': 'http://lower:1',
    'https://x.org': 'https://tls:1',
    'http://nota.org': 'http://lower:1',
    'http://c.org': 'http://lower:1',
    'http://11.0.0.1': 'http://lower:1',
  }))
    assert.equal(proxyFor(new URL(url), env), proxy, url);
  for (const host of ['A.org', 'x.a.org', 'b.org', 'x.b.org', 'c.org:8080', '10.2.3.4', '[::1]'])
    assert.equal(proxyFor(new URL(`http://${host}`), env), undefined, host);
  assert.equal(proxyFor(new URL('http://x.org'), { ...env, no_proxy: '*' }), undefined);
});

test('a finished job fetches a URL again only if it has changed, even one that turns HEAD down', async (context) => {
  const files = { '/a.mp4': clip, '/b.mp4': clip, '/a.tar': A };
  const reads = [];
  const host = await serve(context, ({ method, url, headers }, response) => {
    const [path, query] = url.split('?');
    const tag = { etag: `"${files[path].length}"` };
    if (method === 'HEAD' && query) return response.writeHead(403).end();
    if (headers.range) return part(response, files[path], 0, 1, tag);
    if (method === 'GET') reads.push(path);
    response.writeHead(200, tag).end(files[path]);
  });
  const out = newFolder();
  const run = async () => {
    assert.ok(
      (await frames({ inputs: [`http://${host}/a.mp4`, `http://${host}/b.mp4?sig=1`], output: join(out, 'f') })).ok,
    );
    assert.ok((await cat({ inputs: [`http://${host}/a.tar`], output: join(out, '%d.tar') })).ok);
    return reads.splice(0).sort();
  };
  assert.deepEqual([await run(), await run()], [['/a.mp4', '/a.tar', '/b.mp4'], []]);
  files['/b.mp4'] = fs.readFileSync(makeClip(join(newFolder(), 'r.mp4'), '-vf reverse', { frames: 8 }));
  assert.deepEqual([await run(), await numbersInFolder(join(out, 'f/b'))], [['/b.mp4'], [7, 3]]);

  const notices = [];
  await index({ inputs: [`http://${host}/a.tar?sig=1`], output: out, onNotice: (words) => notices.push(words) });
  assert.equal(JSON.parse(fs.readFileSync(join(out, 'shardindex.json'))).shardlist[0].url, `http://${host}/a.tar`);
  assert.match(notices.join(), /without their login and query/);
});

/** The Hub's tree and resolve endpoints, with two entries a page. Files come from a second host, as large ones do. */
async function serveHub(context, files) {
  const hash = (path) => createHash('sha256').update(files[path]).digest('hex');
  const hub = { requests: [], limited: 0 };
  const cdn = await serve(context, ({ url, headers }, response) =>
    response
      .writeHead(headers.authorization ? 400 : 200, { etag: '"of-the-cdn"' })
      .end(files[decodeURIComponent(url.slice(1))]),
  );
  const host = await serve(context, (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://127.0.0.1');
    const [, kind, revision, encoded = ''] = /^(?:\/api)?\/datasets\/me\/set\/(tree|resolve)\/([^/]+)\/?(.*)/.exec(
      pathname,
    );
    const path = decodeURIComponent(encoded);
    const refuse = (status, code) => response.writeHead(status, { 'x-error-code': code }).end();
    hub.requests.push(`${request.method} ${kind}`);
    if (request.headers.authorization !== 'Bearer hf_secret') return refuse(401, 'GatedRepo');
    if (hub.limited-- > 0) return response.writeHead(429, { ratelimit: '"api";r=0;t=1' }).end();
    if (!['main', 'refs%2Fpr%2F1'].includes(revision)) return refuse(404, 'RevisionNotFound');
    if (kind === 'resolve') {
      if (!files[path]) return refuse(404, 'EntryNotFound');
      hub.onResolve?.();
      const linked = { 'x-linked-etag': `"${hash(path)}"`, 'x-linked-size': files[path].length };
      return response.writeHead(302, { ...linked, location: `http://${cdn}/${encoded}` }).end();
    }
    const inside = Object.keys(files).filter((name) => name.startsWith(path && `${path}/`));
    if (inside.length === 0) return refuse(404, 'EntryNotFound');
    const entries = inside.filter(
      (name) => searchParams.get('recursive') === 'true' || !name.includes('/', path.length + 1),
    );
    const at = Number(searchParams.get('cursor'));
    searchParams.set('cursor', at + 2);
    if (at + 2 < entries.length) response.setHeader('link', `<http://${host}${pathname}?${searchParams}>; rel="next"`);
    const describe = (name) => ({
      type: 'file',
      path: name,
      oid: 'of-the-pointer',
      size: files[name].length,
      lfs: { oid: hash(name) },
    });
    response.end(
      JSON.stringify([
        { type: 'directory', path: `${path}/d`, oid: '', size: 0 },
        ...entries.slice(at, at + 2).map(describe),
      ]),
    );
  });
  Object.assign(process.env, { HF_ENDPOINT: `http://${host}`, HF_TOKEN: 'hf_secret' });
  return hub;
}

test('the Hub: pages, globs, revisions, its rate limit, its token, and a file that changes', async (context) => {
  const files = { 'README.md': 'x', 'v/a.mp4': clip, 'data/deep/e.tar': await shardOf('e') };
  for (const name of ['a', 'b', 'c #+d']) files[`data/${name}.tar`] = await shardOf(name[0]);
  const hub = await serveHub(context, files);
  const letters = async (name) => (await catUrl(`hf://datasets/me/set${name}`)).replace(/0,.1,.2,?/g, '');
  hub.limited = 1;
  assert.equal(await letters(''), 'abce');
  assert.ok(!hub.requests.includes('HEAD resolve'));
  assert.deepEqual(
    [await letters('/data/*.tar'), await letters('@refs/pr/1/**/e.tar'), await letters('/data/{b,a}.tar')],
    ['abc', 'e', 'ba'],
  );
  const output = join(newFolder(), 'out');
  assert.ok((await frames({ inputs: ['hf://datasets/me/set/v'], output })).ok);
  assert.equal((await frames({ inputs: ['hf://datasets/me/set/v/a.mp4'], output })).items.alreadyDone, 1);
  assert.deepEqual(list(join(output, 'a')), ['00000.jpg', '00004.jpg']);

  hub.onResolve = () => (files['data/a.tar'] = B);
  assert.match(await letters('/data/a*.tar'), /changed on the server/);
  await assert.rejects(ls({ inputs: ['hf://datasets/me/set@v9/data'] }), /RevisionNotFound/);
  await assert.rejects(ls({ inputs: ['hf://me/model'] }), /not of the form/);
  delete process.env.HF_TOKEN;
  await assert.rejects(ls({ inputs: ['hf://datasets/me/set/data'] }), /401.*set HF_TOKEN/);
});

test('a part that does not say its version is not joined, and a body is held to the size that HEAD gave', async (t) => {
  const host = await serve(t, ({ url, method, headers }, response) => {
    if (url === '/x.tar') return headers.range ? part(response, B, 5000, B.length) : cut(response, A, { etag: '"1"' });
    if (method === 'HEAD') return response.writeHead(200, { 'content-length': clip.length + 1000 }).end();
    response.writeHead(200).end(clip);
  });
  assert.match(await catUrl(`http://${host}/x.tar`), /without saying of which version/);
  const { failures } = await frames({ inputs: [`http://${host}/a.mp4`], output: join(newFolder(), 'f') });
  assert.match(failures[0].cause, /closed too soon/);
});

test('a password with a slash in it is not shown', async () => {
  for (const name of ['s3://KEY:sec/ret@bucket/x.tar', 'http://user:sec/ret@127.0.0.1:9/x.tar'])
    assert.doesNotMatch(JSON.stringify(await ls({ inputs: [name] }).catch(String)), /sec\/ret/);
});
