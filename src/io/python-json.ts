// JSON as Python writes it.

/** Matches a whole JSON string, or captures `pattern` outside of strings. */
export const outsideStrings = (pattern: string): RegExp =>
  new RegExp(`"[^"\\\\]*(?:\\\\.[^"\\\\]*)*"|(${pattern})`, 'g');

const CONSTANTS = outsideStrings('NaN|-?Infinity');

/** Python writes NaN and Infinity as bare words, which JSON does not have. They are read as null. */
export function parsePythonJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(text.replace(CONSTANTS, (all, constant?: string) => (constant ? 'null' : all)));
  }
}
