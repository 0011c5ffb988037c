// JSON as a tree that knows where its numbers are, so that some can be changed and every other byte kept.
import { parsePythonJson } from '../io/bytes/python-json.js';

export interface JsonNumber {
  value: number;
  start: number;
  end: number;
  /** It is an object's value in quotes, as in JSON made from XML. The span lies inside them. */
  isQuoted?: true;
}

/** Other strings and constants are null. */
export type JsonNode = JsonNumber | JsonNode[] | Map<string, JsonNode> | null;

/** Replaces the bytes from `start` up to `end`. */
export interface Edit {
  start: number;
  end: number;
  text: string;
}

/** What lies deeper is no annotation, and would overflow the stack. */
const MAX_DEPTH = 200;
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[-+.\w]+/g;

export const isNumber = (node: JsonNode | undefined): node is JsonNumber => Boolean(node && 'value' in node);

function numberAt(token: string, start: number, mayBeQuoted: boolean): JsonNumber | null {
  const end = start + token.length;
  if (/^-?\d/.test(token)) return { value: Number(token), start, end };
  if (!mayBeQuoted || !/^"-?\d+(\.\d+)?"$/.test(token)) return null;
  return { value: Number(token.slice(1, -1)), start: start + 1, end: end - 1, isQuoted: true };
}

/** Null if it is not JSON. */
export function parseSpans(bytes: Buffer): JsonNode {
  const text = bytes.toString('latin1');
  try {
    parsePythonJson(text.replace(/^\xef\xbb\xbf/, ''));
  } catch {
    return null;
  }
  const root: JsonNode[] = [];
  const open: (JsonNode[] | Map<string, JsonNode>)[] = [root];
  let key: string | undefined;
  for (const { 0: token, index: start } of text.matchAll(TOKENS)) {
    const parent = open.at(-1)!;
    const end = start + token.length;
    if (token === ']' || token === '}') open.pop();
    else if (parent instanceof Map && key === undefined) key = JSON.parse(bytes.toString('utf8', start, end)) as string;
    else {
      const holder = token === '[' ? [] : token === '{' ? new Map<string, JsonNode>() : undefined;
      const node = holder ?? numberAt(token, start, parent instanceof Map);
      const kept = open.length <= MAX_DEPTH ? node : null;
      if (parent instanceof Map) parent.set(key!, kept);
      else parent.push(kept);
      if (holder) open.push(holder);
      key = undefined;
    }
  }
  return root[0];
}

export function applyEdits(bytes: Buffer, edits: Edit[]): Buffer {
  let at = 0;
  let result = '';
  for (const { start, end, text } of edits.sort((a, b) => a.start - b.start)) {
    result += bytes.toString('latin1', at, start) + text;
    at = end;
  }
  return Buffer.from(result + bytes.toString('latin1', at), 'latin1');
}
