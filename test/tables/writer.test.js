// Tables as other tools read them, and expressions over their rows.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { rowIdOf } from '../../dist/src/extract/tables/names.js';
import { openPlainFile } from '../../dist/src/io/bytes/sink.js';
import { compileRowFilter } from '../../dist/src/table/expression.js';
import { writeTable } from '../../dist/src/table/writer.js';
import { bitDepthOf } from '../../dist/src/video/probe/facts.js';
import { needsPython, newFolder, python, SEEDED } from '../helpers/run.js';

const COLUMNS = { name: 'STRING', count: 'INT64', rate: 'DOUBLE', flag: 'BOOLEAN', none: 'STRING' };

async function written(rows, format, columns = COLUMNS) {
  const path = join(newFolder(), `t.${format}`);
  await writeTable([rows], columns, format, await openPlainFile(path));
  return path;
}

test('pyarrow sees one type for each column, in each format', needsPython, async () => {
  const rows = [0, 1].map((i) => ({ name: `é,"${i}"`, count: 2 ** 40 * i, rate: 30, flag: i > 0, none: null }));
  const paths = [];
  for (const format of ['parquet', 'csv', 'jsonl']) paths.push(await written(rows, format));
  const read = python(
    `import json, sys, pyarrow.csv, pyarrow.json, pyarrow.parquet as pq
readers = [pq.read_table, pyarrow.csv.read_csv, pyarrow.json.read_json, pq.read_table, pyarrow.csv.read_csv]
tables = [read(path) for read, path in zip(readers, sys.argv[1:])]
print(json.dumps([[t.column_names, [str(x) for x in t.schema.types], t.to_pylist()] for t in tables]))`,
    ...paths,
    await written([], 'parquet'),
    await written([], 'csv'),
  );
  const [names, types] = [Object.keys(COLUMNS), ['string', 'int64', 'double', 'bool']];
  assert.deepEqual(read, [
    [names, [...types, 'string'], rows],
    [names, [...types, 'null'], rows],
    [names, [...types, 'null'], rows],
    [names, [...types, 'string'], []],
    [names, Array(5).fill('null'), []],
  ]);
});

test('a CSV gives any text back, with a quote before what a spreadsheet would run', async () => {
  const unit = fc.constantFrom(...'a=+-@,;" \t\r\né');
  const texts = fc.sample(fc.string({ unit, minLength: 1 }), SEEDED);
  const path = await written(
    texts.map((name) => ({ name, n: -1 })),
    'csv',
    { name: 'STRING', n: 'INT64' },
  );
  const expected = texts.map((text) => [
    '=+-@'.includes(text.trim()[0]) || '\t\r'.includes(text[0]) ? `'${text}` : text,
    '-1',
  ]);
  assert.deepEqual(parse(readFileSync(path)).slice(1), expected);
});

test('an id is a plain file name that starts with a letter, and differs for each video', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), (name) => {
      assert.match(rowIdOf(`/a/${name}.mp4`), /^[a-z][\w-]{0,80}$/i);
      assert.notEqual(rowIdOf(`/a/${name}.mp4`), rowIdOf(`/b/${name}.mp4`));
    }),
    SEEDED,
  );
  assert.match(rowIdOf('s3://b/x.tar#1e5.mp4'), /^v1e5_[0-9a-f]{16}$/);
});

test('--where refuses the names that are no columns, and only those', () => {
  const row = { video: '/a/b c.mp4', fps: 30, end: 2 };
  const sound = [
    '/b c\\.mp4$/i.test(video) && fps / 2 > end / 2',
    "['x', 'b c'].some((word) => video.includes(word)) && [1].every(n => n < 1e3)",
    '({ low: 1, high: 0x40 }).high > Math.max(...[fps, end]) && typeof fps === "number"',
    '`rate ${fps}` == "rate 30" && (end ? fps : null) && video?.length',
  ];
  for (const text of sound) assert.equal(compileRowFilter(text, Object.keys(row))(row), true, text);
  const typos = ['fsp > 1', 'fps < 1 && fsp', 'end ? fsp : 1', 'fps / fsp / 2', '`${fsp}`', 'video == fsp', '[...fsp]'];
  for (const text of typos) assert.throws(() => compileRowFilter(text, Object.keys(row)), /names fsp/, text);
  assert.throws(() => compileRowFilter('fps = 30', ['fps']), /it assigns/);
});

test('bit depths are those that "ffmpeg -pix_fmts" lists', () => {
  const depths = {
    yuv420p: 8,
    yuv410p: 8,
    nv12: 8,
    rgb24: 8,
    yuv444p12le: 12,
    p010le: 10,
    gray16be: 16,
    rgb48be: 16,
    rgb565le: 6,
    monob: 1,
    gbrpf32le: 32,
  };
  for (const [format, depth] of Object.entries(depths)) assert.equal(bitDepthOf(format), depth, format);
});
