// What repeated, empty and misplaced options do.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lerobotMerge, lerobotSelect, lerobotToVideo } from '../../dist/src/index.js';
import {
  assertRefused,
  complete,
  copyOf,
  editInfo,
  fixture,
  needsFixtures,
  peer,
  runStepsInProcess,
} from '../helpers/lerobot.js';
import { expectExit, list, newFolder, succeed } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

await runStepsInProcess();

const words = (line) => line.split(/\s+/);

longTest('episode lists, renames and drops add up, and the flags for files arrive', needsFixtures, async () => {
  const cwd = newFolder();
  const flags =
    words(`--episodes [1,4] --episodes 9-10 --rename-feature action=move --rename-feature observation.state=pose
    --drop-feature next.done --drop-feature observation.images.wrist --no-concatenate-data --no-concatenate-videos
    --chunk-size 2 --data-files-size-in-mb 3 --video-files-size-in-mb 4 --workers 1`);
  await succeed(['lerobot', 'select', fixture('merged'), '-o', 'out', ...flags], { cwd });
  const [{ info, rows }, source] = peer('[*map(dump, a)]', join(cwd, 'out'), fixture('merged'));
  assert.deepEqual(
    rows.map((row) => [row.move, row.pose]),
    source.rows
      .filter((row) => [1, 4, 9, 10].includes(row.episode_index))
      .map((row) => [row.action, row['observation.state']]),
  );
  assert.doesNotMatch(Object.keys(info.features).join(), /next\.done|wrist/);
  assert.deepEqual([info.chunks_size, info.data_files_size_in_mb, info.video_files_size_in_mb], [2, 3, 4]);
  for (const folder of ['data', 'videos/observation.images.front'])
    assert.deepEqual(list(join(cwd, 'out', folder)), ['chunk-000', 'chunk-001']);
  const twice = words('--exclude-episodes 0 --exclude-episodes 2-3 -o rest --dry-run --json --workers 1');
  assert.equal((await succeed(['lerobot', 'select', fixture('merged'), ...twice], { cwd })).json.episodes, 8);
});

test('a repeat that cannot add up is refused, and so is an empty list among others', async () => {
  const cwd = newFolder();
  for (const [line, message] of [
    ['merge a -o b --output-dir c', /--output can be given only once/],
    ['merge --shards-dir a --shards-dir b -o c', /--shards-dir can be given only once/],
    ['merge a -o b --rename-feature x=y --rename-feature x=z', /gives x two values/],
    ['select a -o b --episodes 1 --episodes ', /--episodes has an empty value/],
  ])
    assert.match((await expectExit(2, ['lerobot', ...words(line)], { cwd })).stderr, message);
  assert.deepEqual(list(cwd), []);
});

test(
  'a placeholder that nothing fills is refused, unless it is in the name of a folder that exists',
  needsFixtures,
  async () => {
    const folder = newFolder();
    const input = fixture('images');
    const at = (name) => join(folder, name);
    for (const [call, message] of [
      [() => lerobotMerge({ inputs: [input], output: at('{split}') }), /nothing fills \{split\} in --output/],
      [() => lerobotSelect({ input, episodes: [0], output: at('{split}/a') }), /nothing fills \{split\}/],
      [() => lerobotSelect({ input, split: { a: 1, b: 1 }, output: at('{split}-%03d') }), /nothing fills %03d/],
      [
        () => lerobotToVideo({ input, output: at('a'), shardsDir: at('{rank}') }),
        /nothing fills \{rank\} in --shards-dir/,
      ],
    ])
      await assertRefused(call, message);
    assert.deepEqual(list(folder), []);
    mkdirSync(at('{mine}'));
    await complete(lerobotMerge, { inputs: input, output: at('{mine}/out'), dryRun: true });
  },
);

test('the library refuses a misspelt option and a number out of range', async () => {
  const paths = { input: 'a', output: 'b' };
  await assertRefused(lerobotSelect({ ...paths, excludeEpisode: [1] }), /did you mean excludeEpisodes/);
  await assertRefused(lerobotSelect({ ...paths, episodes: [1], chunksSize: 1e30 }), /--chunks-size must be/);
  await assertRefused(lerobotToVideo({ ...paths, codec: 'libx264', crf: 52 }), /at most 51 for h264, not 52/);
});

test("to-video keeps the input's limits unless others are given", needsFixtures, async () => {
  const input = copyOf('images');
  editInfo(input, (info) => Object.assign(info, { chunks_size: 7, data_files_size_in_mb: 8 }));
  const { output } = await complete(lerobotToVideo, { input, codec: 'h264', dataFilesSizeInMb: 9 });
  const info = JSON.parse(readFileSync(join(output, 'meta/info.json')));
  assert.deepEqual([info.chunks_size, info.data_files_size_in_mb], [7, 9]);
});

test('info.json may have a BOM, and must be UTF-8', needsFixtures, async () => {
  const inputs = [copyOf('images')];
  const path = join(inputs[0], 'meta/info.json');
  editInfo(inputs[0], (info) => (info.robot_type = 'k\xe4fer'));
  const text = readFileSync(path, 'utf8');
  writeFileSync(path, `\uFEFF${text}`);
  await complete(lerobotMerge, { inputs, dryRun: true });
  writeFileSync(path, text, 'latin1');
  await assertRefused(complete(lerobotMerge, { inputs }), /info\.json: it is not UTF-8/);
});
