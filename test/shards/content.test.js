// The stages that look inside samples, and the threads that run them.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import sharp from 'sharp';
import { cat, retry, status } from '../../dist/src/index.js';
import { usableCores } from '../../dist/src/io/concurrency.js';
import { range } from '../helpers/clips.js';
import { expectExit, hashTree, list, newFolder, sha256, start, succeed } from '../helpers/run.js';
import { fieldOfAll, samplesIn } from '../helpers/samples.js';
import { keysIn, membersIn, tarOf } from '../helpers/tars.js';
import { longTest, test } from '../helpers/suite.js';

async function save(folder, name, content) {
  mkdirSync(join(folder, name, '..'), { recursive: true });
  writeFileSync(join(folder, name), Array.isArray(content) ? await tarOf(content) : content);
  return join(folder, name);
}

const keyOf = (i) => `k${String(i).padStart(3, '0')}`;
const membersFor = (i, binBytes = 10) => [
  [`${keyOf(i)}.bin`, Buffer.alloc(binBytes, keyOf(i % 50))],
  [`${keyOf(i)}.json`, JSON.stringify({ score: i % 10, video: `v${i % 17}` })],
  [`${keyOf(i)}.txt`, `caption ${i}`],
];

const IN = newFolder();
for (const shard of range(0, 3))
  await save(
    IN,
    `${shard}.tar`,
    range(40 * shard, 40 * shard + 40).flatMap((i) => membersFor(i)),
  );

async function run(options) {
  const output = join(newFolder(), 'out.tar');
  const report = await cat({ inputs: [IN], output, source: false, ...options });
  const samples = report.ok ? await samplesIn(output) : new Map();
  return { report, samples, keys: [...samples.keys()], cause: report.failures[0]?.cause };
}

const shardHashes = (folder) => Object.entries(hashTree(folder)).filter(([name]) => !name.startsWith('.'));

test('--where sees the key, the fields and their sizes', async () => {
  const { keys, report } = await run({
    where: 'json.score > 8 && txt.length < 11 && key != "k009" && sizes.bin == 10',
  });
  assert.deepEqual(keys, range(19, 100, 10).map(keyOf));
  assert.equal(report.dropped.where, 111);
  assert.match(
    (await run({ where: 'key < "k041" || json.a.b' })).cause,
    /1\.tar: sample k041: --where failed: Cannot read/,
  );
  for (const where of ['json.score > 5 and txt', 'cls = 3'])
    await assert.rejects(run({ where }), /no JavaScript expression/);
  const hostile = [
    ['a.txt', '"); process.exit(3); ("'],
    ['a.cls', '7\n'],
    ['a.m.json', '{"n": NaN, "__proto__": 1}'],
  ];
  const inputs = [await save(newFolder(), 'a.tar', hostile)];
  assert.deepEqual(
    (await run({ inputs, where: 'txt && cls === 7 && read("m.json").n === null && fields.includes("cls")' })).keys,
    ['a'],
  );
});

longTest('--map gives one sample, several or none, and is part of the settings', async () => {
  const cwd = newFolder();
  const module = (copies) => `export default async ({ key, fields }) => {
    console.log('noise');
    const { score } = JSON.parse(fields.json);
    return score > 0 ? null : Array.from({ length: ${copies} }, (_, i) => ({ key: key + '_' + i, fields: { txt: fields.txt.toString().toUpperCase() } }));
  };`;
  await save(cwd, 'stage.mjs', module(2));
  const { bytes, json } = await succeed(['cat', IN, '--map', 'stage.mjs', '--json'], { cwd });
  const expected = range(0, 120, 10).flatMap((i) => [0, 1].map((copy) => [`${keyOf(i)}_${copy}`, `CAPTION ${i}`]));
  assert.deepEqual(
    [Object.entries(fieldOfAll(await samplesIn(bytes), ({ txt }) => txt)), json.dropped.map],
    [expected, 108],
  );
  const line = ['cat', IN, '--map', 'stage.mjs', '-o', 'out/%d.tar', '--max-count', 5];
  await succeed(line, { cwd });
  rmSync(join(cwd, 'out/2.tar'));
  await succeed(line, { cwd });
  assert.deepEqual(
    [...(await samplesIn(join(cwd, 'out'))).keys()],
    expected.map(([key]) => key),
  );
  await save(cwd, 'stage.mjs', module(3));
  assert.match((await expectExit(2, line, { cwd })).stderr, /--map was/);
  for (const [i, [body, cause]] of [
    ['() => {}', /sample k000: --map failed: it gave undefined/],
    ['({ key }) => ({ key, fields: { json: {} } })', /k000.json must be bytes or text/],
    ['() => process.exit(0)', /a thread ended/],
  ].entries())
    assert.match((await run({ map: await save(cwd, `bad${i}.mjs`, `export default ${body};`) })).cause, cause);
});

test('--attach adds files in place, and every list reports the keys with no partner', async () => {
  const folder = newFolder();
  const large = Buffer.alloc(9 << 20, 'x');
  for (const [name, content] of [
    ['k041.npy', large],
    ['k002.npy', 'two'],
    ['k002.score.json', '5'],
    ['zzz.npy', 'stray'],
  ])
    await save(folder, `codes/${name}`, content);
  const attach = join(folder, 'codes');
  const left = await run({ attach });
  assert.deepEqual([left.keys, left.samples.get('k041').npy], [range(0, 120).map(keyOf), large]);
  assert.deepEqual(
    [left.report.unmatched.files, left.report.unmatched.samples.count],
    [{ count: 1, examples: ['zzz'] }, 118],
  );
  assert.deepEqual((await run({ attach, joinType: 'inner', where: 'read("score.json") == 5' })).keys, ['k002']);
  const lists = {
    keys: await save(folder, 'keys', 'k001\nk002\nk100\nno\n'),
    excludeKeys: await save(folder, 'not', 'k001\nnor\n'),
  };
  const output = join(folder, 'out/%d.tar');
  let report;
  for (const task of ['0/2', '1/2']) report = await cat({ inputs: [IN], ...lists, attach, output, task });
  assert.deepEqual(report.unmatched, (await run({ ...lists, attach })).report.unmatched);
  assert.deepEqual(
    Object.values(report.unmatched).flatMap(({ examples }) => examples),
    ['k100', 'no', 'nor', 'zzz'],
  );
  await save(folder, 'codes/k100.npy', 'late');
  assert.equal((await status({ job: output })).ok, false);
  assert.ok((await retry({ job: output })).ok);
  assert.equal(String((await samplesIn(join(folder, 'out'))).get('k100').npy), 'late');
});

test('the kinds of join, and stages after it', async () => {
  const folder = newFolder();
  const inputs = [
    await save(folder, 'a.tar', [
      ['a.txt', 'A'],
      ['b.txt', 'B'],
      ['d.txt', 'D'],
    ]),
    await save(folder, 'b.tar', [
      ['d.cls', '2'],
      ['c.cls', '0'],
      ['b.cls', '1'],
    ]),
  ];
  for (const [joinType, expected] of Object.entries({ inner: 'b,d', left: 'a,b,d', outer: 'a,b,c,d' })) {
    const { keys, report } = await run({ inputs, join: true, joinType });
    assert.deepEqual([keys.join(), report.unmatched.join], [expected, { count: 2, examples: ['a', 'c'] }]);
  }
  assert.deepEqual((await run({ inputs, join: true, where: 'txt && cls > 1' })).keys, ['d']);
  assert.match(
    (await run({ inputs: [...inputs, IN], join: true, joinType: 'inner' })).cause,
    /no key is in all 3 inputs/,
  );
});

test('--unique field: keeps the first, and all that lack the field', async () => {
  assert.deepEqual((await run({ unique: 'field:bin' })).keys, range(0, 50).map(keyOf));
  assert.match((await run({ unique: 'field:jpg' })).cause, /no sample has the field/);
  const inputs = [
    await save(newFolder(), 'a.tar', [
      ['a.txt', ''],
      ['b.cls', '1'],
      ['c.txt', ''],
      ['d.cls', '1'],
    ]),
  ];
  assert.deepEqual((await run({ inputs, unique: 'field:cls' })).keys, ['a', 'b', 'c']);
  const folder = newFolder();
  const options = { inputs: [IN], unique: 'field:bin', where: 'key < "k080"', output: join(folder, '{split}.tar') };
  await cat({ ...options, split: { a: 1, b: 1 } });
  assert.deepEqual([...(await samplesIn(folder)).keys()].sort(), range(0, 50).map(keyOf));
  await assert.rejects(cat({ ...options, split: { a: 1, c: 1 }, overwrite: true }), /has the splits a,b/);
});

test('stages see gathered samples, exact integers and keys with ./', async () => {
  const folder = newFolder();
  const members = [
    ['./b.json', '{"id": 1234567890123456789}'],
    ['./a.json', '{"id": 1234567890123456788}'],
    ['./b.txt', 'B'],
  ];
  const inputs = [await save(folder, 'a.tar', members)];
  const { samples } = await run({ inputs, sort: true, where: 'json.id == 1234567890123456789n' });
  assert.deepEqual(
    fieldOfAll(samples, ({ txt }) => txt),
    { './b': 'B' },
  );
  assert.deepEqual((await run({ inputs, excludeKeys: await save(folder, 'keys', 'b') })).keys, ['./a']);
  const map = await save(
    folder,
    'm.mjs',
    'export default ({ fields }) => ({ key: JSON.parse(fields.json).video, fields });',
  );
  assert.equal((await run({ join: true, map, unique: 'key' })).report.samples, 17);
});

longTest('--split goes by a hash, the same here and in tasks', async () => {
  const cwd = newFolder();
  const isTrain = (i) =>
    createHash('sha256')
      .update(`v${i % 17}`)
      .digest()
      .readUIntBE(0, 6) /
      2 ** 48 <
    0.7;
  const options = {
    inputs: [IN],
    split: { train: 70, val: 30 },
    splitBy: 'json.video',
    fields: ['txt'],
    maxCount: 25,
    index: true,
  };
  const at = (name) => ({ ...options, output: join(cwd, name, '{split}/%02d.tar') });
  const report = await cat(at('plain'));
  const expected = { train: range(0, 120).filter(isTrain), val: range(0, 120).filter((i) => !isTrain(i)) };
  for (const [name, numbers] of Object.entries(expected)) {
    assert.deepEqual([...(await samplesIn(join(cwd, 'plain', name))).keys()], numbers.map(keyOf));
    assert.deepEqual(
      [report.splits[name], JSON.parse(readFileSync(join(cwd, 'plain', name, 'sizes.json')))['00.tar']],
      [numbers.length, 25],
    );
  }
  assert.deepEqual(
    list(join(cwd, 'plain')).filter((name) => name[0] !== '.'),
    ['README.md', 'train', 'val'],
  );
  const before = shardHashes(join(cwd, 'plain'));
  rmSync(join(cwd, 'plain/val/00.tar'));
  assert.equal((await status({ job: at('plain').output })).ok, false);
  assert.ok((await retry({ job: at('plain').output })).ok);
  assert.deepEqual(shardHashes(join(cwd, 'plain')), before);
  assert.equal((await cat(at('plain'))).items.alreadyDone, 1);
  for (const [name, more] of [
    ['kept', {}],
    ['shuffled', { shuffle: 'all', seed: 1, unique: 'content' }],
  ]) {
    await cat({ ...at(name), ...more });
    for (const task of ['0/3', '2/3', '1/3']) assert.ok((await cat({ ...at(`${name}-tasks`), ...more, task })).ok);
    assert.deepEqual(shardHashes(join(cwd, `${name}-tasks`)), shardHashes(join(cwd, name)));
  }
  await succeed(['cat', IN, '--split', 'a=1,b=1', '-o', 'one/{split}.tar'], { cwd });
  assert.equal((await samplesIn(join(cwd, 'one'))).size, 120);
  assert.match(
    (await cat({ ...at('bad'), splitBy: 'json.vidoe' })).failures[0].cause,
    /k000: --split-by must give text/,
  );
});

test('in tasks, a stage runs once for each sample', async () => {
  const cwd = newFolder();
  const map = await save(
    cwd,
    'log.mjs',
    `import { appendFileSync } from 'node:fs';
    export default (sample) => (appendFileSync(${JSON.stringify(join(cwd, 'log'))}, sample.key + '\\n'), sample);`,
  );
  for (const task of ['1/2', '0/2'])
    assert.ok((await cat({ inputs: [IN], map, output: join(cwd, 'out/%d.tar'), maxCount: 50, task })).ok);
  assert.deepEqual(readFileSync(join(cwd, 'log'), 'utf8').trim().split('\n').sort(), range(0, 120).map(keyOf));
  assert.deepEqual([...(await samplesIn(join(cwd, 'out'))).keys()], range(0, 120).map(keyOf));
});

test('an image that cannot be decoded fails by its key, or is dropped and listed', async () => {
  const picture = await sharp({ create: { width: 64, height: 48, channels: 3, background: 'teal' } })
    .jpeg()
    .toBuffer();
  const inputs = [
    await save(newFolder(), 'a.tar', [
      ['a.left.JPG', picture],
      ['a.txt', 'kept'],
      ['b.jpg', picture.subarray(0, 99)],
    ]),
  ];
  assert.match((await run({ inputs, shortSide: 24 })).cause, /sample b: its jpg: .*--drop-undecodable/s);
  const { samples, report } = await run({ inputs, shortSide: 24, format: 'png', dropUndecodable: true });
  const { width, height, format } = await sharp(samples.get('a')['left.png']).metadata();
  assert.deepEqual(
    [width, height, format, samples.size, report.undecodable.map(({ key }) => key)],
    [32, 24, 'png', 1, ['b']],
  );
});

longTest('threads change no byte and no count, and start only for large inputs', async () => {
  const cwd = newFolder();
  const sizeOf = (i) => (i % 100 === 77 ? 9 << 20 : 30_000 + 997 * (i % 90));
  for (const shard of range(0, 4)) {
    const tar = await tarOf([
      ['.hidden', ''],
      ...range(100 * shard, 100 * shard + 100).flatMap((i) => membersFor(i, sizeOf(i))),
    ]);
    await save(
      cwd,
      `in/${shard}.tar${shard === 3 ? '.gz' : ''}`,
      shard === 3 ? gzipSync(tar, { level: 1 }) : shard === 2 ? tar.subarray(0, 3e6) : tar,
    );
  }
  const spy = await save(
    cwd,
    'spy.cjs',
    `process.on('worker', () => console.error('a thread'));
    require('os').availableParallelism = () => 4;
    require('module').syncBuiltinESMExports();`,
  );
  const runOn = async (cores, ...flags) => {
    const env = { SLURM_CPUS_PER_TASK: cores, NODE_OPTIONS: `--require ${spy}` };
    const { bytes, json, stderr } = await succeed(['cat', ...flags, '--on-error', 'skip', '--seed', 1, '--json'], {
      cwd,
      env,
    });
    return { bytes, hasThreads: stderr.includes('a thread'), facts: [sha256(bytes), { ...json, seconds: 0 }] };
  };
  for (const flags of [
    ['-s', 20, '-p', 3],
    ['--where', 'json.score != 3', '--fields', 'txt,data:bin'],
  ]) {
    const [one, many] = [await runOn('1', 'in', ...flags), await runOn('', 'in', ...flags)];
    assert.deepEqual(many.facts, one.facts);
    assert.deepEqual([one.hasThreads, many.hasThreads], [false, usableCores() > 1]);
    const members = new Map(await membersIn(many.bytes));
    for (const i of [177, 377, 399])
      assert.deepEqual(
        members.get(`${keyOf(i)}.bin`) ?? members.get(`${keyOf(i)}.data`),
        membersFor(i, sizeOf(i))[0][1],
      );
  }
  assert.equal((await runOn('', IN, '--where', 'txt')).hasThreads, false);
  assert.match(
    (await expectExit(1, ['cat', 'in', '-o', 'x.tar'], { cwd })).stderr,
    /in\/2\.tar: it is cut short inside k2/,
  );
  const { child, result } = start(['cat', 'in/1.tar', 'in/3.tar.gz', '--where', 'txt'], { cwd });
  child.stdout.once('data', () => child.stdout.destroy());
  assert.equal((await result).status, 141);
  assert.deepEqual(list(cwd), ['in', 'spy.cjs']);
});

test('--count ends a stage that waits for a stream', async () => {
  const stream = new Readable({ read() {} });
  stream.push(readFileSync(join(IN, '0.tar')).subarray(0, 30_000));
  const output = join(newFolder(), 'out.tar');
  assert.ok((await cat({ inputs: [stream], where: 'json.score > 1', count: 2, output })).ok);
  assert.deepEqual(await keysIn(output), ['k002', 'k003']);
});

test('a repeated stage is never passed over, and status finds the job in a folder of splits', async () => {
  const cwd = newFolder();
  writeFileSync(join(cwd, 'in.tar'), await tarOf([...'abc'].map((key) => [`${key}.txt`, key])));
  const flags = ['--where', 'key != "a" // first', '--where', 'key != "b"', '--split', 'a=1,b=1', '--max-count', 9];
  const { json } = await succeed(['cat', 'in.tar', ...flags, '-o', 'sets/{split}/%d.tar', '--json'], { cwd });
  assert.deepEqual([json.samples, json.dropped.where], [1, 2]);
  await succeed(['status', 'sets'], { cwd });
});
