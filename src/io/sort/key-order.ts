// Sorts the records in a buffer by the bytes of their keys. Comparing strings takes nearly three times as long.
import { HEAD_BYTES } from './runs.js';

/** Up to this many records are compared one with another. */
const FEW = 12;
/** Which half of a 64-bit number counts most. */
const HIGH = new Uint8Array(Uint16Array.of(1).buffer)[0];

/**
 * Sorts `starts`, the offsets of the records. No two keys may be equal. Records whose keys agree so far are sorted by
 * their next four bytes, as numbers with the offset in the lower half.
 */
export function sortByKeys(bytes: Buffer, starts: Uint32Array): void {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const numbers = new BigUint64Array(starts.length);
  const halves = new Uint32Array(numbers.buffer);
  const lengthAt = (start: number): number => view.getUint32(start, true);

  /** Where two keys first differ, from `depth` on and at most at `limit`. */
  function agreement(a: number, b: number, depth: number, limit: number): number {
    const end = Math.min(limit, lengthAt(a), lengthAt(b));
    while (depth < end && bytes[a + HEAD_BYTES + depth] === bytes[b + HEAD_BYTES + depth]) depth++;
    return depth;
  }

  function compare(a: number, b: number, depth: number): number {
    const at = agreement(a, b, depth, 0x7fffffff);
    if (at >= lengthAt(a) || at >= lengthAt(b)) return lengthAt(a) - lengthAt(b);
    return bytes[a + HEAD_BYTES + at] - bytes[b + HEAD_BYTES + at];
  }

  /** A key counts as zeros past its end. */
  function wordAt(start: number, depth: number): number {
    const left = lengthAt(start) - depth;
    if (left >= 4) return view.getUint32(start + HEAD_BYTES + depth);
    let word = 0;
    for (let i = 0; i < left; i++) word |= bytes[start + HEAD_BYTES + depth + i] << (24 - 8 * i);
    return word;
  }

  function sortFew(from: number, to: number, depth: number): void {
    for (let i = from + 1; i < to; i++) {
      const start = starts[i];
      let at = i;
      for (; at > from && compare(starts[at - 1], start, depth) > 0; at--) starts[at] = starts[at - 1];
      starts[at] = start;
    }
  }

  const open: [from: number, to: number, depth: number][] = [[0, starts.length, 0]];
  function sortMany(from: number, to: number, known: number): void {
    let depth = 0x7fffffff;
    let longest = 0;
    for (let i = from; i < to; i++) {
      depth = agreement(starts[from], starts[i], known, depth);
      longest = Math.max(longest, lengthAt(starts[i]));
    }
    if (longest <= depth) return void starts.subarray(from, to).sort((a, b) => lengthAt(a) - lengthAt(b));
    for (let i = from; i < to; i++) {
      halves[2 * i + HIGH] = wordAt(starts[i], depth);
      halves[2 * i + 1 - HIGH] = starts[i];
    }
    numbers.subarray(from, to).sort();
    for (let i = from, first = from; i < to; i++) {
      starts[i] = halves[2 * i + 1 - HIGH];
      if (i + 1 < to && halves[2 * i + 2 + HIGH] === halves[2 * i + HIGH]) continue;
      if (i + 1 - first <= FEW) sortFew(first, i + 1, depth + 4);
      else open.push([first, i + 1, depth + 4]);
      first = i + 1;
    }
  }
  for (let range; (range = open.pop());) sortMany(...range);
}
