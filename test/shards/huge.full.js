import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { test } from 'node:test';
import { MAIN, newFolder } from '../helpers/run.js';

test('a member over 8 GiB goes through, and GNU tar reads it', () => {
  const options = { cwd: newFolder(), encoding: 'utf8', stdio: 'pipe', shell: '/bin/bash' };
  // Only the header is taken from GNU tar; the rest is a hole, so the input costs no disk.
  const size = 2 ** 33 + 1;
  execSync(
    `truncate -s ${size} a.bin; tar -cf - a.bin | head -c 512 > in.tar; truncate -s ${2 ** 33 + 2048} in.tar`,
    options,
  );
  const command = `"${process.execPath}" "${MAIN}" cat in.tar --rekey --no-source`;
  assert.match(
    execSync(`set -o pipefail; ${command} | tar -tvf -`, options),
    new RegExp(` ${size} .* 000000000.bin\n$`),
  );
});
