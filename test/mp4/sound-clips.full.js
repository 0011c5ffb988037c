// Sound through the `clips` command: in the MP4, and as a field.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { DECODERS, ffmpeg, numbersInVideo } from '../helpers/clips.js';
import { needsPython, newFolder, python, succeed } from '../helpers/run.js';
import { membersIn, serve } from '../helpers/tars.js';
import { assertInStep, beeps, decode, findBeeps, FPS, makeVideo, samplesOf } from './sound-marks.js';

const H264 = '-c:v libx264 -pix_fmt yuv420p -g 10 -sc_threshold 0';
/** The pictures start 0.25 s after the sound. */
const timeOf = (k) => (k < 8 ? k + 0.25 : undefined);

function lateVideo(name, recipe = '') {
  const source = [makeVideo('source.mov', [beeps(8), H264, '-c:a aac', recipe])];
  const path = join(newFolder(), name);
  ffmpeg(['-itsoffset 0.25 -i', source, '-i', source, '-map 0:v -map 1:a -c copy', [path]]);
  return path;
}

/** Each sample's JSON, and the paths of its other fields. */
async function clipsOf(inputs, flags) {
  const folder = newFolder();
  const shard = join(folder, 'clips.tar');
  const { json: report } = await succeed(['clips', ...inputs, '-o', shard, '--json', ...flags.split(' ')]);
  const samples = {};
  for (const [name, data] of await membersIn(readFileSync(shard))) {
    const [key, field] = name.split(/\.(.*)/);
    const path = join(folder, name.replaceAll('/', '_'));
    writeFileSync(path, data);
    (samples[key] ??= {})[field] = field === 'json' ? JSON.parse(data) : path;
  }
  return { report, shard, samples: Object.values(samples) };
}

/** The file's first picture says where it starts. Its sound is read as a reader that knows no edit lists would. */
function assertFileInStep({ mp4, json }, tolerance) {
  const stretch = { start: numbersInVideo(mp4)[0] / FPS, seconds: json.frames / json.fps };
  const bare = `${mp4}.flv`;
  ffmpeg(['-ignore_editlist 1 -i', [mp4], '-vn -c copy', [bare]]);
  const samples = decode(bare);
  assertInStep(findBeeps(samples), stretch, timeOf, tolerance);
  assert.ok(Math.abs(samples.length - stretch.seconds * 48_000) < 1024, `${samples.length} for ${stretch.seconds} s`);
}

for (const decoder of DECODERS) {
  test(`${decoder}: an MP4 with copied pictures has its sound in step, and as a field`, async () => {
    const flags = `--format mp4 --start 0.6 --clip-seconds 3 --audio wav --decoder ${decoder}`;
    const { samples, report } = await clipsOf([lateVideo('a.mp4')], flags);
    assert.equal(samples.length, 2);
    assert.ok(decoder !== 'libav' || report.copiedFrames > 0);
    for (const [i, sample] of samples.entries()) {
      assertFileInStep(sample, 0.012);
      const field = samplesOf({ path: sample.wav });
      assert.equal(field.length, 3 * 48_000);
      assertInStep(findBeeps(field), { start: 0.6 + 3 * i, seconds: 3 }, timeOf, 0.001);
    }
  });
}

test('sound is in step at another frame rate, and at a variable one', async () => {
  const uneven = lateVideo('a.mkv', "-vf select='not(between(n,33,38)+eq(mod(n,7),2))' -vsync vfr");
  for (const [video, flags] of [
    [lateVideo('a.ts'), ' --fps 5 --sample-rate 16000'],
    [uneven, ''],
  ]) {
    const { samples } = await clipsOf([video], `--format mp4 --start 2 --end 6${flags}`);
    assert.equal(samples.length, 1);
    const stretch = { start: 2, seconds: 4 };
    assertInStep(findBeeps(decode(samples[0].mp4)), stretch, timeOf, 0.013);
  }
});

test('frames from a large file on a server get their sound too', async (context) => {
  // Of a large MP4 whose sound is not wanted, only some pictures are fetched.
  const padding = Buffer.alloc(9 << 20);
  padding.writeUInt32BE(padding.length);
  padding.write('free', 4);
  const bytes = Buffer.concat([readFileSync(lateVideo('a.mp4')), padding]);
  const url = await serve(context, ({ headers, method }, response) => {
    const [, from = 0, to = bytes.length - 1] = /(\d+)-(\d+)?/.exec(headers.range ?? '') ?? [];
    const body = bytes.subarray(Number(from), Number(to) + 1);
    const range = headers.range && { 'content-range': `bytes ${from}-${to}/${bytes.length}` };
    response.writeHead(range ? 206 : 200, {
      'accept-ranges': 'bytes',
      etag: '"1"',
      'content-length': body.length,
      ...range,
    });
    response.end(method === 'HEAD' ? undefined : body);
  });
  const { samples } = await clipsOf(
    [`http://${url}/a.mp4`],
    '--count 2 --start 5 --end 7 --audio flac --sample-rate 22050',
  );
  assert.equal(decode(samples[0].flac, '').length, 44_100);
  assertInStep(findBeeps(decode(samples[0].flac)), { start: 5, seconds: 2 }, timeOf, 0.001);
});

test('datasets loads a shard in which only some videos have sound', needsPython, async () => {
  const videos = [makeVideo('a.mp4', [H264], 2), lateVideo('b.mp4')];
  const { samples, shard, report } = await clipsOf(videos, '--count 2 --audio wav');
  assert.equal(report.withoutSound, 1);
  assert.deepEqual(
    samples.map(({ wav }) => samplesOf({ path: wav }).some(Boolean)),
    [false, true],
  );
  // Its rows need a decoder of sound. The check of the fields comes before them.
  const load = `import datasets, json, sys
rows = datasets.load_dataset('webdataset', data_files=sys.argv[1], split='train', streaming=True, cache_dir=sys.argv[2])
print(json.dumps(list(rows.features)))`;
  assert.ok(python(load, shard, newFolder()).includes('wav'));
});
