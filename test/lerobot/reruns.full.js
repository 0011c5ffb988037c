// What a second run removes, keeps and refuses.
import assert from 'node:assert/strict';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { lerobotMerge, lerobotSelect, lerobotToVideo } from '../../dist/src/index.js';
import { assertRefused, complete, copyOf, DATA, needsFixtures, runStepsInProcess } from '../helpers/lerobot.js';
import { hashTree, list, newFolder } from '../helpers/run.js';

await runStepsInProcess();

const SHARD = 'shards/shard_0000';
const MODALITY = 'meta/modality.json';

async function assertUntouched(folder, call, message) {
  const before = hashTree(folder);
  await assertRefused(call(), message);
  assert.deepEqual(hashTree(folder), before);
}

test("meta files go with the dataset that brought them, and a user's stay or are refused", needsFixtures, async () => {
  const [input, output] = [copyOf(SHARD), join(newFolder(), 'out')];
  const merge = (options) => complete(lerobotMerge, { inputs: [input], output, ...options });
  const read = (name) => readFileSync(join(output, name), 'utf8');
  writeFileSync(join(input, MODALITY), '{"a": 1}');
  await merge();
  writeFileSync(join(output, 'meta/notes.txt'), 'mine');

  writeFileSync(join(output, MODALITY), '{"a": 2}');
  await assertUntouched(output, merge, /modality\.json has changed since this job wrote it[^]*--overwrite/);
  writeFileSync(join(output, MODALITY), '{"a": 1}');
  rmSync(join(input, MODALITY));
  await merge();
  assert.deepEqual(list(join(output, 'meta')), ['episodes', 'info.json', 'notes.txt', 'stats.json', 'tasks.parquet']);

  writeFileSync(join(output, MODALITY), 'mine too');
  writeFileSync(join(input, MODALITY), '{"a": 3}');
  await assertUntouched(output, merge, /modality\.json: this job did not write it/);
  await merge({ overwrite: true });
  assert.deepEqual([read(MODALITY), read('meta/notes.txt')], ['{"a": 3}', 'mine']);
});

test(
  'a file with a new time is still ours, and one with other bytes of the same size is not',
  needsFixtures,
  async () => {
    const options = { inputs: [copyOf(SHARD)], output: join(newFolder(), 'out') };
    await complete(lerobotMerge, options);
    const path = join(options.output, DATA);
    const bytes = readFileSync(path);
    writeFileSync(path, bytes);
    assert.equal((await complete(lerobotMerge, options)).items.alreadyDone, 1);
    bytes[100] ^= 1;
    writeFileSync(path, bytes);
    await assertUntouched(options.output, () => lerobotMerge(options), /file-000\.parquet has changed/);
  },
);

test('earlier splits are refused or removed, and no other dataset is removed', needsFixtures, async () => {
  const [input, sets] = [copyOf('merged'), newFolder()];
  const split = (shares, overwrite) =>
    complete(lerobotSelect, { input, output: join(sets, 'my-{split}'), split: shares, overwrite });
  await split({ a: 50, b: 50 });
  writeFileSync(join(sets, 'my-b/README.md'), 'mine');
  await assertUntouched(sets, () => split({ c: 50, d: 50 }), /earlier splits[^]*my-a[^]*my-b[^]*--overwrite/);
  await split({ c: 50, d: 50 }, true);
  assert.deepEqual(list(sets), ['my-b', 'my-c', 'my-c.job', 'my-d', 'my-d.job']);
  assert.deepEqual(list(join(sets, 'my-b')), ['README.md']);
  await complete(lerobotSelect, { input, output: join(sets, 'my-one'), episodes: '1' });
  await assertUntouched(sets, () => split({ c: 50, d: 50 }, true), /my-one\nMove or remove/);
});

test('a merge that would lose the episodes of a removed input is refused', needsFixtures, async () => {
  for (const [removed, allowMissing] of [
    ['shard_0001', false],
    ['shard_0000/videos', true],
  ]) {
    const [shardsDir, output] = [newFolder(), join(newFolder(), 'out')];
    for (const name of ['shard_0000', 'shard_0001']) copyOf(SHARD, join(shardsDir, name));
    const merge = (overwrite) =>
      complete(lerobotMerge, { shardsDir, numShards: list(shardsDir).length, output, allowMissing, overwrite });
    const { episodes } = await merge();
    rmSync(join(shardsDir, removed), { recursive: true });
    await assertUntouched(output, merge, /shard_000\d[^]*--overwrite/);
    assert.equal((await merge(true)).episodes, episodes / 2);
  }
});

test("to-video's shards follow the same rules, and surplus ones go", needsFixtures, async () => {
  const [input, output, shardsDir] = [copyOf('images'), join(newFolder(), 'out'), newFolder()];
  const convert = (tasks) => complete(lerobotToVideo, { input, output, shardsDir, codec: 'h264', tasks });
  writeFileSync(join(input, MODALITY), '{}');
  await convert(2);
  rmSync(join(input, MODALITY));
  writeFileSync(join(shardsDir, 'shard_0000/meta/notes.txt'), 'mine');
  writeFileSync(join(shardsDir, 'shard_0001', MODALITY), '[]');
  await assertUntouched(shardsDir, () => convert(1), /shard_0001: meta\/modality\.json has changed/);
  writeFileSync(join(shardsDir, 'shard_0001', MODALITY), '{}');
  await convert(1);
  assert.deepEqual(list(shardsDir), ['shard_0000']);
  assert.deepEqual(
    [MODALITY, 'meta/notes.txt'].map((name) => existsSync(join(shardsDir, 'shard_0000', name))),
    [false, true],
  );
  cpSync(output, join(shardsDir, 'shard_0007'), { recursive: true });
  await assertUntouched(shardsDir, () => convert(1), /shard_0007: it is not empty/);
});
