// Lost reference frames with the default decoder. losses.full.js has every codec, both decoders and the joins.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { LossFinder } from '../../dist/src/video/losses/finder.js';
import { DECODERS } from '../helpers/clips.js';
import { newFolder } from '../helpers/run.js';
import { succeedIn } from './extract.js';
import { checkDrops, dropEach, failedAmong, FRAMES, GROUP, intactClip } from './loss-cases.js';

const [decoder] = DECODERS;

for (const name of ['h264.mp4', 'mpeg2.mp4'])
  test(`${name}: a lost keyframe or P picture is damage`, () => checkDrops(name, [1, GROUP], [{ decoder }]));

test('--allow-damaged keeps a video that lost a keyframe, and lists it', async () => {
  const [{ path }] = dropEach(intactClip('h264.mp4'), [GROUP]);
  const report = await succeedIn(newFolder(), [path], { every: 1, decoder, allowDamaged: true });
  assert.match(JSON.stringify(report), /a frame that others refer to is missing, near frame 15/);
  assert.ok(report.frames > GROUP && report.frames < FRAMES);
});

test('a lost frame that nothing refers to is no damage', async () => {
  // Packet 3 is a plain B picture.
  const [{ path, isSmeared }] = dropEach(intactClip('h264.mp4'), [3]);
  assert.equal(isSmeared, false);
  assert.deepEqual(await failedAmong([path], { decoder }), []);
});

const number = (value) => (value + 1).toString(2).padStart(2 * (value + 1).toString(2).length - 1, '0');
const unit = (header, bits) =>
  Buffer.of(0, 0, 1, header, ...`${bits}11111111`.match(/.{8}/g).map((byte) => parseInt(byte, 2)), 255);

/** H.264 headers by section 7.3 of the standard, of kinds that x264 does not write. */
function lossIn(pictures, { allowsGaps = false } = {}) {
  const finder = new LossFinder('h264');
  const profile = '01001101' + '00000000' + '00011110';
  finder.read(unit(0x67, `${profile}11${number(2)}${number(3)}${Number(allowsGaps)}110`));
  finder.read(unit(0x68, '1100111000111000'));
  finder.read(unit(0x65, `1${number(2)}1` + '0000' + '0' + '100'));
  for (const picture of pictures.split(' ')) {
    const structure = { t: '10', b: '11' }[picture.at(-1)] ?? '0';
    const marking = picture.endsWith('!') ? `1${number(5)}1` : '0';
    finder.read(unit(0x41, `111${parseInt(picture).toString(2).padStart(4, '0')}${structure}00${marking}`));
  }
  return finder.loss?.match(/\d+$/)[0];
}

test("H.264's frame numbers may repeat in a second field, start again, and have the gaps that the stream allows", () => {
  assert.equal(lossIn('1t 1b 2t 2b 3'), undefined);
  assert.equal(lossIn('1t 1b 3t 3b'), '2');
  assert.equal(lossIn('1 2 3! 1 2'), undefined);
  assert.equal(lossIn('1 2 3 1 2'), '4');
  assert.equal(lossIn('1 3 5'), '2');
  assert.equal(lossIn('1 3 5', { allowsGaps: true }), undefined);
  assert.equal(lossIn('1 3 5 1', { allowsGaps: true }), '4');
});

test('MPEG-2 that is read only up to the anchor before its first B pictures is sound', () => {
  const lossAfter = (numbers) => {
    const finder = new LossFinder('mpeg2video');
    // A picture's header: its number in 10 bits, and its type in 3.
    for (const n of numbers) finder.read(Buffer.of(0, 0, 1, 0, n >> 2, ((n & 3) << 6) | (n ? 16 : 8), 255, 255));
    return finder.loss;
  };
  assert.equal(lossAfter([0, 1, 2, 3, 4, 7]), undefined);
  assert.match(lossAfter([0, 1, 2, 3, 4, 7, 8]), /near frame 5/);
});
