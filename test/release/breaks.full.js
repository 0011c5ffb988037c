import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/system.js';
import { newFolder } from '../helpers/run.js';
import { BREAKS, listedBreaks } from './breaks.js';
import { resetFolder } from './inputs.js';
import { main, testLastRelease } from './versions.js';

test('the changelog lists exactly the known breaks', () =>
  assert.deepEqual(listedBreaks(readFileSync(join(root, 'CHANGELOG.md'), 'utf8')).sort(), Object.keys(BREAKS).sort()));

test('the tests that show the other breaks exist', () => {
  for (const { shownIn } of Object.values(BREAKS))
    if (shownIn) assert.ok(existsSync(join(import.meta.dirname, shownIn)), shownIn);
});

for (const [name, { inputs, observe, was, now }] of Object.entries(BREAKS).filter(([, { observe }]) => observe)) {
  testLastRelease(name, async (release) => {
    const observeIn = async (version) => {
      const cwd = newFolder();
      await resetFolder(cwd, inputs);
      return observe(version, cwd);
    };
    assert.deepEqual([await observeIn(release), await observeIn(main)], [was, now]);
  });
}
