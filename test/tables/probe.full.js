// What probe says, against ffprobe, against what is known of the public files, and against frames and clips.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { clips, frames, probe, shots } from '../../dist/src/index.js';
import { DECODERS, makeClip } from '../helpers/clips.js';
import { list, needsAll, needsProgram, needsShared, newFolder, shared } from '../helpers/run.js';
import { membersIn } from '../helpers/tars.js';
import { done } from './project.js';

/** The pipe decoder starts ffmpeg several times for a video, so it gets every file only in a long run. */
const STEP = process.env.FUZZ_SCALE ? 1 : 16;

async function ffprobe(video) {
  const entries = 'stream=codec_type,codec_name,pix_fmt,sample_rate,channels,color_transfer:format=size';
  const { stdout } = await promisify(execFile)('ffprobe', [
    '-v',
    'error',
    '-of',
    'json',
    '-show_entries',
    entries,
    video,
  ]);
  const { streams, format } = JSON.parse(stdout);
  const [picture, sound] = ['video', 'audio'].map((type) => streams.find((stream) => stream.codec_type === type));
  return {
    bytes: Number(format.size),
    codec: picture.codec_name,
    pixel_format: picture.pix_fmt.replace('yuvj', 'yuv'),
    hdr: ['smpte2084', 'arib-std-b67'].includes(picture.color_transfer),
    audio_codec: sound?.codec_name ?? null,
    audio_rate: sound ? Number(sound.sample_rate) : null,
    audio_channels: sound?.channels ?? null,
  };
}

const assertHas = (row, expected) => assert.deepEqual(row, { ...row, ...expected });

test('every public file, in either decoder', needsAll(needsShared, needsProgram('ffprobe')), async () => {
  const read = (name) => JSON.parse(fs.readFileSync(shared(`data/video/${name}`)));
  const wild = Object.entries(read('wild/expected.json')).map(([name, facts]) => [`wild/${name}`, facts]);
  const known = new Map(
    [...Object.entries(read('expected.json').clips), ...wild].map(([name, facts]) => [
      shared(`data/video/${name}`),
      facts,
    ]),
  );
  const { rows } = await done(probe({ inputs: [...known.keys()] }));
  assert.equal(rows.length, known.size);
  for (const row of rows) {
    const { frames: count, width, height } = known.get(row.video);
    assertHas(row, { frames: count, width, height, ...(await ffprobe(row.video)) });
  }
  const some = rows.filter((_, i) => i % STEP === 0);
  const piped = await done(probe({ inputs: some.map(({ video }) => video), decoder: 'ffmpeg' }));
  // The decoders may round a time differently.
  const rounded = (row) => ({
    ...row,
    duration: row.duration.toFixed(4),
    keyframe_interval: row.keyframe_interval.toFixed(4),
  });
  assert.deepEqual(piped.rows.map(rounded), some.map(rounded));
  const named = (column) => rows.filter((row) => row[column]).map(({ video }) => basename(video));
  assert.ok(
    named('rotated').includes('made_rotated.mp4') && named('non_square_pixels').includes('made_anamorphic.mp4'),
  );
});

const MADE = {
  'groups.mp4': ['-c:v libx264 -g 12 -sc_threshold 0', { keyframe_interval: 0.4, container: 'mp4', fps: 30 }],
  'open.mkv': [
    '-c:v libx264 -g 12 -sc_threshold 0 -x264-params open-gop=1',
    { keyframe_interval: 0.4, container: 'matroska' },
  ],
  'fields.mp4': ['-c:v libx264 -flags +ildct+ilme -vf setfield=tff', { interlaced: true }],
  'fields.ts': [
    '-c:v mpeg2video -flags +ildct+ilme -vf setfield=tff -g 9',
    { interlaced: true, keyframe_interval: 0.3 },
  ],
  'pause.mp4': ['-c:v libx264 -vf setpts=PTS+gt(N\\,9)/TB -vsync passthrough', { variable_rate: true }],
  'wide.mkv': ['-c:v libx264 -vf setsar=4/3', { non_square_pixels: true }],
};

for (const decoder of DECODERS)
  test(`${decoder}: made oddities are named, and counts and ends are those of frames and clips`, async () => {
    const folder = newFolder();
    for (const [name, [encoding]] of Object.entries(MADE).slice(decoder === 'ffmpeg' && STEP > 1 ? -2 : 0))
      makeClip(join(folder, 'in', name.replace('.', '_') + name.slice(name.indexOf('.'))), encoding, { frames: 29 });
    const options = { inputs: [join(folder, 'in')], decoder };
    const { rows } = await done(probe(options));
    await done(frames({ ...options, output: join(folder, 'frames'), every: 1, fsync: false }));
    await done(clips({ ...options, output: join(folder, 'clips.tar'), count: 1 }));
    const ends = (await membersIn(join(folder, 'clips.tar')))
      .filter(([name]) => name.endsWith('.json'))
      .map(([, text]) => JSON.parse(text).end);
    assert.deepEqual(
      rows.map(({ duration }) => duration),
      ends,
    );
    for (const row of rows) {
      const stem = basename(row.video).split('.')[0];
      const plain = { variable_rate: false, interlaced: false, non_square_pixels: false, width: 160, height: 64 };
      assertHas(row, {
        ...plain,
        ...MADE[stem.replace('_', '.')][1],
        frames: list(join(folder, 'frames', stem)).length,
      });
    }
    if (decoder === 'ffmpeg') return;
    assert.deepEqual((await done(probe({ ...options, deep: true }))).rows, rows);
    const last = new Map(
      (await done(shots({ ...options, sensitivity: 0.1 }))).rows.map((row) => [row.video, [row.end, row.end_frame]]),
    );
    assert.deepEqual(
      [...last.values()],
      rows.map((row) => [row.duration, row.frames]),
    );
  });

test('only --deep finds damage inside a packet', async () => {
  const path = makeClip(join(newFolder(), 'a.mp4'), '-c:v libx264 -g 1 -qp 5');
  const bytes = fs.readFileSync(path);
  const middle = Math.floor(0.7 * bytes.length);
  fs.writeFileSync(path, bytes.fill(0xff, middle, middle + 40));
  assert.equal((await done(probe({ inputs: [path] }))).rows[0].frames, 60);
  const { ok, rows } = await probe({ inputs: [path], deep: true });
  assert.equal(ok, false);
  assert.match(rows[0].error, /^damaged: /);
});
