import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { divideFrames } from '../../dist/src/video/prune/divide.js';
import { Flag } from '../../dist/src/video/prune/packet.js';
import { numberFrames } from '../../dist/src/video/prune/plan.js';
import { SEEDED } from '../helpers/run.js';
import { H264, testSharingAmongHelpers, testSharingOverPipes } from './long-videos.js';

testSharingOverPipes('a.mp4', H264);
testSharingAmongHelpers('a.mp4', H264);

test('the parts hold every wanted frame once, and none is empty', () => {
  const frames = fc.array(fc.record({ isKey: fc.boolean(), isWanted: fc.boolean() }), {
    minLength: 1,
    maxLength: 200,
    size: 'max',
  });
  const property = fc.property(frames, fc.integer({ min: 1, max: 20 }), (all, maxParts) => {
    const numbers = [...all.keys()];
    const wanted = numbers.filter((frame) => all[frame].isWanted);
    fc.pre(wanted.length > 0);
    const table = numberFrames({
      flags: all.map(({ isKey }, i) => (isKey || i === 0 ? Flag.Restart : 0)),
      orders: numbers,
      ticks: numbers,
    });
    const parts = divideFrames(table, wanted, 1, { maxParts, minPixels: 3 });
    assert.deepEqual(parts.flat(), wanted);
    assert.ok(parts.length <= maxParts && parts.every((part) => part.length > 0));
  });
  fc.assert(property, SEEDED);
});
