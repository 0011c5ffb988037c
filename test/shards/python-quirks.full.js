// Shards that we read whole and Python's webdataset does not. It is asked which they are.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { cat, index, verify } from '../../dist/src/index.js';
import { list, needsAll, needsProgram, needsPython, newFolder, python } from '../helpers/run.js';
import { withHeaderText } from '../helpers/tars.js';

const needsTools = needsAll(needsPython, needsProgram('bzip2'), needsProgram('xz'));
const KEYS = ['a', 'b', 'c'];
const READ = `import json, sys, webdataset as wds
print(json.dumps([[s["__key__"] for s in wds.WebDataset(path, shardshuffle=False, empty_check=False)] for path in sys.argv[1:]]))`;

function gnuTar(script) {
  const cwd = newFolder();
  for (const key of KEYS) fs.writeFileSync(join(cwd, `${key}.txt`), key);
  return execFileSync('sh', ['-c', script], { cwd });
}

test('verify and index fail where webdataset would lose samples, and cat mends that', needsTools, async () => {
  const plain = gnuTar('tar -c --format=gnu *.txt');
  const pax = gnuTar('tar -c --format=pax *.txt');
  const cases = [
    [plain],
    [pax],
    [gzipSync(plain)],
    [Buffer.concat([gzipSync(plain), Buffer.alloc(700)])],
    [gnuTar('echo > README; ln README COPY; tar -c README COPY *.txt')],
    [gnuTar('tar -c a.txt; tar -c b.txt c.txt'), /stops at the end marker before byte 10240/],
    [withHeaderText(plain, 1024, 108, 'x'), /stops at the header at byte 1024/],
    [withHeaderText(pax, 2048, 108, 'x'), /stops at the header at byte 2048/],
    [Buffer.concat([gzipSync(plain.subarray(0, 1024)), gzipSync(plain.subarray(1024))]), /first of its gzip streams/],
    ...['bzip2', 'xz'].flatMap((program) => [
      [gnuTar(`tar -c *.txt | ${program}`)],
      [
        gnuTar(`tar -cf t *.txt; head -c 1024 t | ${program}; tail -c +1025 t | ${program}`),
        /first of its \w+ streams/,
      ],
    ]),
    ...['path', 'size'].map((keyword) => [
      gnuTar(`tar -c --format=pax --pax-option=${keyword}:= *.txt`),
      /loses a\.txt, whose PAX header has an empty/,
    ]),
    [gnuTar('ln -f a.txt c.txt; tar -c *.txt'), /skips c\.txt, which is a hard link/],
    [withHeaderText(plain, 1024, 345, '14000000000'), /takes the times in b\.txt's header for a folder/],
  ];
  for (const [bytes, expected] of cases) {
    const folder = newFolder();
    const [shard, mended] = [join(folder, 'in.tar'), join(newFolder(), 'out.tar')];
    fs.writeFileSync(shard, bytes);
    assert.equal((await cat({ inputs: [shard], output: mended })).ok, true);
    const [before, after] = python(READ, shard, mended);
    assert.deepEqual([before.join() === KEYS.join(), after], [!expected, KEYS], String(expected));
    assert.equal((await verify({ inputs: [mended] })).ok, true);
    for (const command of [verify, index]) {
      const { ok, failures } = await command({ inputs: [folder] });
      assert.equal(ok, !expected);
      if (expected) assert.match(failures[0].cause, expected);
    }
    assert.equal(list(folder).includes('sizes.json'), !expected);
  }
});
