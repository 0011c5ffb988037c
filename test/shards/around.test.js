import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { frames, ls, readSamples } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { expectExit, hashTree, list, newFolder, succeed } from '../helpers/run.js';
import { membersIn, serve, tarOf, textsIn, writeShards } from '../helpers/tars.js';
import { longTest, test } from '../helpers/suite.js';
import { catIn, inFolder, refusal } from './calls.js';

const words = (text) => text.split(' ');

function folderWith(files) {
  const cwd = newFolder();
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(cwd, name)), { recursive: true });
    fs.writeFileSync(join(cwd, name), content);
  }
  return cwd;
}

test('ls lists samples, sums up shards and prints fields', async () => {
  const cwd = folderWith({
    'a.tar': await tarOf([
      ['k.json', '{\n "id": 12345678901234567890\n}\n'],
      ['k.txt', 'a "cat"\n'],
      ['m.txt', Buffer.of(255)],
    ]),
  });
  assert.equal((await succeed(words('ls a.tar'), { cwd })).stdout, 'k\tjson:32 txt:8\nm\ttxt:1\n');
  assert.match(
    (await succeed(words('ls . --summary'), { cwd })).stdout,
    /a.tar +2 +41 B +json \(1, 32 B\), txt \(2, 9 B\)/,
  );
  assert.equal(
    (await succeed(words('ls a.tar --fields json,txt --jsonl'), { cwd })).stdout.replace(/,"__hash__":"\w{16}"/g, '#'),
    '{"__key__":"k","json":{"id": 12345678901234567890},"txt":"a \\"cat\\"\\n"#}\n{"__key__":"m","json":null,"txt":{"base64":"/w=="}#}\n',
  );
  await expectExit(1, ['ls'], { input: fs.readFileSync(join(cwd, 'a.tar')).subarray(0, 2100) });
});

test('ls writes a manifest whole, or leaves the older one', async () => {
  const tar = await tarOf([
    ['k.txt', 'one'],
    ['m.txt', 'two'],
  ]);
  const cwd = folderWith({ 'a.tar': tar, 'cut.tar': tar.subarray(0, 1600) });
  const [whole, cut, output] = words('a.tar cut.tar m.jsonl').map((name) => join(cwd, name));
  assert.equal((await ls({ inputs: [whole], fields: ['txt'], output })).ok, true);
  assert.equal((await ls({ inputs: [cut], output })).ok, false);
  assert.equal(
    fs.readFileSync(output, 'utf8').replace(/,"__hash__":"\w{16}"/g, '#'),
    '{"__key__":"k","txt":"one"#}\n{"__key__":"m","txt":"two"#}\n',
  );
  await assert.rejects(ls({ inputs: [whole], output: whole }), /must end in \.jsonl/);
  assert.deepEqual(list(cwd), words('a.tar cut.tar m.jsonl'));
});

test('a list of keys may name the files of samples', async () => {
  const tar = await tarOf(words('a.jpg b.JPEG c.mp4 d.jpg e.jpg').map((name) => [name, 'x']));
  const cwd = folderWith({ 'a.tar': tar, 'list.txt': 'a.jpg\na\nb.JPEG\nc.mp4\nd.5\nf.jpg\n' });
  const { samples, unmatched } = await catIn(cwd, ['a.tar'], { excludeKeys: 'list.txt' });
  assert.deepEqual([samples, unmatched.excludeKeys.examples], [2, ['d.5', 'f.jpg']]);
});

test('a list of files to leave out may start in another folder than the keys', async () => {
  const tar = await tarOf(
    words('a.jpg cats/b.jpg cats/c.jpg dogs/c.jpg d.jpg e.jpg cats/e.jpg g.rf.1.jpg').map((name) => [name, 'x']),
  );
  const cwd = folderWith({
    'a.tar': tar,
    'list.txt': 'images/a.jpg\nb.jpg\n/data/cats/c.jpg\nval/d\ne\nimages/g.rf.1.jpg\n',
    'both.txt': 'cats/e.jpg\n',
  });
  const { samples, unmatched } = await catIn(cwd, ['a.tar'], { excludeKeys: 'list.txt' });
  assert.deepEqual([samples, unmatched.excludeKeys.examples], [3, ['val/d']]);
  assert.match((await catIn(cwd, ['a.tar'], { excludeKeys: 'both.txt' })).cause, /cats\/e\.jpg fits several samples/);
  const reading = readSamples({ inputs: [join(cwd, 'a.tar')], excludeKeys: join(cwd, 'both.txt') });
  await assert.rejects(Readable.from(reading).toArray(), /cats\/e\.jpg fits several samples/);
});

longTest('verify names each kind of fault', async () => {
  const tar = (names) => tarOf(words(names).map((name) => [name, 'x']));
  const good = await tar('a.jpg a.txt b.jpg b.txt');
  const cwd = folderWith({
    'good.tar': good,
    'cut.tar': good.subarray(0, 3600),
    'sum.tar': Buffer.from(good).fill('z', 2048, 2049),
    'wiped.tar': Buffer.concat([good.subarray(0, 2048), Buffer.alloc(4096), good.subarray(2048)]),
    'back.tar': await tar('a.jpg a.txt b.jpg b.txt a.jpg a.txt'),
    'twice.tar': await tar('a.jpg a.txt a.JPG a.txt'),
    'lacks.tar': await tar('a.jpg b.jpg b.txt'),
  });
  await succeed(words('verify good.tar'), { cwd });
  const { json } = await expectExit(1, words('verify . --json'), { cwd });
  const causes = {
    cut: /cut short/,
    wiped: /4096 bytes are zeros.*at byte 2048/,
    sum: /checksum/,
    back: /key a comes back/,
    twice: /twice: a.jpg/,
    lacks: /txt is missing from 1 .* first a/,
  };
  assert.equal(json.failures.length, 6);
  for (const command of ['cat', 'ls', 'index', 'frames -o out'])
    await expectExit(1, words(`${command} wiped.tar`), { cwd });
  await succeed(words('cat wiped.tar --allow-unterminated'), { cwd });
  for (const { source, cause } of json.failures) assert.match(cause, causes[source.slice(0, -4)]);
});

test('pack holds samples together, and counts what it leaves out', async () => {
  const cwd = folderWith({
    'd/a.z': '1',
    'd/a-b.m': '2',
    'd/a.a': '3',
    'd/v1.2/00000.jpg': '4',
    'd/.DS_Store': '',
    'd/README': '',
  });
  const { bytes, json } = await succeed(words('pack d --json'), { cwd });
  assert.deepEqual(await textsIn(bytes), ['a.a=3', 'a.z=1', 'a-b.m=2', 'v1.2/00000.jpg=4']);
  assert.deepEqual([json.samples, json.ignored], [3, { dotFiles: 1, other: 1 }]);
  const sharded = await succeed(words('pack d -o p-%d.tar --shards 2 --json'), { cwd });
  assert.deepEqual(
    sharded.json.shards.map(({ samples }) => samples),
    [2, 1],
  );
  await expectExit(2, words('pack d -o d/x.tar'), { cwd });
});

test('index and cat --index write the same, right sidecars', async () => {
  const cwd = newFolder();
  await writeShards(cwd, { a: 25 });
  await succeed(words('cat a.tar -o train/t-%02d.tar --max-count 20 --index'), { cwd });
  const read = (name) => JSON.parse(fs.readFileSync(join(cwd, 'train', name)));
  const entry = (url, nsamples) => {
    const path = join(cwd, 'train', url);
    return {
      url,
      md5sum: execFileSync('md5sum', [path], { encoding: 'utf8' }).slice(0, 32),
      nsamples,
      filesize: fs.statSync(path).size,
    };
  };
  for (const again of [false, true]) {
    if (again) await succeed(words('index train'), { cwd });
    assert.deepEqual(read('shardindex.json'), {
      __kind__: 'wids-shard-index-v1',
      wids_version: 1,
      name: 'train',
      shardlist: [entry('t-00.tar', 20), entry('t-01.tar', 5)],
    });
    assert.deepEqual(read('sizes.json'), { 't-00.tar': 20, 't-01.tar': 5 });
    for (const name of ['shardindex.json', 'sizes.json']) fs.rmSync(join(cwd, 'train', name));
  }
  fs.truncateSync(join(cwd, 'train/t-01.tar'), 700);
  await expectExit(1, words('index train'), { cwd });
  assert.ok(!list(join(cwd, 'train')).includes('sizes.json'));
});

const clip = fs.readFileSync(makeClip(join(newFolder(), 'clip.mp4'), '-c:v libx264 -movflags faststart'));

longTest('a failed video puts no frame in an archive, and shards resume', async () => {
  const holed = Buffer.from(clip).fill(0xa5, clip.length - 1500, clip.length - 500);
  const cwd = folderWith({ 'v/a.mp4': clip, 'v/b.mp4': clip, 'v/c.mp4': holed, 'v/d.mp4': clip });
  const videosIn = async (name) => [...new Set((await membersIn(join(cwd, name))).map(([member]) => member[0]))];
  assert.match((await expectExit(1, words('frames v -o x.tar'), { cwd })).stderr, /c.mp4: damaged/);
  assert.deepEqual(list(cwd), ['v']);
  const { json } = await succeed(words('frames v -o x.tar --on-error skip --json'), { cwd });
  assert.deepEqual([await videosIn('x.tar'), json.skipped.length], [['a', 'b', 'd'], 1]);
  const sharded = words('frames v -o s/%d.tar --videos-per-shard 2 --json');
  await expectExit(1, sharded, { cwd });
  assert.deepEqual(list(join(cwd, 's')), ['.%d.tar.job', '0.tar']);
  fs.writeFileSync(join(cwd, 'v/c.mp4'), clip);
  assert.equal((await succeed(sharded, { cwd })).json.items.alreadyDone, 1);
  assert.deepEqual(await videosIn('s/1.tar'), ['c', 'd']);
});

longTest(
  'frames takes shards of videos and single videos from any source, and stays inside its output',
  async (context) => {
    const shard = await tarOf([
      ['x/one.mp4', clip],
      ['x/one.json', '{}'],
      ['x/._one.mp4', 'junk'],
      ['/abs/two.MP4', clip],
    ]);
    const cwd = folderWith({
      'v.tar': shard,
      'cut.tar': shard.subarray(0, -2000),
      'one.mp4': clip,
      'evil.tar': await tarOf([['../../evil.mp4', clip]]),
    });
    const host = await serve(context, ({ url }, response) =>
      response.end(url.endsWith('.mp4') ? clip : gzipSync(shard)),
    );
    const outputOf = async (run) => {
      const output = join(newFolder(), 'out');
      await run(output);
      assert.equal(fs.existsSync(`${output}.job/staged`), false);
      return fs.existsSync(output) ? hashTree(output) : undefined;
    };
    const call = (input, output, more) =>
      inFolder(cwd, () => frames({ inputs: [input], output, count: 1, workers: 1, ...more }));
    const extract = (input, more, ok = true) =>
      outputOf(async (output) => assert.equal((await call(input, output, more)).ok, ok));
    const hash = (await extract('one.mp4'))['one/00000.jpg'];
    const both = { 'one/00000.jpg': hash, 'two/00000.jpg': hash };
    for (const name of ['v.tar', 'pipe:cat v.tar', `http://${host}/v.tgz`])
      assert.deepEqual(await extract(name), both, name);
    assert.deepEqual(
      await outputOf((output) => succeed(['frames', '-', '-o', output, '--count', 1], { input: shard })),
      both,
    );
    assert.deepEqual(await extract(`http://${host}/my%20clip.mp4`), { 'my clip/00000.jpg': hash });
    assert.deepEqual(Object.keys(await extract('v.tar', { keepTree: true })), [
      'v/abs/two/00000.jpg',
      'v/x/one/00000.jpg',
    ]);
    assert.deepEqual(await extract('cut.tar', {}, false), { 'one/00000.jpg': hash });
    assert.deepEqual(await extract('evil.tar'), { 'evil/00000.jpg': hash });
    assert.equal(
      await outputOf((output) => assert.rejects(call('evil.tar', output, { keepTree: true }), refusal(/evil/))),
      undefined,
    );
  },
);
