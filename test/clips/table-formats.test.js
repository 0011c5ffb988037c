// The readers of tables, against what Python's json, csv and pyarrow write.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { audit } from '../../dist/src/index.js';
import { locate } from '../../dist/src/io/locations/index.js';
import { openTable, rowsOf } from '../../dist/src/table/index.js';
import { MemberSplitter } from '../../dist/src/table/json-members.js';
import { readKeys } from '../../dist/src/table/keys.js';
import { findColumn } from '../../dist/src/table/row.js';
import { needsPython, newFolder, python, SEEDED } from '../helpers/run.js';

const folder = newFolder();

function save(content, name = 'table') {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

/** Each row's cells, or its problem. */
async function readFile(path, settings = {}) {
  const all = [];
  const isKnownColumn = (name) => ['video', 'caption'].includes(name);
  for await (const rows of rowsOf(await openTable(locate(path)), { isKnownColumn, ...settings }))
    all.push(...rows.map(({ cells, problem }) => problem ?? cells));
  return all;
}

const read = (content, settings) => readFile(save(content), settings);
const textOf = (letters) => fc.string({ unit: fc.constantFrom(...letters) });
const inPython = (code, value) =>
  python(
    `import csv, io, json, sys\nvalue = json.load(open(sys.argv[1]))\n${code}`,
    save(JSON.stringify(value), 'value.json'),
  );

test('JSON documents in each shape and layout', needsPython, async () => {
  const cell = fc.oneof(textOf('a"\\,[]{}:\n é😀'), fc.integer(), fc.array(fc.record({ n: fc.integer() })));
  const tables = fc.sample(fc.array(fc.record({ a: cell, b: cell }), { minLength: 1 }), { ...SEEDED, numRuns: 12 });
  const expected = structuredClone(tables).map((rows) => rows.map((row, i) => ({ video: `${99 - i}`, ...row })));
  const documents = inPython(
    `def shapes(rows):
    keyed = {row["video"]: {"a": row["a"], "b": row["b"]} for row in rows}
    return [rows, {"info": {}, "rows": rows}, keyed, {"version": 1, "taxonomy": [{"n": 1}], "database": keyed}]
print(json.dumps([[json.dumps(shape, indent=n, ensure_ascii=n == 0) for shape in shapes(rows) for n in (None, 0, 2)] for rows in value]))`,
    expected,
  );
  for (const [i, texts] of documents.entries()) {
    for (const text of texts) assert.deepEqual(await read(text), expected[i], text);
    const splitter = new MemberSplitter(1e6);
    const members = [...Buffer.from(texts[2])].flatMap((byte) => splitter.push(Buffer.of(byte)));
    assert.deepEqual(members.map(String).map(JSON.parse), expected[i]);
  }
});

test('JSON Lines are told from a document, and no row is lost', async () => {
  const long = 'x'.repeat(3 << 20);
  const [a, b] = [{ video: 'a' }, { video: 'b' }];
  for (const [text, rows] of [
    [`{"video": "a", "n": "${long}"}\n{"video": "b"}`, [{ ...a, n: long }, b]],
    [`{"a": {"n": "${long}"}, "b": {}}\n`, [{ ...a, n: long }, b]],
    ['{"video": "a", "parts": [{"n": 1}]}\n', [{ ...a, parts: [{ n: 1 }] }]],
    ['{"video": "a",\n{"video": "b"}\n', ['it is no JSON object', b]],
    ['{"rows": [{"video": "a"},\n{"video": "b"}]}', [a, b]],
    ['{"videos": [{"video": "b"}], "sentences": [{"video": "a", "caption": "c"}]}', [{ ...a, caption: 'c' }]],
    ['{"a": {}, "a": {}, "0": {"video": "b"}}', [a, a, { entry: '0', ...b }]],
    ['\uFEFF[{"n": 7234567890123456789}, 5]', [{ n: 7234567890123456789n }, 'it is no JSON object']],
    ['{"end": Infinity, "n": NaN, "s": "Infinity"}\n{}', [{ end: Infinity, n: NaN, s: 'Infinity' }, {}]],
  ])
    assert.deepEqual(await read(text), rows);
  for (const [text, cause] of [
    ['{"train": [{"video": "a"}], "val": [{"video": "b"}]}', /several lists of rows \("train", "val"\)/],
    ['{"video": {"0": "a"}, "caption": {"0": "c"}}', /orient="records"/],
    ['[{"video": "a"}]\n[{"video": "b"}]', /more text after/],
    ['[{"video": "a"},', /cut short/],
  ])
    await assert.rejects(read(text), cause);
});

test('CSV with captions of several lines, with and without a header', needsPython, async () => {
  const captions = [
    '"Hello" she said\nand then, she left',
    'Subscribe!\nexample.com, and our shop',
    'Visit\nexample.com,or not',
    ...fc.sample(textOf('a.,;\t"\n é'), { ...SEEDED, numRuns: 200 }),
    // Enough for cells to lie across the reader's chunks.
    ...Array.from({ length: 3000 }, (_, i) => `"${i}"\n${'x'.repeat(700)}`),
  ];
  const rows = captions.map((caption, i) => [`${i}.mp4`, caption]);
  const texts = inPython(
    `def write(delimiter):
    out = io.StringIO(); csv.writer(out, delimiter=delimiter).writerows(value); return out.getvalue()
print(json.dumps([write(d) for d in ",\\t"]))`,
    rows.slice(0, 203),
  );
  for (const text of texts)
    assert.deepEqual((await read(text, { hasHeader: false })).map(Object.values), rows.slice(0, 203));
  const rest = rows.slice(203).map(([video, caption]) => `${video},"${caption.replaceAll('"', '""')}"\n`);
  assert.deepEqual((await read(`video,caption\n${texts[0]}${rest.join('')}`)).map(Object.values), rows);
  for (const text of [
    'video,caption\na.mp4,"open\nb.webm,is 12"\n',
    'caption,video\n"open,a.mp4\nis 12",b.mp4\n',
    'video,start,end,caption\na,0,1,"open\nb,2,3,is 12"\n',
    'video\tcaption\n17\t"open\n18\tis 12"\n',
  ])
    await assert.rejects(read(text), /row 2 opens a quote/);
});

test('a list that spaces part', async () => {
  assert.deepEqual(await read('air drums/a.mp4 0\r\nb,c.mp4  1 \r\n\r\nd.mp4\r\ne.mp4 2 3', { hasHeader: false }), [
    { 1: 'air drums/a.mp4', 2: '0' },
    { 1: 'b,c.mp4', 2: '1' },
    'it has 1 cell, and the table has 2',
    'it has 3 cells, and the table has 2',
  ]);
});

test('DECIMAL keeps every digit', needsPython, async () => {
  const path = join(folder, 'decimals.parquet');
  for (const asInteger of ['False', 'True']) {
    python(
      `import sys, pyarrow as pa, pyarrow.parquet as pq
from decimal import Decimal as D
pq.write_table(pa.table({"key": pa.array([D(7234567890123456789), D(-5)], pa.decimal128(38, 9)), "n": pa.array([D(123456789012345678), None], pa.decimal128(18, 0)), "t": pa.array([[D("0.30")], [D("-1.25")]], pa.list_(pa.decimal128(5, 2)))}), sys.argv[1], store_decimal_as_integer=${asInteger})
print(0)`,
      path,
    );
    assert.deepEqual(await readFile(path), [
      { key: 7234567890123456789n, n: 123456789012345678n, t: [0.3] },
      { key: -5, n: null, t: [-1.25] },
    ]);
  }
});

test('DECIMAL keeps every digit in structs and maps too', needsPython, async () => {
  const path = join(folder, 'nested.parquet');
  python(
    `import sys, pyarrow as pa, pyarrow.parquet as pq
from decimal import Decimal as D
big, d = D(7234567890123456789), pa.decimal128(38, 9)
s = pa.struct([("id", d), ("n", pa.int32())])
pq.write_table(pa.table({"s": pa.array([{"id": big, "n": 1}, None], s), "l": pa.array([[{"id": D("0.3"), "n": 2}], []], pa.list_(s)), "m": pa.array([[("k", big)], None], pa.map_(pa.string(), d))}), sys.argv[1])
print(0)`,
    path,
  );
  assert.deepEqual(await readFile(path), [
    { s: { id: 7234567890123456789n, n: 1 }, l: [{ id: 0.3, n: 2 }], m: { k: 7234567890123456789n } },
    { s: null, l: [], m: null },
  ]);
});

test('JSON Lines that end in a bare CR are refused as that', () =>
  assert.rejects(read('{"video": "a"}\r{"video": "b"}\r'), /bare CR/));

test('key lists and fanout take JSON, and names in any letter case', async () => {
  const keys = save('["a", 7234567890123456789, {"KEY": "c"}]', 'keys.json');
  assert.deepEqual(await readKeys(locate(keys)), ['a', '7234567890123456789', 'c']);
  assert.deepEqual(await readKeys(locate(save('key,note\n', 'keys.csv'))), []);
  for (const [name, text, idField, line] of [
    ['m.csv', 'Title\nID,n\na,1\n', 'id', '{"ID":"a","n":"1"}'],
    ['m.json', '[\n {\n  "Id": "a",\n  "n": 1.0\n }\n]', 'id', '{"Id": "a","n": 1.0}'],
    ['m.json', '{"a": {"n": 1.0}}', 'video', '{"video": "a", "n": 1.0}'],
  ]) {
    const report = await audit({ manifest: save(text, name), output: newFolder(), idField });
    assert.deepEqual([report.missing.examples, readFileSync(report.missingManifest, 'utf8')], [['a'], `${line}\n`]);
  }
  assert.equal(findColumn(['ID', 'id'], 'id'), 'id');
  assert.throws(() => findColumn(['ID', 'Id'], 'id'), /"ID" and "Id" could both be "id"/);
});
