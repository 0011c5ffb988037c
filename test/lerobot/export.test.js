// `lerobot export`, against pyarrow, ffmpeg and a dataset that lerobot 0.3.3 wrote.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { lerobotExport, lerobotMerge } from '../../dist/src/index.js';
import {
  assertClose,
  assertRefused,
  complete,
  copyOf,
  editInfo,
  EPISODES,
  fixture,
  needsFixtures,
  peer,
  runStepsInProcess,
} from '../helpers/lerobot.js';
import { needsPython, newFolder, succeed } from '../helpers/run.js';
import { longTest } from '../helpers/suite.js';

await runStepsInProcess();

const exported = (input, options) => complete(lerobotExport, { input, to: 'v2.1', ...options });
const readV2 = (root) => peer('__import__("peer_v2").read_v2(a[0])', root);
const haveSameRows = (...roots) => peer('__import__("peer_v2").same_rows(*a)', ...roots);
const linesOf = (root, name) =>
  readFileSync(join(root, `meta/${name}.jsonl`), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

function made(lengths, encoding) {
  const root = join(newFolder(), 'in');
  peer('make(a[0], a[1], encoding=a[2])', root, lengths, encoding);
  return root;
}

/** Gives the export's report and what the peer read of it. */
async function checkRoundTrip(input) {
  const report = await exported(input);
  const found = readV2(report.output);
  const back = await complete(lerobotMerge, { inputs: [report.output] });
  assert.ok(haveSameRows(input, report.output, back.output));
  assert.equal(peer('check_pictures(a[0])', back.output), peer('check_pictures(a[0])', input));
  return { ...report, found };
}

test('lerobot’s conversion to v3.0 is undone, with added files and columns', needsFixtures, async () => {
  const [input, original] = [copyOf('v21/video_as_v30'), fixture('v21/video')];
  writeFileSync(join(input, 'meta/modality.json'), '{"state": {}}');
  peer('edit(a[0], lambda t: t.append_column("takes", pa.array([[1, 2], None, []])))', join(input, EPISODES));
  const { output, encodedVideos, found } = await checkRoundTrip(input);
  assert.equal(encodedVideos, 0);
  assert.equal(readFileSync(join(output, 'meta/modality.json'), 'utf8'), '{"state": {}}');
  const { features, ...info } = JSON.parse(readFileSync(join(original, 'meta/info.json')));
  assert.deepEqual({ ...found.info, features }, { ...info, features });
  for (const [key, { info: stated = {} }] of Object.entries(features))
    for (const name of Object.keys(stated)) assert.equal(found.info.features[key].info[name], stated[name]);
  assert.deepEqual(found.tasks, linesOf(original, 'tasks'));
  const sorted = (episode) => ({ ...episode, tasks: episode.tasks.toSorted() });
  const episodes = linesOf(original, 'episodes').map((line, i) => ({ ...line, takes: [[1, 2], null, []][i] }));
  assert.deepEqual(found.episodes.map(sorted), episodes.map(sorted));
  const asNumbers = (lines) =>
    JSON.parse(JSON.stringify(lines), (_, value) => (typeof value === 'boolean' ? +value : value));
  assertClose(found.stats, asNumbers(linesOf(original, 'episodes_stats')), 1e-4);
});

test('a feature that v2.1 cannot hold is refused, and the advice works', needsFixtures, async () => {
  const input = copyOf('shards/shard_0000');
  const key = 'observation.images.wrist';
  editInfo(input, ({ features }) => (features[key].info.is_depth_map = true));
  await assertRefused(exported(input), /is a video of depths \(use --drop-feature observation.images.wrist\)/);
  const { output } = await exported(input, { dropFeature: [key] });
  assert.ok(!existsSync(join(output, 'videos/chunk-000', key)));
});

for (const name of ['images', 'images_as_video', 'extra/array2d'])
  longTest(`merging the export of ${name} gives its rows and pictures`, needsFixtures, () =>
    checkRoundTrip(fixture(name)),
  );

for (const [name, encoding, encodedVideos] of [
  ['closed groups with B-frames', '-c:v libx264 -bf 2 -x264-params keyint=6:scenecut=0:b-adapt=0', 0],
  ['one group with B-frames', '-c:v libx264 -bf 3 -x264-params scenecut=0:b-adapt=0', 3],
  ['open groups', '-c:v libx265 -x265-params log-level=none:keyint=6:scenecut=0:b-adapt=0:bframes=3', 3],
])
  longTest(`each video of ${name} decodes alone to its own frames`, needsPython, async () => {
    const report = await exported(made([6, 12, 5], `${encoding} -pix_fmt yuv420p`));
    assert.deepEqual(readV2(report.output).markers.eye, [...Array(23).keys()]);
    assert.equal(report.encodedVideos, encodedVideos);
  });

for (const [name, first] of Object.entries({ before: 3, after: 0 }))
  longTest(`frames that are stored ${name} a video's only episode are left out`, needsPython, async () => {
    const encoding = '-c:v libx264 -bf 0 -pix_fmt yuv420p';
    const [input, longer] = [made([9], encoding), made([12], encoding)];
    const video = 'videos/eye/chunk-000/file-000.mp4';
    const ffmpeg = (...args) => execFileSync(peer('FFMPEG'), ['-v', 'error', '-y', ...args], { encoding: 'utf8' });
    ffmpeg('-ss', String(first / 30), '-i', join(longer, video), '-c', 'copy', join(input, video));
    const { output } = await exported(input);
    const shown = Array.from({ length: 9 }, (_, i) => first + i);
    assert.deepEqual(readV2(output).markers.eye, shown);
    const written = join(output, 'videos/chunk-000/eye/episode_000000.mp4');
    const packets = ffmpeg('-ignore_editlist', '1', '-i', written, '-c', 'copy', '-f', 'framecrc', '-');
    assert.equal(packets.match(/^0,/gm).length, 9);
  });

longTest('statistics of a key with `image` in it are 3x1x1, or left out with a warning', needsPython, async () => {
  const input = made([2, 3], '-c:v libx264 -g 1 -pix_fmt yuv420p');
  const eye = { min: [0], max: [1], mean: [0.5], std: [0.25], count: [5] };
  writeFileSync(join(input, 'meta/stats.json'), JSON.stringify({ eye }));
  const renameFeature = { eye: 'image', 'observation.state': 'image_centre' };
  const { output, warnings } = await exported(input, { renameFeature });
  const [{ stats }] = linesOf(output, 'episodes_stats');
  assert.deepEqual(stats.image.mean, [[[0.5]], [[0.5]], [[0.5]]]);
  assert.ok(!('image_centre' in stats));
  assert.match(JSON.stringify(warnings), /statistics of image_centre will be only in stats.json/);
  assert.deepEqual(JSON.parse(readFileSync(join(output, 'meta/stats.json'))).image_centre.max, [4, 4]);
});

longTest('splits are kept, unless they are stale', needsPython, async () => {
  const input = made([1, 1, 1]);
  for (const [splits, expected = splits] of [[{ train: '0:2', val: '2:3' }], [{ train: '0:9' }, { train: '0:3' }]]) {
    editInfo(input, (info) => (info.splits = splits));
    assert.deepEqual(readV2((await exported(input)).output).info.splits, expected);
  }
});

longTest('episode 1000 opens the second chunk, and a rerun has nothing to do', needsPython, async () => {
  const input = made(Array(1001).fill(1), '-c:v libx264 -g 1 -preset ultrafast -pix_fmt yuv420p');
  const output = join(newFolder(), 'out');
  const line = ['lerobot', 'export', input, '--to', 'v2.1', '-o', output, '--no-fsync'];
  await succeed(line);
  const { total_chunks, total_videos } = JSON.parse(readFileSync(join(output, 'meta/info.json')));
  assert.deepEqual([total_chunks, total_videos], [2, 1001]);
  const last = join(output, 'videos/chunk-001/eye/episode_001000.mp4');
  assert.deepEqual(peer('decode(a)[a[0]]', last), [[0], [1000 % 256]]);
  assert.equal(
    peer('pq.read_table(a[0])["index"][0].as_py()', join(output, 'data/chunk-001/episode_001000.parquet')),
    1000,
  );
  assert.equal(JSON.parse((await succeed([...line, '--json'])).stdout).items.alreadyDone, 1);
});
