import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { makeExampleData } from '../helpers/docs.js';
import { newFolder, succeed } from '../helpers/run.js';
import { countPixels } from './pixels.js';

test('bench --plot draws its bars', async () => {
  const cwd = newFolder();
  await makeExampleData(cwd);
  await succeed(['bench', 'videos', '--plot', 'bench.png'], { cwd });
  assert.ok((await countPixels(join(cwd, 'bench.png'), [9, 105, 218])) > 3000);
});
