import assert from 'node:assert/strict';
import { test } from 'node:test';
import { codeBlocks, makeExampleData, PAGES, runExample } from '../helpers/docs.js';
import { needsPython, newFolder } from '../helpers/run.js';

// The recipes need data of their own, which recipes.full.js makes.
for (const page of PAGES.filter((name) => name !== 'docs/recipes.md' && codeBlocks(name, 'bash').length > 0)) {
  test(`the examples of ${page} run`, needsPython, async () => {
    const cwd = newFolder();
    const script = codeBlocks(page, 'bash').join('');
    await makeExampleData(cwd, { hasDatasets: script.includes('lerobot') });
    await assert.doesNotReject(runExample('bash', script, { cwd }));
    for (const code of codeBlocks(page, 'python')) await assert.doesNotReject(runExample('python', code, { cwd }));
  });
}
