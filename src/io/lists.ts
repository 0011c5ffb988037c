// What Node 20 lacks for lists.

/** Groups keep the order in which their keys first appear. */
export function groupBy<Value, Key>(values: readonly Value[], keyOf: (value: Value) => Key): Map<Key, Value[]> {
  const groups = new Map<Key, Value[]>();
  for (const value of values) {
    const key = keyOf(value);
    const group = groups.get(key);
    if (group) group.push(value);
    else groups.set(key, [value]);
  }
  return groups;
}

export const sumOf = <Value>(values: readonly Value[], count: (value: Value) => number): number =>
  values.reduce((sum, value) => sum + count(value), 0);

/** The first value whose key an earlier one has. */
export function findRepeat<Value>(values: readonly Value[], keyOf: (value: Value) => unknown): Value | undefined {
  const seen = new Set<unknown>();
  return values.find((value) => seen.size === seen.add(keyOf(value)).size);
}

/** The first index below `length` at which `holds`, or `length`. It must hold at every later index too. */
export function bisect(length: number, holds: (index: number) => boolean): number {
  let low = 0;
  for (let high = length; low < high;) {
    const middle = (low + high) >>> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
