// Seeded randomness. Users' shuffles must come out the same in every release, so none of this may change.

/** MurmurHash3's finaliser. */
function mix(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}

/** 32 bits that depend on every bit of the seed, the lane and the counter. Lanes are independent of each other. */
export function hash32(seed: number, lane: number, counter: number): number {
  const key = mix(mix(mix(lane + 0x9e3779b9) ^ seed) ^ Math.floor(seed / 2 ** 32));
  return mix(mix(mix(key ^ Math.floor(counter / 2 ** 32)) + (counter >>> 0)) ^ key);
}

export const Lane = { Shards: 0, Buffer: 2, Order: 4 };

/** Gives a function that draws a whole number from 0 to below its argument. */
export function randomIndexes(seed: number, lane: number): (bound: number) => number {
  let counter = 0;
  return (bound) => ((hash32(seed, lane, counter) >>> 11) * 2 ** 32 + hash32(seed, lane + 1, counter++)) % bound;
}

export function shuffled<T>(values: readonly T[], draw: (bound: number) => number): T[] {
  const result = [...values];
  for (let i = result.length - 1; i > 0; i--) {
    const other = draw(i + 1);
    [result[i], result[other]] = [result[other], result[i]];
  }
  return result;
}
