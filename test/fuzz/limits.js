// Tries a stated limit from both sides, under a cap on memory and CPU time.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { CAPPED, expectExit, needsProgram, newFolder } from '../helpers/run.js';

export const cwd = newFolder();
export const MIB = 1 << 20;

export function write(name, content) {
  writeFileSync(join(cwd, name), content);
  return name;
}

/** Each side of a limit is the command line, its exit code, and what it says. */
export function testLimits(limits) {
  for (const [name, sides] of Object.entries(limits)) {
    test(`the limit on ${name}`, needsProgram('prlimit'), async () => {
      for (const [line, status, message = /^/] of sides) {
        const { stdout, stderr } = await expectExit(status, (await line()).split(' '), { cwd, prefix: CAPPED });
        assert.match(stdout + stderr, message);
      }
    });
  }
}
