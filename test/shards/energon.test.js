import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { cat, index, verify } from '../../dist/src/index.js';
import { writeDataset } from '../../dist/src/tar/energon/dataset.js';
import { dropStaleIndexes } from '../../dist/src/tar/output/stale-index.js';
import { hashTree, needsPython, newFolder, python } from '../helpers/run.js';
import { tarOf } from '../helpers/tars.js';

const texts = (...keys) => keys.map((key) => [`${key}.txt`, key]);

async function dataset(...names) {
  const root = newFolder();
  const at = (name) => join(root, name);
  const put = async (name, members = texts('a', 'b')) => {
    fs.mkdirSync(dirname(at(name)), { recursive: true });
    fs.writeFileSync(at(name), await tarOf(members));
  };
  for (const name of names) await put(name);
  const read = (name) => fs.readFileSync(at(`.nv-meta/${name}`), 'utf8');
  return {
    at,
    put,
    read,
    has: (name) => fs.existsSync(at(name)),
    run: (options) => index({ inputs: [root], for: 'energon', ...options }),
    counts: () => JSON.parse(read('.info.json')).shard_counts,
    splits: () =>
      read('split.yaml')
        .match(/(?<=").+(?=")/g)
        .join(' '),
  };
}

test("Energon's offsets are those of Python's tarfile, for seeded shards", needsPython, async () => {
  const { at, run } = await dataset();
  const script = `import io, json, random, sys, tarfile
random.seed(1)
found = []
for n in range(12):
    path = f"{sys.argv[1]}/{n}.tar"
    with tarfile.open(path, "w", format=[tarfile.PAX_FORMAT, tarfile.GNU_FORMAT][n % 2]) as tar:
        for i in range(n):
            key = random.choice(["", "v1.2/", "é" * 70]) + str(i)
            for name in random.sample([key + ".a", key + ".b.c", "README", ".hidden", "__m__/x.y"], 3):
                info = tarfile.TarInfo(name)
                info.size = 5 << 20 if (n, i) == (3, 1) else random.choice([0, 1, 512, 700])
                info.mtime = random.choice([1, 1.5])
                tar.addfile(info, io.BytesIO(bytes(info.size)))
        end = tar.offset
    starts = {}
    for m in tarfile.open(path):
        if m.name.endswith((".a", ".c")): starts.setdefault(m.name.removesuffix(".a").removesuffix(".b.c"), m.offset)
    found.append([*starts.values(), end])
print(json.dumps(found))`;
  const expected = python(script, at(''));
  await run({ task: '0/1' });
  const offsetsOf = (n) =>
    Array.from(new BigUint64Array(new Uint8Array(fs.readFileSync(at(`${n}.tar.idx`))).buffer), Number);
  assert.deepEqual([...expected.keys()].map(offsetsOf), expected);
});

test('splits come from names, and unclear ones are refused before any work', async () => {
  for (const [names, splits] of [
    [['train/0.tar', 'validation/0.tar'], 'train train/0.tar val validation/0.tar'],
    [['test-0.tar', 'train-0.tar'], 'test test-0.tar train train-0.tar'],
    [['latest.tar'], 'train latest.tar'],
    [['a\x85.tar'], 'train a\\u0085.tar'],
  ]) {
    const set = await dataset(...names);
    await set.run();
    assert.equal(set.splits(), splits);
  }
  for (const names of ['a/0.tar b/0.tar', 'holdout/0.tar train/0.tar', 'train/val-0.tar', 'eval/0.tar test/0.tar']) {
    const set = await dataset(...names.split(' '));
    await assert.rejects(set.run(), /not clear.*--splits folders/);
    assert.ok(!set.has('.nv-meta'));
    await set.run({ splits: 'folders' });
    assert.equal(set.splits(), names.replace(/(\w+)\//g, '$1 $&'));
  }
});

test('a run that has lost its claim removes no index file', async () => {
  const { at, run } = await dataset('0.tar', '1.tar');
  await run();
  await run({ for: undefined });
  const before = hashTree(at('.'));
  const claimant = { assertClaim: () => assert.fail('the claim is lost') };
  const writing = { output: at('.nv-meta/.info.json'), settings: {}, control: {}, claimant };
  const shards = [{ name: at('0.tar'), label: '0.tar' }];
  await assert.rejects(writeDataset([{ idx: at('0.tar.idx'), samples: 7 }], shards, writing), /the claim is lost/);
  assert.deepEqual(hashTree(at('.')), before);
  for (const isIndexedLater of [false, true]) {
    const dropping = dropStaleIndexes({ name: at('0.tar') }, at('0.tar'), isIndexedLater, { claimant });
    await assert.rejects(dropping, /the claim is lost/);
    assert.deepEqual(hashTree(at('.')), before);
  }
});

test('shards that Energon would misread leave the dataset without counts', async () => {
  const { at, put, run, has } = await dataset('0.tar', '1.tar');
  await run();
  await assert.rejects(run({ output: at('other') }), /is not below/);
  await put('0.tar', texts('d/a', 'd/._b'));
  fs.appendFileSync(at('1.tar'), await tarOf(texts('c')));
  assert.match((await run()).failures.map(({ cause }) => cause).join(), /d\/\._b\.txt.*end marker/);
  assert.deepEqual(['.nv-meta/.info.json', '0.tar.idx', '1.tar.idx'].filter(has), ['0.tar.idx', '1.tar.idx']);
  await put('2.tgz');
  await assert.rejects(run(), /compressed/);
});

test("a rerun follows the shards, and keeps what is the user's", async () => {
  const { at, put, run, read, has, counts, splits } = await dataset('train/0.tar', 'val/0.tar');
  const write = (name, text) => fs.writeFileSync(at(`.nv-meta/${name}`), text);
  await run();
  write('dataset.yaml', 'mine');
  write('split.yaml', read('split.yaml').replace('exclude: []', 'exclude:\n- train/0.tar/a # blurred'));
  write('index.sqlite', '');
  await run();
  assert.ok(has('.nv-meta/index.sqlite'));
  fs.rmSync(at('val/0.tar'));
  await put('train/1.tar', texts('c'));
  await run();
  assert.deepEqual(counts(), { 'train/0.tar': 2, 'train/1.tar': 1 });
  assert.equal(splits(), 'train train/0.tar train/1.tar');
  assert.match(read('split.yaml'), /^exclude:\n- train\/0.tar\/a # blurred$/m);
  assert.deepEqual(['val/0.tar.idx', '.nv-meta/index.sqlite'].filter(has), []);
  const own = 'split_parts:\n  val:\n  - train/{0..1}.tar\n  test: []\nexclude: []\n';
  write('split.yaml', own);
  assert.ok((await run()).ok);
  await put('train/2.tar');
  await assert.rejects(run(), /train\/2\.tar is in no split/);
  assert.deepEqual([read('split.yaml'), read('dataset.yaml')], [own, 'mine']);
});

test('files that other programs wrote are set aside, or stay', async () => {
  const { at, run, counts } = await dataset('0.tar');
  const theirs = [
    ['.nv-meta/index.sqlite', '.nv-meta/.index.sqlite.old', 'keys'],
    ['.nv-meta/.info.json', '.nv-meta/.info.json.old', '{"energon_version":"7","shard_counts":{"0.tar":9}}'],
    ['0.tar.idx', '.0.tar.idx.old', 'v1.2 20\n'],
    ['archived.tar.idx', 'archived.tar.idx', 'offsets'],
  ];
  fs.mkdirSync(at('.nv-meta'));
  for (const [name, , text] of theirs) fs.writeFileSync(at(name), text);
  await run();
  assert.deepEqual(counts(), { '0.tar': 2 });
  for (const [, kept, text] of theirs) assert.equal(fs.readFileSync(at(kept), 'utf8'), text);
});

test('a card hides the offsets from datasets, and one with types stays', async () => {
  const { at, run } = await dataset('train/a.tar', 'val/b.tar');
  const card = () => fs.readFileSync(at('README.md'), 'utf8');
  await run();
  assert.match(card(), /- "train\/a\.tar"[^]*"validation"[^]*- "val\/b\.tar"\n---/);
  assert.match(fs.readFileSync(at('val/README.md'), 'utf8'), /"train"\n.*\n *- "b\.tar"\n---/);
  await run({ for: undefined });
  const typed = card();
  assert.match(typed, /dataset_info/);
  await run();
  assert.equal(card(), typed);
});

test('cat takes away the files that it makes wrong, and only then', async () => {
  const [source, { at, run, has }] = [await dataset('0.tar'), await dataset()];
  const write = () => cat({ inputs: [source.at('')], output: at('en/train/%d.tar'), maxCount: 1 });
  const left = () => ['.nv-meta/.info.json', 'en/train/1.tar.idx'].filter(has).length;
  await write();
  await run();
  await write();
  assert.equal(left(), 2);
  assert.ok((await verify({ inputs: [at('')] })).ok);
  await source.put('0.tar', texts('a', 'changed'));
  await write();
  assert.equal(left(), 0);
});

test("a user's splits are held to the shards, whatever their line ends", async () => {
  for (const end of ['\n', '\r\n', '\r']) {
    const { at, run } = await dataset('a.tar');
    fs.mkdirSync(at('.nv-meta'));
    fs.writeFileSync(at('.nv-meta/split.yaml'), ['split_parts:', '  train: [a.tar, gone.tar]', ''].join(end));
    await assert.rejects(run(), /gone\.tar is not an input/);
  }
});

test('tasks write an index again after a run without records wrote it for other shards', async () => {
  const kinds = [
    [undefined, 'shardindex.json'],
    ['dali', 'a.idx'],
    ['energon', 'a.tar.idx'],
    ['energon', '.nv-meta/.info.json'],
  ];
  for (const [loader, name] of kinds) {
    const [folder, aside] = [newFolder(), join(newFolder(), 'a.tar')];
    const shard = join(folder, 'a.tar');
    const run = async (more) => {
      assert.ok((await index({ inputs: [folder], for: loader, ...more })).ok);
      return fs.readFileSync(join(folder, name), 'latin1');
    };
    fs.writeFileSync(shard, await tarOf(texts('a', 'b')));
    const first = await run({ tasks: 2 });
    fs.renameSync(shard, aside);
    fs.writeFileSync(shard, await tarOf(texts('c', 'd', 'e')));
    assert.notEqual(await run(), first);
    fs.renameSync(aside, shard);
    assert.equal(await run({ tasks: 2 }), first, name);
  }
});
