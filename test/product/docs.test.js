import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { peerPython } from '../../scripts/peers.js';
import { root } from '../../scripts/system.js';
import { codeBlocks, makeExampleData } from '../helpers/docs.js';
import { list, MAIN, needsPython, newFolder, writeScript } from '../helpers/run.js';

const pages = [
  'README.md',
  'CONTRIBUTING.md',
  ...list(join(root, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const bin = dirname(writeScript(join(newFolder(), 'shardmill'), `exec "${process.execPath}" "${MAIN}" "$@"`));

for (const page of pages.filter((name) => codeBlocks(name, 'bash').length > 0)) {
  test(`the examples of ${page} run`, needsPython, async () => {
    const [cwd, script] = [newFolder(), codeBlocks(page, 'bash').join('')];
    await makeExampleData(cwd, { hasDatasets: script.includes('lerobot') });
    const options = { cwd, env: { ...process.env, PATH: `${bin}:${process.env.PATH}` } };
    await assert.doesNotReject(promisify(execFile)('bash', ['-e', '-o', 'pipefail', '-c', script], options));
    for (const code of codeBlocks(page, 'python'))
      await assert.doesNotReject(promisify(execFile)(peerPython, ['-c', code], options));
  });
}

test('every link between pages leads somewhere', () => {
  for (const page of pages) {
    for (const [, target] of readFileSync(join(root, page), 'utf8').matchAll(/\]\((?!https?:)([^)#]+)/g))
      assert.ok(existsSync(join(root, dirname(page), target)), `${page}: ${target}`);
  }
});
