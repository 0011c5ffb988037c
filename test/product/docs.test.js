import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/system.js';
import { codeBlocks, makeExampleData, PAGES, readPage, runExample } from '../helpers/docs.js';
import { newFolder } from '../helpers/run.js';

test("the README's first example runs; docs.full.js runs all the others", async () => {
  const cwd = newFolder();
  await makeExampleData(cwd);
  await assert.doesNotReject(runExample('bash', codeBlocks('README.md', 'bash')[0], { cwd }));
});

test('every link between pages leads somewhere', () => {
  for (const page of PAGES) {
    for (const [, target] of readPage(page).matchAll(/(?:\]\(|<img src=")(?!https?:)([^)#"]+)/g))
      assert.ok(existsSync(join(root, dirname(page), target)), `${page}: ${target}`);
  }
});
