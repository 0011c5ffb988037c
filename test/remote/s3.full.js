// Buckets as inputs and outputs, on a real MinIO.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { cat, frames, index, ls, preview, retry, status, verify } from '../../dist/src/index.js';
import { SlurmStandIn } from '../drill/slurm-stand-in.js';
import { DECODERS, ffmpeg, makeClip, numberShown } from '../helpers/clips.js';
import { needsMinio, startMinio, startRelay } from '../helpers/minio.js';
import { expectExit, hashTree, list, newFolder, start, succeed, waitFor } from '../helpers/run.js';
import { keysFor, keysIn, membersIn, tarOf, writeShards } from '../helpers/tars.js';

describe('s3', needsMinio, () => {
  let minio;
  let relay;
  const clip = fs.readFileSync(makeClip(join(newFolder(), 'a.mp4'), '-c:v libx264', { frames: 8 }));
  const reversed = fs.readFileSync(makeClip(join(newFolder(), 'r.mp4'), '-vf reverse', { frames: 8 }));
  const done = async (call) => {
    const report = await call;
    assert.deepEqual([report.failures ?? [], report.ok], [[], true]);
    return report;
  };

  before(async () => {
    minio = await startMinio();
    relay = await startRelay(minio.endpoint);
    Object.assign(process.env, relay.env);
  });
  after(async () => {
    relay.close();
    await minio.stop();
  });

  async function withShards(counts, binBytes) {
    const bucket = await minio.newBucket();
    const folder = newFolder();
    const keys = await writeShards(folder, counts, binBytes);
    await bucket.putFolder(folder, 'in/');
    Object.assign(relay, { log: [], before: undefined, after: undefined });
    return { bucket, folder, keys, url: bucket.url };
  }

  test('what others have put where a job once wrote is not taken for its own', async () => {
    const { bucket, url } = await withShards({ a: 3, b: 1 });
    const output = `${url}/out/%06d.tar`;
    await done(cat({ inputs: [`${url}/in/a.tar`], output, maxCount: 1 }));
    await bucket.put('out/000002.tar', 'theirs');
    const shorter = { inputs: [`${url}/in/b.tar`], output, maxCount: 1 };
    await assert.rejects(cat(shorter), /000002.tar: it has been replaced/);
    await done(cat({ ...shorter, overwrite: true }));
    assert.deepEqual(await bucket.keys('out/'), ['out/000000.tar']);

    await bucket.put('v/a.mp4', clip);
    const extraction = { inputs: [`${url}/v/`], output: `${url}/f` };
    await done(frames(extraction));
    await bucket.putAll([
      ['f/a/00004.jpg', 'another'],
      ['f/a/labels.json', '{}'],
    ]);
    assert.match((await frames(extraction)).failures[0].cause, /have been changed since this job wrote them/);
    assert.equal(String(await bucket.get('f/a/00004.jpg')), 'another');
    await done(frames({ ...extraction, overwrite: true }));
    assert.equal(await numberShown(await bucket.get('f/a/00004.jpg')), 4);
    assert.equal(String(await bucket.get('f/a/labels.json')), '{}');
  });

  test('a video in a stream does not replace the folder that holds an input', async () => {
    const { bucket, url } = await withShards({});
    await bucket.put('d/a/v.tar', await tarOf([['a.mp4', clip]]));
    const { failures } = await frames({ inputs: [`${url}/d/a/v.tar`], output: `${url}/d`, overwrite: true });
    assert.match(failures[0].cause, /lies where frames would be written/);
    assert.deepEqual(await bucket.keys('d/'), ['d/a/v.tar']);
  });

  test('a prefix, a glob and braces find more than a page of objects, whatever their keys', async () => {
    const { bucket, url } = await withShards({});
    const odd = ['a b+c.tar', '100%25 %d.tar', 'данные/видео 動画.tar', 'q?x=1#2.tar', 'x[1].tar', 'x{a,b}.tar'];
    const names = [...keysFor('many/', 1010).map((key) => `${key}.tar`), ...odd.map((name) => `odd/${name}`)];
    const shard = (name) => tarOf([[`${Buffer.from(name).toString('hex')}.txt`, 'x']]);
    await bucket.putAll(
      await Promise.all([...names, 'odd/.hidden.tar', 'odd.tar'].map(async (name) => [name, await shard(name)])),
    );
    await bucket.putAll([
      ['odd/empty/', Buffer.alloc(0)],
      ['odd/notes.txt', 'x'],
    ]);
    const read = async (...inputs) => {
      const output = join(newFolder(), 'all.tar');
      await done(cat({ inputs: inputs.map((input) => `${url}/${input}`), output }));
      return (await keysIn(output)).map((key) => Buffer.from(key, 'hex').toString());
    };
    assert.deepEqual(await read('many'), names.slice(0, 1010));
    assert.equal(relay.log.filter(({ method }) => method === 'HEAD').length, 1);
    assert.deepEqual(await read('odd/'), names.slice(1010).sort());
    assert.deepEqual(await read(...names.slice(1010)), names.slice(1010));
    assert.deepEqual(await read('m*/100[89].tar', '**/*動画.tar'), [...names.slice(1008, 1010), names[1012]]);
    assert.deepEqual(await read('*.tar'), ['odd.tar']);
    assert.deepEqual(await read('many/{0998..1001}.tar'), names.slice(998, 1002));
    for (const [input, message] of [
      [`${url}/many/{1009..1010}.tar`, /no such object.*1010/],
      [`${url}/man`, /no such object or prefix/],
      [`${url}/odd/*.tgz`, /nothing matches/],
      ['s3://no-bucket/x/', /NoSuchBucket/],
      ['s3://me:hunter2@bucket/x', /^(?!.*hunter2).*not of the form/],
    ])
      await assert.rejects(ls({ inputs: [input] }), { name: 'RefusedError', message });
  });

  test('shards and their index have the bytes of a local run, and a rerun reads only for what is missing', async () => {
    const { bucket, folder, url } = await withShards({ a: 20, b: 20, c: 20, d: 20 });
    const local = join(newFolder(), 'o u+t');
    const flags = { source: false, maxCount: 10, index: true };
    await done(cat({ ...flags, inputs: [folder], output: `${local}/t-%02d.tar.gz` }));
    const options = { ...flags, inputs: [`${url}/in`], output: `${url}/o u+t/t-%02d.tar.gz` };
    await done(cat({ ...options, dryRun: true }));
    assert.deepEqual(relay.takeReads(), []);
    await done(cat(options));
    const expected = Object.fromEntries(Object.entries(hashTree(local)).filter(([name]) => !name.startsWith('.')));
    assert.deepEqual(await bucket.hashes('o u+t/'), expected);
    relay.takeReads();
    assert.equal((await done(cat(options))).items.alreadyDone, 1);
    assert.deepEqual(relay.takeReads(), []);

    await bucket.remove('o u+t/t-02.tar.gz');
    const sameSize = Buffer.alloc((await bucket.get('o u+t/t-07.tar.gz')).length);
    await bucket.put('o u+t/t-07.tar.gz', sameSize);
    assert.equal((await status({ job: options.output })).ok, false);
    await assert.rejects(cat(options), /t-07.tar.gz: it has been replaced/);
    await bucket.remove('o u+t/t-07.tar.gz');
    relay.takeReads(); // its content was read, since its version differed
    assert.equal((await done(retry({ job: options.output }))).unchecked, undefined);
    assert.deepEqual(relay.takeReads(), ['in/b.tar', 'in/d.tar', 'o u+t/README.md', 'o u+t/sizes.json']);
    assert.deepEqual(await bucket.hashes('o u+t/'), expected);

    await bucket.remove('in/d.tar');
    await assert.rejects(cat(options), /no longer found/);
    assert.equal((await done(cat({ ...options, overwrite: true }))).samples, 60);
    assert.equal((await bucket.keys('o u+t/t-')).length, 6);
    assert.equal((await done(verify({ inputs: [`${url}/o u+t`] }))).samples, 60);
    await done(index({ inputs: [`${url}/in`] }));
    assert.deepEqual(JSON.parse(await bucket.get('in/sizes.json')), { 'a.tar': 20, 'b.tar': 20, 'c.tar': 20 });
    await assert.rejects(cat({ ...options, logsDir: newFolder() }), /results are in the way/);
    await assert.rejects(cat({ inputs: [`${url}/in`], output: `${url}/in/a.tar` }), /both an input and the output/);
  });

  test('shares and queued tasks give the bytes of a local run, and store no credentials', async () => {
    const { bucket, url } = await withShards({ a: 30, b: 25, c: 10 });
    await bucket.putAll(['a', 'b', 'c'].map((name) => [`v/${name}.mp4`, clip]));
    const cwd = newFolder();
    const slurm = new SlurmStandIn();
    const options = { cwd, env: slurm.env };
    const shuffle = { inputs: [`${url}/in/`], shuffle: 'all', seed: 1, shards: 3, logsDir: cwd };
    await done(cat({ ...shuffle, output: `${url}/here/%d.tar` }));
    await Promise.all(['0/2', '1/2'].map((task) => done(cat({ ...shuffle, output: `${url}/shares/%d.tar`, task }))));
    assert.equal((await bucket.keys('shares/')).length, 3);
    assert.deepEqual(await bucket.hashes('shares/'), await bucket.hashes('here/'));

    await done(frames({ inputs: [`${url}/v`], output: join(cwd, 'local') }));
    relay.takeReads();
    const { stderr } = await succeed(
      ['frames', `${url}/v`, '-o', `${url}/queued/`, '--slurm', '--tasks', 2, '--logs-dir', cwd],
      options,
    );
    assert.deepEqual([relay.takeReads(), /warning/i.test(stderr)], [[], false]);
    for (const { script, env } of slurm.takeTasks())
      await promisify(execFile)('sh', ['-c', script], { env: { ...process.env, ...env } });
    assert.deepEqual(await bucket.hashes('queued/'), hashTree(join(cwd, 'local')));
    await succeed(['status', `${url}/queued`, '--logs-dir', cwd], options);
    for (const name of Object.keys(hashTree(cwd)))
      assert.doesNotMatch(fs.readFileSync(join(cwd, name), 'latin1'), /test-secret-key|test-user/, name);
  });

  test('frame folders in a bucket: only a missing or changed video is fetched again', async () => {
    const { bucket, url } = await withShards({});
    await bucket.putAll(['x/a b', 'x/c', 'y/c'].map((name) => [`v/${name}.mp4`, clip]));
    const options = { inputs: [`${url}/v`], output: `${url}/f`, keepTree: true };
    await done(frames({ ...options, dryRun: true }));
    assert.deepEqual(relay.takeReads(), []);
    await done(frames(options));
    assert.equal(relay.takeReads().length, 3);
    await bucket.remove('f/x/a b/00004.jpg');
    await bucket.putAll([
      ['v/y/c.mp4', reversed],
      ['f/y/c/00008.jpg', 'theirs'],
    ]);
    assert.equal((await done(frames(options))).items.alreadyDone, 1);
    assert.deepEqual(relay.takeReads(), ['v/x/a b.mp4', 'v/y/c.mp4']);
    assert.equal(String(await bucket.get('f/y/c/00008.jpg')), 'theirs');
    await bucket.remove('f/y/c/00008.jpg');
    const shown = await Promise.all((await bucket.keys('f/')).map(async (key) => numberShown(await bucket.get(key))));
    assert.deepEqual(shown, [0, 4, 0, 4, 7, 3]);
    await assert.rejects(frames({ ...options, logsDir: newFolder() }), /results are in the way/);
    assert.equal((await preview({ inputs: [`${url}/v/y/c.mp4`] })).rows[0].cells.length, 2);

    relay.before = (_, response, { method, path }) =>
      method === 'PUT' && path.endsWith('c/00004.jpg') && response.writeHead(403).end();
    const failed = await frames({ ...options, output: `${url}/g` });
    assert.deepEqual([failed.items.failed, await bucket.keys('g/')], [2, ['g/x/a b/00000.jpg', 'g/x/a b/00004.jpg']]);
  });

  test('archives of videos give a shard each, or are counted off', async () => {
    const { bucket, url } = await withShards({});
    for (const name of 'abc')
      await bucket.put(`v/${name}.tar`, await tarOf([1, 2, 3].map((i) => [`${name}${i}.mp4`, clip])));
    const videosIn = async (prefix) =>
      Promise.all(
        (await bucket.keys(prefix)).map(async (key) =>
          (await membersIn(await bucket.get(key))).map(([name]) => name.split('/')[0]).join(' '),
        ),
      );
    const options = { inputs: [`${url}/v`], count: 1 };
    const twice = (shards) => shards.map((names) => names.replace(/\w+/g, '$& $&'));
    for (const task of ['0/2', '1/2']) await done(frames({ ...options, output: `${url}/each/%d.tar`, task }));
    assert.deepEqual(await videosIn('each/'), twice(['a1 a2 a3', 'b1 b2 b3', 'c1 c2 c3']));
    await bucket.remove('each/1.tar');
    relay.takeReads();
    await done(retry({ job: `${url}/each/%d.tar` }));
    assert.deepEqual(relay.takeReads(), ['v/b.tar']);

    const counted = { ...options, output: `${url}/four/%d.tar`, videosPerShard: 4 };
    await done(frames(counted));
    await bucket.remove('four/1.tar');
    const again = await done(frames(counted));
    assert.deepEqual([again.frames, again.items], [4, { total: 3, done: 3, alreadyDone: 2, failed: 0 }]);
    assert.deepEqual(await videosIn('four/'), twice(['a1 a2 a3 b1', 'b2 b3 c1 c2', 'c3']));
  });

  test('sparse sampling of a large MP4 fetches a part of it, and gives the images of a local run', async () => {
    const { bucket, url } = await withShards({});
    const folder = newFolder();
    const noisy = '-f lavfi -i testsrc2=s=320x192:r=30:d=2,noise=alls=60:allf=t -pix_fmt yuv420p -g 15';
    for (const [name, codec] of Object.entries({
      h264: 'libx264 -preset veryfast -qp 12',
      hevc: 'libx265 -preset ultrafast -x265-params log-level=none:qp=12',
    })) {
      const short = join(newFolder(), 'short.mp4');
      ffmpeg([noisy, `-c:v ${codec}`, [short]]);
      const layout = name === 'h264' ? '-movflags faststart' : '';
      ffmpeg([
        '-stream_loop 11 -i',
        [short],
        `-f lavfi -i sine=d=24 -c:v copy ${layout}`,
        [join(folder, `${name}.mp4`)],
      ]);
    }
    await bucket.putFolder(folder, 'v/');
    const size = list(folder).reduce((sum, name) => sum + fs.statSync(join(folder, name)).size, 0);
    for (const [decoder, sampling] of [
      ...DECODERS.map((name) => [name, { count: 5 }]),
      ['libav', { start: 11.4, end: 12.2, every: 1 }],
    ]) {
      const local = join(newFolder(), 'out');
      const remote = join(newFolder(), 'out');
      const expected = await done(frames({ inputs: [folder], output: local, decoder, ...sampling }));
      relay.log = [];
      const report = await done(frames({ inputs: [`${url}/v/`], output: remote, decoder, ...sampling }));
      assert.deepEqual([hashTree(remote), report.decodedFrames], [hashTree(local), expected.decodedFrames]);
      const fetched = relay.log.reduce((sum, { bytes }) => sum + bytes, 0);
      assert.ok(fetched < size / 5, `${decoder}: ${fetched} of ${size} bytes`);
    }
  });

  test('a failed upload is aborted, and a killed one leaves no object and is cleared by the next', async () => {
    const { bucket, url } = await withShards({});
    const cwd = newFolder();
    const archive = await tarOf([0, 1, 2, 3, 4].map((i) => [`${i}.bin`, randomBytes(7 << 20)]));
    fs.writeFileSync(join(cwd, 'a.tar'), archive);
    fs.writeFileSync(join(cwd, 'cut.tar'), archive.subarray(0, -2000));
    const failed = await cat({
      inputs: [join(cwd, 'a.tar'), join(cwd, 'cut.tar')],
      output: `${url}/one.tar`,
      rekey: true,
    });
    assert.ok(!failed.ok && relay.log.some(({ query }) => query.includes('partNumber')));
    assert.deepEqual([await bucket.keys(), await bucket.openUploads('one.tar')], [[], []]);

    const args = ['cat', 'a.tar', '--no-source', '-o', `${url}/%d.tar`];
    const { child, result } = start(args, { cwd, env: { TMPDIR: cwd } });
    relay.before = (_, __, { query }) => query.includes('partNumber=3') && child.kill('SIGKILL');
    await result;
    relay.before = undefined;
    assert.deepEqual([await bucket.keys(), (await bucket.openUploads('0.tar')).length], [[], 1]);
    await succeed(args, { cwd, env: { TMPDIR: cwd } });
    assert.deepEqual(await membersIn(await bucket.get('0.tar')), await membersIn(archive));
    assert.deepEqual([await bucket.openUploads('0.tar'), list(cwd)], [[], ['a.tar', 'cut.tar']]);
  });

  test('an object that is replaced after the listing, or during a read, fails the run', async () => {
    for (const cutsFirst of [false, true]) {
      const { bucket, url, folder } = await withShards({ a: 300 });
      const other = fs.readFileSync(join(folder, 'a.tar')).fill('z', 200_000, 200_001);
      let reads = 0;
      relay.before = async (_, __, { query }) =>
        void (query.includes('GetObject') && reads++ === Number(cutsFirst) && (await bucket.put('in/a.tar', other)));
      relay.after = (reply, response, { query }) =>
        cutsFirst &&
        reads === 1 &&
        query.includes('GetObject') &&
        reply.once('data', (chunk) => response.write(chunk.subarray(0, 2000), () => response.destroy()));
      const { failures } = await cat({ inputs: [`${url}/in/`], output: `${url}/all.tar`, onError: 'skip' });
      assert.match(failures[0].cause, /a\.tar: it has been replaced/);
      assert.deepEqual(await bucket.keys(), ['in/a.tar']);
    }
  });

  test('wrong or missing credentials are named and not shown; a profile and a proxy work', async () => {
    const { url, folder, keys } = await withShards({ a: 3 });
    const wrong = { env: { AWS_SECRET_ACCESS_KEY: 'wrong-secret' } };
    const { stderr } = await expectExit(2, ['cat', `${url}/in/a.tar`, '-v'], wrong);
    assert.match(stderr, /SignatureDoesNotMatch.*check the credentials/);
    assert.doesNotMatch(stderr, /wrong-secret|NodeVersion/);
    assert.match(
      (await expectExit(1, ['cat', folder, '-o', `${url}/x.tar`], wrong)).stderr,
      /x\.tar: .*SignatureDoesNotMatch/,
    );
    const none = { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' };
    assert.match((await expectExit(2, ['ls', `${url}/in`], { env: none })).stderr, /no AWS credentials/);

    // Nothing listens at the endpoint, so only the proxy can have answered.
    const config = join(newFolder(), 'config');
    fs.writeFileSync(
      config,
      '[profile lab]\nendpoint_url = http://localhost:9\naws_access_key_id = test-user\naws_secret_access_key = test-secret-key\n',
    );
    const env = {
      ...none,
      AWS_ENDPOINT_URL: '',
      AWS_CONFIG_FILE: config,
      AWS_PROFILE: 'lab',
      HTTP_PROXY: relay.endpoint,
    };
    assert.deepEqual(await keysIn((await succeed(['cat', `${url}/in`], { env })).bytes), keys);
  });

  test('a server that goes away and comes back costs nothing', async () => {
    const { bucket, url, keys } = await withShards({ a: 200, b: 200 });
    let outage;
    relay.before = async (_, __, { path }) => {
      if (path.endsWith('b.tar')) await (outage ??= minio.stop());
    };
    const run = cat({ inputs: [`${url}/in/`], output: `${url}/all.tgz` });
    await waitFor('a second try', () => relay.log.filter(({ path }) => path.endsWith('b.tar')).length > 1);
    await minio.start();
    await done(run);
    assert.deepEqual(await keysIn(gunzipSync(await bucket.get('all.tgz'))), keys);
  });
});
