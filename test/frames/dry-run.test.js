// A dry run's plan is not stored, which the index must not depend on.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { frames } from '../../dist/src/index.js';
import { makeClip } from '../helpers/clips.js';
import { hashTree, newFolder } from '../helpers/run.js';

test('a dry run of a finished job with an index counts what is done, and changes nothing', async () => {
  const cwd = newFolder();
  const add = (name) => makeClip(join(cwd, 'in', name), '-c:v libx264', { frames: 4 });
  const output = join(cwd, 'out/t-%d.tar');
  const options = { inputs: [join(cwd, 'in')], output, index: true, videosPerShard: 1, workers: 1, fsync: false };
  add('a.mp4');
  assert.ok((await frames(options)).ok);
  const before = hashTree(join(cwd, 'out'));
  const dryRun = async () => {
    const { ok, items } = await frames({ ...options, dryRun: true });
    return [ok, items.total, items.alreadyDone];
  };
  assert.deepEqual(await dryRun(), [true, 1, 1]);
  add('b.mp4');
  assert.deepEqual(await dryRun(), [true, 2, 1]);
  assert.deepEqual(hashTree(join(cwd, 'out')), before);
});
