// JSON as Python writes it.

/** Matches a whole JSON string, or captures `pattern` outside of strings. */
export const outsideStrings = (pattern: string): RegExp =>
  new RegExp(`"[^"\\\\]*(?:\\\\.[^"\\\\]*)*"|(${pattern})`, 'g');

const CONSTANTS = outsideStrings('NaN|-?Infinity');

/** Python writes NaN and Infinity as bare words, which JSON does not have. They become null. */
export const toStrictJson = (text: string): string =>
  text.replace(CONSTANTS, (all, constant?: string) => (constant ? 'null' : all));

export function parsePythonJson(text: string, reviver?: (key: string, value: unknown) => unknown): unknown {
  try {
    return JSON.parse(text, reviver);
  } catch {
    return JSON.parse(toStrictJson(text), reviver);
  }
}
