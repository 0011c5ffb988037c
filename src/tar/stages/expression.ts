// The JavaScript expressions of --where and --split-by. A sample's content reaches them only as values.
import { createHash } from 'node:crypto';
import { compileFunction } from 'node:vm';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { describeError, RefusedError } from '../../io/errors.js';
import { parseExactJson } from '../../table/json-lines.js';
import { fromBytesText, toBytesText } from '../format/header.js';
import { findField, nameOf, type OpenSample, readField, sizeOf, type Stage } from './stage.js';

/** A field's value, decoded by its extension as Python's webdataset does. */
function valueOf(sample: OpenSample, name: string): unknown {
  const field = findField(sample, toBytesText(name).toLowerCase());
  if (!field) return undefined;
  const text = decodeUtf8(readField(field), `its ${name}`);
  try {
    if (/(^|\.)json$/i.test(name)) return parseExactJson(text);
    return /(^|\.)cls$/i.test(name) ? Number(text.trim() || NaN) : text;
  } catch {
    throw new Error(`its ${name} is not JSON`);
  }
}

const VARIABLES: Record<string, (sample: OpenSample) => unknown> = {
  key: ({ key }) => fromBytesText(key),
  json: (sample) => valueOf(sample, 'json'),
  txt: (sample) => valueOf(sample, 'txt'),
  cls: (sample) => valueOf(sample, 'cls'),
  fields: ({ fields }) => fields.map(nameOf),
  sizes: ({ fields }) => Object.fromEntries(fields.map((field) => [nameOf(field), sizeOf(field)])),
  read: (sample) => (name: string) => valueOf(sample, name),
};

/** Only the variables that the expression names are computed, so other fields are never parsed. */
export function compileExpression(flag: string, text: string): (sample: OpenSample) => unknown {
  const code = text.replace(/'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/g, "''");
  const names = Object.keys(VARIABLES).filter((name) =>
    new RegExp(`(?<![\\w$]|[^.]\\.)${name}\\b`).test(text.includes('/') ? text : code),
  );
  const refuse = (why: string): never => {
    throw new RefusedError(
      `${flag} is no JavaScript expression: ${why}. Write ==, &&, || and !, as in 'json.n > 5 && !txt'`,
    );
  };
  if (/(?<![=!<>])=(?![=>])/.test(code.replace(/\/.*\//, ''))) refuse('it assigns with =');
  let evaluate: (...values: unknown[]) => unknown;
  try {
    evaluate = compileFunction(`'use strict'; return (${text}\n);`, names) as typeof evaluate;
  } catch (error) {
    refuse(describeError(error));
  }
  return (sample) => {
    try {
      return evaluate(...names.map((name) => VARIABLES[name](sample)));
    } catch (error) {
      const has = sample.fields.map(nameOf).join(', ');
      throw new Error(`${flag} failed: ${describeError(error)} (its fields are ${has})`);
    }
  };
}

export function whereStage(text: string): Stage {
  const holds = compileExpression('--where', text);
  return (sample, tally) => {
    const verdict = holds(sample);
    if (typeof verdict === 'function' || verdict instanceof Promise)
      throw new Error('--where gave a function or a promise, not true or false');
    if (verdict) return [sample];
    tally.dropped.where++;
    return [];
  };
}

/** Users' splits must come out the same in every release, so this hash may not change. */
export function splitStage(shares: readonly number[], text: string): Stage {
  const groupOf = compileExpression('--split-by', text);
  const total = shares.reduce((sum, share) => sum + share);
  let sum = 0;
  const ends = shares.map((share) => (sum += share) / total);
  return (sample) => {
    const group = groupOf(sample);
    if (!['string', 'boolean', 'bigint'].includes(typeof group) && !Number.isFinite(group))
      throw new Error(
        `--split-by must give text or a number, and gave ${group === undefined || group === null ? String(group) : typeof group}`,
      );
    const place = createHash('sha256').update(String(group)).digest().readUIntBE(0, 6) / 2 ** 48;
    return [{ ...sample, split: ends.findIndex((end) => place < end) }];
  };
}
