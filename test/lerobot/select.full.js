// What is left out of a selection may be damaged, and leaves no picture behind.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lerobotMerge, lerobotSelect, lerobotToVideo, preview, retry, verify } from '../../dist/src/index.js';
import { ffmpeg } from '../helpers/clips.js';
import {
  copyOf,
  DATA,
  editInfo,
  EPISODES,
  fixture,
  needsFixtures,
  peer,
  runStepsInProcess,
} from '../helpers/lerobot.js';
import { hashTree, needsPython, newFolder } from '../helpers/run.js';
import { test } from '../helpers/suite.js';

await runStepsInProcess();

const FRONT = 'observation.images.front';
const filesIn = (root, pattern) =>
  readdirSync(root, { recursive: true })
    .filter((name) => pattern.test(name))
    .map((name) => join(root, name));

async function select(input, options) {
  const report = await lerobotSelect({ input, output: join(newFolder(), 'out'), workers: 1, ...options });
  assert.deepEqual(report.failures, []);
  return report;
}

async function selectByFfmpeg(input, options) {
  process.env.SHARDMILL_FFMPEG = 'ffmpeg';
  return select(input, options).finally(() => delete process.env.SHARDMILL_FFMPEG);
}

test('episodes that start between keyframes keep their pictures, and no other', needsPython, async () => {
  for (const [encoding, hasSound] of [
    ['-c:v libx264 -g 12 -bf 3'],
    ['-c:v libx264 -g 12 -x264-params open-gop=1'],
    ['-c:v libx265 -g 10 -x265-params log-level=error'],
    ['-c:v libsvtav1 -g 12 -preset 9'],
    ['-c:v libx264 -movflags frag_keyframe+empty_moov -bf 0'],
    ['-c:v libx264 -g 12', true],
  ]) {
    const input = join(newFolder(), 'in');
    peer('make(a[0], [17, 9, 9, 21], 0, a[1])', input, `${encoding} -pix_fmt yuv420p`);
    const [video] = filesIn(input, /\.mp4$/);
    if (hasSound) {
      ffmpeg(['-i', [video], '-f lavfi -i sine=d=3 -c:v copy', [`${input}.mp4`]]);
      renameSync(`${input}.mp4`, video);
    }
    for (const run of hasSound ? [select, selectByFfmpeg] : [select]) {
      const { output, warnings } = await run(input, { episodes: [1, 3] });
      const videos = filesIn(output, /\.mp4$/);
      const counts = peer('[check_pictures(a[0]), sum(len(v[1]) for v in decode(a[1]).values())]', output, videos);
      assert.deepEqual(counts, [30, 30], encoding);
      assert.match(JSON.stringify(warnings), /encoded again/);
      if (hasSound) assert.ok(ffmpeg(['-i', [videos[0]], '-map 0:a -f s16le -']).length > 20_000);
    }
  }
});

test('pictures that an edit list hides do not stay', needsPython, async () => {
  const [input, longer] = [join(newFolder(), 'in'), join(newFolder(), 'in')];
  peer('[make(a[0], [12], 6, a[2]), make(a[1], [18], 0, a[2])]', input, longer, '-c:v libx264 -pix_fmt yuv420p');
  const videoOf = (root) => filesIn(root, /\.mp4$/);
  ffmpeg(['-y -ss 0.2 -i', videoOf(longer), '-c copy', videoOf(input)]);
  const { output } = await select(input, { episodes: [0] });
  assert.equal(peer('check_pictures(a[0])', output), 12);
  assert.equal(String(ffmpeg(['-i', videoOf(output), '-c copy -f framecrc -'])).match(/^0,/gm).length, 12);
});

test('damaged packets of a neighbour do not reach an episode that is encoded', needsPython, async () => {
  const input = join(newFolder(), 'in');
  peer('make(a[0], [17, 7, 12], 0, a[1])', input, '-c:v libx264 -g 12 -sc_threshold 0 -pix_fmt yuv420p');
  const [video] = filesIn(input, /\.mp4$/);
  const bytes = readFileSync(video);
  const end = bytes.lastIndexOf('moov') - 4;
  const sizes = String(ffmpeg(['-i', [video], '-c copy -f framecrc -']))
    .match(/^0,.*/gm)
    .map((line) => Number(line.split(',')[4]));
  writeFileSync(video, bytes.fill(255, end - sizes.slice(24).reduce((a, b) => a + b), end));
  for (const run of [select, selectByFfmpeg])
    assert.equal(peer('check_pictures(a[0])', (await run(input, { episodes: [1] })).output), 7);
});

test('damage stops a selection only if it is in a kept episode', needsFixtures, async () => {
  const cell = (file, name, value) => (root) =>
    peer(
      `edit(a[0], lambda t: t.set_column(t.schema.get_field_index(a[1]), t.field(a[1]), pa.array([${value} if e == 1 else v for e, v in zip(t["episode_index"].to_pylist(), t[a[1]].to_pylist())], t[a[1]].type)))`,
      join(root, file),
      name,
    );
  const each = (pattern, damage) => (root) => filesIn(root, pattern).forEach((path) => damage(path));
  const lines = (name, change) =>
    each(name, (path) => writeFileSync(path, change(readFileSync(path, 'utf8').split('\n')).join('\n')));
  for (const [name, damages] of Object.entries({
    'shards/shard_0001': [
      cell(DATA, 'task_index', '99'),
      cell(DATA, 'frame_index', '0'),
      cell(EPISODES, 'length', '0'),
      cell(EPISODES, `videos/${FRONT}/file_index`, '7'),
      (root) =>
        peer(
          'edit(a[0], lambda t: t.filter(pa.array([e != 1 for e in t["episode_index"].to_pylist()])))',
          join(root, DATA),
        ),
    ],
    'v21/video': [
      each(/episode_000001/, rmSync),
      each(/episode_000001/, (path) => truncateSync(path, 300)),
      lines(/episodes\.jsonl/, (all) => all.toSpliced(1, 1)),
      (root) => [lines(/episodes_stats/, (all) => all.with(1, '{"epi'))(root), each(/01\.mp4/, rmSync)(root)],
    ],
  })) {
    // pyarrow lays an edited file out in its own way.
    const contentOf = (root) => ({ ...hashTree(root), [DATA]: undefined });
    const outputs = [(await select(fixture(name), { excludeEpisodes: [1] })).output];
    const sound = contentOf(outputs[0]);
    for (const damage of damages) {
      const input = copyOf(name);
      damage(input);
      const { output } = await select(input, { excludeEpisodes: [1] });
      assert.deepEqual(contentOf(output), sound, String(damage));
      outputs.push(output);
      if (damage === damages[0]) {
        const before = hashTree(output);
        rmSync(join(output, DATA));
        assert.ok((await retry({ job: output })).ok);
        assert.deepEqual(hashTree(output), before);
      }
      await assert.rejects(select(input, { excludeEpisodes: [0] }), { message: / cannot be used:(?!.*merge)/s });
    }
    const [due, ...found] = peer('[rows(root, "data") for root in a]', ...outputs);
    for (const rows of found) assert.deepEqual(rows, due);
  }
});

test("an excluded episode's null statistics take none from the others", needsFixtures, async () => {
  const input = copyOf('shards/shard_0001');
  peer('replace(a[0], a[1], lambda v: [None] + v[1:])', join(input, EPISODES), `stats/${FRONT}/mean`);
  const [ours, sound] = [
    await select(input, { episodes: '1-2' }),
    await select(fixture('shards/shard_0001'), { episodes: '1-2' }),
  ];
  assert.deepEqual(hashTree(ours.output), hashTree(sound.output));
});

test('only the shards of our own job need no count', needsFixtures, async () => {
  const cwd = newFolder();
  const merge = (shardsDir) => lerobotMerge({ shardsDir, output: join(newFolder(), 'out'), workers: 1 });
  await assert.rejects(merge(fixture('shards')), /give --num-shards 3/);
  const { shardsDir, frames } = await lerobotToVideo({
    input: fixture('images'),
    output: join(cwd, 'v'),
    codec: 'h264',
    tasks: 2,
  });
  const merged = await merge(shardsDir);
  assert.equal(merged.frames, frames);
  rmSync(join(shardsDir, 'shard_0001'), { recursive: true });
  await assert.rejects(merge(shardsDir), /shard_0001: it does not exist/);
  rmSync(join(cwd, 'v.job'), { recursive: true });
  const before = hashTree(merged.output);
  await retry({ job: merged.output });
  assert.deepEqual(hashTree(merged.output), before);
});

test('every command names Lance storage', needsFixtures, async () => {
  const input = copyOf('merged');
  const output = join(newFolder(), 'out');
  editInfo(input, (info) => (info.storage_format = 'lance'));
  assert.match((await verify({ inputs: [input] })).failures[0].cause, /Lance storage/);
  await assert.rejects(preview({ inputs: [input] }), /Lance storage/);
  await assert.rejects(lerobotMerge({ inputs: [input], output }), /Lance storage/);
  await assert.rejects(lerobotToVideo({ input, output }), /Lance storage/);
  await assert.rejects(select(input, { episodes: [0] }), /Lance storage/);
});
