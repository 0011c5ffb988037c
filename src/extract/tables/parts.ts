// Finds the shots that share a stretch with one of other tables, from their trails. Only those tables' moments are kept,
// each filed under several keys. A key gives few candidates, so the work is the same however many of them look alike.
import { yieldToEventLoop } from '../../io/concurrency.js';
import { bisect } from '../../io/lists.js';
import { scramble } from '../../video/shots/hash-format.js';
import { isBlank, mayShare, sharedAround, type Trail, wordOf } from '../../video/shots/trail-match.js';
import { MOMENT, STEP_SECONDS } from '../../video/shots/trail.js';

/** They take about 1.2 GB. */
const MOST_HOURS = 1000;
const MOST_MOMENTS = (MOST_HOURS * 3600) / STEP_SECONDS;
const CANDIDATES = 8;
const MOMENTS_PER_TURN = 1 << 16;

/** The bits that each key takes of the look and of the change. A still has only its look, and a studio only its changes. */
const KEYS = [
  [32, 0],
  [24, 0],
  [16, 8],
  [14, 10],
  [12, 12],
  [10, 14],
  [8, 16],
  [6, 18],
].map((counts, key) =>
  counts.flatMap((count, field) => {
    const rank = (bit: number): number => scramble(128 * key + 64 * field + bit);
    const masks = [0, 0];
    const bits = Array.from({ length: 64 }, (_, bit) => bit).sort((a, b) => rank(a) - rank(b));
    for (const bit of bits.slice(0, count)) masks[bit >> 5] |= 1 << bit;
    return masks;
  }),
);

function keyOf(view: DataView, moment: number, masks: number[]): number {
  let key = 0;
  for (let word = 0; word < 4; word++) key = scramble(key ^ (wordOf(view, moment, 4 * word) & masks[word]));
  return key;
}

const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export class PartFinder {
  private bytes = Buffer.alloc(0);
  /** Each shot's first moment, and then their number. */
  private readonly starts = [0];
  /** For each key, the moments in the order of their buckets, and where each bucket starts. */
  private readonly files: { masks: number[]; firsts: Uint32Array; moments: Uint32Array }[] = [];
  private buckets = 1;

  add(trail: Buffer): void {
    const used = this.starts.at(-1)! * MOMENT.bytes;
    const [needed, most] = [used + trail.length, MOST_MOMENTS * MOMENT.bytes];
    if (needed > most)
      throw new Error(`at most ${MOST_HOURS} hours can be compared with at once; divide them among several runs`);
    if (needed > this.bytes.length) this.bytes = Buffer.concat([this.bytes], Math.min(most, 2 * needed));
    this.bytes.set(trail, used);
    this.starts.push(needed / MOMENT.bytes);
  }

  /** Once all are added. */
  async index(signal?: AbortSignal): Promise<void> {
    const [count, view] = [this.starts.at(-1)!, viewOf(this.bytes)];
    const buckets = (this.buckets = (count >> 1) + 1);
    for (const masks of KEYS) {
      const [firsts, moments] = [new Uint32Array(buckets + 1), new Uint32Array(count)];
      const forEach = async (visit: (bucket: number, moment: number) => void): Promise<void> => {
        for (let from = 0; from < count; from += MOMENTS_PER_TURN) {
          await yieldToEventLoop(signal);
          for (let i = from; i < Math.min(count, from + MOMENTS_PER_TURN); i++)
            if (!isBlank(view, i)) visit(keyOf(view, i, masks) % buckets, i);
        }
      };
      await forEach((bucket) => firsts[bucket]++);
      for (let bucket = 1; bucket <= buckets; bucket++) firsts[bucket] += firsts[bucket - 1];
      await forEach((bucket, moment) => (moments[--firsts[bucket]] = moment));
      this.files.push({ masks, firsts, moments });
    }
  }

  /** The index of an added shot that shares a stretch with `trail`, or -1. `acceptsRest` decides where nothing moves. */
  find(trail: Buffer, acceptsRest: (index: number) => boolean): number {
    const own: Trail = { view: viewOf(trail), from: 0, to: trail.length / MOMENT.bytes };
    const view = viewOf(this.bytes);
    for (let i = 0; i < own.to; i++) {
      if (isBlank(own.view, i)) continue;
      for (const [key, { masks, firsts, moments }] of this.files.entries()) {
        const bucket = keyOf(own.view, i, masks) % this.buckets;
        const size = firsts[bucket + 1] - firsts[bucket];
        // Of a crowded bucket, each moment tries others.
        const [tries, turn] = [Math.min(size, CANDIDATES), scramble(i * KEYS.length + key)];
        for (let n = 0; n < tries; n++) {
          const j = moments[firsts[bucket] + ((turn + Math.floor((n * size) / tries)) % size)];
          if (!mayShare(own.view, i, view, j)) continue;
          const shot = this.shotAt(j);
          const shared = sharedAround(own, i, { view, from: this.starts[shot], to: this.starts[shot + 1] }, j);
          if (shared === 'motion' || (shared === 'rest' && acceptsRest(shot))) return shot;
        }
      }
    }
    return -1;
  }

  private shotAt(moment: number): number {
    return bisect(this.starts.length, (shot) => this.starts[shot] > moment) - 1;
  }
}
