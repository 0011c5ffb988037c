// Seeded changes to sound inputs.
import { randomIndexes } from '../../dist/src/tar/order/random.js';

export let draw;

/** Starts the draws again, so that a parser's inputs do not depend on which parsers ran before it. */
export function restartDraws() {
  draw = randomIndexes(Number(process.env.FUZZ_SEED ?? 1), 0);
}

const TOKENS = [
  '\xff\xff\xff\xff',
  '\x7f\xff\xff\xff',
  '\0\0\0\0',
  '\0\0\0\x01',
  '\x80',
  '77777777777',
  '9'.repeat(30),
  '-1',
  'null',
  '((((',
  '[',
  '"',
  '\n',
  'x',
  'L',
  '1',
  ',',
  "'",
  '\\',
];

export function mutate(seed) {
  let bytes = Buffer.from(seed);
  for (let changes = 1 + draw(4); changes > 0 && bytes.length > 0; changes--) {
    // Headers are mostly at the start.
    const at = draw(draw(2) ? bytes.length : Math.min(bytes.length, 1400));
    const how = draw(10);
    if (how < 4) bytes[at] ^= 1 << draw(8);
    else if (how < 8) bytes.write(TOKENS[draw(TOKENS.length)], at, 'latin1');
    else if (how === 8) bytes.copy(bytes, at, draw(bytes.length), bytes.length);
    else bytes = bytes.subarray(0, at);
  }
  return bytes;
}
