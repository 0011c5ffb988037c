// Older formats, reconciling, selecting, and faults that are mended on the way.
import assert from 'node:assert/strict';
import { copyFileSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import {
  lerobotMerge,
  lerobotSelect,
  lerobotToVideo,
  preview,
  RefusedError,
  retry,
  verify,
} from '../../dist/src/index.js';
import { formatRanges } from '../../dist/src/lerobot/merge/selection.js';
import { parseRanges } from '../../dist/src/options/commands/lerobot.js';
import { ffmpeg, range } from '../helpers/clips.js';
import {
  assertClose,
  copyOf,
  DATA,
  editInfo,
  EPISODES,
  fixture,
  needsFixtures,
  peer,
  runStepsInProcess,
} from '../helpers/lerobot.js';
import { hashTree, newFolder, SEEDED, succeed } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

await runStepsInProcess();

const FRONT = 'observation.images.front';
const fault = (name, ...inputs) => inputs.map((input) => fixture(`faults/${name}/${input}`));

/** Runs a command, and gives its report with all of its output as pyarrow and ffmpeg read it. */
async function write(command, options) {
  const report = await command({ output: join(newFolder(), 'out'), workers: 1, ...options });
  assert.ok(report.ok, report.failures[0]?.cause);
  const [dump, pictures] = peer('[dump(a[0]), check_pictures(a[0])]', report.output);
  for (const row of dump.episodes) for (const [name, cell] of Object.entries(row)) assert.notEqual(cell, null, name);
  return { ...dump, pictures, report, warnings: report.warnings.map(({ message }) => message).join('\n') };
}

longTest("v2.1 becomes what lerobot's converter makes of it", needsFixtures, async () => {
  for (const name of ['video', 'images']) {
    const input = copyOf(`v21/${name}`);
    const before = hashTree(input);
    const ours = await write(lerobotMerge, { inputs: [input] });
    const theirs = peer('dump(a[0])', fixture(`v21/${name}_as_v30`));
    assert.deepEqual(
      [ours.rows, ours.tasks, ours.pictures, hashTree(input)],
      [theirs.rows, theirs.tasks, 2 * theirs.rows.length, before],
    );
    assert.deepEqual(ours.info.features.action, theirs.info.features.action);
    assertClose(ours.stats[FRONT], theirs.stats[FRONT], 1e-6);
    for (const [i, row] of theirs.episodes.entries())
      for (const column of Object.keys(row).filter((key) => !key.startsWith('stats/task_index')))
        assertClose(
          ours.episodes[i][column],
          column === 'tasks'
            ? row[column]
            : JSON.parse(JSON.stringify(row[column]).replace('true', 1).replace('false', 0)),
          1e-3,
          column,
        );
    assert.ok((await verify({ inputs: [input] })).ok);
    assert.equal((await preview({ inputs: [input] })).rows.length, 6);
  }
  assert.equal((await write(lerobotToVideo, { input: fixture('v21/images'), codec: 'h264' })).pictures, 24);
});

longTest('v2.0, with an episode that was deleted by hand, merges with v3.0', needsFixtures, async () => {
  const old = copyOf('v21/video');
  copyFileSync(fixture('v21/video_as_v30/meta/stats.json'), join(old, 'meta/stats.json'));
  for (const name of readdirSync(old, { recursive: true }))
    if (/episodes_stats|episode_000001/.test(name)) rmSync(join(old, name));
  const [first, gone, last] = readFileSync(join(old, 'meta/episodes.jsonl'), 'utf8').trim().split('\n').map(JSON.parse);
  writeFileSync(
    join(old, 'meta/episodes.jsonl'),
    [
      { ...first, success: true },
      { ...last, success: false },
    ]
      .map((row) => JSON.stringify(row))
      .join('\n'),
  );
  editInfo(old, (info) => (info.codebase_version = 'v2.0'));
  await assert.rejects(write(lerobotMerge, { inputs: [old] }), /total_episodes is 3, and there are 2/);
  editInfo(old, (info) => Object.assign(info, { total_episodes: 2, total_frames: info.total_frames - gone.length }));
  assert.deepEqual(
    (await write(lerobotMerge, { inputs: [old] })).episodes.map(({ success }) => success),
    [true, false],
  );
  const { output, frames } = await lerobotMerge({
    inputs: [old, fixture('shards/shard_0000')],
    output: join(newFolder(), 'out'),
  });
  assert.deepEqual([frames, peer('check_pictures(a[0])', output)], [71 - gone.length, 2 * frames]);
});

longTest('null statistics, a dropped fps key and a stale file number are mended', needsFixtures, async () => {
  const mixed = await write(lerobotMerge, { inputs: fault('null-camera-stats', 'converted', 'recorded') });
  assert.ok(mixed.episodes[0][`stats/${FRONT}/mean`] && mixed.episodes[0]['stats/action/q01']);
  await write(lerobotMerge, { inputs: [fixture('images_as_video'), fixture('images_as_video')] });
  assert.equal((await write(lerobotMerge, { inputs: fault('fps-key', 'a', 'b') })).info.features.action.fps, 30);
  const stale = await write(lerobotMerge, { inputs: fault('stale-data-file', 'in') });
  assert.deepEqual([stale.rows, stale.pictures], [peer('dump(a[0])', fixture('shards/shard_0001')).rows, 126]);
  assert.match(stale.warnings, /the data rows put the episodes elsewhere/);
});

longTest('features are renamed and dropped, and a refusal names the flag', needsFixtures, async () => {
  const cameras = fault('camera-rename', 'a', 'b');
  await assert.rejects(
    write(lerobotMerge, { inputs: cameras }),
    /--rename-feature observation.images.top=observation.images.front/,
  );
  const renamed = await write(lerobotMerge, { inputs: cameras, renameFeature: { 'observation.images.top': FRONT } });
  const plain = await write(lerobotMerge, { inputs: [0, 2].map((n) => fixture(`shards/shard_000${n}`)) });
  for (const part of ['info', 'rows', 'episodes', 'stats']) assert.deepEqual(renamed[part], plain[part]);
  const edited = await write(lerobotMerge, {
    inputs: [fixture('images')],
    renameFeature: { action: 'move', [FRONT]: 'eye' },
    dropFeature: ['next.done'],
  });
  const source = peer('dump(a[0])', fixture('images'));
  assert.deepEqual(
    [edited.rows[3].move, edited.hub.info.features.eye, edited.types.move],
    [source.rows[3].action, { _type: 'Image' }, source.types.action],
  );
  assert.doesNotMatch(JSON.stringify({ ...edited, report: 0 }), /next\.done|images\.front|"action"/);
  await assert.rejects(
    write(lerobotMerge, { inputs: cameras, dropFeature: ['typo'] }),
    /no input has the feature typo/,
  );
  const labels = fault('harmless-labels', 'a', 'channel', 'robot');
  await assert.rejects(write(lerobotMerge, { inputs: labels }), /1 of 3 datasets.*--robot-type/s);
  const { info } = await write(lerobotMerge, { inputs: labels, robotType: 'so101' });
  assert.deepEqual([info.total_episodes, info.total_frames, info.robot_type], [9, 111, 'so101']);
});

test('subtasks are merged and renumbered', needsFixtures, async () => {
  const inputs = fault('subtasks', 'a', 'b');
  const { report } = await write(lerobotMerge, { inputs });
  const named = (roots) =>
    peer(
      '[pq.read_table(r + "/meta/subtasks.parquet")["subtask"][row["subtask_index"]].as_py() for r in a[0] for row in rows(r, "data")]',
      roots,
    );
  assert.deepEqual(
    [named([report.output]), [...new Set(named([report.output]))]],
    [named(inputs), ['reach', 'grasp', 'lift']],
  );
});

test('select keeps rows, tasks and statistics of what remains', needsFixtures, async () => {
  const input = fixture('merged');
  const kept = [1, 4, 5, 6, 10];
  const source = peer('dump(a[0])', input);
  const ours = await write(lerobotSelect, { input, episodes: '10,1,4-6' });
  const rows = source.rows.filter((row) => kept.includes(row.episode_index));
  const contentOf = (dump) => (row) => [row.action, row.frame_index, dump.tasks[row.task_index].task];
  assert.deepEqual([ours.rows.map(contentOf(ours)), ours.pictures], [rows.map(contentOf(source)), 2 * rows.length]);
  assert.equal(ours.tasks.length, new Set(rows.map((row) => row.task_index)).size);
  assertClose(ours.stats.action, peer('numeric_stats(a[0])', ours.report.output).action, 1e-5);
  const cell = (episode, stat) => source.episodes[episode][`stats/${FRONT}/${stat}`].flat(2)[0];
  const weigh = (value) => kept.reduce((sum, episode) => sum + value(episode) * cell(episode, 'count'), 0);
  assertClose(ours.stats[FRONT].mean[0][0][0], weigh((episode) => cell(episode, 'mean')) / weigh(() => 1), 1e-9);
  const before = hashTree(ours.report.output);
  rmSync(join(ours.report.output, DATA));
  assert.ok((await retry({ job: ours.report.output })).ok);
  assert.deepEqual(hashTree(ours.report.output), before);
  await assert.rejects(write(lerobotSelect, { input, excludeEpisodes: [11] }), /has no episode 11; its last is 10/);
  const { json } = await succeed(
    [
      'lerobot',
      'select',
      input,
      '--exclude-episodes',
      0,
      '--split',
      'train=80,val=20',
      '-o',
      '{split}',
      '--json',
      '--workers',
      1,
    ],
    { cwd: newFolder() },
  );
  assert.deepEqual([json.splits.train.episodes, json.splits.val.episodes], [8, 2]);
  assert.deepEqual(peer('dump(a[0])', json.splits.val.output).rows.at(-1).action, source.rows.at(-1).action);
});

longTest('to-video gives no frame delay, a keyframe at each start, and limited range', needsFixtures, async () => {
  for (const [codec, name] of [
    ['hevc', 'hevc-seek'],
    ['h264', 'jpeg-range'],
  ]) {
    const { output } = await lerobotToVideo({
      input: fault(name, 'in')[0],
      output: join(newFolder(), 'out'),
      codec,
      gop: 7,
    });
    const { episodes, info } = peer('dump(a[0])', output);
    const camera = Object.keys(info.features).find((key) => info.features[key].dtype === 'video');
    const video = join(output, `videos/${camera}/chunk-000/file-000.mp4`);
    const packets = String(ffmpeg(['-i', [video], '-c copy -f framecrc -']))
      .match(/^0,.*/gm)
      .map((line) => line.split(/, */));
    assert.ok(packets.every(([, dts, pts]) => dts === pts));
    for (const row of episodes) assert.doesNotMatch(packets[row.dataset_from_index].join(), /F=/);
    const shown = String(ffmpeg(['-i', [video], '-frames:v 1 -f yuv4mpegpipe -']).subarray(0, 120));
    assert.match(shown, /XCOLORRANGE=LIMITED/);
  }
});

longTest('whatever a merge writes from damaged or odd inputs passes verify', needsFixtures, async () => {
  const video = `videos/${FRONT}/chunk-000/file-000.mp4`;
  const info = (change) => (root) => editInfo(root, change);
  const column = (file, name, change) => (root) =>
    peer(`replace(a[0], a[1], lambda v: ${change})`, join(root, file), name);
  const encode = (options) => (root) =>
    ffmpeg(['-i', [fixture(`shards/shard_0000/${video}`)], options, [join(root, video)]]);
  const undeclare = info(({ features }) => delete features[FRONT].info);
  const changes = [
    undeclare,
    encode('-c:v libx264'),
    encode('-c:v libx264 -vf scale=32:32'),
    (root) => [undeclare(root), encode('-c:v libx264')(root)],
    info((all) => all.total_frames--),
    info((all) => all.total_tasks++),
    info(({ features }) => delete features['next.done']),
    info(({ features }) => (features[FRONT].names = null)),
    column(EPISODES, 'dataset_from_index', '[n + 1 for n in v]'),
    column(EPISODES, `videos/${FRONT}/to_timestamp`, '[n + 1 for n in v]'),
    column(EPISODES, `stats/${FRONT}/mean`, '[None] + v[1:]'),
    column(EPISODES, 'tasks', '[["other"]] * len(v)'),
    column(DATA, 'index', '[n + 100 for n in v]'),
    column(DATA, 'timestamp', '[n + 0.01 for n in v]'),
    (root) => rmSync(join(root, 'meta/stats.json'), { force: true }),
    (root) => truncateSync(join(root, video), statSync(join(root, video)).size - 9),
  ];
  let written = 0;
  const property = fc.asyncProperty(
    fc.subarray(changes, { minLength: 1, maxLength: 2 }),
    fc.boolean(),
    async (chosen, isAlone) => {
      const odd = copyOf('shards/shard_0000');
      for (const change of chosen) change(odd);
      const inputs = isAlone ? [odd] : [fixture('shards/shard_0002'), odd];
      const output = join(newFolder(), 'out');
      const report = await lerobotMerge({ inputs, output, workers: 1 }).catch((error) =>
        assert.ok(error instanceof RefusedError, error),
      );
      if (!report) return;
      assert.deepEqual([report.failures, (await verify({ inputs: [output] })).failures], [[], []]);
      written++;
    },
  );
  await fc.assert(property, { ...SEEDED, numRuns: 20 });
  assert.ok(written >= 5, `only ${written} were merged`);
});

test('ranges of episodes come back from their text', () =>
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(40), { minLength: 1 }), (numbers) => {
      numbers.sort((a, b) => a - b);
      assert.deepEqual(
        parseRanges(formatRanges(numbers), '').flatMap(([first, last]) => range(first, last + 1)),
        numbers,
      );
    }),
    SEEDED,
  ));

const v2Files = (root, ending) =>
  readdirSync(root, { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(root, name));

test('annotations follow their tasks, in a table with a gap and a repeated line', needsFixtures, async () => {
  const key = 'annotation.human.action.task_description';
  const inputs = ['a', 'b'].map((letter) => {
    const input = copyOf('v21/video');
    const lines = [0, 1, 2, 2, 5].map((task_index) => JSON.stringify({ task_index, task: letter + task_index }));
    writeFileSync(join(input, 'meta/tasks.jsonl'), lines.join('\n'));
    editInfo(input, (info) => (info.features[key] = info.features.task_index));
    peer("[edit(p, lambda t: t.append_column(a[1], t['task_index'])) for p in a[0]]", v2Files(input, '.parquet'), key);
    return input;
  });
  editInfo(inputs[1], (info) => (info.features.timestamp.dtype = 'float64'));
  const { rows, warnings, info } = await write(lerobotMerge, { inputs });
  assert.deepEqual(
    rows.map((row) => row[key]),
    rows.map((row) => row.task_index),
  );
  assert.ok(rows.at(-1).task_index >= 4);
  assert.match(warnings, /taken for numbers of tasks/);
  assert.equal(info.features.timestamp.dtype, 'float32');
  writeFileSync(join(inputs[0], 'meta/tasks.jsonl'), '{"task_index": 5, "task": "only"}');
  await assert.rejects(write(lerobotMerge, { inputs }), /no such task/);
});

test(
  'the streams and the episodes count, not what info.json and a leftover stats.json say',
  needsFixtures,
  async () => {
    const input = copyOf('v21/video');
    const right = await write(lerobotMerge, { inputs: [input] });
    writeFileSync(
      join(input, 'meta/stats.json'),
      JSON.stringify({ [FRONT]: { ...right.stats[FRONT], mean: [[[9]], [[9]], [[9]]] } }),
    );
    editInfo(input, ({ features }) => {
      features[FRONT].shape = [480, 640, 3];
      Object.assign(features[FRONT].info, { 'video.fps': 15, has_audio: true });
    });
    const mended = await write(lerobotMerge, { inputs: [input] });
    assert.deepEqual([mended.info, mended.stats], [right.info, right.stats]);
    for (const path of v2Files(input, '.mp4').filter((name) => name.includes(FRONT)))
      ffmpeg([
        `-f lavfi -i testsrc=s=96x64:r=${right.info.fps}:d=2 -pix_fmt yuv420p -c:v libx264`,
        '-x264-params open-gop=1:keyint=8:b-adapt=0:bframes=2',
        [path],
      ]);
    const { warnings } = await lerobotMerge({ inputs: [input], output: join(newFolder(), 'out') });
    assert.match(JSON.stringify(warnings), /open GOPs.*belong to no episode/);
    editInfo(input, ({ features }) => (features.action.dtype = 'int64'));
    await assert.rejects(write(lerobotMerge, { inputs: [input] }), /its column has fractions/);
  },
);
