// Hashes of drawn scenes, where what is a copy is known by construction. duplicates.full.js has real footage.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { DuplicateFinder } from '../../dist/src/extract/tables/duplicates.js';
import { hashShot } from '../../dist/src/video/shots/hash.js';
import { fitToCell, trailOf } from '../../dist/src/video/shots/trail.js';
import { SEEDED } from '../helpers/run.js';

const GRID = { width: 64, height: 40 };
const WHOLE = { x: 0, y: 0, ...GRID };
const random = (seed) => () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;

/** A textured room, as grey levels of a place from 0 to 1. */
function room(seed) {
  const next = random(seed * 7919);
  const waves = Array.from({ length: 24 }, (_, i) => [(3 * i + 4) * (next() - 0.5), (3 * i + 4) * next(), 7 * next()]);
  return (x, y) => waves.reduce((sum, [u, v, phase], i) => sum + (60 / (i + 3)) * Math.sin(u * x + v * y + phase), 110);
}

/** Where a speaker's head is at a time. */
const sway = (t) => [
  0.5 + 0.03 * Math.sin(1.3 * t) + 0.02 * Math.sin(3.7 * t + Math.sin(t * t * 0.05)),
  0.5 + 0.03 * Math.sin(2.1 * t + 3 * Math.sin(0.4 * t)) + 0.015 * Math.sin(5.3 * t),
];

function hashOf(
  picture,
  { from = 0, to = 4, rate = 12, window = WHOLE, tone = (v) => v, head, colour, by = hashShot } = {},
) {
  const cells = [];
  for (let y = window.y; y < window.y + window.height; y++) {
    for (let x = window.x; x < window.x + window.width; x++) {
      const place = [(x + 0.5 - window.x) / window.width, (y + 0.5 - window.y) / window.height];
      cells.push({ at: y * GRID.width + x, x: place[0], y: place[1], level: picture(...place) });
    }
  }
  const noise = random(rate);
  const luma = new Uint8ClampedArray(GRID.width * GRID.height);
  function* frames() {
    for (let frame = 0; frame < (to - from) * rate; frame++) {
      const [headX, headY] = head?.(from + frame / rate) ?? [9, 9];
      for (const { at, x, y, level } of cells) {
        const face = Math.max(0, 1 - ((x - headX) ** 2 + (y - headY) ** 2) / 0.02);
        luma[at] = tone(level + 90 * face) + 2 * (noise() - 0.5);
      }
      yield { seconds: 7 + frame / rate, luma, colour };
    }
  }
  return by(frames(), GRID, window, 7, 7 + to - from);
}

async function find(hashes) {
  const finder = new DuplicateFinder();
  for (const hash of hashes) finder.add(hash);
  return [...(await finder.find())];
}

const speaker = (options) => hashOf(room(1), { head: sway, from: 10, to: 16, ...options });

test('copies of a shot name the first one, whatever their rate, bars, range or trim', async () => {
  const copies = [
    speaker({ rate: 50 }),
    speaker({ window: { x: 8, y: 4, width: 48, height: 30 } }),
    speaker({ tone: (level) => 16 + (level * 219) / 255 }),
    speaker({ from: 11.2 }),
    speaker({ from: 9.5, to: 15 }),
  ];
  const found = await find([hashOf(room(2), { head: sway, from: 10, to: 16 }), speaker(), ...copies]);
  assert.deepEqual(found, [-1, -1, 1, 1, 1, 1, 1]);
});

test('shots of one studio are no duplicates, and a copy is found among them', async () => {
  const shots = Array.from({ length: 20 }, (_, i) => speaker({ from: 3 * i, to: 3 * i + 3 }));
  assert.deepEqual(await find([...shots, speaker({ from: 21, to: 24, rate: 25 })]), [...shots.map(() => -1), 7]);
});

test('a shot does not repeat one that is three times as long', async () => {
  assert.deepEqual(await find([speaker(), speaker({ from: 12, to: 14 })]), [-1, -1]);
});

const withTrail = (picture, options) => hashOf(picture, options) + hashOf(picture, { ...options, by: trailOf });

async function findAgainst(others, hashes) {
  const finder = new DuplicateFinder();
  for (const hash of others) finder.addOther(hash);
  await finder.indexOthers();
  for (const hash of hashes) finder.add(hash);
  return [...(await finder.find())].slice(others.length);
}

test('any 2 s of a shot of another table are found, but not the footage around it', async () => {
  const part = (from, to, more) => withTrail(room(1), { head: sway, from, to, ...more });
  const elsewhere = (from, to, more) => withTrail(room(2), { head: sway, from, to, ...more });
  const copy = { rate: 15, window: { x: 8, y: 4, width: 48, height: 30 }, tone: (level) => 16 + 0.86 * level };
  const own = [part(13.1, 15.1, copy), part(17.9, 24, copy), elsewhere(27.3, 35, copy), part(20, 24), part(4, 10)];
  assert.deepEqual(await findAgainst([part(10, 20), elsewhere(30, 32)], own), [0, 0, 1, -1, -1]);
  assert.deepEqual(await find([part(10, 20), own[0]]), [-1, -1]);
});

test('a part of a still is found, but not another slide, nor a pause before one camera', async () => {
  const template = room(3);
  const slide = (at, to) =>
    withTrail((x, y) => template(x, y) + (Math.hypot(x - at, y - 0.5) < 0.02 ? 40 : 0), { to, rate: 5 });
  assert.deepEqual(await findAgainst([slide(0.2, 2)], [slide(0.2, 8), slide(0.3, 8)]), [0, -1]);
  const pause = (side) => withTrail(template, { head: (t) => [0.5 + side * Math.max(0, t - 3), 0.5] });
  assert.deepEqual(await findAgainst([pause(0.3)], [pause(-0.3)]), [-1]);
});

test('a trail fits a cell or is left out, and a table without one is refused', async () => {
  const picture = room(3);
  const frames = [
    { seconds: 0, luma: Uint8ClampedArray.from({ length: 64 * 40 }, (_, i) => picture((i % 64) / 64, (i >> 6) / 40)) },
  ];
  const cell = (seconds) =>
    fitToCell(hashShot(frames, GRID, WHOLE, 0, seconds) + trailOf(frames, GRID, WHOLE, 0, seconds));
  const [fitting, bare] = [cell(280), cell(300)];
  assert.ok(fitting.length <= 32_767 && bare.length <= 32_767);
  assert.deepEqual(await findAgainst([fitting], [cell(3)]), [0]);
  await assert.rejects(findAgainst([bare], []), /--max-seconds 280/);
  await assert.rejects(findAgainst([fitting.slice(0, -4)], []), /cut short/);
  await assert.rejects(findAgainst([fitting], [bare]), /an earlier shardmill/);
});

test('two shots do not match by standing still where they overlap', async () => {
  const opening = (side) => (t) => [0.5 + side * Math.max(0, 0.3 - t), 0.5];
  assert.deepEqual(await find([1, -1].map((side) => hashOf(room(1), { head: opening(side / 2) }))), [-1, -1]);
});

test('a still matches its copy, but not the same slide with another line', async () => {
  const slide = (seed, options) => {
    const [template, ink] = [room(3), Array.from({ length: 40 }, random(seed))];
    return hashOf((x, y) => template(x, y) + (Math.abs(y - 0.6) < 0.03 ? 70 * ink[Math.floor(40 * x)] : 0), options);
  };
  const copy = slide(1, { rate: 1, to: 3, tone: (level) => level + 6 });
  assert.deepEqual(await find([slide(1), slide(2), copy]), [-1, -1, 0]);
});

test('stills that differ in one digit are no duplicates, on a busy template or on black', async () => {
  for (const template of [room(3), () => 0]) {
    const slide = (digit, options) => {
      const isInk = (x, y) => digit.includes(`${Math.floor(64 * x) - 30},${Math.floor(40 * y) - 20}`);
      return hashOf((x, y) => template(x, y) + (isInk(x, y) ? 25 : 0), { to: 1, ...options });
    };
    const [one, seven] = [
      ['1,0', '1,1'],
      ['0,0', '1,0', '1,1'],
    ];
    assert.deepEqual(await find([slide(one), slide(seven), slide(seven)]), [-1, -1, 1]);
  }
});

test('two pages that turn alike are no duplicates', async () => {
  const head = (t) => (t < 2 ? [9, 9] : [0.7, 0.5]);
  const template = room(3);
  const page = (at) => hashOf((x, y) => template(x, y) + (Math.hypot(x - at, y - 0.5) < 0.02 ? 15 : 0), { head });
  assert.deepEqual(await find([page(0.2), page(0.25), page(0.25)]), [-1, -1, 1]);
});

test('long and short hashes are kept apart, however many there are', async () => {
  const [still, moving] = [hashOf(room(3), { to: 1 }), speaker()];
  const hashes = Array.from({ length: 2500 }, (_, i) => (i % 3 === 1 ? moving : still));
  assert.deepEqual(
    await find(hashes),
    hashes.map((_, i) => (i < 2 ? -1 : Number(i % 3 === 1))),
  );
  assert.throws(() => new DuplicateFinder().add(still.slice(0, -1)), /is not the hash of a shot/);
});

test('flat pictures match only in one colour, and dark scenes only themselves', async () => {
  const tinted = (cb, cr) => new Uint8Array((GRID.width * GRID.height) / 8).fill(cb).fill(cr, 160);
  const flat = (level, colour) => hashOf(() => level, { colour, to: 1 });
  const [red, green] = [tinted(90, 240), tinted(91, 81)];
  const cards = [flat(0), flat(255), flat(76, red), flat(76, green), flat(90, red), flat(1), flat(77, red)];
  assert.deepEqual(await find(cards), [-1, -1, -1, -1, -1, 0, 2]);
  assert.deepEqual(await find([flat(76), flat(76)]), [-1, -1]);
  const dark = (seed, rate) => hashOf(room(seed), { rate, tone: (level) => level / 12 });
  assert.deepEqual(await find([dark(4, 12), dark(5, 12), dark(4, 10)]), [-1, -1, 0]);
});

test('a shot of any length and timing has a hash that matches itself', async () => {
  const pictures = [1, 2, 3].map((seed) => Uint8Array.from({ length: 64 * 40 }, (_, i) => i * seed));
  const gaps = fc.array(fc.constantFrom(0, 1 / 240, 1 / 30, 1, 3600), { minLength: 1, maxLength: 8 });
  await fc.assert(
    fc.asyncProperty(gaps, fc.double({ min: 0, max: 30, noNaN: true }), async (lengths, x) => {
      let now = 0;
      const frames = lengths.map((length, i) => ({ seconds: (now += length) - length, luma: pictures[i % 3] }));
      const hash = hashShot(frames, GRID, { ...WHOLE, x, width: 64 - x }, 0, now);
      assert.match(hash, /^A([\w-]{199}|[\w-]{648})$/);
      assert.deepEqual(await find([hash, hash]), [-1, 0]);
    }),
    { ...SEEDED, numRuns: 30 },
  );
});

test('text that is no hash, or a newer one, is refused and not added', async () => {
  const [finder, hash] = [new DuplicateFinder(), speaker()];
  for (const text of ['', 'Apple', hash.slice(0, -1), `${hash}A`, `${hash.slice(0, -1)}=`])
    assert.throws(() => finder.add(text), /is not the hash of a shot/);
  assert.throws(() => finder.add(`B${hash.slice(1)}`), /from a newer shardmill/);
  assert.equal((await finder.find()).length, 0);
});

test('the search stops when it is aborted', async () => {
  const [finder, controller] = [new DuplicateFinder(), new AbortController()];
  finder.add(speaker());
  const finding = finder.find(controller.signal);
  setImmediate(() => controller.abort());
  await assert.rejects(finding, { name: 'AbortError' });
});

test('a hash that a table kept still matches its footage', async () => {
  const kept =
    'AtZKPWUgqFrUC0e0Hm8aVBQG0IbkFsUXZqBeKCs9EideMBPyPhoRUFEc6MFmAqjwSeWl2mXlXt6dJtMVLotR9cdStUrW8VZeqd4iIl4hYp5hYqIhHq1pErTpSnipxbiqhPDnTGUfmBkb5FVbpNmfJV3iYiIl4mHlXumlFzFo0zUozvFo0qIhXk8V8kdSNktSNrmSGx4s';
  assert.deepEqual(await find([kept, speaker()]), [-1, 0]);
});
