// Reads HEVC's short-term reference sets. Section numbers are those of the standard.
import { BitReader } from '../prune/bits.js';
import { skipProfile } from '../prune/hevc.js';
import { Unprunable } from '../prune/packet.js';

/** The pictures to keep, by their distance in order: those before, nearest first, and then those after. */
export type ReferenceSet = { distance: number; isUsed: boolean }[];

export interface HevcSequence {
  id: number;
  hasSeparatePlanes: boolean;
  orderBits: number;
  sets: ReferenceSet[];
}

const MAX_SEQUENCE_ID = 15;
const MAX_REFERENCES = 16;
const MAX_SETS = 64;

export function atMost(limit: number, value: number): number {
  if (value > limit) throw new Unprunable('a header is malformed');
  return value;
}

// 7.3.7 and 7.4.8
export function readReferenceSet(bits: BitReader, earlier: readonly ReferenceSet[], isInSlice: boolean): ReferenceSet {
  const set: ReferenceSet = [];
  if (earlier.length > 0 && bits.bit()) {
    const model = earlier[earlier.length - atMost(earlier.length, isInSlice ? bits.unsigned() + 1 : 1)];
    const shift = (bits.bit() ? -1 : 1) * (bits.unsigned() + 1);
    for (const { distance } of [...model, { distance: 0 }]) {
      const isUsed = bits.bit() === 1;
      if ((isUsed || bits.bit()) && distance + shift !== 0) set.push({ distance: distance + shift, isUsed });
    }
    return set.sort(({ distance: a }, { distance: b }) => (a < 0 && b < 0 ? b - a : a - b));
  }
  const before = atMost(MAX_REFERENCES, bits.unsigned());
  const after = atMost(MAX_REFERENCES, bits.unsigned());
  for (let i = 0, distance = 0; i < before + after; i++) {
    if (i === before) distance = 0;
    distance += (i < before ? -1 : 1) * (bits.unsigned() + 1);
    set.push({ distance, isUsed: bits.bit() === 1 });
  }
  return set;
}

// 7.3.4
function skipScalingLists(bits: BitReader): void {
  for (let size = 0; size < 4; size++)
    for (let list = 0; list < (size === 3 ? 2 : 6); list++) bits.skipNumbers(bits.bit() ? [16, 64, 65, 65][size] : 1);
}

// 7.3.2.2
export function readHevcSequence(unit: Uint8Array): HevcSequence {
  const bits = new BitReader(unit, 2);
  const topLayer = (bits.bits(8) >> 1) & 7;
  skipProfile(bits, topLayer);
  const id = atMost(MAX_SEQUENCE_ID, bits.unsigned());
  const hasSeparatePlanes = bits.unsigned() === 3 && bits.bit() === 1;
  bits.skipNumbers(2); // width and height
  if (bits.bit()) bits.skipNumbers(4); // conformance window
  bits.skipNumbers(2); // bit depths
  const orderBits = bits.unsigned() + 4;
  bits.skipNumbers(3 * (bits.bit() ? topLayer + 1 : 1) + 6); // buffering, and block sizes
  if (bits.bit() && bits.bit()) skipScalingLists(bits);
  if (bits.bits(3) & 1) {
    bits.bits(8); // PCM
    bits.skipNumbers(2);
    bits.bit();
  }
  const sets: ReferenceSet[] = [];
  for (let left = atMost(MAX_SETS, bits.unsigned()); left > 0; left--) sets.push(readReferenceSet(bits, sets, false));
  return { id, hasSeparatePlanes, orderBits, sets };
}
