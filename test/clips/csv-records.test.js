// Our cutting of CSV into records, against csv-parse.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { RecordSplitter, UnendedRecord } from '../../dist/src/table/csv-records.js';
import { MAX_ROW_BYTES } from '../../dist/src/table/row.js';
import { SEEDED } from '../helpers/run.js';

function split(bytes, delimiter, step) {
  const records = [];
  const splitter = new RecordSplitter(delimiter, (record) => records.push(record));
  for (let at = 0; at < bytes.length; at += step) {
    const chunk = Buffer.from(bytes.subarray(at, at + step));
    splitter.add(chunk);
    chunk.fill(0); // a source may use its buffer again
  }
  splitter.end();
  return records;
}

test('any text in any pieces gives the records that csv-parse gives', () => {
  const unit = fc.constantFrom('a', 'é', '😀', '\ufeff', ' ', '\0', ',', ',', '\t', '"', '"', '""', '\n', '\r', '\r\n');
  const texts = fc.string({ unit, maxLength: 24, size: 'max' });
  const property = fc.property(
    texts,
    fc.constantFrom(',', '\t'),
    fc.integer({ min: 1, max: 30 }),
    (text, delimiter, step) => {
      const options = {
        delimiter,
        record_delimiter: ['\r\n', '\n', '\r'],
        relax_column_count: true,
        relax_quotes: true,
      };
      const ours = () => split(Buffer.from(text), delimiter, step);
      let expected;
      try {
        expected = parse(text.replace(/^\ufeff/, ''), options);
      } catch {
        return assert.throws(ours, UnendedRecord);
      }
      assert.deepEqual(ours(), expected);
    },
  );
  fc.assert(property, { ...SEEDED, numRuns: 1000 });
});

test('a quote that is never closed is refused once the record is too long, and not at the end', () => {
  const splitter = new RecordSplitter(',', () => assert.fail('no record ends'));
  const chunk = Buffer.alloc(MAX_ROW_BYTES / 4, 'x');
  splitter.add(Buffer.from('"\n'));
  for (let i = 0; i < 3; i++) splitter.add(chunk);
  assert.throws(() => splitter.add(chunk), UnendedRecord);
});
