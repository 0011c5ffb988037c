import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import sharp from 'sharp';
import { cat, index, verify } from '../../dist/src/index.js';
import { makeSampleClips } from '../../dist/src/video/tools.js';
import { expectExit, needsPython, newFolder, python, succeed } from '../helpers/run.js';
import { tarOf, textsIn } from '../helpers/tars.js';

const texts = (...keys) => keys.map((key) => [`${key}.txt`, key]);

async function folderOf(shards) {
  const folder = newFolder();
  for (const [name, members] of Object.entries(shards)) fs.writeFileSync(join(folder, name), await tarOf(members));
  return folder;
}

async function problems(input, options) {
  const { failures } = await verify({ inputs: [input], ...options });
  return failures.map(({ source, cause }) => `${source}: ${cause}`).join('\n');
}

test('verify sees a gap in a whole folder, and not in a subset', async () => {
  const folder = await folderOf({
    '00.tar': texts('a'),
    '02.tar': texts('b'),
    'y2019.tar': texts('c'),
    'y2021.tar': texts('d'),
  });
  assert.match(await problems(folder), /^\S+01\.tar: it is missing from the numbers$/);
  assert.equal(await problems(`${folder}/*.tar`), '');
});

test('verify holds shards against their index', async () => {
  const folder = await folderOf({ 'a.tar': texts('a'), 'b.tar': texts('b') });
  await index({ inputs: [folder] });
  assert.equal(await problems(folder), '');
  fs.rmSync(join(folder, 'a.tar'));
  fs.writeFileSync(join(folder, 'b.tar'), await tarOf(texts('b', 'c')));
  assert.match(await problems(folder), /a\.tar: it is missing.*\n.*b\.tar: it has 2 samples.*shardindex\.json says 1/);
  fs.rmSync(join(folder, 'shardindex.json'));
  assert.match(await problems(folder), /a\.tar: it is missing, and \S+sizes\.json/);
});

test('verify goes by the records of the job, hidden or visible', async () => {
  const [input, out] = [await folderOf({ 'a.tar': texts(...'abcd') }), newFolder()];
  const { jobDir } = await cat({ inputs: [input], output: `${out}/%d.tar`, maxCount: 1 });
  fs.rmSync(input, { recursive: true });
  assert.equal(await problems(out), '');
  for (const name of [`${out}/1.tar`, `${jobDir}/parts/1.json`]) fs.rmSync(name);
  const { ok, warnings } = await verify({ inputs: [out] });
  assert.deepEqual([ok, warnings.map(({ source }) => source)], [true, [`${out}/1.tar`]]);
  fs.rmSync(`${out}/3.tar`);
  assert.match(await problems(out), /3\.tar: it is missing, and the job/);
  fs.rmSync(`${jobDir}/completions/00000`);
  fs.renameSync(jobDir, `${out}/%d.tar.job`);
  assert.match(await problems(out), /is not complete[^]*1\.tar: it is missing/);
});

test('verify finds the job above a split', async () => {
  const [input, out] = [await folderOf({ 'a.tar': texts(...'abcdefghijkl') }), newFolder()];
  const { jobDir } = await cat({
    inputs: [input],
    output: `${out}/{split}/%d.tar`,
    maxCount: 1,
    split: { x: 1, y: 1 },
  });
  fs.rmSync(`${out}/y/0.tar`);
  assert.equal(await problems(`${out}/x`), '');
  assert.match(await problems(`${out}/y`), /y\/0\.tar: it is missing/);
  fs.rmSync(`${jobDir}/completions/00000`);
  assert.match(await problems(`${out}/x`), /is not complete/);
});

test('--deep names each field that cannot be decoded', async () => {
  const video = fs.readFileSync((await makeSampleClips({}, newFolder(), 1))[0]);
  const image = await sharp({ create: { width: 300, height: 300, channels: 3, background: 'red' } })
    .jpeg()
    .toBuffer();
  const good = [
    ['jpg', image],
    ['mp4', video],
    ['json', Buffer.from('{"a": NaN}')],
  ];
  const folder = await folderOf({
    'a.tar': [
      ...good.map(([field, data]) => [`good.${field}`, data]),
      ...good.map(([field, data]) => [`cut.${field}`, data.subarray(0, data.length * 0.8)]),
    ],
  });
  assert.equal(await problems(folder), '');
  assert.deepEqual((await problems(folder, { deep: true })).match(/\S+(?= cannot be decoded)/g), [
    'cut.jpg',
    'cut.mp4',
    'cut.json',
  ]);
});

test('--unique-keys, --optional and gaps, here and in tasks', async () => {
  const cwd = await folderOf({ '0.tar': texts('a', 'b'), '2.tar': [['c.cls', '1'], ...texts('b')] });
  assert.match(await problems(`${cwd}/*.tar`), /^[^\n]*the field txt is missing[^\n]*$/);
  assert.equal(await problems(`${cwd}/*.tar`, { optional: ['txt'] }), '');
  assert.match(await problems(cwd, { uniqueKeys: true }), /2\.tar: the key b is in \S+0\.tar too/);
  const args = [
    'verify',
    '.',
    '--unique-keys',
    '--optional',
    'txt',
    '--json',
    '--logs-dir',
    newFolder(),
    '--task',
    '0/1',
  ];
  const { json } = await expectExit(1, args, { cwd });
  assert.match(
    json.failures[0].cause,
    /^2\.tar: the key b is in 0\.tar too\n.*1\.tar: it is missing from the numbers$/,
  );
});

test("DALI's index has the offsets that Python's tarfile finds", needsPython, async () => {
  const long = 'é'.repeat(80);
  const cwd = await folderOf({
    'x.tar': [['a.JPG', 'x'.repeat(700)], ['a.seg.png', ''], ['.hidden', ''], ...texts(long)],
  });
  await succeed(['index', '.', '--for', 'dali', '--task', '0/1'], { cwd });
  const script = `import json, sys, tarfile
print(json.dumps([f"{m.name.partition('.')[2]} {m.offset_data} {m.size} {m.name}" for m in tarfile.open(sys.argv[1])]))`;
  const [a, b, , c] = python(script, join(cwd, 'x.tar'));
  assert.equal(fs.readFileSync(join(cwd, 'x.idx'), 'utf8'), `v1.2 2\n${a} ${b}\n${c}\n`);
});

test('index --for dali refuses compression and whitespace', async () => {
  const folder = await folderOf({ 'a.tar': texts('a b') });
  fs.writeFileSync(join(folder, 'b.tar'), gzipSync(await tarOf(texts('b'))));
  const { failures } = await index({ inputs: [folder], for: 'dali' });
  assert.match(failures.map(({ cause }) => cause).join('\n'), /whitespace in "a b\.txt".*\nit is compressed/);
  fs.renameSync(join(folder, 'b.tar'), join(folder, 'b.tgz'));
  await assert.rejects(index({ inputs: [folder], for: 'dali' }), /compressed:\n.*b\.tgz/);
});

test('a key that starts with __ keeps its first source', async () => {
  const members = [...texts('__a'), ['__a.__source__', 'first']];
  const folder = await folderOf({ 'a.tar': [['__len__', '1'], ['__meta__/x.json', '1'], ...members] });
  await cat({ inputs: [`${folder}/a.tar`], output: `${folder}/b.tar` });
  assert.deepEqual(await textsIn(`${folder}/b.tar`), ['__a.txt=__a', '__a.__source__=first']);
});
