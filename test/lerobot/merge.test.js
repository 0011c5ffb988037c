import assert from 'node:assert/strict';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { lerobotMerge, retry, status, verify } from '../../dist/src/index.js';
import {
  assertClose,
  assertRefused,
  complete,
  copyOf,
  DATA,
  editInfo,
  EPISODES,
  fixture,
  needsFixtures,
  peer,
  runStepsInProcess,
} from '../helpers/lerobot.js';
import { expectExit, hashTree, list, needsPython, newFolder, succeed } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

await runStepsInProcess();

const SHARDS = [0, 1, 2].map((number) => `shards/shard_000${number}`);
const FRONT = 'videos/observation.images.front/chunk-000/file-000.mp4';
const H264 = '-c:v libx264 -pix_fmt yuv420p';

const merge = async (inputs, options) => (await complete(lerobotMerge, { inputs, ...options })).output;
const read = (output) => peer('[dump(a[0]), numeric_stats(a[0]), check_pictures(a[0])]', output);

/** A value on the border of two bins may count in either, so a quantile may differ by one of 5,000 bins. */
function assertStats(actual, expected) {
  assert.deepEqual(Object.keys(actual).sort(), Object.keys(expected).sort());
  for (const [key, stats] of Object.entries(expected)) {
    const bin = key.includes('images') ? 0 : Math.max(...stats.max.map((max, i) => max - stats.min[i])) / 5000;
    for (const name of Object.keys(stats))
      assertClose(actual[key][name], stats[name], 1e-6 + (name[0] === 'q' ? bin : 0), `${key}/${name}`);
  }
}

const LIKE_LEROBOT = {
  merged: [SHARDS],
  merged_small_files: [SHARDS, { dataFilesSizeInMb: 0.0055, videoFilesSizeInMb: 0.0125, chunksSize: 2 }],
  merged_no_concat: [SHARDS, { concatenateData: false, concatenateVideos: false }],
  'extra/images_merged': [['images', 'extra/images_b']],
  'extra/resumed_merged': [[SHARDS[0], 'extra/resumed']],
};

for (const [name, [inputs, options]] of Object.entries(LIKE_LEROBOT)) {
  test(`a merge gives the values of lerobot's ${name}, with its faults mended`, needsFixtures, async () => {
    const output = await merge(inputs.map(fixture), options);
    const [ours, measured, pictures] = read(output);
    const theirs = peer('dump(a[0])', fixture(name));
    assert.deepEqual(Object.keys(hashTree(output)), Object.keys(hashTree(fixture(name))));
    for (const part of ['info', 'tasks', 'taskIndex', 'rows', 'rowGroups'])
      assert.deepEqual(ours[part], theirs[part], part);
    assertClose(
      ours.episodes,
      theirs.episodes.map((row) => ({ ...row, 'meta/episodes/file_index': 0 })),
      1e-9,
    );
    assert.deepEqual(Object.keys(ours.episodes[0]), Object.keys(theirs.episodes[0]));
    assertStats(ours.stats, { ...theirs.stats, ...measured });
    assert.equal(pictures, 2 * ours.info.total_frames);
    const recorded = peer('dump(a[0])', fixture(inputs[0]));
    assert.deepEqual([ours.types, ours.hub.info], [recorded.types, recorded.hub.info]);
    const { ok, warnings } = await verify({ inputs: [output] });
    assert.deepEqual([ok, warnings], [true, []]);
  });
}

test(
  "a merge of merges, ours and lerobot's, has every picture in place and its vectors back",
  needsFixtures,
  async () => {
    const inner = await merge(SHARDS.map(fixture), { videoFilesSizeInMb: 0.0125 });
    const [ours, measured, pictures] = read(
      await merge([fixture('merged_small_files'), inner, fixture('extra/resumed_merged'), fixture('images_as_video')]),
    );
    assert.equal(pictures, 2 * (138 + 138 + 60 + 28));
    assert.deepEqual(
      ours.rows.map(({ index }) => index),
      [...ours.rows.keys()],
    );
    assert.match(ours.types['observation.state'], /^fixed_size_list.*\[4\]$/);
    assert.deepEqual(ours.hub.info, peer('dump(a[0])', fixture(SHARDS[0])).hub.info);
    assertClose(ours.stats.action, measured.action, 1e-6);
    // The converted dataset's rows had neither tasks nor statistics. Those of the dataset that it was made from do.
    const last = ours.episodes.at(-1);
    const source = peer('dump(a[0])', fixture('images')).episodes.at(-1);
    for (const column of ['tasks', 'stats/action/mean', 'stats/action/q50', 'stats/action/count'])
      assertClose(last[column], source[column], 1e-3, column);
  },
);

test(
  'a matrix feature, an empty input, no stats.json and harmless differences are all merged',
  needsFixtures,
  async () => {
    const [matrix, measured] = read(await merge([fixture('extra/array2d'), copyOf('extra/array2d')]));
    const source = peer('dump(a[0])', fixture('extra/array2d'));
    assert.deepEqual(
      matrix.rows.map(({ grid, note }) => [grid, note]),
      [...source.rows, ...source.rows].map(({ grid, note }) => [grid, note]),
    );
    assertStats(matrix.stats, measured);

    const [empty, bare, old] = SHARDS.map((name) => copyOf(name));
    for (const name of ['data', 'videos', 'meta/episodes', 'meta/tasks.parquet', 'meta/stats.json'])
      rmSync(join(empty, name), { recursive: true });
    editInfo(empty, (info) => {
      Object.assign(info, { total_episodes: 0, total_frames: 0, total_tasks: 0 });
      for (const feature of Object.values(info.features)) delete feature.info;
    });
    rmSync(join(bare, 'meta/stats.json'));
    copyFileSync(fixture('extra/tasks_legacy_index.parquet'), join(old, 'meta/tasks.parquet'));
    editInfo(old, ({ features }) => {
      features.action.fps = features.index.fps = 30;
      features['observation.images.front'].video_info = { 'video.is_depth_map': false, 'video.fps': 30 };
      delete features['observation.images.front'].info.is_depth_map;
    });
    peer(
      "edit(a[0], lambda t: t.drop_columns(['stats/action/q50']).set_column(t.schema.get_field_index('stats/next.done/max') - 1, 'stats/next.done/max', t['stats/next.done/max'].cast(pa.list_(pa.bool_()))))",
      join(old, EPISODES),
    );
    const [ours] = read(await merge([empty, fixture(SHARDS[0]), bare, old]));
    const theirs = peer('dump(a[0])', fixture('merged'));
    for (const part of ['info', 'tasks', 'rows']) assert.deepEqual(ours[part], theirs[part], part);
    assertClose(ours.episodes, theirs.episodes, 1e-3);
    assertClose(ours.stats['observation.images.front'], theirs.stats['observation.images.front'], 1e-6);
  },
);

test('columns that we do not know pass through, whatever their type and compression', needsFixtures, async () => {
  const inputs = SHARDS.filter((_, i) => i !== 1).map((name) => copyOf(name));
  const nested =
    "pa.array([[{'role': 'é', 'at': 2**62 + i, 'raw': bytes([255, i])}] * (i % 3) for i in range(len(t))])";
  const add = `lambda t: t.append_column('language', ${nested}).append_column('when', pa.array(range(len(t)), pa.timestamp('ns')).cast(pa.int64()))`;
  for (const input of inputs)
    peer(
      `[write(a[0], (${add})(pq.read_table(a[0])), compression='zstd'), edit(a[1], ${add})]`,
      join(input, DATA),
      join(input, EPISODES),
    );
  await assertRefused(merge(inputs), /does not declare its column language.*--drop-feature language/);
  for (const input of inputs)
    editInfo(input, ({ features }) => (features.language = { dtype: 'language', shape: [1] }));
  const output = await merge(inputs);
  assert.equal(peer('dump(a[0])["info"]["features"]["when"]["dtype"]', output), 'int64');
  const column = (folder, roots) =>
    peer("[repr((row.get('language'), row.get('when'))) for root in a[1] for row in rows(root, a[0])]", folder, roots);
  for (const folder of ['data', 'meta/episodes']) assert.deepEqual(column(folder, [output]), column(folder, inputs));
});

test('pyarrow reads every dtype after a merge', needsPython, async () => {
  const root = join(newFolder(), 'in');
  const dtypes = 'bool int8 int16 int32 uint8 uint16 uint32 uint64 float16 float64'.split(' ');
  const columns =
    '{d + n: pa.array(v if n == "" else [[x, x] for x in v], pa.from_numpy_dtype(d) if n == "" else pa.list_(pa.from_numpy_dtype(d))) for d in a[2] for v in [np.arange(100, 105).astype(d)] for n in ("", "s")}';
  peer(
    `[make(a[0], [5]), edit(a[1], lambda t: pa.table(dict(zip(t.column_names, t.columns)) | ${columns}))]`,
    root,
    join(root, DATA),
    dtypes,
  );
  editInfo(root, ({ features }) =>
    dtypes.forEach((dtype) =>
      Object.assign(features, { [dtype]: { dtype, shape: [1] }, [`${dtype}s`]: { dtype, shape: [2] } }),
    ),
  );
  const [ours, measured] = read(await merge([root]));
  assert.deepEqual(
    [ours.rows, ours.types.uint8, ours.types.int16s],
    [peer('dump(a[0])', root).rows, 'uint8', 'fixed_size_list<element: int16>[2]'],
  );
  assertStats(ours.stats, measured);
});

test(
  'extra files in meta are kept if the inputs agree on them, and never misread or deleted',
  needsFixtures,
  async () => {
    const inputs = [copyOf(SHARDS[0]), copyOf(SHARDS[2])];
    const output = join(newFolder(), 'out');
    for (const input of inputs)
      for (const [name, text] of [
        ['modality.json', '{}'],
        ['notes.txt', input],
      ])
        writeFileSync(join(input, 'meta', name), text);
    editInfo(inputs[1], ({ features }) => delete features['observation.images.front'].info['video.channels']);
    assert.match((await complete(lerobotMerge, { inputs, output })).notices, /notes.txt is not the same in all inputs/);
    writeFileSync(join(output, 'meta/mine.json'), '');
    await merge([...inputs, fixture(SHARDS[1])], { output });
    assert.deepEqual(list(join(output, 'meta')), ['episodes', 'info.json', 'mine.json', 'stats.json', 'tasks.parquet']);
    rmSync(join(output, 'meta/info.json'));
    writeFileSync(join(output, 'data/chunk-000/mine.parquet'), '');
    await assertRefused(merge(inputs, { output }), /did not write it/);
    for (const input of inputs) writeFileSync(join(input, 'meta/subtasks.parquet'), input);
    await assertRefused(merge(inputs, { output, overwrite: true }), /subtasks.parquet differs/);
  },
);

longTest(
  'videos are joined only where their streams agree; B-frames and depth are no obstacle',
  needsPython,
  async () => {
    const folder = newFolder();
    const build = (encodings) =>
      peer(
        '[make(f"{a[0]}/{a[2]}{i}", [7, 18], 25 * i, e) or f"{a[0]}/{a[2]}{i}" for i, e in enumerate(a[1])]',
        folder,
        encodings,
        encodings.length,
      );
    const pieces = [
      H264,
      H264,
      `${H264} -bf 0`,
      `${H264} -bf 0 -video_track_timescale 90000`,
      `${H264} -bf 0 -video_track_timescale 90000`,
      `${H264} -bf 0 -movflags frag_keyframe+empty_moov`,
    ];
    const mixed = await merge(build(pieces));
    assert.equal(peer('check_pictures(a[0])', mixed), 150);
    assert.equal(list(join(mixed, 'videos/eye/chunk-000')).length, 4);

    const inputs = build(Array(3).fill('-c:v libx265 -pix_fmt gray12le -x265-params lossless=1:log-level=error'));
    for (const input of inputs) editInfo(input, ({ features }) => (features.eye.info = { 'video.is_depth_map': true }));
    const depth = await merge(inputs);
    const [{ info }, , pictures] = read(depth);
    assert.deepEqual(
      [pictures, info.features.eye.info.is_depth_map, list(join(depth, 'videos/eye/chunk-000')).length],
      [75, true, 1],
    );
  },
);

longTest(
  'every problem of every shard is listed at once, and --allow-missing merges the rest',
  needsFixtures,
  async () => {
    const folder = newFolder();
    const shard = (number) => copyOf(SHARDS[0], join(folder, `shard_000${number}`));
    editInfo(shard(0), ({ features }) => (features.action.names = ['a', 'b']));
    shard(1);
    rmSync(join(shard(3), DATA));
    editInfo(shard(4), (info) => info.total_frames++);
    copyFileSync(fixture(`${SHARDS[2]}/${FRONT}`), join(shard(5), FRONT));
    editInfo(shard(6), (info) => (info.codebase_version = 'v1.6'));
    truncateSync(join(shard(7), FRONT), 2000);
    shard(8);
    const args = ['lerobot', 'merge', '--shards-dir', folder, '--num-shards', 10, '--output-dir', join(folder, 'out')];
    const { stderr } = await expectExit(2, [...args, '--workers', 1]);
    for (const problem of [
      /shard_0000: it differs from .*shard_0001: the names of action is \["a","b"\], not \["dx","dy"\]/,
      /shard_0002: it does not exist/,
      /shard_0003: data.*: it is missing/,
      /shard_0004: .*total_frames is 40, and there are 39/,
      /shard_0005: .*too short: it has 36 frames/,
      /shard_0006: .*"v1.6", not v2.0, v2.1 or v3.0/,
      /shard_0007: .*cut short/,
      /shard_0009: it does not exist/,
    ])
      assert.match(stderr, problem);
    assert.ok(list(folder).every((name) => name.startsWith('shard_')));
    const { json } = await succeed([...args, '--allow-missing', '--json', '--workers', 1]);
    assert.deepEqual([json.datasets, json.frames, new Set(json.skipped.map(({ source }) => source)).size], [2, 78, 8]);
    assert.equal(peer('check_pictures(a[0])', json.output), 156);
    await assertRefused(merge([], { shardsDir: folder, numShards: 10, output: json.output }), /8 of 10 datasets/);
  },
);

longTest(
  "the old script's line works, into an empty folder, and nothing is replaced unasked",
  needsFixtures,
  async () => {
    const cwd = newFolder();
    const before = hashTree(copyOf('shards', join(cwd, 'D')));
    mkdirSync(join(cwd, 'O'));
    const line =
      'lerobot merge --shards-dir D --output-dir O --output-repo-id me/droid --num-shards 3 --logs-dir L --slurm 0 --partition P --cpus-per-task 16 --mem-per-cpu 8G --time-limit 08:00:00'.split(
        ' ',
      );
    assert.match((await succeed(line, { cwd })).stderr, /11 episodes.*\nRepo id: me\/droid/);
    assert.deepEqual(
      [list(cwd), list(join(cwd, 'L')), hashTree(join(cwd, 'D'))],
      [['D', 'L', 'O'], ['aggregate_video_shards'], before],
    );
    assert.match((await succeed(line, { cwd })).stderr, /Already complete/);

    const whole = hashTree(join(cwd, 'O'));
    rmSync(join(cwd, 'O', FRONT));
    const job = join(cwd, 'L/aggregate_video_shards');
    assert.equal((await status({ job })).ok, false);
    assert.ok((await retry({ job })).ok);
    assert.deepEqual(hashTree(join(cwd, 'O')), whole);

    const mergeOne = (output, overwrite) =>
      merge([join(cwd, 'D/shard_0000')], { output: join(cwd, output), overwrite });
    writeFileSync(join(cwd, 'O/README.md'), 'mine');
    await assertRefused(mergeOne('O'), /this job did not write it/);
    await mergeOne('O', true);
    assert.equal(peer('check_pictures(a[0])', join(cwd, 'O')), 78);
    assert.equal(readFileSync(join(cwd, 'O/README.md'), 'utf8'), 'mine');
    for (const output of ['D/shard_0000', 'D/shard_0000/in', 'D'])
      await assertRefused(mergeOne(output, true), /one inside the other/);
  },
);

test('a stopped merge leaves no output, and the next keeps its finished files', needsFixtures, async () => {
  const folder = newFolder();
  const options = { inputs: SHARDS.map(fixture), output: join(folder, 'out'), concatenateVideos: false, workers: 1 };
  const stopping = new AbortController();
  const onProgress = ({ unit, done }) => unit === 'files' && done === 3 && stopping.abort();
  await assert.rejects(lerobotMerge({ ...options, signal: stopping.signal, onProgress }), { name: 'AbortError' });
  assert.ok(!existsSync(options.output));
  const built = statSync(join(folder, 'out.partial', list(join(folder, 'out.partial'))[0], FRONT), { bigint: true });
  assert.ok((await lerobotMerge(options)).ok);
  assert.equal(statSync(join(options.output, FRONT), { bigint: true }).mtimeNs, built.mtimeNs);
  assert.deepEqual(
    [list(folder), hashTree(options.output)],
    [['out', 'out.job'], hashTree(await merge(options.inputs, { concatenateVideos: false }))],
  );
});

test('verify finds what the loader overlooks', needsFixtures, async () => {
  const sound = [...SHARDS, 'merged_small_files', 'images', 'images_as_video', 'extra/resumed_merged', 'extra/array2d'];
  assert.ok((await verify({ inputs: sound.map(fixture) })).ok);
  const column = (file, name, change) => (root) =>
    peer(`replace(a[0], a[1], lambda v: ${change})`, join(root, file), name);
  const damages = [
    [/total_episodes is 4/, (root) => editInfo(root, (info) => info.total_episodes++)],
    [/row 5 has .* index 6/, column(DATA, 'index', 'v[:5] + [6] + v[6:]')],
    [/task_index 9/, column(DATA, 'task_index', '[9] + v[1:]')],
    [/frame 1 of episode 0 has the timestamp/, column(DATA, 'timestamp', '[0, 0.04] + v[2:]')],
    [/episode 1 has the rows/, column(EPISODES, 'dataset_from_index', '[v[0], v[1] + 1, v[2]]')],
    [
      /inside the episode before/,
      column(EPISODES, 'videos/observation.images.front/from_timestamp', '[v[0], v[1] - 1 / 30, v[2]]'),
    ],
    [
      /where there is no frame/,
      column(EPISODES, 'videos/observation.images.front/from_timestamp', '[v[0], v[1] + 0.001, v[2]]'),
    ],
    [
      /not every row has the 2 numbers/,
      (root) =>
        peer(
          "edit(a[0], lambda t: t.set_column(1, 'action', pa.array([[1], [2, 3, 4]] + t['action'].to_pylist()[2:], pa.list_(pa.float32()))))",
          join(root, DATA),
        ),
    ],
    [/goes by position/, column('meta/tasks.parquet', 'task_index', 'v[::-1]')],
    [
      /no pandas index/,
      (root) => peer('edit(a[0], lambda t: t.replace_schema_metadata())', join(root, 'meta/tasks.parquet')),
    ],
    [
      /the feature action has no column/,
      (root) => peer("edit(a[0], lambda t: t.drop_columns(['action']))", join(root, DATA)),
    ],
    [/no episode is in it/, (root) => copyFileSync(join(root, DATA), join(root, 'data/chunk-000/file-007.parquet'))],
    [/frame 1 is at 0\.033333 s/, (root) => editInfo(root, (info) => (info.fps = 25))],
    [/info\.json: it is missing/, (root) => rmSync(join(root, 'meta/info.json'))],
  ];
  const roots = damages.map(([, damage]) => [copyOf(SHARDS[0])].map((root) => (damage(root), root))[0]);
  const { failures } = (await expectExit(1, ['verify', ...roots, '--json'])).json;
  for (const [i, [problem]] of damages.entries())
    assert.match(failures.flatMap(({ source, cause }) => (source === roots[i] ? cause : [])).join('\n'), problem);
});

test('retry keeps the episodes of a shard that was removed after the merge', needsFixtures, async () => {
  const cwd = newFolder();
  for (const name of ['shard_0000', 'shard_0001']) copyOf(SHARDS[0], join(cwd, 'in', name));
  await merge([], { shardsDir: join(cwd, 'in'), numShards: 2, output: join(cwd, 'out') });
  const before = hashTree(join(cwd, 'out'));
  rmSync(join(cwd, 'in/shard_0001'), { recursive: true });
  assert.ok((await retry({ job: join(cwd, 'out') })).ok);
  assert.deepEqual(hashTree(join(cwd, 'out')), before);
});
