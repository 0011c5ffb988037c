import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { IdTable } from '../../dist/src/fanout/manifest/entries.js';
import { readId } from '../../dist/src/fanout/manifest/read.js';
import { checkOutput } from '../../dist/src/fanout/check/output-check.js';
import { audit, fanout } from '../../dist/src/index.js';
import { expectExit, list, needsPython, newFolder, python, SEEDED, succeed } from '../helpers/run.js';

const ARGS = 'audit --manifest m.jsonl --output-dir out --json'.split(' ');

function workspace(manifest, files = {}) {
  const cwd = newFolder();
  fs.mkdirSync(join(cwd, 'out/sub'), { recursive: true });
  fs.writeFileSync(join(cwd, 'm.jsonl'), manifest);
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(join(cwd, 'out', name), content);
  return { cwd, options: { manifest: join(cwd, 'm.jsonl'), output: join(cwd, 'out') } };
}

/** Writes arrays of many kinds in every form, and gives what NumPy says of each file. */
const WRITE_ARRAYS = `
import json, os, sys, warnings, zipfile, numpy
warnings.simplefilter("ignore")
os.chdir(sys.argv[1])
random = numpy.random.default_rng(1)
arrays = [random.integers(0, 99, (7, 4)).astype(t) for t in ("int16", "uint8", "float32", "bool", "complex128", "U3", "datetime64[s]")]
arrays += [numpy.float64(1), numpy.zeros((0, 3)), random.random((3000, 9)).T, numpy.zeros(5, [("a", "i4", (2,)), ("é日", "U2")])]
facts = {}
for i, array in enumerate(arrays):
    numpy.save(f"{i}.npy", array)
    numpy.savez(f"{i}-stored.npz", other=numpy.ones(3), codes=array)
    numpy.savez_compressed(f"{i}-compressed.npz", codes=array)
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 10
    numpy.savez(f"{i}-zip64.npz", other=numpy.ones(3), codes=array)
    zipfile.ZIP64_LIMIT = limit
    for name in (f"{i}.npy", f"{i}-stored.npz", f"{i}-compressed.npz", f"{i}-zip64.npz"):
        facts[name] = [array.dtype.name if array.dtype.kind in "iufbc" else None, array.shape]
print(json.dumps(facts))`;

test(
  'every form that NumPy writes is read as NumPy reads it; a cut or changed file never passes or throws',
  needsPython,
  async () => {
    const folder = newFolder();
    const facts = python(WRITE_ARRAYS, folder);
    for (const [name, [dtype, shape]] of Object.entries(facts)) {
      const { state, array, cause } = await checkOutput(join(folder, name), { deep: true });
      assert.deepEqual([state, array?.shape, dtype && array?.dtype], ['valid', shape, dtype], `${name}: ${cause}`);
    }
    const property = fc.asyncProperty(
      fc.constantFrom(...Object.keys(facts)),
      fc.nat(),
      fc.integer({ min: 1, max: 255 }),
      async (name, at, flip) => {
        const bytes = fs.readFileSync(join(folder, name));
        const check = (content, settings) => {
          fs.writeFileSync(join(folder, `changed${name.slice(-4)}`), content);
          return checkOutput(join(folder, `changed${name.slice(-4)}`), settings);
        };
        assert.equal((await check(bytes.subarray(0, at % bytes.length), {})).state, 'damaged');
        bytes[at % bytes.length] ^= flip;
        assert.match((await check(bytes, { deep: true })).state, /valid|damaged/);
      },
    );
    await fc.assert(property, { ...SEEDED, numRuns: 1500 });
    const large = fs.readFileSync(join(folder, '9-stored.npz')).fill(1, 50_000, 50_008);
    fs.writeFileSync(join(folder, 'rotten.npz'), large);
    assert.deepEqual(
      [
        (await checkOutput(join(folder, 'rotten.npz'), {})).state,
        (await checkOutput(join(folder, 'rotten.npz'), { deep: true })).cause,
      ],
      ['valid', 'codes.npy fails its CRC check'],
    );
  },
);

test(
  'the report, the sorted list and the manifest of what is missing; none stays when nothing is',
  needsPython,
  async () => {
    const lines = [
      '{"id": 100,  "x": NaN}\r',
      '{"id":9007199254740993}',
      '{"id":2}',
      '{"id":30}',
      '{"id":2}',
      '{"id":4}',
    ];
    const { cwd } = workspace(gzipSync(`\uFEFF${lines.join('\n\n')}`), {
      '30.npz': 'PK half',
      'stray.npz': 'x',
      '.hidden': 'x',
    });
    const save = (rows) =>
      python(
        'import json, sys, numpy\nfor i, n in json.loads(sys.argv[2]): numpy.savez(f"{sys.argv[1]}/{i}.npz", codes=numpy.zeros((n, 8), "int32"))\nprint(0)',
        join(cwd, 'out'),
        rows,
      );
    save('[[9007199254740993, 10], [2, 21]]');
    const { json } = await expectExit(1, ARGS, { cwd });
    assert.deepEqual(
      [
        json.entries,
        json.valid,
        json.successRate,
        json.damaged.count,
        json.unexpected.examples,
        json.duplicates.examples,
      ],
      [5, 2, 0.4, 1, ['stray.npz'], ['2']],
    );
    assert.deepEqual(json.array, {
      name: 'codes',
      files: 2,
      dtypes: { int32: 2 },
      sampleShapes: [
        [10, 8],
        [21, 8],
      ],
      meanFirstDimension: 15.5,
    });
    assert.equal(json.fileBytes.max, fs.statSync(join(cwd, 'out/2.npz')).size);
    assert.equal(fs.readFileSync(join(cwd, 'out/missing_ids.txt'), 'utf8'), '4\n30\n100\n');
    assert.equal(
      fs.readFileSync(join(cwd, 'out.job/missing.jsonl'), 'utf8'),
      `${[0, 3, 5].map((i) => lines[i]).join('\n')}\n`,
    );
    save('[[4, 1], [30, 1], [100, 1]]');
    await succeed(ARGS, { cwd });
    assert.deepEqual([fs.existsSync(join(cwd, 'out/missing_ids.txt')), list(join(cwd, 'out.job'))], [false, []]);
    await expectExit(1, [...ARGS, '--array', 'logits'], { cwd });
  },
);

test('other formats must be non-empty and pass --check, which gets the path as text', async () => {
  const { options } = workspace(
    ['a', 'b', 'sub/c', "$(touch x); it's"].map((key) => JSON.stringify({ key })).join('\n'),
    { 'a.txt': '', 'b.txt': 'bad', 'sub/c.txt': 'good', "$(touch x); it's.txt": 'good' },
  );
  const run = async (check) =>
    (await audit({ ...options, idField: 'key', pattern: '{id}.txt', check })).missing.examples;
  assert.deepEqual(
    [await run(undefined), await run('grep -q good'), await run('grep -q good < "{}"')],
    [['a'], ['a', 'b'], ['a', 'b']],
  );
  await assert.rejects(run('no-such-checker'), /--check exited with status 127/);
});

test('many files are checked on threads, to the same result', async () => {
  const ids = [...Array(10_500).keys()];
  const { options } = workspace(
    ids.map((id) => `{"id":${id}}\n`).join(''),
    Object.fromEntries(ids.slice(2).map((id) => [`${id}.t`, id === 9999 ? '' : 'x'])),
  );
  assert.deepEqual((await audit({ ...options, pattern: '{id}.t' })).missing.examples, ['0', '1', '9999']);
});

test('bad lines are refused by number, unless they are skipped', async () => {
  const { cwd } = workspace('{"id":"a"}\n\n{"id":\n{"name":1}\n{"id":"../x"}\n{"id":"/etc/x"}\n{"id":null}\n', {
    'a.txt': 'x',
  });
  const { stderr } = await expectExit(2, ARGS, { cwd });
  assert.match(
    stderr,
    /line 3: it is not JSON\n.*line 4: it has no "id"\n.*line 5: .*inside the output folder\n.*line 6: .*\n.*line 7/,
  );
  assert.equal(
    (await succeed([...ARGS, '--skip-bad-lines', '--pattern', '{id}.txt'], { cwd })).json.badLines.length,
    5,
  );
  assert.match((await expectExit(2, ARGS, workspace('\n \n'))).stderr, /is empty/);
});

test('a numeric id keeps every digit, whatever else is on its line', () => {
  const property = fc.property(fc.bigInt(-(10n ** 30n), 10n ** 30n), fc.json(), (id, other) => {
    assert.equal(readId(`{"a": {"id": 1.5}, "b": "\\"id\\": 7", "id": ${id}, "c": ${other}}`, 'id').id, String(id));
  });
  fc.assert(property, SEEDED);
  assert.deepEqual(
    ['1.0', '1.50', '1e3'].map((text) => readId(`{"id":${text}}`, 'id').id),
    ['1.0', '1.5', '1000.0'],
  );
});

test('the table of ids agrees with a Set', () => {
  const property = fc.property(
    fc.array(fc.string({ unit: 'binary', maxLength: 3 }), { maxLength: 3000, size: 'max' }),
    (ids) => {
      const table = new IdTable();
      const set = new Set();
      for (const id of ids) assert.equal(table.add(id), set.size < set.add(id).size);
      assert.deepEqual(
        [...set].map((id) => table.at(table.find(id))),
        [...set],
      );
      assert.deepEqual([table.length, table.find('not there')], [set.size, undefined]);
    },
  );
  fc.assert(property, { ...SEEDED, numRuns: 30 });
});

test('every --check applies, and a second manifest, output, pattern or array is refused', async () => {
  const { cwd, options } = workspace('{"id":"a"}\n{"id":"b"}\n{"id":"c"}', { 'a.t': '1', 'b.t': '2', 'c.t': '12' });
  const args = [...ARGS, '--pattern', '{id}.t'];
  const { json } = await expectExit(1, [...args, '--check', 'grep -q 1', '--check', 'grep -q 2'], { cwd });
  assert.deepEqual(json.missing.examples, ['a', 'b']);
  assert.equal((await audit({ ...options, pattern: '{id}.t', check: [] })).valid, 3);
  for (const [flag, ...more] of [
    ['--manifest', '--manifest', 'm.jsonl'],
    ['--output', '-o', 'other'],
    ['--pattern', '--pattern', '{id}.u'],
    ['--array', '--array', 'a', '--array', 'b'],
  ])
    assert.match((await expectExit(2, [...args, ...more], { cwd })).stderr, RegExp(`${flag} can be given only once`));
});

test('unfilled placeholders, empty values, unknown options and numbers out of range are refused', async () => {
  const { cwd, options } = workspace('{"id":"a"}');
  const running = { ...options, command: ['true'], workers: 1, dryRun: true };
  for (const [bad, message] of [
    [{ pattern: '{split}/{id}.npz' }, /nothing fills \{split\} in --pattern/],
    [{ pattern: '{id}-%06d.npz' }, /nothing fills %06d in --pattern/],
    [{ output: join(cwd, 'codes-{device}') }, /nothing fills \{device\} in --output/],
    [{ output: join(cwd, '{id}/codes') }, /nothing fills \{id\} in --output/],
    [{ output: 's3://bucket/codes' }, /--output must be a local folder/],
    [{ output: 'http://127.0.0.1/codes' }, /--output must be a local folder/],
    [{ check: ['true', ''] }, /--check has an empty value/],
    [{ patern: '{id}.t' }, /did you mean pattern/],
  ]) {
    await assert.rejects(audit({ ...options, ...bad }), message);
    await assert.rejects(fanout({ ...running, ...bad }), message);
  }
  for (const bad of [{ stagger: 1e10 }, { stallTimeout: 1e10 }, { retries: 1e10 }, { chunkSize: 0 }])
    await assert.rejects(fanout({ ...running, ...bad }), /must be a (whole )?number/);
  await assert.rejects(fanout({ ...running, command: [] }), /name the program after --/);
  assert.ok((await fanout({ ...running, command: ['true', ''], env: { EMPTY: '' } })).ok);
  fs.mkdirSync(join(cwd, '{mine}'));
  assert.equal((await audit({ ...options, output: join(cwd, '{mine}/codes') })).entries, 1);
});

test('a line that is not UTF-8 is a bad line', async () => {
  const latin1 = workspace(Buffer.from('{"id":"a"}\n{"id":"é"}\n', 'latin1')).options;
  await assert.rejects(audit(latin1), /line 2: it is not UTF-8 text; save it as UTF-8/);
  const utf16 = workspace(Buffer.from('\uFEFF{"id":"a"}\n', 'utf16le')).options;
  await assert.rejects(audit(utf16), /save it as UTF-8/);
  assert.deepEqual((await audit(workspace('{"id":"\uFFFD"}').options)).missing.examples, ['\uFFFD']);
});
