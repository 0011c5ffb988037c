import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { checkOutput } from '../../dist/src/fanout/check/output-check.js';
import { list, SEEDED } from '../helpers/run.js';

/** Each of the folder's `count` files must be known to be whole, and be damaged once it is cut anywhere. */
export async function assertWholeUnlessCut(folder, count) {
  assert.equal(list(folder).length, count);
  for (const name of list(folder)) {
    const path = join(folder, name);
    const bytes = fs.readFileSync(path);
    assert.deepEqual(await checkOutput(path, {}), { state: 'valid', bytes: bytes.length, mayBeCut: false }, name);
    // A tar's last zeros only pad it.
    const max = name === 'a.tar' ? bytes.findLastIndex(Boolean) : bytes.length - 1;
    const property = fc.asyncProperty(fc.integer({ min: 1, max }), async (length) => {
      fs.writeFileSync(path, bytes.subarray(0, length));
      assert.equal((await checkOutput(path, {})).state, 'damaged', name);
    });
    await fc.assert(property, { ...SEEDED, numRuns: 200 });
  }
}
