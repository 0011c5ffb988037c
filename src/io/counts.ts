// Counts for people.

export function formatCount(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** A count with its noun, which is given in the plural: "1 entry", "1,200 entries". */
export function countOf(count: number, nouns: string): string {
  return `${formatCount(count)} ${count === 1 ? nouns.replace(/ies\b/, 'y').replace(/s\b/, '') : nouns}`;
}
