import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { clips } from '../../dist/src/index.js';
import { countRepeats, planClips } from '../../dist/src/video/select/clips.js';
import { DECODERS, ffmpeg, IS_OTHER_FFMPEG, makeClip, numbersInFolder, range } from '../helpers/clips.js';
import { newFolder, SEEDED } from '../helpers/run.js';
import { membersIn } from '../helpers/tars.js';
import { succeedIn } from './extract.js';

const TENTHS = range(0, 20);
const plan = (sampling, ticks = TENTHS) =>
  planClips({ by: 'clips', count: 4, short: 'pad', ...sampling }, { start: 0 }, ticks, 0.1);
const ofRange = (own, sampling) => plan({ ...sampling, ranges: [{ start: 0, ...own }] })[0];
const needsSetts = { skip: IS_OTHER_FFMPEG && "the setts filter's options differ between releases" };

test('a rate takes the frame on screen during a pause, and the clip ends with its frames', () => {
  const paused = [...range(0, 10), ...range(60, 70)];
  const [clip] = plan({ fps: 1, count: 7 }, paused);
  assert.deepEqual([clip.frames, countRepeats(clip)], [[0, 9, 9, 9, 9, 9, 10], 4]);
  assert.deepEqual([plan({ fps: 4 })[0].end, plan({ every: 3 })[0].end, plan({})[0].end], [1, 1.2, 2]);
  const [first] = plan({ fps: 1, count: 3, hasFirstTiming: true }, paused);
  assert.deepEqual([first.frames, first.end > 7], [[0, 10, 10], true]);
});

test('at a rate, no frame comes from more than half a step ahead', () =>
  fc.assert(
    fc.property(
      fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1 }),
      fc.integer({ min: 1, max: 9 }),
      (gaps, step) => {
        let tick = 0;
        const ticks = [0, ...gaps.map((gap) => (tick += gap))];
        const count = 1 + Math.floor(tick / step);
        const expected = range(0, count * step, step).map((due) => {
          const next = ticks.findIndex((each) => each >= due);
          return 2 * (ticks[next] - due) > step ? next - 1 : next;
        });
        assert.deepEqual(plan({ fps: 10 / step, count }, ticks)[0].frames, expected);
      },
    ),
    SEEDED,
  ));

test('frame numbers win over times, and an end past the video fails unless it is clamped', () => {
  const clip = ofRange({ start: 1.5, end: 1.6, startFrame: 3, endFrame: 7 });
  assert.deepEqual(clip, { range: 0, start: 0.3, end: 0.7, frames: [3, 4, 5, 6] });
  assert.deepEqual(ofRange({ startFrame: 16, endFrame: 20 }).frames, [16, 17, 18, 19]);
  for (const late of [
    { start: 1.6, end: 3 },
    { startFrame: 16, endFrame: 21 },
  ]) {
    assert.match(ofRange(late).problem, /past the video's end .*--clamp-end/);
    assert.deepEqual(ofRange({ ...late, clampsEnd: true }), { range: 0, start: 1.6, end: 2, frames: [16, 17, 18, 19] });
  }
  for (const late of [{ start: 2 }, { startFrame: 20 }])
    assert.match(ofRange({ ...late, clampsEnd: true }).problem, /starts at .* past the video's end/);
  assert.match(ofRange({ startFrame: 9, end: 0.5 }).problem, /starts only at frame 9/);
  const sharingTimes = plan({ count: 2, ranges: [{ start: 0, startFrame: 1, endFrame: 3 }] }, [0, 0, 1, 1, 2]);
  assert.deepEqual(sharingTimes[0].frames, [1, 2]);
  const windows = plan({
    count: 2,
    windows: { seconds: 0.4, stride: 0.4 },
    ranges: [{ start: 0, startFrame: 2, endFrame: 11 }],
  });
  assert.deepEqual(
    windows.map(({ frames }) => frames),
    [
      [2, 5],
      [6, 9],
    ],
  );
});

test('flags that could only give padded clips are refused, with ones that fit', async () => {
  const options = { inputs: ['unread.mp4'], output: join(newFolder(), 'o.tar'), fps: 16, count: 81 };
  const refused = (more, message) => assert.rejects(clips({ ...options, ...more }), { name: 'RefusedError', message });
  await refused({ clipSeconds: 5 }, /--count 80, or --clip-seconds 5.063$/);
  await refused({ start: 1, end: 3 }, /--count 32, or --end 6.063$/);
});

for (const decoder of DECODERS) {
  test(`${decoder}: a frame that is stamped before the first is kept`, needsSetts, async () => {
    const folder = newFolder();
    const stamps = String.raw`setts=dts=N*100:pts=if(eq(N\,0)\,200\,if(eq(N\,1)\,100\,N*100+100))`;
    const plain = makeClip(join(folder, 'plain.mp4'), '-c:v libx264 -g 1 -video_track_timescale 3000', { frames: 5 });
    ffmpeg(['-i', [plain], `-c copy -bsf:v ${stamps} -use_editlist 0`, [join(folder, 'a.mp4')]]);
    await succeedIn(folder, ['a.mp4'], { every: 1, decoder });
    assert.deepEqual(await numbersInFolder(join(folder, 'out/a')), range(0, 5));
  });

  test(`${decoder}: a video ends when its last frame does`, needsSetts, async () => {
    const folder = newFolder();
    const plain = makeClip(join(folder, 'plain.mp4'), '-c:v libx264 -bf 0', { frames: 10, rate: 10 });
    const still = String.raw`-c copy -bsf:v setts=duration=if(eq(N\,9)\,DURATION*41\,DURATION)`;
    ffmpeg(['-i', [plain], ...['still.mp4', 'still2.mkv'].flatMap((name) => [still, [join(folder, name)]])]);
    makeClip(join(folder, 'one.mp4'), '-c:v libx264', { frames: 1, rate: 1 });
    makeClip(join(folder, 'reordered.mp4'));
    makeClip(join(folder, 'slow.mp4'), '-c:v libx264 -g 1 -movflags frag_keyframe+empty_moov', { frames: 1, rate: 1 });
    const output = join(newFolder(), 'o.tar');
    await clips({ inputs: [folder], output, count: 1, decoder, workers: 1 });
    const facts = (await membersIn(output)).flatMap(([name, data]) => (name.endsWith('.json') ? JSON.parse(data) : []));
    const ends = Object.fromEntries(facts.map(({ video, end }) => [video, end]));
    assert.deepEqual(ends, { one: 1, plain: 1, reordered: 2, slow: 1, still: 5, still2: 5 });
  });
}
