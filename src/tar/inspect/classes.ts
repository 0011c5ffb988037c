// Finds class numbers and class names that do not pair one to one.
import { parsePythonJson } from '../../io/bytes/python-json.js';
import { attempt } from '../../io/errors.js';
import type { Failure } from '../../job/types.js';
import { LARGE_MEMBER_BYTES, type Member } from '../batch/batch.js';
import { andMore } from './shared-keys.js';

/** A sample's `cls` and its JSON's `class`, as one line. Undefined unless it has both. */
export function classOf(bytes: Buffer, cls: Member | undefined, json: Member | undefined): string | undefined {
  if (!cls || !json || Math.max(cls.size, json.size) > LARGE_MEMBER_BYTES) return undefined;
  const [number, text] = [cls, json].map(({ dataAt, size }) => bytes.toString('utf8', dataAt, dataAt + size).trim());
  if (!/^-?\d+$/.test(number) || !text.includes('"class"')) return undefined;
  const name = attempt(() => (parsePythonJson(text) as { class?: unknown }).class);
  return typeof name === 'string' ? `${BigInt(number)}\t${JSON.stringify(name)}` : undefined;
}

/** Each shard's `classes` are the distinct lines of `classOf`. */
export function findClassConflicts(checks: readonly { source: string; classes?: string }[]): Failure[] {
  const firsts = new Map<string, { partner: string; source: string }>();
  return checks.flatMap(({ source, classes }) => {
    const conflicts: string[] = [];
    const pair = (one: string, partner: string): void => {
      const first = firsts.get(one);
      if (!first) firsts.set(one, { partner, source });
      else if (first.partner !== partner)
        conflicts.push(`the class ${one} is ${partner} here, and ${first.partner} in ${first.source}`);
    };
    for (const line of classes ? classes.split('\n') : []) {
      const [number, name] = line.split('\t');
      pair(number, name);
      pair(name, number);
    }
    if (conflicts.length === 0) return [];
    return {
      source,
      cause: `${conflicts[0]}${andMore(conflicts.length)}; make all the shards with one --classes file`,
    };
  });
}
