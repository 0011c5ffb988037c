// No input, list or check that the user names is ever dropped.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { index, ls, pack, readSamples, retry, status, verify, writeSamples } from '../../dist/src/index.js';
import { openJob } from '../../dist/src/job/store/open.js';
import { CAT } from '../../dist/src/options/commands/cat.js';
import { INDEX, LS, VERIFY } from '../../dist/src/options/commands/inspect.js';
import { PACK } from '../../dist/src/options/commands/pack.js';
import { expectExit, list, newFolder, succeed } from '../helpers/run.js';
import { keysByShard, keysIn, tarOf, textsIn } from '../helpers/tars.js';
import { catIn, inFolder, refusal } from './calls.js';

const words = (text) => text.split(' ');
const shardOf = (keys) => tarOf([...keys].map((key) => [`${key}.txt`, key]));

async function workspace(more) {
  const cwd = newFolder();
  const files = { 'a.tar': await shardOf('1234'), 'b.tar': await shardOf('56'), 'c.tar': await shardOf('78'), ...more };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), content);
  }
  return cwd;
}

test('lists of keys, named inputs and lists of inputs add up', async () => {
  const cwd = await workspace({ k1: '1\n2\n5\nno', k2: '3\n7\n2', x1: '1', x2: '3', lb: 'b.tar', lc: 'c.tar' });
  const line = 'cat a.tar -T lb -T lc --keys k1 --keys k2 --exclude-keys x1 --exclude-keys x2 --json';
  const { bytes, json } = await succeed(words(line), { cwd });
  assert.deepEqual(await keysIn(bytes), ['2', '5', '7']);
  assert.deepEqual([json.dropped.keys, json.dropped.excludeKeys, json.unmatched.keys.examples], [3, 2, ['no']]);
  const filelist = ['lb', 'lc'];
  assert.equal(
    (await keysIn((await catIn(cwd, ['a.tar'], { filelist, weights: [2, 1, 1] })).archive)).join(''),
    '15723684',
  );
  await assert.rejects(catIn(cwd, ['a.tar'], { filelist, weights: [2, 1] }), refusal(/it has 2 for 3/));
  const joined = await catIn(cwd, ['a.tar'], { filelist: 'lb', join: true, joinType: 'left' });
  assert.equal((await keysIn(joined.archive)).join(''), '1234');
  for (const call of [ls, verify, index])
    assert.equal((await inFolder(cwd, () => call({ inputs: ['a.tar'], filelist }))).samples, 8);
  await assert.rejects(catIn(cwd, ['a.tar'], { keys: [] }), refusal(/at least one file/));
  assert.match((await expectExit(2, words('cat -T - --exclude-keys -'), { cwd, input: 'a.tar' })).stderr, /only once/);
});

test('verify checks the whole of a folder that is named beside a list', async () => {
  const cwd = await workspace({ 'd/0.tar': await shardOf('x'), 'd/2.tar': await shardOf('y'), la: 'a.tar', ld: 'd' });
  for (const options of [{ inputs: ['d'], filelist: 'la' }, { filelist: ['la', 'ld'] }])
    assert.match((await inFolder(cwd, () => verify(options))).failures[0].source, /d\/1\.tar$/);
});

test('every folder is attached, and two files for one field fail', async () => {
  const cwd = await workspace({ 'p/1.x': 'p1', 'p/2.x': 'p2', 'q/2.y': 'q2', 'q/3.y': 'q3', 'q/9.y': '', 'r/2.X': '' });
  const { bytes, json } = await succeed(words('cat a.tar --no-source --attach p --attach q --json'), { cwd });
  assert.deepEqual(await textsIn(bytes), words('1.txt=1 1.x=p1 2.txt=2 2.x=p2 2.y=q2 3.txt=3 3.y=q3 4.txt=4'));
  assert.deepEqual([json.unmatched.samples.examples, json.unmatched.files.examples], [['1', '3', '4'], ['9']]);
  const inner = await catIn(cwd, ['a.tar'], { attach: ['p', 'q', './p'], joinType: 'inner' });
  assert.deepEqual(await keysIn(inner.archive), ['2']);
  assert.match(
    (await catIn(cwd, ['a.tar'], { attach: ['p', 'r'] })).cause,
    /p\/2\.x and \S+r\/2\.X would be the same field/,
  );
});

test('a job stores one list as a string, and sees a change in any of several', async () => {
  const cwd = await workspace({ x1: '1', x2: '2', 'p/3.x': '', 'q/3.y': '' });
  const one = { output: 'one/%d.tar', excludeKeys: 'x1', attach: 'p' };
  const { jobDir } = await catIn(cwd, ['a.tar'], one);
  const { settings } = openJob(jobDir).plan;
  assert.deepEqual(settings, { excludeKeys: 'x1', attach: join(cwd, 'p') });
  assert.equal((await catIn(cwd, ['a.tar'], { ...one, excludeKeys: ['x1'], attach: ['p'] })).items.alreadyDone, 1);
  await assert.rejects(catIn(cwd, ['a.tar'], { ...one, excludeKeys: ['x1', 'x2'] }), refusal(/--exclude-keys was/));
  for (const [name, more] of Object.entries({ here: {}, tasks: { task: '0/1' } })) {
    const output = join(cwd, name, '%d.tar');
    writeFileSync(join(cwd, 'x2'), '2');
    assert.ok((await catIn(cwd, ['a.tar'], { output, excludeKeys: ['x1', 'x2'], attach: ['p', 'q'], ...more })).ok);
    assert.deepEqual(await keysByShard(join(cwd, name)), [['3', '4']]);
    for (const change of [
      () => writeFileSync(join(cwd, 'x2'), '2\n4'),
      () => writeFileSync(join(cwd, 'q/3.y'), name),
    ]) {
      change();
      assert.equal((await status({ job: output })).ok, false);
      assert.ok((await retry({ job: output })).ok);
    }
    assert.deepEqual(await keysByShard(join(cwd, name)), [['3']]);
  }
});

test('a repeated flag adds up or is refused, and only a plain setting is replaced', async () => {
  const twice = ({ options }, name, ...given) => options[name].parse(given, name);
  for (const name of ['output', 'map', 'splitBy', 'unique'])
    assert.throws(() => twice(CAT, name, 'key', 'content'), /only once/, name);
  assert.throws(() => twice(CAT, 'split', 'a=1,b=1', 'c=1,d=1'), /only once/);
  for (const command of [PACK, INDEX]) assert.throws(() => twice(command, 'output', 'a', 'b'), /only once/);
  for (const [command, name] of [
    [CAT, 'fields'],
    [LS, 'fields'],
    [VERIFY, 'optional'],
  ])
    assert.deepEqual(twice(command, name, 'a,b', 'c'), ['a', 'b', 'c']);
  assert.equal(twice(CAT, 'quality', '50', '60'), 60);
  const cwd = await workspace();
  assert.match(
    (await expectExit(2, words('cat a.tar -o x.tar -o y.tar'), { cwd })).stderr,
    /--output can be given only once/,
  );
});

test('empty values, unknown options and numbers out of range are refused', async () => {
  const cwd = await workspace();
  for (const name of ['keys', 'excludeKeys', 'attach', 'where', 'map', 'fields', 'filelist', 'output'])
    await assert.rejects(catIn(cwd, ['a.tar'], { [name]: '' }), refusal(/has an empty value/), name);
  for (const name of ['count', 'skip', 'seed', 'shuffle', 'memory', 'weights', 'maxCount', 'maxSize', 'shards'])
    await assert.rejects(catIn(cwd, ['a.tar'], { [name]: 1e20 }), refusal(/not 100000000000000000000$/), name);
  for (const call of [
    (options) => catIn(cwd, ['a.tar'], options),
    (options) => readSamples(options).next(),
    (options) => writeSamples([], options),
    ls,
    pack,
    verify,
    index,
  ])
    await assert.rejects(call({ nonsense: 1 }), refusal(/has no option nonsense/));
  await assert.rejects(catIn(cwd, ['a.tar'], { exludeKeys: 'x' }), refusal(/did you mean excludeKeys/));
});

test('a placeholder that nothing fills is refused', async () => {
  const cwd = await workspace({ 'd/a.txt': '', '{old}/a.txt': '' });
  const before = list(cwd);
  for (const output of [
    'o/{split}/%06d.tar',
    'o/{foo}/%06d.tar',
    'o/%d/%06d.tar',
    'x-{}.tar',
    'x-{000..009}.tar',
    'x-%s.tar',
    'x-%6d.tar',
    'x-%(n)s.tar',
    's3://bucket/{foo}/x.tar',
    'pipe:cat > {split}',
    'pipe:cat > x-{foo}-%d.tar',
  ])
    for (const call of [
      () => catIn(cwd, ['a.tar'], { output }),
      () => inFolder(cwd, () => pack({ input: 'd', output })),
      () => inFolder(cwd, () => writeSamples([], { output })),
    ])
      await assert.rejects(call, refusal(/fills? /), output);
  await assert.rejects(
    catIn(cwd, ['a.tar'], { output: '{split}/{x}.tar', split: { a: 1, b: 1 } }),
    refusal(/fills \{x\}/),
  );
  assert.deepEqual(list(cwd), before);
  for (const [output, written] of [
    ['{old}/x.tar', '{old}/x.tar'],
    ['50%subset.tar', '50%subset.tar'],
    ['%%s-%d.tar', '%s-0.tar'],
    ['pipe:split=s; true | awk "{print}"; cat > ${split}$(printf %s 1).tar', 's1.tar'],
  ]) {
    assert.ok((await catIn(cwd, ['b.tar'], { output })).ok, output);
    assert.deepEqual(await keysIn(join(cwd, written)), ['5', '6']);
  }
});

test('text and names that are not UTF-8 fail, and are never mended in silence', async () => {
  const cwd = await workspace({ 'l.tar': await tarOf([['a.txt', Buffer.from('k\xe4fer', 'latin1')]]), 'd/a.txt': '' });
  assert.match((await catIn(cwd, ['l.tar'], { where: 'txt.length > 1' })).cause, /sample a: .*its txt is not UTF-8/);
  const path = Buffer.from(join(cwd, 'd/k\xe4fer.txt'), 'latin1');
  writeFileSync(path, '');
  await assert.rejects(pack({ input: join(cwd, 'd'), output: join(cwd, 'x.tar') }), /not UTF-8/);
});
