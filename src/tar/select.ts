// Stages that look at one sample at a time: choosing samples and fields, and numbering.
import { refuseValue } from '../io/checks.js';
import { type Batch, BatchBuilder, fieldOf, keyAt, membersOf, release, type Batches, startOf } from './batch.js';
import { headerRoom, padded, toBytesText, writeHeader } from './header.js';
import { isReservedField, SOURCE_FIELD } from './names.js';

/** `build` adds a sample's members to the builder, and gives whether there is a sample. */
async function* rebuild(
  samples: Batches,
  build: (builder: BatchBuilder, bytes: Buffer, start: number, end: number, origin: number) => boolean,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  for await (const batch of samples) {
    for (let sample = 0; sample < batch.ends.length; sample++) {
      if (build(builder, batch.bytes, startOf(batch, sample), batch.ends[sample], batch.origins[sample]))
        builder.endSample(batch.origins[sample]);
    }
    if (!builder.isEmpty) yield builder.take();
  }
}

export const filterByKey = (samples: Batches, keep: (key: string) => boolean): Batches =>
  filter(samples, (bytes, start) => keep(keyAt(bytes, start)));

export const filterByOrigin = (samples: Batches, keep: (origin: number) => boolean): Batches =>
  filter(samples, (_bytes, _start, origin) => keep(origin));

function filter(samples: Batches, keep: (bytes: Buffer, start: number, origin: number) => boolean): Batches {
  return rebuild(samples, (builder, bytes, start, end, origin) => {
    const isKept = keep(bytes, start, origin);
    if (isKept) builder.append(bytes, start, end);
    else release(bytes, start, end);
    return isKept;
  });
}

/** Stops reading as soon as it has `count` samples. */
export async function* slice(samples: Batches, skip: number, count: number): AsyncGenerator<Batch> {
  if (count === 0) return;
  let seen = 0;
  for await (const batch of samples) {
    const from = Math.min(batch.ends.length, Math.max(0, skip - seen));
    const to = Math.min(batch.ends.length, skip + count - seen);
    const start = startOf(batch, from);
    release(batch.bytes, 0, start);
    const ends = batch.ends.slice(from, to).map((end) => end - start);
    if (from < to) yield { bytes: batch.bytes.subarray(start), ends, origins: batch.origins.slice(from, to) };
    if ((seen += batch.ends.length) >= skip + count) return;
  }
}

const numberedKey = (number: number): string => String(number).padStart(9, '0');

export function rekey(samples: Batches, firstNumber: number): Batches {
  let number = firstNumber;
  return rebuild(samples, (builder, bytes, start, end) => {
    const key = numberedKey(number++);
    for (const member of membersOf(bytes, start, end)) builder.copyMember(bytes, member, `${key}.${fieldOf(member)}`);
    return true;
  });
}

/** What a sample's length in an archive will be once it is rekeyed. */
export function rekeyedTarBytes(bytes: Buffer, start: number, end: number): number {
  return membersOf(bytes, start, end).reduce((sum, member) => {
    const name = `${numberedKey(0)}.${fieldOf(member)}`;
    return sum + writeHeader(Buffer.allocUnsafe(headerRoom(name)), 0, name, member.size) + padded(member.size);
  }, 0);
}

/** Keeps the first of `from` that a sample has, under the name `to` if there is one. */
export interface FieldRule {
  text: string;
  from: string[];
  to: string | undefined;
}

/** Each text is `field`, `a|b` for the first that is there, or either after `new:`. */
export function parseFieldRules(texts: readonly string[]): FieldRule[] {
  if (texts.length === 0) refuseValue('--fields', 'at least one field', '');
  const rules = texts.map((text): FieldRule => {
    const [, to, from] =
      /^(?:\.?([^:/|;]+):)?([^:/]+)$/.exec(toBytesText(text)) ?? refuseValue('--fields', 'FIELD or NEW:OLD', text);
    if (to !== undefined && isReservedField(to))
      refuseValue('--fields', "a name that Python's reader does not reserve", text);
    return { text, to, from: from.split(/[|;]/).map((field) => field.replace(/^\./, '').toLowerCase()) };
  });
  const outputs = rules.flatMap(({ to, from }) => (to === undefined ? from : [to.toLowerCase()]));
  const inputs = rules.flatMap(({ from }) => from);
  if ([outputs, inputs].some((names) => new Set(names).size < names.length))
    refuseValue('--fields', 'a list that names no field twice', texts.join());
  return rules;
}

export interface FieldTally {
  /** By rule, the samples that have nothing for it. */
  lacking: Record<string, number>;
  /** Samples that had none of the fields, and so are gone. */
  emptied: number;
}

/** `__source__` stays, but does not make a sample by itself. */
export function selectFields(samples: Batches, rules: readonly FieldRule[], tally: FieldTally): Batches {
  const namesSource = rules.some(({ from, to }) => to?.toLowerCase() === SOURCE_FIELD || from.includes(SOURCE_FIELD));
  return rebuild(samples, (builder, bytes, start, end) => {
    const members = membersOf(bytes, start, end);
    const fields = members.map((member) => fieldOf(member).toLowerCase());
    const names = new Map<number, string | undefined>();
    for (const { text, from, to } of rules) {
      const index = from.map((field) => fields.indexOf(field)).find((found) => found >= 0);
      if (index === undefined) tally.lacking[text] = (tally.lacking[text] ?? 0) + 1;
      else names.set(index, to === undefined ? undefined : `${keyAt(bytes, start)}.${to}`);
    }
    if (names.size === 0) tally.emptied++;
    for (const [index, member] of members.entries()) {
      const keepsSource = fields[index] === SOURCE_FIELD && names.size > 0 && !namesSource;
      if (names.has(index) || keepsSource) builder.copyMember(bytes, member, names.get(index));
      else release(bytes, member.start, member.end);
    }
    return names.size > 0;
  });
}
