// A seed gives the same bytes in main as in a release.
import assert from 'node:assert/strict';
import { newFolder } from '../helpers/run.js';
import { resetFolder } from './inputs.js';
import { hashOutputs } from './outputs.js';
import { main, testEachRelease } from './versions.js';

const SHUFFLES = {
  'a buffered shuffle': '-s 50 -o out/all.tar',
  'a buffered shuffle of a mix': '-s 20 --weights 3,1,1,1 -o out/all.tar',
  'an exact shuffle': '-s all -o out/all.tar',
  'an exact shuffle that spills to disk': '-s all --memory 1M -o out/t-%06d.tar --max-size 500K',
  'a shuffle in stages': '-s all -o out/t-%06d.tar --shards 3 --task 0/1',
};

for (const [name, flags] of Object.entries(SHUFFLES)) {
  testEachRelease(`the bytes of ${name}`, async (release) => {
    const cwd = newFolder();
    const outputsOf = async (version) => {
      await resetFolder(cwd, ['tars']);
      await version.expectExit(0, `cat tars/a.tar tars/b.tar tars/c.tar tars/d.tar --seed 7 ${flags}`, { cwd });
      return hashOutputs(cwd);
    };
    const old = await outputsOf(release);
    assert.notDeepEqual(old, {});
    assert.deepEqual(await outputsOf(main), old);
  });
}
