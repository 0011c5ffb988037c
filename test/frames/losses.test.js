// Lost reference frames with the default decoder. losses.full.js has every codec, both decoders and the joins.
import assert from 'node:assert/strict';
import { test } from 'node:test';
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
  assert.equal(report.images, FRAMES - 1);
});

test('a lost frame that nothing refers to is no damage', async () => {
  // Packet 3 is a plain B picture.
  const [{ path, isSmeared }] = dropEach(intactClip('h264.mp4'), [3]);
  assert.equal(isSmeared, false);
  assert.deepEqual(await failedAmong([path], { decoder }), []);
});
