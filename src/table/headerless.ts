// Lists with no header, such as `path label`. Their columns are named by number, from 1.

const hasExtension = (cell: string): boolean => /\.[a-z]\w{1,3}$/i.test(cell);

/** The first delimiter that most of the first lines have, or else a space, and how many columns it makes. */
export function findLayout(head: string): { delimiter: string; names: string[] } {
  const all = head.split(/[\r\n]/);
  // The last line may be cut.
  const filled = all.filter((line, i) => /[^\s,;|]/.test(line) && (i === 0 || i < all.length - 1));
  const lines = (filled.length > 0 ? filled : all.slice(-1)).map((line) => line.replace(/"[^"]*"/g, 'x'));
  const isCommon = (each: string): boolean => 2 * lines.filter((line) => line.includes(each)).length > lines.length;
  const delimiter = ['\t', ',', ';', '|'].find(isCommon) ?? ' ';
  if (delimiter !== ' ') return { delimiter, names: [] };
  // Paths with spaces make some lines longer, so those whose first word is a whole path count, if there are any.
  const rows = lines.map((line) => line.trim().split(/ +/));
  const width =
    rows.find(([first]) => hasExtension(first))?.length ??
    rows.reduce((least, { length }) => Math.min(least, length), Infinity);
  return { delimiter, names: numberedNames(width) };
}

export const numberedNames = (count: number): string[] => Array.from({ length: count }, (_, i) => String(i + 1));

/** The cells of a line that was cut at each space. The words that it has too many are the path's, if they end like one. */
export function joinWords(record: readonly string[], width: number): string[] {
  const words = record.filter((word) => word !== '');
  const extra = words.length - width;
  if (extra <= 0 || !hasExtension(words[extra]) || words.slice(0, extra).some(hasExtension)) return words;
  const path = record.slice(record.indexOf(words[0]), record.indexOf(words[extra]) + 1);
  return [path.join(' '), ...words.slice(extra + 1)];
}
