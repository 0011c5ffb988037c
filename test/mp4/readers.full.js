// Every picture of every clip is the right frame, whoever reads it and however.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { before, test } from 'node:test';
import { OPENCV_PYTHON, torchPython } from '../../scripts/peers.js';
import { root, works } from '../../scripts/system.js';
import { DECODERS, ffmpeg, makeClip, numbersInVideos, PASSTHROUGH, range, setMatrix } from '../helpers/clips.js';
import { needs, newFolder } from '../helpers/run.js';
import { cut, framesIn, GROUPS } from './cutting.js';

const folder = newFolder();
const UNEVEN = `-vf settb=1/1000,setpts=N*33+mod(N*N\\,7)*4+gt(N\\,30)*300 ${PASSTHROUGH} -enc_time_base 1/1000`;
const HDR = '-pix_fmt yuv420p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc arib-std-b67';
const X265 = '-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=20';
const FRAMES = 64;

/** The recipe of each video, and the decoders that copy its groups. */
const VIDEOS = {
  'b-frames.mp4': [GROUPS, DECODERS],
  'baseline.mp4': [`${GROUPS} -profile:v baseline`, DECODERS],
  'main.mp4': [
    `${GROUPS} -profile:v main -b-pyramid none -x264-params sps-id=1:slices=2:aud=1:nal-hrd=vbr -maxrate 1M -bufsize 1M`,
    DECODERS,
  ],
  'ntsc.mkv': [`${GROUPS} -colorspace bt709`, DECODERS, '30000/1001'],
  'uneven.mp4': [`${UNEVEN} ${GROUPS}`, DECODERS],
  'stream.ts': [GROUPS, ['libav']],
  'open.mp4': [`${GROUPS} -x264-params open-gop=1`, []],
  'turned.mp4': [`-vf transpose=clock ${GROUPS}`, []],
  'interlaced.mp4': [`${GROUPS} -vf setfield=tff -flags +ildct`, []],
  'hdr.mp4': [`${X265} ${HDR}`, []],
  'xvid.avi': ['-c:v mpeg4 -q:v 3 -bf 2', []],
};
const videos = Object.entries(VIDEOS).map(([name, [recipe, copiers, rate = 30]]) => {
  const path = makeClip(join(folder, name), recipe, { frames: FRAMES, rate });
  if (name === 'turned.mp4') writeFileSync(path, setMatrix(readFileSync(path), [0, -1, 1, 0]));
  return { path, copiers, isUneven: name === 'uneven.mp4' };
});
const [plain, , , , uneven] = videos;

/** Each file, with the frames that it must show. */
const files = [];

before(async () => {
  for (const decoder of DECODERS) {
    const ends =
      decoder === 'libav'
        ? [
            [19, 41],
            [20, 40],
            [21, 39],
            [39, FRAMES],
            [5, 7],
          ]
        : [[19, 41]];
    const rows = [...videos.map((video) => [video, 13, 47]), ...ends.map((each) => [plain, ...each])];
    const add = async (own, options, framesOf = range) => {
      const { made } = await cut(
        own.map(([{ path }, ...rest]) => [path, ...rest]),
        { decoder, ...options },
      );
      for (const [i, [video, from, to]] of own.entries()) {
        const name = `${basename(video.path)} ${from}-${to} ${decoder} ${JSON.stringify(options)}`;
        files.push({ name, path: made[i].path, video, frames: framesOf(from, to), decoder, options });
      }
    };
    await add(rows, undefined);
    await add([[plain, 10, 60]], { fps: 15, count: 21, keyframeInterval: 8 }, () => range(10, 52, 2));
    await add([[plain, 10, 20]], { fps: 45, shortSide: 32 }, () => range(15, 30).map((step) => Math.round(step / 1.5)));
    for (const codec of ['hevc', 'av1']) await add([[plain, 13, 47]], { codec, keyframeInterval: 16 });
  }
});

test('ffmpeg shows the frames at their times, and copied ones are the same to the bit', () => {
  const paths = files.map(({ path }) => path);
  const [numbers, decoded, sources] = [
    numbersInVideos(paths),
    framesIn(paths),
    framesIn(videos.map(({ path }) => path)),
  ];
  for (const [i, { name, video, frames, decoder, options }] of files.entries()) {
    assert.deepEqual(numbers[i], frames, name);
    const source = sources[videos.indexOf(video)];
    const same = frames.filter((frame, k) => decoded[i][k].sum === source[frame].sum);
    const due =
      !options && video.copiers.includes(decoder)
        ? frames.filter((frame) => frame >= 20 * Math.ceil(frames[0] / 20))
        : [];
    // Up to three B-frames at the end may be stored after a frame that is not in the clip.
    assert.deepEqual(same, due.slice(0, Math.max(same.length, due.length - 3)), name);
    const rate = options?.fps ?? (video.path.endsWith('.mkv') ? 30_000 / 1001 : 30);
    for (const [k, frame] of frames.entries()) {
      const time = video === uneven ? source[frame].seconds - source[frames[0]].seconds : k / rate;
      assert.ok(Math.abs(decoded[i][k].seconds - time) < 1e-5, `${name}: frame ${k} at ${decoded[i][k].seconds} s`);
    }
  }
});

test('ffmpeg seeks to every frame of a clip with copied groups', () => {
  const { path, frames } = files[0];
  const inputs = frames.flatMap((_, k) => [`-threads 1 -ss ${Math.max(0, (k - 0.25) / 30)} -i`, [path]]);
  const firsts = frames.map((_, k) => `[${k}:v]trim=end_frame=1[f${k}];`).join('');
  const graph = `${firsts}${frames.map((_, k) => `[f${k}]`).join('')}concat=n=${frames.length},settb=1/25,setpts=N`;
  const joined = join(folder, 'sought.nut');
  ffmpeg([...inputs, `-filter_complex ${graph} -r 25 -c:v rawvideo`, [joined]]);
  assert.deepEqual(numbersInVideos([joined]), [frames]);
});

function checkReaders(python, readers) {
  const found = JSON.parse(
    execFileSync(python, [join(root, 'test/mp4/readers.py'), readers, ...files.map(({ path }) => path)], {
      env: { ...process.env, OMP_NUM_THREADS: '1' },
    }),
  );
  for (const [i, { name, video, frames }] of files.entries())
    for (const [way, shown] of Object.entries(found[i]))
      // A reader that multiplies by the rate cannot follow any file whose rate varies.
      if (!(video.isUneven && /by rate|approximate/.test(way))) assert.deepEqual(shown, frames, `${name}, ${way}`);
}

test('torchcodec and PyAV show them, in order and at random', needs('PyTorch', existsSync(torchPython)), () =>
  checkReaders(torchPython, 'torchcodec,pyav'),
);
test('OpenCV shows them, in order and at random', needs('OpenCV', works(OPENCV_PYTHON, '-c', 'import cv2')), () =>
  checkReaders(OPENCV_PYTHON, 'opencv'),
);
