// Lists in a cell of text, which pandas writes as Python prints them.
import { parseExactJson } from './json-lines.js';

const TOKEN = /'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|\b(?:True|False|None|nan)\b|[()]|,\s*(?=[\])])/gs;
const ESCAPE = /\\(x[\da-f]{2}|u[\da-fA-F]{4}|U000[\da-f]{5}|U0010[\da-f]{4}|.)/gs;
const WORDS: Record<string, string | undefined> = {
  True: 'true',
  False: 'false',
  None: 'null',
  nan: 'null',
  '(': '[',
  ')': ']',
};
const LETTERS: Record<string, string | undefined> = { n: '\n', r: '\r', t: '\t', b: '\b', f: '\f' };

const unescaped = (_: string, code: string): string =>
  code.length > 1 ? String.fromCodePoint(parseInt(code.slice(1), 16)) : (LETTERS[code] ?? code);

/** The list that a cell is, or that its text spells in Python or JSON. Undefined for any other cell. */
export function listIn(cell: unknown): unknown[] | undefined {
  if (Array.isArray(cell)) return cell as unknown[];
  if (typeof cell !== 'string' || !/^\s*\[/.test(cell)) return undefined;
  const json = cell.replace(TOKEN, (word, single?: string, double?: string) => {
    const body = single ?? double;
    return body === undefined ? (WORDS[word] ?? '') : JSON.stringify(body.replace(ESCAPE, unescaped));
  });
  try {
    return parseExactJson(json) as unknown[];
  } catch {
    return undefined;
  }
}
