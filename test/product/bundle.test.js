import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/system.js';
import { newFolder } from '../helpers/run.js';

test('a bundle runs only while tsc has changed nothing, and whatever its bytecode', () => {
  const folder = newFolder();
  const at = (path) => join(folder, path);
  const { tsBuildInfoFile } = JSON.parse(fs.readFileSync(join(root, 'tsconfig.json'), 'utf8')).compilerOptions;
  fs.cpSync(join(root, 'bin'), at('bin'), { recursive: true });
  fs.mkdirSync(at('dist/bundles'), { recursive: true });
  fs.writeFileSync(at('dist/a.mjs'), 'console.log("modules")');
  fs.writeFileSync(at('dist/bundles/a-1.js'), '(async () => console.log("bundle"))');
  fs.writeFileSync(at('dist/bundles/index.json'), JSON.stringify({ compiledAt: 5000, scripts: { 'a.mjs': 'a-1.js' } }));
  const start = (...args) =>
    execFileSync(process.execPath, [at('bin/start.cjs'), ...args], { encoding: 'utf8' }).trim();

  start(); // as in an installed package
  const cache = fs.readdirSync(at('dist/bundles')).find((name) => name.endsWith('.cache'));
  fs.writeFileSync(at(`dist/bundles/${cache}`), 'damaged');
  assert.equal(start(at('dist/a.mjs')), 'bundle');

  for (const path of ['tsconfig.json', tsBuildInfoFile]) fs.writeFileSync(at(path), '');
  assert.equal(start(at('dist/a.mjs')), 'modules');
  fs.utimesSync(at(tsBuildInfoFile), 5, 5);
  assert.equal(start(at('dist/a.mjs')), 'bundle');
});
