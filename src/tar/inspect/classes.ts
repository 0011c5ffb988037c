// Finds class numbers and class names that do not pair one to one.
import { parsePythonJson } from '../../io/bytes/python-json.js';
import { attempt } from '../../io/errors.js';
import type { Failure } from '../../job/types.js';
import { LARGE_MEMBER_BYTES, type Member } from '../batch/batch.js';
import { videoInJson } from '../format/own-samples.js';
import { andMore } from './shared-keys.js';

const textOf = (bytes: Buffer, { dataAt, size }: Member): string =>
  bytes.toString('utf8', dataAt, dataAt + size).trim();

/** A sample's `cls` and its JSON's `class`, and whether we wrote it, as one line. Undefined unless it has both. */
export function classOf(bytes: Buffer, cls: Member, json: Member): string | undefined {
  if (Math.max(cls.size, json.size) > LARGE_MEMBER_BYTES) return undefined;
  const text = textOf(bytes, json);
  if (!text.includes('"class"')) return undefined;
  const number = textOf(bytes, cls);
  if (!/^-?\d+$/.test(number)) return undefined;
  const parsed = attempt(() => parsePythonJson(text) as { class?: unknown } | null);
  if (typeof parsed?.class !== 'string') return undefined;
  return `${BigInt(number)}\t${JSON.stringify(parsed.class)}${videoInJson(parsed) === undefined ? '' : '\town'}`;
}

/**
 * Each shard's `classes` are the distinct lines of `classOf`. In data that we did not number, a name with two numbers
 * only warns: ImageNet's "crane" is a bird and a machine.
 */
export function findClassConflicts(
  checks: readonly { source: string; classes?: string }[],
  warn: (warning: Failure) => void,
): Failure[] {
  const firsts = new Map<string, { partner: string; source: string }>();
  return checks.flatMap(({ source, classes }) => {
    const conflicts: string[] = [];
    const doubts: string[] = [];
    const pair = (one: string, partner: string, found: string[], scope = ''): void => {
      const first = firsts.get(scope + one);
      if (!first) firsts.set(scope + one, { partner, source });
      else if (first.partner !== partner)
        found.push(`the class ${one} is ${partner} here, and ${first.partner} in ${first.source}`);
    };
    for (const line of classes ? classes.split('\n') : []) {
      const [number, name, own] = line.split('\t');
      pair(number, name, conflicts);
      pair(name, number, doubts);
      if (own) pair(name, number, conflicts, own);
    }
    if (conflicts.length === 0) {
      if (doubts.length > 0) warn({ source, cause: doubts[0] + andMore(doubts.length) });
      return [];
    }
    return {
      source,
      cause: `${conflicts[0]}${andMore(conflicts.length)}; make all the shards with one --classes file`,
    };
  });
}
