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

/** The headings, as GitHub spells them in a link. */
const anchorsOf = (page) =>
  [...readPage(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('every link between pages leads somewhere', () => {
  const dead = [];
  for (const page of [...PAGES, 'CHANGELOG.md']) {
    for (const [, file, anchor] of readPage(page).matchAll(/(?:\]\(|<img src=")(?!https?:)([^)#"]*)(?:#([^)"]+))?/g)) {
      const target = file ? join(dirname(page), file) : page;
      if (!existsSync(join(root, target))) dead.push(`${page}: ${file}`);
      else if (anchor && !anchorsOf(target).includes(anchor)) dead.push(`${page}: ${file}#${anchor}`);
    }
  }
  assert.deepEqual(dead, []);
});
