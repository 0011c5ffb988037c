// `cat` and `verify` never guess what samples mean: splits, escaped keys, filters that leave nothing, and classes.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { cat, readSamples, verify } from '../../dist/src/index.js';
import { list, newFolder, succeed } from '../helpers/run.js';
import { keysByShard, keysFor, keysIn, tarOf, textsIn } from '../helpers/tars.js';
import { catIn } from './calls.js';

function project(files) {
  const root = newFolder();
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(root, name)), { recursive: true });
    fs.writeFileSync(join(root, name), content);
  }
  return root;
}

const shardOf = (keys) => tarOf(keys.map((key) => [`${key}.txt`, 'x']));
const keysAt = async (cwd, name) => [
  ...new Set((await textsIn(fs.readFileSync(join(cwd, name)))).map((text) => text[0])),
];

test('our frames and clips are split by their video, and other samples by their key', async () => {
  // By sha256sum, a begins with ca, b with 3e, c with 2e, d with 18, and e with 3f.
  const cwd = project({
    'in.tar': await tarOf([
      ['b.json', '{"video":"a","frame":1,"timestamp":0.0}'],
      ['c.json', '{"video":"a","frames":[1],"timestamps":[0.0]}'],
      ['d.json', '{"video":"a","timestamp":0}'],
      ['e.json', '"timestamp'],
    ]),
    'bare.mjs': "export default ({ key }) => ({ key, fields: { txt: 'x' } });",
  });
  const split = { low: 1, high: 1 };
  for (const [name, options] of Object.entries({ plain: {}, mapped: { map: 'bare.mjs', fields: ['meta:json'] } })) {
    await catIn(cwd, ['in.tar'], { split, output: `${name}/{split}.tar`, ...options });
    assert.deepEqual(await keysAt(cwd, `${name}/high.tar`), ['b', 'c']);
    assert.deepEqual(await keysAt(cwd, `${name}/low.tar`), ['d', 'e']);
  }
  const byKey = await catIn(cwd, ['in.tar'], { split, splitBy: 'key', output: 'key/{split}.tar' });
  assert.deepEqual(byKey.splits, { low: 4, high: 0 });
});

test('a packed frame tree may be videos or classes, so it is refused, with advice that works', async () => {
  const frames = (video) => Array.from({ length: 9 }, (_, i) => `${video}/0000${i}`);
  const cwd = project({
    'in.tar': await tarOf([...frames('a'), ...frames('b')].map((key) => [`${key}.jpg`, 'x'])),
    'emb/a/00001.json': '1',
    'emb/b/00001.json': '1',
  });
  const options = { split: { low: 68, high: 32 }, attach: ['emb'], output: '{split}.tar' };
  const refusal = await catIn(cwd, ['in.tar'], options).catch((error) => error);
  assert.equal(refusal.name, 'RefusedError');
  await catIn(cwd, ['in.tar'], { ...options, splitBy: /--split-by '(.*)' for videos/.exec(refusal.message)[1] });
  // By sha256sum, "a/" begins with b3 (70%) and "b/" with a9 (66%).
  assert.deepEqual([await keysAt(cwd, 'low.tar'), await keysAt(cwd, 'high.tar')], [['b'], ['a']]);
});

test('key lists and attached files match escaped keys', async () => {
  const cwd = project({
    'in.tar': await shardOf(['v1.0/a%2E5', 'b%25', 'c%2E1', 'd']),
    'both.tar': await shardOf(['v1.0/a', 'v1.0/a%2E5']),
    'keys.txt': 'v1.0/a.5\nb%\nc%2E1\n',
    'other.txt': 'z\n',
    'emb/v1.0/a.5.emb.json': '1',
    'emb/b%.cls': '2',
    'emb/c%2E1.cls': '3',
  });
  assert.deepEqual(await keysIn((await catIn(cwd, ['in.tar'], { excludeKeys: ['keys.txt'] })).archive), ['d']);
  const kept = await catIn(cwd, ['in.tar'], { keys: ['keys.txt'], attach: ['emb'], source: false });
  assert.deepEqual(
    (await textsIn(kept.archive)).filter((text) => !text.endsWith('=x')),
    ['v1.0/a%2E5.emb.json=1', 'b%25.cls=2', 'c%2E1.cls=3'],
  );
  assert.deepEqual([kept.unmatched.keys.count, kept.unmatched.files.count], [0, 0]);
  assert.match((await catIn(cwd, ['both.tar'], { attach: ['emb'] })).cause, /a\.5\.emb\.json could belong to/);
  const none = await catIn(cwd, ['in.tar'], { excludeKeys: ['other.txt'] });
  assert.deepEqual([none.ok, none.unmatched.excludeKeys.count], [true, 1]);
});

test('a filter that leaves nothing, or a folder that matches nothing, fails and replaces no file', async () => {
  const cwd = project({
    'in.tar': await shardOf([...'abc']),
    'all.txt': 'a\nb\nc\n',
    'other.txt': 'z\n',
    'good/a.cls': '1',
    'bad/z.id': '1',
    'none.mjs': 'export default () => null;',
    'one.tar': 'old',
    'out/0.tar': 'old',
  });
  for (const [options, cause] of [
    [{ where: ['json?.widht > 3'] }, /--where dropped 3 samples/],
    [{ keys: ['other.txt'], sort: true }, /--keys dropped 3/],
    [{ excludeKeys: ['all.txt'] }, /--exclude-keys dropped 3/],
    [{ fields: ['jpg'] }, /--fields dropped 3/],
    [{ map: 'none.mjs' }, /--map dropped 3/],
    [{ attach: ['good', 'bad'] }, /bad has a file for no sample/],
    [{ attach: ['bad'], count: 1 }, /bad has a file for no sample/],
    [{ attach: ['bad'], sort: true }, /bad has a file for no sample/],
    [{ attach: ['bad'], joinType: 'inner' }, /bad has a file for no sample/],
  ])
    for (const to of [{ output: 'one.tar' }, { output: 'out/%d.tar', maxCount: 1, overwrite: true }]) {
      assert.match((await catIn(cwd, ['in.tar'], { ...options, ...to, fsync: false })).cause, cause);
      assert.equal(fs.readFileSync(join(cwd, to.output.replace('%d', 0)), 'latin1'), 'old');
    }
  const inTasks = { attach: ['bad'], output: 'tasks/%d.tar', maxCount: 1, task: '0/1' };
  assert.match((await catIn(cwd, ['in.tar'], inTasks)).cause, /bad has a file for no sample/);
  assert.deepEqual(await keysByShard(join(cwd, 'tasks')), []);
  assert.ok((await catIn(cwd, ['in.tar'], { ...inTasks, attach: ['good'], output: 'fine/%d.tar' })).ok);
  assert.ok((await readSamples({ inputs: [join(cwd, 'in.tar')], where: ['false'] }).next()).done);
});

test('samples before the first attached file keep their order', async () => {
  const parts = [...'abcdefghijkl'].map((prefix) => keysFor(prefix, 3));
  const shards = await Promise.all(parts.map(async (keys) => [`in/${keys[0]}.tar`, await shardOf(keys)]));
  const cwd = project({ ...Object.fromEntries(shards), 'emb/k0001.cls': '1' });
  const output = join(cwd, 'out/%02d.tar');
  assert.ok((await cat({ inputs: [join(cwd, 'in')], attach: [join(cwd, 'emb')], output, maxCount: 3 })).ok);
  assert.deepEqual(await keysByShard(join(cwd, 'out')), parts);
});

test('what an expression prints goes to stderr, from every thread', async () => {
  const keys = keysFor('k', 60);
  const cwd = project({ 'in.tar': await tarOf(keys.map((key) => [`${key}.bin`, Buffer.alloc(100_000)])) });
  const where = 'console.log("<" + key) || process.stdout.write(key + ">\\n") || true';
  const { stdout, stderr } = await succeed(['cat', 'in.tar', '--where', where, '-o', 'out.tar'], { cwd });
  assert.equal(stdout.length, 0);
  assert.deepEqual([stderr.match(/<k\d+/g).length, stderr.match(/k\d+>/g).length], [60, 60]);
  assert.deepEqual(list(cwd), ['in.tar', 'out.tar']);
});

test('verify fails if a number has two names, or in our own shards a name two numbers', async () => {
  const sample = (key, number, name, rest) =>
    tarOf([
      [`${key}.cls`, `${number}`],
      [`${key}.json`, JSON.stringify({ class: name, ...rest })],
    ]);
  const causesWith = async (number, name, rest) => {
    const cwd = project({
      'a.tar': await sample('a', 1, 'book', rest),
      'b.tar': await sample('b', number, name, rest),
    });
    const { failures, warnings } = await verify({ inputs: [cwd] });
    return [...failures.map(({ cause }) => cause), ...warnings.map(({ message }) => `warning: ${message}`)].join();
  };
  assert.equal(await causesWith('01\n', 'book'), '');
  assert.equal(await causesWith(2, '1'), '');
  assert.match(await causesWith(1, 'eat'), /class 1 is "eat" here, and "book" in .*a\.tar/);
  assert.match(await causesWith(2, 'book'), /^warning: the class "book" is 2 here, and 1 in/);
  assert.match(await causesWith(2, 'book', { video: 'v', frames: [], timestamps: [] }), /^the class "book" is 2 here/);
});
