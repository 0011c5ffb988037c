import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { planPasses } from '../../dist/src/video/encode/plan.js';
import { fractionOf, steadyRate } from '../../dist/src/video/encode/timing.js';
import { DECODERS, FFMPEG, ffmpeg, makeClip, numbersInVideos, psnr, range } from '../helpers/clips.js';
import { newFolder, SEEDED, sha256, writeScript } from '../helpers/run.js';
import { longTest, test } from '../helpers/suite.js';
import { cut, framesIn, GROUPS, tryCutting } from './cutting.js';

const folder = newFolder();
const video = makeClip(join(folder, 'a.mp4'), GROUPS, { frames: 64 });
const rgbOf = (path, filters = 'null') =>
  ffmpeg(['-i', [path], `-vf ${filters},format=rgb24 -frames:v 1 -f rawvideo -`]);

for (const decoder of DECODERS) {
  test(`${decoder}: whole groups are copied, into a file with its header first and no edit list`, async () => {
    const { report, made } = await cut([[video, 13, 47]], { decoder });
    const [source, clip] = framesIn([video, made[0].path]);
    assert.deepEqual(
      range(13, 47).filter((frame) => clip[frame - 13].sum === source[frame].sum),
      range(20, 45), // the last two are stored after frame 48
    );
    assert.equal(report.copiedFrames, 25);
    const header = made[0].mp4.toString('latin1', 0, made[0].mp4.indexOf('mdat'));
    assert.match(header, /moov.*avcC.*colr.*pasp/s);
    assert.doesNotMatch(header, /elst/);
  });

  (decoder === 'libav' ? test : longTest)(
    `${decoder}: damage in a group that would be copied fails the video`,
    async () => {
      const bytes = readFileSync(video);
      const sizes = [...String(ffmpeg(['-i', [video], '-c copy -f framecrc -'])).matchAll(/^0,.*/gm)].map(([line]) =>
        Number(line.split(',')[4]),
      );
      const keyframe = sizes.slice(0, 20).reduce((at, size) => at + size, bytes.indexOf('mdat') + 4);
      const broken = join(folder, 'broken.mp4');
      writeFileSync(broken, bytes.fill(0xff, keyframe + 40, keyframe + sizes[20]));
      const { report } = await tryCutting([[broken, 20, 40]], { decoder });
      assert.match(report.failures[0].cause, /damaged.*--allow-damaged/);
    },
  );
}

longTest('bars are cropped, and full-range colours with wide pixels come out as a player shows them', async () => {
  const source = join(folder, 'colours.mp4');
  const graph = 'smptehdbars=s=96x64:d=0.2,scale=in_color_matrix=bt709:out_color_matrix=bt709:out_range=pc,setsar=2';
  ffmpeg([`-f lavfi -i ${graph} -color_range pc -colorspace bt709 -crf 5`, [source]]);
  const crop = { crop_x: 0, crop_y: 8, crop_width: 96, crop_height: 32 };
  const whole = { ...crop, crop_y: 0, crop_height: 64 };
  for (const decoder of DECODERS) {
    const { made } = await cut(
      [
        [source, 0, 2, crop],
        [source, 0, 2, whole],
      ],
      { decoder, trimBars: true, crf: 5 },
    );
    assert.ok(psnr(rgbOf(made[0].path), rgbOf(source, 'crop=96:32:0:8,scale=192:32')) > 30);
    assert.ok(psnr(rgbOf(made[1].path), rgbOf(source, 'scale=192:64')) > 30);
  }
});

longTest(
  'a clip has the same bytes alone, among many that overlap, and with the video shared among workers',
  async () => {
    const long = makeClip(join(folder, 'long.mp4'), `-vf scale=640:256:flags=neighbor ${GROUPS}`, { frames: 64 });
    const rows = range(0, 12).map((i) => [long, 15 - i, 45 - i]);
    const options = { preset: 'superfast', shortSide: 64 };
    const [together, shared, alone] = [
      await cut(rows, options),
      await cut(rows, { ...options, workers: 2 }),
      await cut([rows[5]], options),
    ];
    const sums = ({ made }) => made.map(({ mp4 }) => sha256(mp4));
    assert.ok(shared.report.decodedFrames > together.report.decodedFrames); // each part decodes its own
    assert.deepEqual(sums(shared), sums(together));
    assert.equal(sums(alone)[0], sums(together)[5]);
    assert.deepEqual(
      numbersInVideos(shared.made.map(({ path }) => path)),
      rows.map(([, from, to]) => range(from, to)),
    );
  },
);

test('an ffmpeg that lacks the encoder is refused', async () => {
  const program = join(folder, 'ffmpeg');
  writeScript(program, `'${FFMPEG}' "$@" | grep -v ' libx265 '`);
  await assert.rejects(tryCutting([[video, 0, 2]], { ffmpeg: program, codec: 'hevc' }), {
    name: 'RefusedError',
    message: /no libx265 encoder/,
  });
});

test('every segment is in one pass, and no pass has more than eight open', () => {
  const size = { width: 64, height: 64 };
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(50), fc.nat(30)), { maxLength: 60, size: 'max' }), (spans) => {
      const segments = spans.map(([first, more]) => ({
        frames: range(first, first + more + 1),
        input: size,
        output: size,
      }));
      const passes = planPasses(segments);
      assert.equal(passes.flat().length, segments.length);
      assert.equal(new Set(passes.flat()).size, segments.length);
      for (const pass of passes)
        for (const { frames } of pass) assert.ok(pass.filter((other) => other.frames.includes(frames[0])).length <= 8);
    }),
    SEEDED,
  );
});

test('a constant rate is found again in times that a container rounded', () => {
  const rates = fc.constantFrom([24_000, 1001], [24, 1], [25, 1], [30_000, 1001], [30, 1], [60_000, 1001], [60, 1]);
  fc.assert(
    fc.property(rates, fc.constantFrom(600, 1000, 90_000), fc.nat(1000), ([num, den], perSecond, first) => {
      const ticks = range(first, first + 300).map((frame) => Math.round((frame * den * perSecond) / num));
      assert.deepEqual(fractionOf(steadyRate({ ticks, tickSeconds: 1 / perSecond })), { num, den });
      ticks[150] += perSecond / 200;
      assert.equal(steadyRate({ ticks, tickSeconds: 1 / perSecond }), undefined);
    }),
    SEEDED,
  );
});
