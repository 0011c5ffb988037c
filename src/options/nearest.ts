import { createRequire } from 'node:module';
import type * as Levenshtein from 'fastest-levenshtein';

/** The known name that a mistyped one most likely means. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  const { closest, distance } = createRequire(import.meta.url)('fastest-levenshtein') as typeof Levenshtein;
  const best = closest(word, known);
  return distance(word, best) <= Math.max(2, word.length / 3)
    ? best
    : known.find((name) => word.length > 2 && name.startsWith(word));
}
