// Lost reference frames in each codec, and the cuts and joins that must not pass for them.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { clips } from '../../dist/src/index.js';
import { LossFinder } from '../../dist/src/video/losses/finder.js';
import { DECODERS, ffmpeg } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { checkDrops, dropEach, ENCODINGS, failedAmong, GROUP, intactClip, joinClips } from './loss-cases.js';

const decoders = DECODERS.map((decoder) => ({ decoder }));

for (const [seed, name] of Object.keys(ENCODINGS).entries())
  test(`${name}: a video that lacks a random packet fails, or has only pictures of the intact one`, () => {
    const packets = fc.sample(fc.integer({ min: 2, max: 2 * GROUP - 3 }), { seed, numRuns: 1, unbiased: true });
    // In MPEG-4 without B pictures, the loss of these two leaves no trace.
    const isSeen = (packet) => name !== 'mpeg4.mp4' || (packet !== GROUP && packet !== GROUP + 1);
    return checkDrops(name, [...new Set([GROUP, GROUP + 1, ...packets])].filter(isSeen), decoders);
  });

test('a loss is damage also in a group that is not decoded, and without pruning', () =>
  checkDrops(
    'h264.mp4',
    [GROUP],
    decoders.flatMap((one) => [
      { ...one, every: 40 },
      { ...one, prune: false },
    ]),
  ));

test('a lost keyframe fails clips', async () => {
  const [{ path }] = dropEach(intactClip('h264.mp4'), [GROUP]);
  for (const { decoder } of decoders) {
    const report = await clips({
      inputs: [path],
      output: join(newFolder(), 'out.tar'),
      clipSeconds: 1,
      decoder,
      workers: 1,
    });
    assert.match(JSON.stringify(report.failures), /others refer to is missing/);
  }
});

test('videos that start between keyframes, or are cut and joined at keyframes, are sound', async () => {
  const folder = newFolder();
  const paths = ['h264.mp4', 'h264-open.mp4', 'hevc.mp4', 'mpeg2.mp4'].flatMap((name) => {
    const clip = intactClip(name);
    const [head, tail, late] = ['head', 'tail', 'late'].map((part) => join(folder, `${part}-${name}`));
    ffmpeg(['-i', [clip], '-c copy -frames:v 10', [head], '-c copy -bsf:v noise=drop=lt(n\\,4)', [late]]);
    ffmpeg(['-ss 0.7 -i', [clip], '-c copy', [tail]]);
    const joined = joinClips(join(folder, `joined-${name}`), [head, clip]);
    return name.startsWith('h264') || name.startsWith('mpeg2') ? [tail, late, joined] : [tail, joined];
  });
  for (const options of decoders) assert.deepEqual(await failedAmong(paths, options), [], options.decoder);
});

test('no bytes make the search throw', () => {
  const codecs = fc.constantFrom('h264', 'hevc', 'mpeg2video', 'mpeg4', 'av1');
  const starts = fc.constantFrom(0, 0x02, 0x0a, 0x20, 0x26, 0x32, 0x41, 0x42, 0x44, 0x65, 0x67, 0x68, 0xb6, 0xb8);
  const units = fc.array(fc.tuple(starts, fc.uint8Array({ maxLength: 60, size: 'max' })), { maxLength: 12 });
  const property = fc.property(codecs, fc.uint8Array(), units, (codec, config, list) => {
    const finder = new LossFinder(codec, Buffer.from(config));
    for (const [start, bytes] of list) finder.read(Buffer.of(...(codec === 'av1' ? [] : [0, 0, 1]), start, ...bytes));
    assert.match(finder.loss ?? 'frame 0', /frame \d+$/);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
