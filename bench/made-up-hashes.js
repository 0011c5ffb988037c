// node made-up-hashes.js COUNT: finds the duplicates among made-up hashes, and prints how it went as JSON.
// A tenth each are one studio, black, and copies of one intro. A tenth of the studio's and of the rest are copies.
import { DuplicateFinder } from '../dist/src/extract/tables/duplicates.js';
import * as format from '../dist/src/video/shots/hash-format.js';

const { CHANNELS, SAMPLES, scramble } = format;
const count = Number(process.argv[2]);
const stream = (seed) => {
  let state = scramble(seed);
  return () => scramble(state++) / 2 ** 32;
};
function flip(bytes, share, random) {
  for (let n = share * 8 * format.LOOK_BYTES; n > 0; n--) {
    const bit = Math.floor(random() * 8 * format.LOOK_BYTES);
    bytes[bit >> 3] ^= 1 << (bit & 7);
  }
}

/** A shot of `scene`. With `copy`, it has an encoder's noise, and up to a fifth of it is trimmed off. */
function made(scene, shot, copy) {
  const bytes = Buffer.alloc(format.HASH_BYTES);
  const [look, own, noise] = [stream(3 * scene), stream(3 * shot + 1), stream(3 * (copy ?? 0) + 2)];
  for (let i = 0; i < format.LOOK_BYTES; i++) bytes[i] = 256 * look();
  bytes.set([80 + 60 * look(), 205 + 16 * look(), 140], format.BRIGHTNESS);
  flip(bytes, 0.03, own);
  const trim = copy === undefined ? 0 : 0.2 * noise();
  if (copy !== undefined) flip(bytes, 0.03 + 0.2 * trim, noise);
  bytes.writeUInt16LE(format.secondsToCode((3 + 5 * own()) * (1 - trim)), format.DURATION);
  for (let c = 0; c < CHANNELS; c++) {
    const waves = [4, 12, 30].map((fastest) => [fastest * (0.3 + own()), 7 * own()]);
    for (let s = 0; s < SAMPLES; s++) {
      const time = trim + ((1 - trim) * (s + 0.5)) / SAMPLES;
      const value = waves.reduce((sum, [pace, phase], k) => sum + Math.sin(pace * time + phase) / (2 + 2 * k), 0);
      const code = Math.round(7.5 + 7.5 * Math.sign(value) * (Math.sqrt(0.25 + 2 * Math.abs(value)) - 0.5));
      const i = s * CHANNELS + c;
      bytes[format.COURSE + (i >> 1)] |= code << (4 * (i & 1));
    }
  }
  return format.hashText(bytes);
}

const black = Buffer.alloc(format.HASH_BYTES);
black.writeUInt16LE(format.secondsToCode(2), format.DURATION);
const kindOf = (i) => ['studio', 'black', 'intro'][i % 10] ?? 'other';
/** The last tenth of the hashes repeats the first. */
const last = 10 * Math.floor(0.09 * count);
const originalOf = (i) => (['black', 'intro'].includes(kindOf(i)) ? i % 10 : i >= last ? i - last : i);

const finder = new DuplicateFinder();
for (let i = 0; i < count; i++) {
  const original = originalOf(i);
  if (kindOf(i) === 'black') finder.add(format.hashText(black));
  else finder.add(made(kindOf(i) === 'studio' ? 0 : original, original, original === i ? undefined : i));
}
const started = performance.now();
const earlier = await finder.find();
const result = { seconds: (performance.now() - started) / 1000, wrong: 0, kinds: {} };
earlier.forEach((index, i) => {
  const isRight = index >= 0 && originalOf(index) === originalOf(i);
  if (index >= 0 && !isRight) result.wrong++;
  if (originalOf(i) === i) return;
  const kind = (result.kinds[kindOf(i)] ??= { copies: 0, found: 0 });
  kind.copies++;
  if (isRight) kind.found++;
});
console.log(JSON.stringify({ ...result, megabytes: Math.round(process.resourceUsage().maxRSS / 1000) }));
