import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { expandBraces } from '../../dist/src/io/names.js';
import { readList } from '../../dist/src/io/bytes/text.js';
import { SEEDED } from '../helpers/run.js';

test("braces expand as in Python's braceexpand", async () => {
  for (const [pattern, names] of Object.entries({
    '{a,b{1..2}}': 'a b1 b2',
    'x{,y}': 'x xy',
    '{a,b}{1,2}': 'a1 a2 b1 b2',
    '{3..1}': '3 2 1',
    '{1..7..-3}': '1 4 7',
    '{1..3..0}': '1 2 3',
    '{8..010}': '008 009 010',
    '{-01..1}': '-01 000 001',
    '{0..10..5}': '0 5 10',
    '{a}': '{a}',
    '{1..a}': '{1..a}',
    '{{1..2}}': '{1} {2}',
    '\\{{a,b}': '{a {b',
  })) {
    assert.deepEqual(await expandBraces(pattern), names.split(' '), pattern);
  }
  await assert.rejects(expandBraces('{a,b'), /not balanced/);
});

test('a long range expands in full', async () => {
  const names = await expandBraces(`${'folder/'.repeat(8)}{000000..149999}.tar`);
  assert.equal(names.length, 150_000);
  assert.ok(names.at(-1).endsWith('/149999.tar'));
});

test('a list reads the same with any line ending and any chunk border', async () => {
  const name = fc.stringMatching(/^[a-zé日][a-z é日]*[a-z]$/);
  const property = fc.asyncProperty(
    fc.array(name),
    fc.constantFrom('\n', '\r\n', '\r', ' \n\n'),
    fc.nat(),
    async (names, end, cut) => {
      const bytes = Buffer.from(`\uFEFF${names.join(end)}`);
      const at = cut % bytes.length;
      assert.deepEqual(await readList([bytes.subarray(0, at), bytes.subarray(at)], 'list'), names);
    },
  );
  await fc.assert(property, SEEDED);
});

test('a list with a NUL in it is refused, as UTF-16 without a BOM is', async () => {
  const little = Buffer.from('a\nb\n', 'utf16le');
  for (const bytes of [little, Buffer.from(little).swap16(), Buffer.from('a\nb\0c\nd')])
    await assert.rejects(readList([bytes], 'keys.txt'), {
      name: 'RefusedError',
      message: /keys.txt is not UTF-8 text/,
    });
});
