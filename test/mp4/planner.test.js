// Which frames and which size a video file gets, against plain arithmetic.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { planClips } from '../../dist/src/video/select/clips.js';
import { shapeClip } from '../../dist/src/video/select/shapes.js';
import { range } from '../helpers/clips.js';
import { SEEDED } from '../helpers/run.js';

const plan = (sampling, ranges, { frames = 300, rate = 30 } = {}) =>
  planClips(
    { by: 'clips', isForFile: true, short: 'drop', ranges, ...sampling },
    { start: 0 },
    range(0, frames),
    1 / rate,
  );

test('a file has every frame of its range, or the most of --frame-counts that fit', () => {
  const [whole] = plan({}, [{ start: 1.01, end: 2 }]);
  assert.deepEqual([whole.frames, whole.start, whole.end, whole.rate], [range(31, 60), 1.033333, 2, undefined]);
  const ranges = [2, 2.1, 3.1, 9].map((end) => ({ start: 0, end }));
  const counts = (sampling, video) =>
    plan({ frameCounts: [33, 49, 81], ...sampling }, ranges, video).map(({ frames }) => frames.length);
  assert.deepEqual(counts({ fps: 16 }), [0, 33, 49, 81]);
  assert.deepEqual(counts({}), [49, 49, 81, 81]);
  assert.deepEqual(counts({ fps: 16, trim: 0.5 }), [0, 0, 33, 81]);
  assert.deepEqual(counts({ fps: 25 }, { rate: 24 }), [49, 49, 49, 81]);
  assert.equal(plan({ frameCounts: [33], fps: 16 }, ranges, { rate: 12 })[3].leftOut, 'slow');
});

test("a file plays at its source's speed, and shows nothing from outside its range", () => {
  const sampling = fc.oneof(
    fc.record({
      fps: fc.integer({ min: 1, max: 60 }),
      count: fc.option(fc.integer({ min: 1, max: 40 }), { nil: undefined }),
    }),
    fc.record({ count: fc.integer({ min: 1, max: 40 }) }),
    fc.record({ every: fc.integer({ min: 1, max: 5 }) }),
  );
  const numbers = fc.tuple(fc.nat(200), fc.integer({ min: 1, max: 99 }), fc.constantFrom(12, 24, 30_000 / 1001, 60));
  const property = fc.property(sampling, numbers, (asked, [startFrame, length, rate]) => {
    const endFrame = startFrame + length;
    const [clip] = plan(asked, [{ start: 0, startFrame, endFrame }], { rate });
    const room = asked.fps ? Math.ceil((length / rate) * asked.fps - 0.01) : Math.ceil(length / (asked.every ?? 1));
    assert.equal(clip.frames.length, asked.count > room ? 0 : (asked.count ?? room));
    for (const [k, frame] of clip.frames.entries()) {
      assert.ok(frame >= startFrame && frame < endFrame);
      const late = frame / rate - (clip.start + k / (clip.rate ?? rate));
      assert.ok(late <= 0.5 / rate + 1e-3 && late > -1 / rate - 1e-3, `frame ${k} is ${late} s off`);
    }
  });
  fc.assert(property, SEEDED);
});

test('a picture gets the largest bucket of the nearest shape that it fills, and is never stretched', () => {
  const sizeOf = (text) => (([width, height]) => ({ width, height }))(text.split('x').map(Number));
  const buckets = ['832x480', '1280x720', '480x832', '624x624'].map(sizeOf);
  const bucketOf = (text, enlarges) => {
    const shape = shapeClip(sizeOf(text), { buckets, enlarges }, {});
    return shape && `${shape.width}x${shape.height}`;
  };
  assert.deepEqual(
    ['1920x1080', '1920x800', '854x480', '1080x1920', '720x720', '640x360'].map((text) => bucketOf(text)),
    ['1280x720', '1280x720', '832x480', '480x832', '624x624', undefined],
  );
  assert.equal(bucketOf('640x360', true), '832x480');
  const side = fc.integer({ min: 16, max: 4000 });
  const property = fc.property(side, side, (width, height) => {
    const { scaled, ...size } = shapeClip({ width, height }, { buckets, enlarges: true }, {});
    assert.ok(scaled.width >= size.width && scaled.height >= size.height);
    assert.ok(scaled.width === size.width || scaled.height === size.height);
    assert.ok(Math.abs(Math.log((scaled.width * height) / (scaled.height * width))) < 0.003);
  });
  fc.assert(property, SEEDED);
});
