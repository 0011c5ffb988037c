import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/system.js';
import { codeBlocks, makeExampleData, readPage, runExample } from '../helpers/docs.js';
import { list, needsPython, newFolder } from '../helpers/run.js';

const pages = [
  'README.md',
  'CONTRIBUTING.md',
  ...list(join(root, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

// The recipes need data of their own, which recipes.test.js makes.
for (const page of pages.filter((name) => name !== 'docs/recipes.md' && codeBlocks(name, 'bash').length > 0)) {
  test(`the examples of ${page} run`, needsPython, async () => {
    const [cwd, script] = [newFolder(), codeBlocks(page, 'bash').join('')];
    await makeExampleData(cwd, { hasDatasets: script.includes('lerobot') });
    await assert.doesNotReject(runExample('bash', script, { cwd }));
    for (const code of codeBlocks(page, 'python')) await assert.doesNotReject(runExample('python', code, { cwd }));
  });
}

test('every link between pages leads somewhere', () => {
  for (const page of pages) {
    for (const [, target] of readPage(page).matchAll(/(?:\]\(|<img src=")(?!https?:)([^)#"]+)/g))
      assert.ok(existsSync(join(root, dirname(page), target)), `${page}: ${target}`);
  }
});
