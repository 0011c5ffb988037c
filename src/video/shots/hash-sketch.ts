// The bits of a hash that copies mostly share, by which hashes are sorted to bring copies together.
import * as format from './hash-format.js';
import type { Hash } from './hash-list.js';
import { countBits, isFlat } from './hash-match.js';

const { CHANNELS, SAMPLES } = format;

/** The parts of a sketch, in 32-bit words. */
export const SKETCH = {
  /** The lowest frequencies of the look. They tell scenes apart, but not the shots of one studio. */
  look: { first: 0, words: 4 },
  /** The slowest waves of the course, which a small trim keeps. */
  shape: { first: 4, words: 1 },
  /** The length, and which channels change together, which does not depend on when. */
  habit: { first: 5, words: 1 },
};
export const SKETCH_WORDS = 6;

const LENGTH_BITS = 4;
const LAG = 3;
const WAVES = Float32Array.from({ length: 6 * SAMPLES }, (_, i) =>
  Math.cos((Math.PI * (1 + Math.floor(i / SAMPLES)) * ((i % SAMPLES) + 0.5)) / SAMPLES),
);
const course = new Float32Array(SAMPLES * CHANNELS);

export function writeSketch(hash: Hash, into: Int32Array, at: number): void {
  let habit = 0;
  const octaves = Math.log2(hash.seconds);
  for (let bit = 0; bit < LENGTH_BITS; bit++) habit |= (Math.floor(octaves / 2 + bit / LENGTH_BITS) & 1) << bit;
  if (isFlat(hash)) {
    // It has no look. The low bits of its colour are noise.
    const colour = (hash.word(format.COLOUR) & 0xf8f8) | ((hash.byte(format.BRIGHTNESS) >> 3) << 16);
    into.fill(Math.imul(colour, 0x9e3779b1), at, at + SKETCH.look.words);
    into[at + SKETCH.habit.first] = habit;
    return;
  }
  for (let word = 0; word < SKETCH.look.words; word++) into[at + word] = hash.word(4 * word);
  if (!hash.isStill) hash.readCourse(course);
  into[at + SKETCH.shape.first] = hash.isStill ? hash.word(format.DETAIL) : shapeBits();
  into[at + SKETCH.habit.first] = habit | ((hash.isStill ? hash.word(format.DETAIL + 4) : habitBits()) << LENGTH_BITS);
}

/** A quick test that spares most comparisons within a studio, whose shots differ in about 28 of these bits. */
export function mayMatch(sketches: Int32Array, a: number, b: number): boolean {
  const { shape, habit } = SKETCH;
  const shapes = countBits(sketches[a * SKETCH_WORDS + shape.first] ^ sketches[b * SKETCH_WORDS + shape.first]);
  const habits = countBits(sketches[a * SKETCH_WORDS + habit.first] ^ sketches[b * SKETCH_WORDS + habit.first]);
  return habits <= 15 && shapes + 2 * habits <= 42;
}

function shapeBits(): number {
  let bits = 0;
  for (let bit = 0; bit < 32; bit++) {
    const wave = Math.floor(bit / CHANNELS) * SAMPLES;
    let sum = 0;
    for (let s = 0; s < SAMPLES; s++) sum += WAVES[wave + s] * course[s * CHANNELS + (bit % CHANNELS)];
    if (sum > 0) bits |= 1 << bit;
  }
  return bits;
}

/** For each pair of channels, whether they rise together, and which of them leads. */
function habitBits(): number {
  const changes = course.length - LAG * CHANNELS;
  for (let i = 0; i < changes; i++) course[i] = course[i + LAG * CHANNELS] - course[i];
  let bits = 0;
  for (let a = 0; a < CHANNELS; a++) {
    for (let b = 0; b < a; b++) {
      let together = 0;
      let leading = 0;
      for (let i = 0; i + 2 * CHANNELS < changes; i += CHANNELS) {
        together += course[i + a] * course[i + b];
        leading += course[i + a] * course[i + 2 * CHANNELS + b] - course[i + b] * course[i + 2 * CHANNELS + a];
      }
      bits = (bits << 2) | (together > 0 ? 2 : 0) | (leading > 0 ? 1 : 0);
    }
  }
  return bits;
}
