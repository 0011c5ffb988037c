// Finds the shots that repeat an earlier one, from their hashes alone. The hashes are sorted again and again, each time
// by other bits, and only neighbours are compared: so the work is the same however many of them look alike.
import { endianness } from 'node:os';
import { yieldToEventLoop } from '../../io/concurrency.js';
import { scramble } from '../../video/shots/hash-format.js';
import { Hash, HashList } from '../../video/shots/hash-list.js';
import { isSameRest, isSameShot } from '../../video/shots/hash-match.js';
import { mayMatch, SKETCH, SKETCH_WORDS, writeSketch } from '../../video/shots/hash-sketch.js';
import { CELL_SECONDS, parseTrail, withoutTrail } from '../../video/shots/trail.js';
import { PartFinder } from './parts.js';

const SORTS = 48;
const NEIGHBOURS = 3;
/** The parts that a key takes its bits from, in turn. The sorts go round these recipes. */
const RECIPES = [
  [SKETCH.look],
  [SKETCH.look, SKETCH.habit],
  [SKETCH.shape, SKETCH.look, SKETCH.habit],
  [SKETCH.look, SKETCH.habit, SKETCH.habit],
];
/** How far back a line of copies of copies is followed. */
const GENERATIONS = 4;
const HASHES_PER_TURN = 2048;
const [LOW, HIGH] = endianness() === 'LE' ? [0, 1] : [1, 0];

export class DuplicateFinder {
  private readonly hashes = new HashList();
  private readonly parts = new PartFinder();
  private others = 0;
  /** For each of our own shots, one of the others that it shares a stretch with, or -1. */
  private readonly shared: number[] = [];

  /** Adds a shot of another table, any part of which counts. All of them come first, and then `indexOthers`. */
  addOther(hash: string): void {
    this.hashes.push(withoutTrail(hash));
    const trail = parseTrail(hash);
    if (!trail)
      throw new Error(
        `its hash cannot find parts of the shot, which is too long or from an earlier shardmill; make the table again with --overwrite --max-seconds ${CELL_SECONDS}`,
      );
    this.parts.add(trail);
    this.others++;
  }

  async indexOthers(signal?: AbortSignal): Promise<void> {
    if (this.others > 0) await this.parts.index(signal);
  }

  /** Throws for text that is no hash, or one of a newer version. */
  add(hash: string): void {
    const { hashes } = this;
    hashes.push(withoutTrail(hash));
    if (this.others === 0) return;
    const trail = parseTrail(hash);
    if (!trail)
      throw new Error(
        'an earlier shardmill found these shots, so --against cannot find their parts; write to a new output',
      );
    const [own, other] = [hashes.seek(new Hash(), hashes.length - 1), new Hash()];
    this.shared.push(this.parts.find(trail, (index) => isSameRest(own, hashes.seek(other, index))));
  }

  /** For each added hash, the index of the earliest one that it was found to repeat, or -1. */
  async find(signal?: AbortSignal): Promise<Int32Array> {
    const { hashes } = this;
    const count = hashes.length;
    const [one, other] = [new Hash(), new Hash()];
    const forEach = async (visit: (index: number) => void): Promise<void> => {
      for (let from = 0; from < count; from += HASHES_PER_TURN) {
        await yieldToEventLoop(signal);
        for (let i = from; i < Math.min(count, from + HASHES_PER_TURN); i++) visit(i);
      }
    };
    const sketches = new Int32Array(count * SKETCH_WORDS);
    await forEach((i) => writeSketch(hashes.seek(one, i), sketches, i * SKETCH_WORDS));

    const earliest = Int32Array.from({ length: count }, (_, i) => i);
    // Likeness does not carry over from copy to copy, so each link is checked itself.
    const link = (later: number, earlier: number): boolean => {
      if (earlier >= earliest[later] || !mayMatch(sketches, earlier, later)) return false;
      if (!isSameShot(hashes.seek(one, earlier), hashes.seek(other, later))) return false;
      earliest[later] = earlier;
      return true;
    };
    const compare = (later: number, earlier: number): void => {
      if (earliest[later] === earliest[earlier] || link(later, earliest[earlier])) return;
      if (earliest[earlier] !== earlier) link(later, earlier);
    };

    // A 64-bit entry is a key, then the index in as few bits as it needs.
    const entries = new BigUint64Array(count);
    const halves = new Int32Array(entries.buffer);
    const indexBits = 32 - Math.clz32(count);
    const indexAt = (place: number): number => halves[2 * place + LOW] & ~(-1 << indexBits);
    for (let sort = 0; sort < SORTS; sort++) {
      const bits = keyBits(sort);
      await forEach((i) => {
        halves[2 * i + HIGH] = gather(sketches, i, bits, 0, 32);
        halves[2 * i + LOW] = (gather(sketches, i, bits, 32, 64 - Math.max(16, indexBits)) << indexBits) | i;
      });
      entries.sort();
      await forEach((place) => {
        const index = indexAt(place);
        for (let back = Math.min(place, NEIGHBOURS); back > 0; back--) {
          const neighbour = indexAt(place - back);
          compare(Math.max(index, neighbour), Math.min(index, neighbour));
        }
      });
    }
    await forEach((i) => {
      for (let step = 0, from = earliest[i]; step < GENERATIONS && earliest[from] !== from; step++) {
        from = earliest[from];
        link(i, from);
      }
    });
    for (const [own, index] of this.shared.entries())
      if (index >= 0 && earliest[this.others + own] >= this.others) earliest[this.others + own] = index;
    return earliest.map((first, i) => (first === i ? -1 : first));
  }
}

/** The places in a sketch of the bits of one sort's key. */
function keyBits(sort: number): Uint8Array {
  const recipe = RECIPES[sort % RECIPES.length];
  const shuffled = Array.from({ length: 32 * SKETCH_WORDS }, (_, bit) => bit).sort(
    (a, b) => scramble(256 * sort + a) - scramble(256 * sort + b),
  );
  return Uint8Array.from({ length: 48 }, (_, i) => {
    const { first, words } = recipe[i % recipe.length];
    const next = shuffled.findIndex((bit) => bit >= 32 * first && bit < 32 * (first + words));
    return shuffled.splice(next, 1)[0];
  });
}

function gather(sketches: Int32Array, index: number, bits: Uint8Array, from: number, to: number): number {
  let key = 0;
  for (let i = from; i < to; i++) key = (key << 1) | ((sketches[index * SKETCH_WORDS + (bits[i] >> 5)] >> bits[i]) & 1);
  return key;
}
