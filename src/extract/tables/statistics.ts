// What a summary says of one column.

const BINS = 40;
const COMMONEST = 12;

export interface Distribution {
  /** The least value, the three quartiles and the greatest. */
  quartiles: number[];
  /** Bins of equal width from `from` to `to`. The last also holds the highest hundredth, which would flatten the rest. */
  histogram: { from: number; to: number; counts: number[] };
}

/** The most frequent values first. */
export type Frequencies = { value: string; count: number }[];

/** Null if there are no values. */
export function distributionOf(values: readonly number[]): Distribution | null {
  if (values.length === 0) return null;
  const sorted = Float64Array.from(values).sort();
  const at = (share: number): number => sorted[Math.round(share * (sorted.length - 1))];
  const to = at(0.99) || at(1) || 1;
  const counts = Array<number>(BINS).fill(0);
  for (const value of sorted) counts[Math.max(0, Math.min(BINS - 1, Math.floor((value / to) * BINS)))]++;
  return { quartiles: [0, 0.25, 0.5, 0.75, 1].map(at), histogram: { from: 0, to, counts } };
}

export class Counter {
  private readonly counts = new Map<string, number>();

  add(value: string): void {
    this.counts.set(value, (this.counts.get(value) ?? 0) + 1);
  }

  commonest(): Frequencies {
    const all = [...this.counts].map(([value, count]) => ({ value, count }));
    return all.sort((a, b) => b.count - a.count).slice(0, COMMONEST);
  }
}
