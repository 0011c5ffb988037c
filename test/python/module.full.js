// The Python module's own tests, which run it on the command of this clone.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pythonTool } from '../../scripts/peers.js';
import { root } from '../../scripts/system.js';
import { needs, newFolder } from '../helpers/run.js';

const tests = join(root, 'python/tests');
const needsPytest = needs('pytest, from micromamba, mamba or conda', existsSync(pythonTool('pytest')));

for (const name of readdirSync(tests).filter((file) => file.startsWith('test_')))
  test(`python/tests/${name}`, needsPytest, () => {
    const args = ['-q', '-p', 'no:cacheprovider', '--basetemp', newFolder(), join(tests, name)];
    const env = { ...process.env, PYTHONPATH: join(root, 'python') };
    const { status, stdout, stderr } = spawnSync(pythonTool('pytest'), args, { env, encoding: 'utf8' });
    assert.equal(status, 0, stdout + stderr);
  });
