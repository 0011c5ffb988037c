import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { cat } from '../../dist/src/index.js';
import { decodeUtf8 } from '../../dist/src/io/bytes/text.js';
import { canListAgain, requestOf, resolveInputs } from '../../dist/src/io/inputs.js';
import { locate } from '../../dist/src/io/locations/index.js';
import { newFolder } from '../helpers/run.js';

test('named inputs come first, and then every list in order', async () => {
  const cwd = newFolder();
  const files = { a: '', b: '', c: '', d: '', one: '\uFEFFc\r\nb\r\n', two: 'a', none: '\n' };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const labels = async (request) => (await resolveInputs({ ...request, cwd }, () => true)).map(({ label }) => label);
  assert.deepEqual(await labels({ inputs: ['d'], filelist: ['one', 'two'] }), ['d', 'c', 'b', 'a']);
  assert.deepEqual(await labels({ filelist: 'two' }), ['a']);
  await assert.rejects(labels({ inputs: ['d'], filelist: ['one', 'none'] }), /the list none is empty/);
  await assert.rejects(labels({ filelist: ['-', '-'] }), /only once/);
  assert.equal(await canListAgain({ filelist: ['one', 'two'], cwd }), true);
  assert.equal(await canListAgain({ filelist: ['one', '-'], cwd }), false);
});

test('a request stores one list as a string, and none as absent', () => {
  const stored = [[], 'a', ['a'], ['a', 'b']].map((filelist) => requestOf({ filelist }).filelist);
  assert.deepEqual(stored, [undefined, 'a', 'a', ['a', 'b']]);
});

test('text must be UTF-8, and loses its BOM', () => {
  assert.equal(decodeUtf8(Buffer.from('\uFEFFé\uFFFD'), 'x'), 'é\uFFFD');
  for (const bytes of [Buffer.from('é', 'latin1'), Buffer.from('\uFEFFa', 'utf16le')])
    assert.throws(() => decodeUtf8(bytes, 'list.txt'), /list.txt is not UTF-8 text; save it as UTF-8/);
});

test('a location says what it can do', () => {
  const abilities = ['canList', 'canRename', 'isRemote', 'isBucket', 'isStream', 'isStdio'];
  for (const [name, expected] of Object.entries({
    '/a/b.tar': 'canList canRename isPlace',
    's3://a/b.tar': 'canList isRemote isBucket isPlace',
    'hf://datasets/a/b/c.tar': 'canList isRemote',
    'http://127.0.0.1/b.tar': 'isRemote',
    'pipe:cat b.tar': 'isStream',
    '-': 'isStream isStdio',
  })) {
    const location = locate(name);
    const found = [...abilities.filter((ability) => location[ability]), ...(location.isPlace() ? ['isPlace'] : [])];
    assert.equal(found.join(' '), expected, name);
  }
  const { publicName, folder, fileName } = locate('http://127.0.0.1/a/b%20c.mp4?key=x/y');
  assert.deepEqual([publicName, folder, fileName], ['http://127.0.0.1/a/b%20c.mp4', 'http://127.0.0.1/a', 'b c.mp4']);
});

test('the library takes one input as a list of one', async () => {
  const folder = newFolder();
  const [shard, copy] = [join(folder, 'a.tar'), join(folder, 'b.tar')];
  writeFileSync(join(folder, 'x.txt'), 'x');
  execFileSync('tar', ['-cf', shard, '-C', folder, 'x.txt']);
  assert.ok((await cat({ inputs: shard, output: copy })).ok);
  assert.equal(execFileSync('tar', ['-xOf', copy, 'x.txt'], { encoding: 'utf8' }), 'x');
});
