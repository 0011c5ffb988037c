import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { withParquet } from '../../dist/src/table/parquet/reader.js';
import { parquetRows } from '../../dist/src/table/parquet/rows.js';
import { plainColumn } from '../../dist/src/table/parquet/schema.js';
import { ParquetOutput } from '../../dist/src/table/parquet/writer.js';
import { newFolder } from '../helpers/run.js';

const COLUMNS = [plainColumn('text', 'STRING'), plainColumn('number', 'DOUBLE')];

/** Writes one row group to a sink that is no file, and gives the path of a copy. */
async function write(values, source) {
  const chunks = [];
  const output = new ParquetOutput(
    { write: async (bytes) => void chunks.push(Buffer.from(bytes)) },
    COLUMNS,
    new Map(),
  );
  await output.append(new Map(Object.entries(values)), source);
  await output.finish();
  const path = join(newFolder(), 'table.parquet');
  writeFileSync(path, Buffer.concat(chunks));
  return path;
}

async function readRows(path) {
  const rows = [];
  for await (const block of parquetRows(path)) rows.push(...block.map(({ cells }) => cells));
  return rows;
}

test('a column of several blocks is copied to a sink, beside a new one', async () => {
  const text = randomBytes(2 << 20).toString('base64');
  const path = await write({ text: [text], number: [1] });
  const copy = await withParquet({ path }, (file) => write({ number: [2] }, { file, group: file.groups[0] }));
  assert.deepEqual(await readRows(copy), [{ text, number: 2 }]);
});

test('text that is not UTF-8 is refused, and a bug of the caller does not pass for damage', async () => {
  const path = await write({ text: ['kafer'], number: [1] });
  const slip = (name) => name.missing.property;
  await assert.rejects(
    withParquet({ path }, () => undefined, slip),
    TypeError,
  );
  writeFileSync(path, readFileSync(path, 'latin1').replaceAll('kafer', 'k\xe4fer'), 'latin1');
  await assert.rejects(readRows(path), /not UTF-8/);
});
