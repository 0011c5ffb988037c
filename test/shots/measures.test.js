import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { loadAddon } from '../../dist/src/image/addon.js';
import { newPlane, plainMeasures } from '../../dist/src/image/measures.js';
import { randomIndexes } from '../../dist/src/tar/order/random.js';
import { divideEvenly } from '../../dist/src/video/shots/find.js';
import { needsAddon } from '../helpers/clips.js';
import { SEEDED } from '../helpers/run.js';

const side = (max) => fc.integer({ min: 9, max });

test('the addon and plain code measure the same', needsAddon, () => {
  const property = fc.property(side(70), side(30), fc.nat(), (width, height, seed) => {
    const results = [loadAddon().addon, plainMeasures].map((measures) => {
      const draw = randomIndexes(seed, 0);
      const [a, b, c] = [256, 1 + draw(256), 256].map((levels) => {
        const stride = width + draw(9);
        return { data: Uint8Array.from({ length: stride * height }, () => 255 - draw(levels)), stride, width, height };
      });
      const [scaled, detail] = [
        { width: 1 + draw(99), height: 1 + draw(40) },
        { width: 3, height: 2 },
      ].map((size) => newPlane(size));
      const [matches, rows, columns] = [new Float32Array(100), new Uint16Array(height), new Uint16Array(width)];
      measures.averageAreas(a, scaled);
      measures.measureDetail(b, detail);
      measures.matchBlocks(a, b, 1 + draw(15), matches);
      measures.countLit(a, 1 + draw(255), rows, columns);
      const numbers = [
        measures.meanDifference(a, b),
        measures.measureTexture(a),
        measures.shareBetween(a, b, c, -20, 80),
      ];
      return { scaled, detail, matches, rows, columns, numbers };
    });
    assert.deepEqual(...results);
  });
  fc.assert(property, { ...SEEDED, numRuns: 100 });
});

test('a long shot is divided into the fewest parts that fit, with no frame lost', () => {
  const steps = fc.oneof(
    fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 60 }),
    fc.integer({ min: 1, max: 90 }).map((frames) => Array(frames).fill(4)),
  );
  const property = fc.property(steps, fc.integer({ min: 1, max: 120 }), (lengths, most) => {
    const times = lengths.reduce((sums, length) => [...sums, sums.at(-1) + length], [0]);
    const parts = divideEvenly({ start: 0, end: lengths.length }, (frame) => times[frame], most);
    assert.deepEqual([0, ...parts.map(({ end }) => end)], [...parts.map(({ start }) => start), lengths.length]);
    for (const { start, end } of parts)
      assert.ok(end === start + 1 || (end > start && times[end] - times[start] <= most));
    let fewest = 0;
    for (let start = 0; start < lengths.length; fewest++)
      start = Math.max(
        start + 1,
        times.findLastIndex((time) => time <= times[start] + most),
      );
    assert.equal(parts.length, fewest);
    const counts = parts.map(({ start, end }) => end - start);
    if (new Set(lengths).size === 1) assert.ok(Math.max(...counts) - Math.min(...counts) <= 1);
  });
  fc.assert(property, SEEDED);
});
