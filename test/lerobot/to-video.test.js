import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { lerobotMerge, lerobotToVideo, status, verify } from '../../dist/src/index.js';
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
import { expectExit, list, needsPython, newFolder, succeed } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';

await runStepsInProcess();

const convert = (input, output, ...flags) => ['lerobot', 'to-video', input, '-o', output, '--workers', 1, ...flags];

test("the result has lerobot's values, and the rows and statistics that lerobot drops", needsFixtures, async () => {
  const folder = newFolder();
  await succeed(convert(fixture('images'), join(folder, 'out')));
  const [ours, theirs, source, pictures] = peer(
    '[*map(dump, a), check_pictures(a[0])]',
    join(folder, 'out'),
    fixture('images_as_video'),
    fixture('images'),
  );
  for (const { dtype, info } of Object.values(theirs.info.features)) if (dtype === 'video') info['video.preset'] = 9;
  for (const part of ['info', 'tasks', 'rows']) assert.deepEqual(ours[part], theirs[part], part);
  assertClose(
    ours.episodes,
    theirs.episodes.map((row, i) => ({ ...source.episodes[i], ...row })),
    1e-9,
  );
  assertClose(ours.stats['observation.images.front'], source.stats['observation.images.front'], 1e-6);
  assert.deepEqual(
    [pictures, list(folder), Object.keys(ours.hub.info.features)],
    [56, ['out', 'out.job'], Object.keys(theirs.types)],
  );
  assert.equal(ours.types.action, source.types.action);
  assert.match((await succeed(convert(fixture('images'), join(folder, 'out')))).stderr, /Already complete/);
});

longTest('camera statistics that the input lacks are measured as lerobot measures them', needsFixtures, async () => {
  const input = copyOf('images');
  const output = join(newFolder(), 'out');
  rmSync(join(input, 'meta/stats.json'));
  peer(
    "edit(a[0], lambda t: t.drop_columns([name for name in t.column_names if name.startswith('stats/')]))",
    join(input, EPISODES),
  );
  await complete(lerobotToVideo, { input, output, codec: 'hevc', gop: 5, crf: 20 });
  const [ours, source, pictures] = peer('[*map(dump, a), check_pictures(a[0])]', output, fixture('images'));
  for (const [i, row] of source.episodes.entries())
    for (const name of Object.keys(row)) assertClose(ours.episodes[i][name], row[name], 2e-3, name);
  assert.equal(pictures, 56);
});

test('a dry run of one task does not say that its work is done', needsFixtures, async () => {
  const cwd = newFolder();
  const { stderr } = await succeed(convert(fixture('images'), 'out', '--task', '0/2', '--dry-run'), { cwd });
  assert.match(stderr, /^Dry run: .* Nothing was written/m);
  assert.deepEqual(list(cwd), []);
});

test(
  'tasks write shards that are numbered from 0, even out of one row group, and the last merges them',
  needsPython,
  async () => {
    const cwd = newFolder();
    peer('make(a[0], [9, 30, 4, 11, 8])', join(cwd, 'in'));
    const asJpeg =
      "[{'bytes': (Image.open(io.BytesIO(p['bytes'])).save(f, 'jpeg'), f.getvalue())[1]} for p in v for f in [io.BytesIO()]]";
    peer(`replace(a[0], 'eye', lambda v: ${asJpeg})`, join(cwd, 'in', DATA));
    const options = { input: join(cwd, 'in'), output: join(cwd, 'out'), codec: 'h264', gop: 12 };
    for (const task of ['2/3', '0/3']) await complete(lerobotToVideo, { ...options, task });
    assert.ok(!existsSync(join(cwd, 'out')));
    await complete(lerobotToVideo, { ...options, task: '1/3' });
    assert.deepEqual(list(join(cwd, 'out.shards')), ['shard_0000', 'shard_0001', 'shard_0002']);
    const shards = list(join(cwd, 'out.shards')).map((name) => join(cwd, 'out.shards', name));
    assert.ok((await verify({ inputs: [options.output, ...shards] })).ok);
    const [{ rows }, pictures] = peer('[dump(a[0]), check_pictures(a[0])]', join(cwd, 'out'));
    assert.deepEqual([pictures, rows.map((row) => row['observation.state'][0])], [62, [...Array(62).keys()]]);
    rmSync(join(cwd, 'out.shards'), { recursive: true });
    assert.ok((await status({ job: options.output })).ok);
  },
);

longTest('what cannot be converted is named, and a damaged picture publishes nothing', needsFixtures, async () => {
  const output = join(newFolder(), 'out');
  const depth = copyOf('images');
  editInfo(depth, ({ features }) => (features['observation.images.wrist'].info = { is_depth_map: true }));
  await assertRefused(lerobotToVideo({ input: depth, output }), /observation\.images\.wrist is a depth camera/);
  await assertRefused(lerobotToVideo({ input: fixture('merged'), output }), /has video already/);
  await assertRefused(lerobotToVideo({ input: fixture('extra/array2d'), output }), /no feature of the dtype image/);
  const paths = copyOf('images');
  peer("replace(a[0], 'observation.images.front', lambda v: [{'path': 'a.png'}] * len(v))", join(paths, DATA));
  await assertRefused(lerobotMerge({ inputs: [paths], output }), /only its path/);
  const jittered = copyOf('images');
  peer("replace(a[0], 'timestamp', lambda v: [x + 0.01 for x in v])", join(jittered, DATA));
  await assertRefused(lerobotToVideo({ input: jittered, output }), /has the timestamp/);
  const damaged = copyOf('images');
  peer(
    "replace(a[0], 'observation.images.front', lambda v: v[:20] + [{'bytes': v[20]['bytes'][:90]}] + v[21:])",
    join(damaged, DATA),
  );
  assert.match(
    (await expectExit(1, convert(damaged, output, '--codec', 'h264'))).stderr,
    /observation\.images\.front, episode 1: ffmpeg/,
  );
  assert.ok(!existsSync(output));
});
