import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/system.js';
import { needsAll, needsProgram, newFolder } from '../helpers/run.js';

const arm = needsAll(needsProgram('aarch64-linux-gnu-gcc'), needsProgram('qemu-aarch64'));

test(
  'NEON and plain code agree, under emulation',
  process.arch === 'x64' ? arm : { skip: 'addon.test.js runs it natively' },
  () => {
    const program = join(newFolder(), 'check');
    const sources = ['test/frames/convert-check.c', 'native/convert.c'].map((name) => join(root, name));
    execFileSync('aarch64-linux-gnu-gcc', ['-O2', '-static', '-Wall', '-Wextra', '-Werror', ...sources, '-o', program]);
    assert.equal(execFileSync('qemu-aarch64', [program], { encoding: 'utf8' }), 'neon: 0 of 2000 differ\n');
  },
);
