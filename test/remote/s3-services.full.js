// The ways in which S3 services and their users' set-ups differ, against a mock on loopback.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { cat, frames, retry, status } from '../../dist/src/index.js';
import { inCall } from '../../dist/src/io/call.js';
import { chunksOf } from '../../dist/src/io/bytes/chunks.js';
import { placeAt } from '../../dist/src/io/locations/index.js';
import { WorkerPool } from '../../dist/src/io/pool/pool.js';
import { makeClip } from '../helpers/clips.js';
import { expectExit, list, needsProgram, newFolder } from '../helpers/run.js';
import { keysIn, serve, tarOf } from '../helpers/tars.js';

const shardOf = (key) => tarOf([[`${key}.txt`, key]]);
const denied = [403, 'AccessDenied'];

/** `refuse` may give a status and a code. The mock is also the proxy, so no host name is resolved. */
async function mock(t, refuse = () => undefined) {
  const objects = new Map();
  for (const key of ['c', 'a', 'b']) objects.set(`in/${key}.tar`, await shardOf(key));
  const seen = [];
  async function handle(request, response) {
    const { method, headers } = request;
    const { pathname, searchParams: query } = new URL(request.url, 'http://localhost');
    const path = decodeURIComponent(pathname);
    const key = path.replace(headers.host.startsWith('lab.') ? '/' : /^\/[^/]*\/?/, '');
    const [, id, region] = /Credential=(.*?)\/\d+\/(.*?)\//.exec(headers.authorization) ?? [];
    const asked = { method, headers, path, key, id, region, query, prefix: query.get('prefix') };
    seen.push(asked);
    await buffer(request);
    const fail = (code, name) => response.writeHead(code).end(`<Error><Code>${name}</Code></Error>`);
    const refusal = refuse(asked);
    if (refusal) return fail(...refusal);
    if (query.has('list-type') || (method === 'GET' && query.has('uploads'))) {
      const found = [...objects].filter(([name]) => name.startsWith(asked.prefix ?? ''));
      const entry = ([name, { length }]) =>
        `<Contents><Key>${name}</Key><Size>${length}</Size><ETag>e</ETag></Contents>`;
      return response.end(`<ListBucketResult>${found.map(entry).join('')}</ListBucketResult>`);
    }
    response.setHeader('etag', '"e"');
    if (method === 'POST') return response.end('<Result><UploadId>u</UploadId><ETag>e</ETag></Result>');
    if (method === 'PUT') return response.end();
    if (!objects.has(key)) return fail(404, 'NoSuchKey');
    const whole = objects.get(key);
    const [, from = 0, to] = /(\d+)-(\d*)/.exec(headers.range) ?? [];
    const part = whole.subarray(Number(from), to ? Number(to) + 1 : undefined);
    if (headers.range) response.setHeader('content-range', `bytes ${from}-${+from + part.length - 1}/${whole.length}`);
    response.writeHead(headers.range ? 206 : 200, { 'content-length': part.length }).end(part);
  }
  const url = `http://${await serve(t, handle)}`;
  const folder = newFolder();
  const before = { ...process.env };
  const isOurs = (name) => /^AWS_|_proxy$|CA_BUNDLE|SSL_CERT/i.test(name);
  const clear = () => Object.keys(process.env).forEach((name) => isOurs(name) && delete process.env[name]);
  t.after(() => (clear(), Object.assign(process.env, before)));
  clear();
  const [config, keys, output] = ['config', 'keys', 'o.tar'].map((name) => join(folder, name));
  Object.assign(process.env, {
    AWS_ENDPOINT_URL: url,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: config,
    AWS_SHARED_CREDENTIALS_FILE: keys,
    SHARDMILL_RETRY_SECONDS: '0.5',
  });
  const logIn = (id) => writeFileSync(keys, id ? `[default]\naws_access_key_id=${id}\naws_secret_access_key=s\n` : '');
  logIn('old');
  async function read(inputs, options) {
    const report = await cat({ inputs, output, overwrite: true, ...options });
    assert.ok(report.ok, JSON.stringify(report.failures));
    return keysIn(output);
  }
  return { url, folder, config, objects, seen, handle, logIn, read };
}

const ALL = ['a', 'b', 'c'];
const readObject = (name) => inCall({}, async () => buffer(chunksOf(await placeAt(name).open())));

test('addressing_style, in a profile or its services, and AWS_DEFAULT_REGION', async (t) => {
  const { url, config, seen, read } = await mock(t);
  Object.assign(process.env, { http_proxy: url, AWS_DEFAULT_REGION: 'cn-north-1' });
  process.env.AWS_ENDPOINT_URL = url.replace('127.0.0.1', 'localhost');
  for (const section of ['', 'services = own\n[services own]\n']) {
    writeFileSync(config, `[default]\nregion = eu-west-1\n${section}s3 =\n  addressing_style = virtual\n`);
    assert.deepEqual(await read('s3://lab/in/'), ALL);
  }
  assert.ok(seen.every(({ headers, region }) => headers.host.startsWith('lab.') && region === 'cn-north-1'));
});

test("the environment's keys serve a profile that has none", async (t) => {
  const { config, read } = await mock(t, ({ id }) => id !== 'env' && denied);
  writeFileSync(config, '[profile p]\nregion = eu-west-1\n');
  Object.assign(process.env, { AWS_PROFILE: 'p', AWS_ACCESS_KEY_ID: 'env', AWS_SECRET_ACCESS_KEY: 's' });
  assert.deepEqual(await read('s3://lab/in/'), ALL);
});

test('AWS_DEFAULT_PROFILE chooses the keys, the region and the endpoint', async (t) => {
  const { url, config, seen, read } = await mock(t);
  // The proxy keeps a request for any other endpoint on loopback.
  Object.assign(process.env, { AWS_DEFAULT_PROFILE: 'p', https_proxy: url });
  delete process.env.AWS_ENDPOINT_URL;
  const own = `endpoint_url = ${url}\nregion = eu-west-1\naws_access_key_id = p\naws_secret_access_key = s`;
  writeFileSync(config, `[default]\nendpoint_url = ${url}/other\n[profile p]\n${own}\n`);
  assert.deepEqual(await read('s3://lab/in/'), ALL);
  assert.ok(seen.every(({ id, region, path }) => id === 'p' && region === 'eu-west-1' && path.startsWith('/lab')));
  process.env.AWS_DEFAULT_PROFILE = 'q';
  await assert.rejects(read('s3://lab/in/'), /no such profile/);
});

test("a tenant's bucket, and one that lists only folders, in no order", async (t) => {
  const { seen, read } = await mock(t, ({ prefix }) => /[^/]$/.test(prefix ?? '') && [400, 'InvalidRequest']);
  assert.deepEqual(await read('s3://team:lab/in/b*.tar'), ['b']);
  assert.ok(seen.every(({ path }) => path.startsWith('/team:lab')));
  assert.deepEqual(await placeAt('s3://lab/in').children(), ['a.tar', 'b.tar', 'c.tar']);
  assert.deepEqual(await placeAt('s3://lab/in').children('c'), ['c.tar']);
});

test('CA bundles are trusted', needsProgram('openssl'), async (t) => {
  const { folder, config, handle, read } = await mock(t);
  const [key, cert] = ['key', 'cert'].map((name) => join(folder, name));
  const words =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...words.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, handle).listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const url = (process.env.AWS_ENDPOINT_URL = `https://127.0.0.1:${server.address().port}`);
  await assert.rejects(read('s3://lab/in/'), /certificate/);
  for (const name of ['AWS_CA_BUNDLE', 'REQUESTS_CA_BUNDLE', 'SSL_CERT_FILE', 'CURL_CA_BUNDLE']) {
    process.env[name] = cert;
    assert.deepEqual(await read(`${name.startsWith('AWS') ? 's3:/' : url}/lab/in/a.tar`), ['a']);
    delete process.env[name];
  }
  writeFileSync(join(folder, '0123abcd.0'), readFileSync(cert));
  process.env.SSL_CERT_DIR = `${folder}/none:${folder}`;
  assert.deepEqual(await read(`${url}/lab/in/a.tar`), ['a']);
  delete process.env.SSL_CERT_DIR;
  writeFileSync(config, `[default]\nca_bundle = ${cert}\n`);
  assert.deepEqual(await read('s3://lab/in/'), ALL);
});

test('the access flags reach threads', async (t) => {
  const isRight = ({ headers }) => !headers.authorization && headers['x-amz-request-payer'] === 'requester';
  const { read, logIn } = await mock(t, (asked) => !isRight(asked) && denied);
  logIn();
  await assert.rejects(read('s3://lab/in/'), /--no-sign-request/);
  const access = { signRequest: false, requesterPays: true };
  assert.deepEqual(await read('s3://lab/in/', access), ALL);
  const pool = new WorkerPool(new URL('../../dist/workers/shards.js', import.meta.url), { most: 1 });
  t.after(() => pool.close());
  const opening = { shard: { name: 's3://lab/in/a.tar', label: 'a', index: 0 } };
  assert.equal((await inCall(access, () => pool.call('read', 0, { opening }))).batch.ends.length, 1);
});

test('a job keeps the access flags for status and retry', async (t) => {
  let isDown = true;
  const refuse = ({ headers, key }) => (!headers['x-amz-request-payer'] || (isDown && key !== '')) && denied;
  const { folder } = await mock(t, refuse);
  const job = { job: join(folder, 'job') };
  const output = join(folder, 'out/%d.tar');
  const options = { inputs: 's3://lab/in/', output, maxCount: 1, logsDir: folder, jobName: 'job' };
  assert.equal((await cat({ ...options, requesterPays: true })).ok, false);
  isDown = false;
  assert.ok((await retry(job)).ok);
  assert.ok((await status(job)).ok);
  assert.equal(list(join(folder, 'out')).filter((name) => name.endsWith('.tar')).length, 3);
});

test('keys are renewed for a HEAD, and between the parts of an upload', async (t) => {
  let valid = 'old';
  const { seen, logIn } = await mock(t, ({ id, method, query }) => {
    if (id === 'old' && method === 'HEAD') logIn((valid = 'new'));
    if (id === 'new' && query.get('partNumber') === '2') logIn((valid = 'newer'));
    return id !== valid && [400, 'ExpiredToken'];
  });
  await inCall({}, async () => {
    assert.ok(await placeAt('s3://lab/in/a.tar').info());
    const sink = await placeAt('s3://lab/big').create();
    await sink.write(Buffer.alloc(33 << 20));
    await sink.commit();
  });
  assert.deepEqual([seen.at(-1).method, seen.at(-1).id], ['POST', 'newer']);
});

test('only a refusal of one object is its own fault', async (t) => {
  let refuse;
  const { read } = await mock(t, (asked) => refuse(asked));
  for (const refusal of [denied, [403, 'InvalidObjectState']]) {
    refuse = ({ key }) => key === 'in/a.tar' && refusal;
    assert.deepEqual(await read('s3://lab/in/', { onError: 'skip' }), ['b', 'c']);
  }
  for (const refusal of [denied, [403, 'SignatureDoesNotMatch'], [403, 'InvalidAccessKeyId'], [400, 'ExpiredToken']]) {
    refuse = ({ key }) => key !== '' && refusal;
    await assert.rejects(readObject('s3://lab/in/a.tar'), ({ fault }) => fault.blame === 'machine');
  }
  // Without the right to list, a missing object is denied.
  refuse = ({ key }) => !/\/[abc]\./.test(key) && denied;
  const look = (name) => placeAt(`s3://lab/in/${name}.tar`).info();
  const [{ reason }] = await inCall({}, () => Promise.allSettled(['x', 'a'].map(look)));
  assert.equal(reason.fault.blame, 'input');
  assert.match(reason.message, /s3:\/\/lab\/in\/x\.tar/);
});

test('a video that is missing, with no right to list, is skipped by name', async (t) => {
  const { folder, objects } = await mock(t, ({ key }) => key !== 'v/a.mp4' && denied);
  objects.set('v/a.mp4', readFileSync(makeClip(join(folder, 'a.mp4'))));
  const options = { inputs: 's3://lab/v/{a,b}.mp4', output: join(folder, 'o/%d.tar'), count: 1, onError: 'skip' };
  const { ok, frames: written, skipped } = await frames(options);
  assert.deepEqual([ok, written, skipped.map(({ source }) => source)], [true, 1, ['s3://lab/v/b.mp4']]);
});

test('so is a shard, until it is there, but never a folder or all of them', async (t) => {
  let allows = (key) => objects.has(key);
  const { folder, objects, read } = await mock(t, ({ key }) => !allows(key) && denied);
  const inputs = 's3://lab/in/{0,a,b}.tar';
  await assert.rejects(read(inputs), /0\.tar alone.*--on-error skip/);
  assert.deepEqual(await read(inputs, { onError: 'skip' }), ['a', 'b']);
  const job = { inputs, output: join(folder, 'o/%d.tar'), onError: 'skip' };
  const first = await cat(job);
  assert.deepEqual([first.ok, first.samples, first.damaged[0].source], [true, 2, 's3://lab/in/0.tar']);
  const inTasks = { ...job, output: join(folder, 't/%d.tar'), logsDir: folder, jobName: 'job' };
  await cat({ ...inTasks, task: '0/1' });
  const shards = () => list(join(folder, 't')).filter((name) => name.endsWith('.tar'));
  const keysOfTasks = async () => (await Promise.all(shards().map((name) => keysIn(join(folder, 't', name))))).flat();
  assert.deepEqual(await keysOfTasks(), ['a', 'b']);
  objects.set('in/0.tar', await shardOf('0'));
  assert.ok((await retry({ job: join(folder, 'job') })).ok);
  assert.deepEqual(await keysOfTasks(), ['0', 'a', 'b']);
  const second = await cat(job);
  assert.deepEqual([second.ok, second.samples, second.damaged], [true, 3, []]);
  objects.set('plain', await shardOf('p'));
  await assert.rejects(read(['s3://lab/plain', 's3://lab/in'], { onError: 'skip' }), /AccessDenied/);
  allows = () => false;
  await assert.rejects(read(inputs, { onError: 'skip' }), /check the credentials/);
});

test('--task and retry use the access flags', async (t) => {
  const isRight = ({ headers }) => !headers.authorization && headers['x-amz-request-payer'] === 'requester';
  const { folder, seen } = await mock(t, (asked) => !isRight(asked) && denied);
  const output = ['-o', `${folder}/o/%d.tar`, '--max-count', '1', '--logs-dir', folder, '--job-name', 'job'];
  const args = ['cat', 's3://lab/in/', ...output, '--no-sign-request', '--requester-pays', '--task', '0/2'];
  await expectExit(0, args, { env: process.env });
  assert.ok((await retry({ job: join(folder, 'job') })).ok);
  assert.equal(list(join(folder, 'o')).filter((name) => name.endsWith('.tar')).length, 3);
  assert.ok(seen.every(isRight));
});

test('a flag that was given is not advised', async (t) => {
  const { folder } = await mock(t, ({ key }) => key !== '' && denied);
  const args = ['frames', 's3://lab/in/*.tar', '--on-error', 'skip', '--requester-pays', '-o', `${folder}/o/%d.tar`];
  const { stderr } = await expectExit(1, args, { env: process.env });
  assert.match(stderr, /AccessDenied/);
  assert.doesNotMatch(stderr, /--on-error|--requester-pays/);
});
