import assert from 'node:assert/strict';
import { join } from 'node:path';
import { fixture, needsFixtures, peer } from '../helpers/lerobot.js';
import { newFolder, succeed } from '../helpers/run.js';
import { test } from '../helpers/suite.js';

test("libav's SVT-AV1 leaves no block of a picture stale", needsFixtures, async () => {
  const output = join(newFolder(), 'out');
  const args = ['lerobot', 'to-video', fixture('images'), '-o', output, '--gop', 7, '--workers', 1];
  await succeed(args, { env: { PATH: newFolder() } });
  assert.equal(peer('check_pictures(a[0])', output), 56);
});
