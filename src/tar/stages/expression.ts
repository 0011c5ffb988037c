// The JavaScript expressions of --where and --split-by. A sample's content reaches them only as values.
import { createHash } from 'node:crypto';
import { decodeUtf8 } from '../../io/bytes/text.js';
import { attempt, describeError } from '../../io/errors.js';
import { FaultError } from '../../io/faults.js';
import { asVerdict, compileFormula } from '../../table/expression.js';
import { parseExactJson } from '../../table/json-lines.js';
import { fromBytesText, toBytesText } from '../format/header.js';
import { SOURCE_FIELD } from '../format/names.js';
import { isNamedLikeFrame, mayNameVideo, videoInJson } from '../format/own-samples.js';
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
  const { names, evaluate } = compileFormula(flag, text, Object.keys(VARIABLES), 'json.n > 5 && !txt');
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
    if (asVerdict(holds(sample))) return [sample];
    tally.dropped.where++;
    return [];
  };
}

/** The video of a sample that `frames` or `clips` wrote. Other samples' JSON is rarely parsed, and need not be valid. */
function videoOf(sample: OpenSample): string | undefined {
  const field = findField(sample, 'json');
  const inJson = field && mayNameVideo(readField(field)) && videoInJson(attempt(() => valueOf(sample, 'json')));
  if (inJson) return inJson;
  // Attached files do not count.
  const stored = sample.fields.filter(({ name, content }) => name !== SOURCE_FIELD && 'member' in content);
  if (!isNamedLikeFrame(fromBytesText(sample.key), stored.map(nameOf))) return undefined;
  const message = `its folder may be a video, which must stay in one split, or a class; give --split-by 'key.replace(/[^/]+$/, "")' for videos, or --split-by key`;
  throw new FaultError({ blame: 'machine', code: 'REFUSED', message });
}

/** For a split that runs after the stages that change fields. */
export const noteVideo: Stage = (sample) => [{ ...sample, video: videoOf(sample) }];

const videoOrKey = (sample: OpenSample): string => videoOf(sample) ?? sample.video ?? fromBytesText(sample.key);

/** Users' splits must come out the same in every release, so this hash may not change. */
export function splitStage(shares: readonly number[], text: string | undefined): Stage {
  const groupOf = text === undefined ? videoOrKey : compileExpression('--split-by', text);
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
