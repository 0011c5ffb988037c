import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { cat, frames, RefusedError } from '../../dist/src/index.js';
import { findFiles } from '../../dist/src/io/fs/find.js';
import { Folder } from '../../dist/src/io/fs/folders.js';
import { makeClip, numbersInFolder } from '../helpers/clips.js';
import { expectExit, list, newFolder, SEEDED, succeed } from '../helpers/run.js';
import { writeShards } from '../helpers/tars.js';

const words = (line) => line.split(' ');
const refusal = (isExpected) => (error) => error instanceof RefusedError && isExpected(error.message);
const isTar = (name) => name.endsWith('.tar');

test("a glob finds the files that bash's does, each once", async () => {
  const folder = fc.constantFrom('a', 'ab', 'b (1)', '.hid', 'c+d');
  const file = fc.constantFrom('x.tar', 'xy.tar', '.z.tar', 'x.txt', '@!.tar');
  const paths = fc.array(fc.tuple(fc.array(folder, { maxLength: 3 }), file), { minLength: 6, maxLength: 14 });
  const middle = fc.array(fc.constantFrom('*', '**', 'a*', '?', '[a-b]*', 'a', '.h*'), { maxLength: 2 });
  const property = fc.asyncProperty(
    paths,
    middle,
    fc.constantFrom('*.tar', 'x?.tar', '*x.t?r'),
    async (tree, parts, last) => {
      const cwd = newFolder();
      for (const path of tree.map(([folders, name]) => join(cwd, ...folders, name))) {
        fs.mkdirSync(dirname(path), { recursive: true });
        fs.writeFileSync(path, '');
      }
      const pattern = [...parts, last].join('/');
      const printed = execFileSync('bash', ['-O', 'globstar', '-O', 'nullglob', '-c', `printf '%s\\n' ${pattern}`], {
        cwd,
      });
      const expected = [...new Set(String(printed).split('\n').filter(Boolean))].sort();
      const found = findFiles(pattern, cwd, isTar);
      if (expected.length === 0) await assert.rejects(found, /nothing matches/);
      else
        assert.deepEqual(
          (await found).map(({ path }) => path),
          expected,
        );
    },
  );
  await fc.assert(property, { ...SEEDED, numRuns: 150 });
});

test('a dead link that may hide inputs is named, and one to a side file is not', async () => {
  const cwd = newFolder();
  fs.mkdirSync(join(cwd, 'in/day1'), { recursive: true });
  await writeShards(join(cwd, 'in/day1'), { a: 2 });
  fs.symlinkSync('gone', join(cwd, 'in/day1/notes.txt'));
  await succeed(words('verify in'), { cwd });
  for (const link of ['in/day2', 'in/day1/b.tar']) {
    fs.symlinkSync('gone', join(cwd, link));
    for (const input of ['in', 'in/*/*.tar', 'in/**/*.tar'])
      await assert.rejects(
        cat({ inputs: [join(cwd, input)], output: join(cwd, 'o.tar') }),
        refusal((message) => message.includes(link)),
      );
    fs.rmSync(join(cwd, 'in/day1/notes.txt'), { force: true });
    assert.ok((await expectExit(1, words('pack in -o o.tar'), { cwd })).stderr.includes(link));
    fs.rmSync(join(cwd, link));
  }
});

test('a named input with no videos is refused, and links in a tar are followed or named', async () => {
  const cwd = newFolder();
  makeClip(join(cwd, 'v1/a.mp4'), '-c:v libx264', { frames: 8 });
  fs.mkdirSync(join(cwd, 'v2'));
  await writeShards(cwd, { texts: 1 });
  process.chdir(cwd);
  for (const inputs of ['v1 v2', 'v{1,2}', 'v1 texts.tar'])
    await assert.rejects(
      frames({ inputs: words(inputs), output: 'none' }),
      refusal((message) => /found in:\s+(v2|texts)/.test(message)),
    );
  fs.symlinkSync('../v1/a.mp4', join(cwd, 'v2/b.mp4'));
  fs.symlinkSync('/elsewhere/c.mp4', join(cwd, 'v2/c.mp4'));
  execFileSync('tar', words('cf v.tar v2 v1'), { cwd });
  const { json } = await expectExit(1, words('frames v.tar -o out --json'), { cwd });
  assert.deepEqual(
    json.failures.map(({ source }) => source),
    [join(cwd, 'v.tar#v2/c.mp4')],
  );
  assert.deepEqual(
    [list(join(cwd, 'out')), await numbersInFolder(join(cwd, 'out/b'))],
    [
      ['a', 'b'],
      [0, 4],
    ],
  );
});

test('the error of a folder that cannot be listed names it', () => {
  const path = newFolder();
  const folder = new Folder(path);
  fs.rmdirSync(path);
  assert.throws(() => folder.sortedEntries(), { path });
});
