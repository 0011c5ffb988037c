import assert from 'node:assert/strict';
import { execFileSync, execSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { shownName } from '../../dist/src/io/redact.js';
import {
  expectExit,
  hashTree,
  isRunning,
  list,
  MAIN,
  needsAll,
  needsProgram,
  needsPython,
  needsShared,
  newFolder,
  python,
  shared,
  start,
  succeed,
  waitFor,
} from '../helpers/run.js';
import { keysByShard, keysFor, keysIn, membersIn, serve, tarOf, textsIn, writeShards } from '../helpers/tars.js';
import { longTest, test } from '../helpers/suite.js';
import { catIn, refusal } from './calls.js';

async function workspace(counts = { a: 20, b: 20 }, size) {
  const cwd = newFolder();
  return { cwd, keys: await writeShards(cwd, counts, size), read: (name) => fs.readFileSync(join(cwd, name)) };
}
const words = (text) => text.split(' ');
const shell = (cwd, command) => execSync(command, { cwd, encoding: 'utf8', stdio: 'pipe', shell: '/bin/bash' });
const COMMAND = `"${process.execPath}" "${MAIN}"`;

test(
  'every way of naming inputs gives the same samples',
  needsAll(...['zstd', 'xz', 'bzip2'].map(needsProgram)),
  async () => {
    const { cwd, keys, read } = await workspace();
    shell(
      cwd,
      'mkdir z; for c in gzip zstd xz bzip2; do (cat a.tar | $c; cat b.tar | $c) > z/$c.bin; done; cat a.tar b.tar > z/joined; printf "a.tar\\r\\nb.tar" > z/list',
    );
    for (const [inputs, filelist] of [
      [['*.tar']],
      [['.']],
      [['a.tar::file:b.tar']],
      [['pipe:cat {a,b}.tar']],
      [[], 'z/list'],
      [[], 'pipe:cat z/list'],
      [['z/joined']],
      [['z/gzip.bin']],
      [['z/zstd.bin']],
      [['z/xz.bin']],
      [['pipe:cat z/bzip2.bin']],
    ])
      assert.deepEqual(await keysIn((await catIn(cwd, inputs, { filelist })).archive), keys, filelist ?? inputs[0]);
    assert.deepEqual(await keysIn((await succeed(words('cat -b {a,b}.tar'), { cwd })).bytes), keys);
    assert.deepEqual(
      await keysIn((await succeed(['cat', '-', 'b.tar'], { cwd, input: gzipSync(read('a.tar')) })).bytes),
      keys,
    );
    assert.match(
      (await succeed(['cat', '--dummy', '-c', 2], { cwd, input: read('a.tar') })).stderr,
      /^a0000 -\na0001 -\n$/,
    );
    for (const extension of ['gz', 'zst']) {
      await catIn(cwd, ['a.tar', 'b.tar'], { output: `z/out.tar.${extension}` });
      assert.deepEqual(
        await keysIn(execFileSync(extension === 'gz' ? 'gzip' : 'zstd', ['-dc', `z/out.tar.${extension}`], { cwd })),
        keys,
      );
    }
  },
);

test('__source__ is added once, and members that are in no sample are counted', async () => {
  const cwd = newFolder();
  const members = [
    ['d/', '', { type: 'directory' }],
    ['d/a.JPG', '1'],
    ['d/._a.jpg', 'x'],
    ['README', 'x'],
    ['__meta__/m.json', 'x'],
    ['d/a.__key__', 'x'],
    ['d/a.txt', '2'],
    ['b.txt', '3'],
    ['b.__source__', 'older'],
  ];
  fs.writeFileSync(join(cwd, 'é.tar'), await tarOf(members));
  const { bytes, json } = await succeed(['cat', 'é.tar', '--json'], { cwd });
  assert.deepEqual(await textsIn(bytes), [
    'd/a.JPG=1',
    'd/a.txt=2',
    'd/a.__source__=é.tar',
    'b.txt=3',
    'b.__source__=older',
  ]);
  assert.deepEqual(json.ignored, { dotFiles: 1, other: 3 });
});

test("GNU tar's hard links and long names are resolved, or fail clearly on a stream", async () => {
  const cwd = newFolder();
  const long = 'n'.repeat(150);
  shell(cwd, `printf one > a.txt; ln a.txt ${long}.txt; ln a.txt z.txt; tar -cf l.tar a.txt ${long}.txt z.txt`);
  assert.deepEqual(await textsIn((await catIn(cwd, ['l.tar'], { source: false })).archive), [
    'a.txt=one',
    `${long}.txt=one`,
    'z.txt=one',
  ]);
  assert.match((await catIn(cwd, ['pipe:cat l.tar'])).cause, /is a hard link/);
});

test('GNU tar reads the header that we write for a member over 8 GiB', () => {
  const cwd = newFolder();
  const size = 2 ** 33 + 1;
  shell(cwd, `truncate -s ${size} a.bin; tar -cf - a.bin | head -c 512 > in.tar; truncate -s ${2 ** 33 + 2048} in.tar`);
  const listed = shell(cwd, `${COMMAND} cat in.tar --rekey --no-source | head -c 10240 | tar -tvf - || true`);
  assert.match(listed, new RegExp(` ${size} .* 000000000.bin\n$`));
});

const READ_WITH_WEBDATASET = `
import hashlib, json, sys, webdataset
samples = webdataset.WebDataset(sys.argv[1:], shardshuffle=False, empty_check=False)
print(json.dumps(sorted([s["__key__"], sorted([k, hashlib.md5(v).hexdigest()] for k, v in s.items() if not k.startswith("__"))] for s in samples)))`;

test(
  'Python webdataset and GNU tar read our output to the same samples',
  needsAll(needsShared, needsPython),
  async () => {
    const cwd = newFolder();
    const inputs = ['sample.tgz', 'testgz.tar.xz', 'compressed.tar'].map((name) =>
      shared(`data/tar/webdataset-${name}`),
    );
    const { json } = await succeed(['cat', ...inputs, ...words('-s all --seed 1 --shards 2 -o o-%d.tar.gz --json')], {
      cwd,
    });
    const expected = python(READ_WITH_WEBDATASET, ...inputs);
    assert.equal(json.samples, expected.length);
    assert.deepEqual(python(READ_WITH_WEBDATASET, ...json.shards.map(({ name }) => name)), expected);
    const names = shell(cwd, 'tar -tf o-0.tar.gz; tar -tf o-1.tar.gz').trim().split('\n');
    assert.deepEqual(
      names.sort(),
      expected.flatMap(([key, fields]) => [...fields.map(([field]) => `${key}.${field}`), `${key}.__source__`]).sort(),
    );
    const { archive: bytes } = await catIn(cwd, [inputs[1]], { source: false });
    const padded = (await membersIn(bytes)).reduce(
      (sum, [, data]) => sum + 512 + Math.ceil(data.length / 512) * 512,
      1024,
    );
    assert.equal(bytes.length, padded, 'the PAX headers for fractional times are gone');
  },
);

test('bad requests exit with 2 before any output', async () => {
  const { cwd } = await workspace();
  fs.symlinkSync('a.tar', join(cwd, 'link.tar'));
  shell(cwd, 'truncate -s 15T huge.tar');
  const before = list(cwd);
  for (const [inputs, options, message] of [
    ['a.tar {b,c}.tar', {}, /no such file or folder: c.tar/],
    ['a{.tar', {}, /not balanced/],
    ['a.tar', { output: 'link.tar' }, /both an input and the output/],
    ['a.tar', { maxCount: 5 }, /needs a number/],
    ['a.tar', { weights: [1, 2] }, /one weight for each/],
    ['a.tar', { sort: true, shuffle: 5 }, /cannot be used together/],
    ['a.tar', { keys: 'nope' }, /no such file/],
    ['a.tar', { fields: ['__key__:txt'] }, /reserve/],
    ['a.tar', { output: 'gs://bucket/x.tar' }, /pipe:curl/],
    ['- -', {}, /only once/],
    ['huge.tar', { shuffle: 'all' }, /temporary space/],
  ])
    await assert.rejects(catIn(cwd, words(inputs), { output: 'x.tar', ...options }), refusal(message));
  assert.deepEqual(list(cwd), before);
  for (const [args, message] of [
    ['a.tar {b,c}.tar', /no such file or folder: c.tar/],
    ['a.tar --keys nope', /no such file/],
  ]) {
    const { stderr, bytes } = await expectExit(2, ['cat', ...words(args)], { cwd });
    assert.match(stderr, message);
    assert.equal(bytes.length, 0);
  }
});

test('damage is exit 1 with shard, offset and last good key, and publishes nothing', async () => {
  const { cwd, read } = await workspace({ a: 600 }, () => 3000);
  const whole = read('a.tar');
  const gzipped = gzipSync(whole);
  fs.writeFileSync(join(cwd, 'cut.tar'), whole.subarray(0, 500 * 4608 + 4100));
  fs.writeFileSync(join(cwd, 'open.tar'), whole.subarray(0, -1024));
  fs.writeFileSync(join(cwd, 'cut.tgz'), gzipped.subarray(0, -3));
  fs.writeFileSync(join(cwd, 'padded.tgz'), Buffer.concat([gzipped, Buffer.alloc(9), gzipped]));
  fs.writeFileSync(join(cwd, 'old.out'), 'earlier');
  const before = list(cwd);
  for (const [input, message] of [
    ['cut.tar', /cut.tar: it is cut short inside a0500.txt \(at byte 2308100, after sample a0499\)/],
    ['open.tar', /no end marker.*--allow-unterminated/],
    ['cut.tgz', /gzip data is cut/],
    ['padded.tgz', /data follows/],
    ['pipe:cat a.tar; echo oops >&2; exit 3', /status 3/],
  ]) {
    assert.match((await catIn(cwd, [input], { output: 'old.out' })).cause, message);
  }
  await expectExit(1, ['cat', 'cut.tar', '-o', 'pipe:cat > half && mv half published'], { cwd });
  assert.deepEqual([list(cwd).filter((name) => name !== 'half'), read('old.out').toString()], [before, 'earlier']);
  await expectExit(1, ['cat'], { input: (await expectExit(1, words('cat cut.tar'), { cwd })).bytes });
  assert.equal((await keysIn((await catIn(cwd, ['open.tar'], { allowUnterminated: true })).archive)).length, 600);
  const { bytes, json } = await succeed(words('cat cut.tar a.tar --on-error skip --json'), { cwd });
  assert.deepEqual(await keysIn(bytes), [...keysFor('a', 500), ...keysFor('a', 600)]);
  assert.deepEqual([json.damaged[0].source, json.damaged[0].samplesKept], ['cut.tar', 500]);
  assert.equal(shell(cwd, `${COMMAND} cat a.tar 2>&1 > >(head -c 1 > /dev/null); echo $?`), '141\n');
});

test('an uploader never sees the end of its input if we are killed', async () => {
  const { cwd } = await workspace({ a: 600 }, () => 3000);
  const { child, result } = start(
    ['cat', 'a.tar', 'pipe:sleep 100', '-o', 'pipe:echo $$ > pid; cat > half; touch published'],
    { cwd },
  );
  await waitFor('the upload', () => fs.statSync(join(cwd, 'half'), { throwIfNoEntry: false })?.size > 0);
  child.kill('SIGKILL');
  await result;
  await waitFor('the uploader to end', () => !isRunning(Number(fs.readFileSync(join(cwd, 'pid')))));
  assert.ok(!fs.existsSync(join(cwd, 'published')));
});

longTest('http resumes by range after cuts, stalls and refusals, and shows no credentials', async (context) => {
  const { cwd, keys, read } = await workspace({ a: 100 });
  const whole = read('a.tar');
  const starts = [];
  const host = await serve(context, (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa('me:hunter2')}`) return response.writeHead(403).end();
    const from = Number(/\d+/.exec(request.headers.range ?? '0')[0]);
    const turn = starts.push(from);
    response.setHeader('etag', '"1"');
    if (turn === 2) return response.writeHead(503).end();
    if (turn === 4) return response.end(whole); // ignores the range
    const range = {
      'content-range': `bytes ${from}-${whole.length - 1}/${whole.length}`,
      'content-length': whole.length - from,
    };
    response
      .writeHead(from > 0 ? 206 : 200, range)
      .write(whole.subarray(from, from + 50_001), () => turn === 1 && setTimeout(() => response.destroy(), 200));
  });
  const { bytes } = await succeed(['cat', `http://me:hunter2@${host}/a.tar?token=s3cret`], {
    cwd,
    env: { SHARDMILL_HTTP_TIMEOUT: '1' },
  });
  assert.deepEqual([await keysIn(bytes), starts], [keys, [0, 50_001, 50_001, 100_002]]);
  assert.equal((await textsIn(bytes))[2], `a0000.__source__=http://${host}/a.tar?***`);
  const refused = await expectExit(1, ['cat', `http://me:wrongpass@${host}/a.tar`, '-v']);
  assert.match(refused.stderr, /403/);
  const failed = await expectExit(1, ['cat', 'pipe:echo token=wrongpass >&2; false', '--json']);
  assert.doesNotMatch(refused.stderr + failed.stderr, /wrongpass/);
});

test('a command keeps its harmless words and loses its secrets', () => {
  for (const name of [
    'pipe:aws s3 cp s3://bucket/a-01.tar -',
    'pipe:curl -s -L https://host/a.tar || true',
    'pipe:cat "my data/a.tar"',
    'a:b@c?d.tar',
  ]) {
    assert.equal(shownName(name), name);
  }
  for (const words of [
    '-u me:SECRET',
    '-ume:SECRET',
    '-H "Authorization: Bearer SECRET"',
    "--header='X-Key: SECRET'",
    '--password SECRET',
    '-pSECRET',
    '"https://h/a.tar?a=1&sig=SECRET"',
    'https://me:SECRET@h/a.tar',
    '; KEY=SECRET go',
    '--key /SECRET/x',
  ]) {
    assert.doesNotMatch(shownName(`pipe:curl ${words} x.tar`), /SECRET/);
  }
});

longTest('sharded output resumes by shard with the seed that it drew, and retries an upload', async () => {
  const { cwd, keys } = await workspace();
  fs.mkdirSync(join(cwd, 'up'));
  const upload = 'pipe:n=%02d; echo $n >> calls; [ $n = 02 -a ! -e healed ] && exit 1; cat > up/$n.tar';
  const args = ['cat', '*.tar', '-s', 'all', '--max-count', 10, '-o', upload, '--json'];
  const { json } = await expectExit(1, args, { cwd });
  fs.writeFileSync(join(cwd, 'healed'), '');
  assert.equal((await succeed(args, { cwd })).json.seed, json.seed);
  assert.equal(shell(cwd, 'echo $(cat calls)'), '00 01 02 02 02 02 02 03\n');
  assert.deepEqual((await keysByShard(join(cwd, 'up'))).flat().sort(), keys);
});

test('a rerun mends missing shards, refuses changes and strangers, and leaves no stale shard', async () => {
  const { cwd, read } = await workspace();
  await succeed(words('cat *.tar -o out/%d.tar --max-count 10 --logs-dir logs'), { cwd });
  const again = (more) => catIn(cwd, ['*.tar'], { output: 'out/%d.tar', maxCount: 10, logsDir: 'logs', ...more });
  const [expected, { ino }] = [hashTree(join(cwd, 'out')), fs.statSync(join(cwd, 'out/0.tar'))];
  fs.rmSync(join(cwd, 'out/2.tar'));
  assert.ok((await again()).ok);
  assert.deepEqual([hashTree(join(cwd, 'out')), fs.statSync(join(cwd, 'out/0.tar')).ino], [expected, ino]);
  await assert.rejects(again({ rekey: true }), refusal(/--rekey was not set/));
  await assert.rejects(again({ jobName: 'other' }), refusal(/did not write/));
  assert.ok((await again({ maxCount: 30, overwrite: true })).ok);
  assert.deepEqual(list(join(cwd, 'out')), ['0.tar', '1.tar']);
  for (const name of ['a', 'b']) {
    await succeed(words('cat -o piped/%d.tar'), { cwd, input: read(`${name}.tar`) });
    assert.deepEqual(await keysByShard(join(cwd, 'piped')), [keysFor(name, 20)]);
  }
});

test('uploads that differ only in a hidden word are different jobs', async () => {
  const { cwd } = await workspace();
  for (const bucket of ['ProdA', 'ProdB']) {
    assert.ok((await catIn(cwd, ['a.tar'], { output: `pipe:B=${bucket}; mkdir -p $B; cat > $B/%d.tar` })).ok);
    assert.deepEqual(list(join(cwd, bucket)), ['0.tar']);
  }
});
