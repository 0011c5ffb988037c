// Sound stays in step in every kind of file, with both decoders.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { loadLibav } from '../../dist/src/video/libav/binding.js';
import { describeStreams } from '../../dist/src/video/libav/demuxer.js';
import { DECODERS, FFMPEG, ffmpeg } from '../helpers/clips.js';
import { needsShared, newFolder, shared } from '../helpers/run.js';
import { assertInStep, beeps, cut, decode, findBeeps, joined, makeVideo, samplesOf } from './sound-marks.js';

const H264 = '-c:v libx264 -g 10';
const plain = (k) => (k < 8 ? k + 0.5 : undefined);
const moved = (by) => (k) => plain(k) + by;
const withSound = (name, coding, input = beeps(8)) => makeVideo(name, [input, `${H264} ${coding}`]);

function remux(name, recipe) {
  const path = join(newFolder(), name);
  ffmpeg([...recipe, '-c copy', [path]]);
  return path;
}

/** The pictures of one reading of a file, and the sound of another. */
function recombine(name, pictures, sound, coding = '-c:a aac') {
  const source = [withSound('source.mov', coding)];
  return remux(name, [pictures, '-i', source, sound, '-i', source, '-map 0:v -map 1:a']);
}

const segment = (first, rate, more = '') =>
  makeVideo('part.ts', [beeps(4, { first, rate }), `${H264} -c:a aac ${more}`], 4);

/** How to make each, and the time of each beep. The tolerance is 1.5 ms, which covers Matroska's rounding. */
const CASES = {
  // Older muxers write the pictures 7 ms late.
  'Opus in WebM': [() => makeVideo('a.webm', [beeps(8), '-c:v libvpx -g 10 -c:a libopus']), plain, 0.008],
  'Opus in MP4': [() => withSound('a.mp4', '-c:a libopus -strict -2'), plain],
  'MP3 in MP4': [() => withSound('a.mp4', '-c:a libmp3lame -b:a 32k'), plain],
  fragments: [() => withSound('a.mp4', '-c:a aac -movflags frag_keyframe+delay_moov'), plain],
  'sound that starts late, in MP4': [() => recombine('a.mp4', '', '-itsoffset 3.25', '-c:a alac'), moved(3.25)],
  'sound that starts late, in Matroska': [
    () => recombine('a.mkv', '', '-itsoffset 3.25', '-c:a pcm_s16le'),
    moved(3.25),
  ],
  'pictures that start late': [() => recombine('a.mp4', '-itsoffset 1.25', ''), moved(-1.25)],
  'an edit list on the pictures': [() => recombine('a.mp4', '-ss 1.3', ''), plain],
  'an edit list on the sound': [() => recombine('a.mp4', '', '-ss 1.3'), moved(-1.3)],
  'sound that ends early': [() => withSound('a.mkv', '-c:a flac', beeps(3)), (k) => (k < 3 ? plain(k) : undefined)],
  'a gap in the timestamps': [
    () => withSound('a.mkv', "-af aselect='not(between(t,3.8,6.1))' -c:a pcm_s16le"),
    (k) => (k === 4 || k === 5 ? undefined : plain(k)),
  ],
  'PCM in AVI': [() => makeVideo('a.avi', [beeps(8), '-c:v mpeg4 -g 10 -c:a pcm_s16le']), plain],
  // AVI cannot state an encoder's delay, which is 1105 samples.
  'MP3 in AVI': [() => makeVideo('a.avi', [beeps(8), '-c:v mpeg4 -g 10 -c:a libmp3lame']), plain, 0.025],
  'AVI with B-frames': [() => withSound('a.avi', '-c:a pcm_s16le'), plain],
  'AVI with B-frames and MP3': [() => withSound('a.avi', '-c:a libmp3lame'), plain, 0.025],
  FLV: [() => withSound('a.flv', '-c:a aac'), plain],
  'a program stream': [() => makeVideo('a.vob', [beeps(8), '-c:v mpeg2video -bf 2 -c:a ac3']), plain],
  'a transport stream whose clock wraps': [() => withSound('a.ts', '-c:a mp2 -output_ts_offset 95438'), plain],
  'joined transport streams, whose rate and channels change': [
    () =>
      joined('a.ts', [segment(0, 48_000), segment(4, 32_000, '-ac 2'), segment(8, 44_100, '-output_ts_offset 500')]),
    (k) => (k < 12 ? k + 0.5 : undefined),
    0.0125, // a smaller step at a join is taken for jitter
  ],
  'a transport stream that starts between keyframes': [
    () => remux('a.ts', ['-i', [withSound('a.mp4', '-c:a aac')], '-ss 0.35 -copyinkf']),
    moved(-1),
  ],
};

const STRETCHES = [
  { start: 0, seconds: 2.1 },
  { start: 2.9, seconds: 4 },
  { start: 4.35, seconds: 1 },
  { start: 6.4, seconds: 5.5 },
];

for (const [name, [make, timeOf, tolerance = 0.0015]] of Object.entries(CASES))
  test(`sound is in step: ${name}`, async () => {
    const path = make();
    for (const decoder of DECODERS) {
      const sounds = await cut(decoder, path, STRETCHES, { codec: 'wav', rate: 16_000, channels: 1 });
      for (const [i, stretch] of STRETCHES.entries())
        assertInStep(findBeeps(samplesOf(sounds[i]), 16_000), stretch, timeOf, tolerance, decoder);
      if (decoder !== 'libav') continue;
      const [alone] = await cut(decoder, path, STRETCHES.slice(2, 3), { codec: 'wav', rate: 16_000, channels: 1 });
      assert.ok(readFileSync(alone.path).equals(readFileSync(sounds[2].path)));
    }
  });

test("the public files' sound is what ffmpeg decodes, from their first picture on", needsShared, async () => {
  const root = shared('data/video');
  const names = readdirSync(root, { recursive: true }).filter((name) =>
    /^(formats|real|wild)\/.*\.(?!md|json)\w+$/.test(name),
  );
  const { av } = loadLibav();
  let heard = 0;
  for (const path of names.map((name) => join(root, name))) {
    if (!describeStreams(av, path).audio) continue;
    const look = ['-copyts', '-i', path, ...'-map 0:V:0 -vf showinfo -frames:v 1 -f null -'.split(' ')];
    const { stderr } = spawnSync(FFMPEG, look, { encoding: 'utf8' });
    const rate = Number(/Audio: .*?(\d+) Hz/.exec(stderr)[1]);
    const origin = path.endsWith('.avi') ? 0 : Number(/pts_time:(\S+)/.exec(stderr)[1]);
    const placing = `aresample=async=1:min_hard_comp=0.012:min_comp=0.00001:first_pts=${Math.round(origin * rate)}`;
    const whole = decode(path, `-copyts -af ${placing} -ac 1`);
    const stretches = [0, 2.5].map((start) => ({ start, seconds: 1 }));
    // Most are MP4 with AAC, which the slower decoder has met above.
    for (const decoder of path.endsWith('.mp4') ? DECODERS.slice(0, 1) : DECODERS)
      for (const [i, sound] of (await cut(decoder, path, stretches, { codec: 'wav', channels: 1 })).entries()) {
        const samples = samplesOf(sound);
        const energy = (term) => samples.reduce((sum, value, j) => sum + term(value, j) ** 2, 0);
        const errorAt = (lag) => energy((value, j) => value - (whole[stretches[i].start * rate + j + lag] ?? 0));
        const lags = Array.from({ length: 2 * Math.ceil(rate / 1000) + 1 }, (_, j) => j - Math.ceil(rate / 1000));
        const allowed = 0.05 * energy((value) => value) + samples.length;
        assert.ok(
          [0, ...lags].some((lag) => errorAt(lag) <= allowed),
          `${decoder} ${path} ${i}: ${errorAt(0) / allowed}`,
        );
        if (samples.some(Boolean)) heard++;
      }
  }
  assert.ok(heard > 10);
});
