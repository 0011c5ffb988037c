// Finds the numbers that are missing from a series of shards.
import { compareText } from '../../io/fs/folders.js';

/** The last number in a file's name, other than the total in `-of-00010`. */
const NUMBERED = /^(.*?)(\d{1,15})((?:-of-\d+)?[^\d/]*(?:bz2)?)$/s;

interface MissingShards {
  /** The first shard that is missing, and its number. */
  path: string;
  number: number;
  count: number;
}

/** A series starts at 0 or 1, or is padded with zeros. Other numbers may be years or ids. */
export function findGaps(paths: Iterable<string>): MissingShards[] {
  const series = new Map<string, string[]>();
  for (const path of paths) {
    const [, before, digits, after] = NUMBERED.exec(path) ?? [];
    if (digits === undefined || /\.(tar\.|t)bz$/i.test(before)) continue;
    const pattern = `${before}\0${after}`;
    if (!series.has(pattern)) series.set(pattern, []);
    series.get(pattern)!.push(digits);
  }
  const gaps = [...series].flatMap(([pattern, all]) => {
    const [first] = all.sort((a, b) => Number(a) - Number(b));
    if (!first.startsWith('0') && first !== '1') return [];
    return all.slice(1).flatMap((digits, i) => {
      const number = Number(all[i]) + 1;
      const path = pattern.replace('\0', String(number).padStart(first.length, '0'));
      return Number(digits) > number ? [{ path, number, count: Number(digits) - number }] : [];
    });
  });
  return gaps.sort((a, b) => compareText(a.path, b.path));
}
