import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { codeBlocks, fileNameOf, makeExampleData, PAGES, runExample } from '../helpers/docs.js';
import { needsPython, newFolder } from '../helpers/run.js';

// The recipes need data of their own, which recipes.full.js makes.
for (const page of PAGES.filter((name) => name !== 'docs/recipes.md')) {
  const script = codeBlocks(page, 'bash').join('');
  const blocks = codeBlocks(page, 'python');
  if (script === '' && blocks.length === 0) continue;
  test(`the examples of ${page} run`, needsPython, async () => {
    const cwd = newFolder();
    // It gives fanout one worker on any machine.
    const options = { cwd, env: { CUDA_VISIBLE_DEVICES: '0' } };
    await makeExampleData(cwd, { hasDatasets: script.includes('lerobot') });
    for (const code of blocks.filter(fileNameOf)) writeFileSync(join(cwd, fileNameOf(code)), code);
    await assert.doesNotReject(runExample('bash', script, options));
    for (const code of blocks.filter((block) => !fileNameOf(block)))
      await assert.doesNotReject(runExample('python', code, options));
  });
}
