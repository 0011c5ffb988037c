// What one shard holds, and what is wrong with it.
import { createHash } from 'node:crypto';
import { countOf } from '../../io/counts.js';
import { badInput } from '../../io/faults.js';
import { sumOf } from '../../io/lists.js';
import type { Failure } from '../../job/types.js';
import { type Batch, lowerField, type Member, membersIn, membersOf, release } from '../batch/batch.js';
import { type Ignored, noneIgnored } from '../batch/grouper.js';
import {
  type Damage,
  describeDamage,
  describeLoss,
  type ReadSettings,
  type Shard,
  ShardReader,
} from '../batch/reader.js';
import { fromBytesText } from '../format/header.js';
import { keyLength, SOURCE_FIELD } from '../format/names.js';
import type { Line } from '../threads/errands.js';
import { classOf } from './classes.js';
import { Features } from './features.js';
import type { Decoder } from './field-decoder.js';
import { CAVEATS, type IndexEntry } from './index-files.js';
import { andMore, hashKeys } from './shared-keys.js';

export interface ShardSummary {
  source: string;
  samples: number;
  /** For each field, in lower case: the samples that have it, and their data's bytes. */
  fields: Record<string, { samples: number; bytes: number }>;
  /** The data bytes of all fields. */
  bytes: number;
  ignored: Ignored;
  compression: string | null;
  /** Why it could not be read to its end. */
  damage: string | null;
}

/** What an errand that reads one shard is given. */
export interface Reading extends Pick<ReadSettings, 'allowUnterminated'> {
  shard: Shard;
}

interface InspectSettings extends Pick<ReadSettings, 'allowUnterminated' | 'signal' | 'onRawBytes' | 'spool'> {
  /** `fields` has each member's field, in lower case. */
  onSample?: (bytes: Buffer, members: Member[], fields: string[]) => void;
  /** Called after `onSample` has had its samples. */
  onBatch?: (batch: Batch) => Promise<void> | void;
}

type FieldCounts = Map<string, ShardSummary['fields'][string]>;

// The work on each sample is in plain functions, with arrays that are pushed to. In an async function, or with `map`,
// V8 compiles it five times over, on every thread.
function countBatch(batch: Batch, counts: FieldCounts, onSample: InspectSettings['onSample']): void {
  for (let sample = 0; sample < batch.ends.length; sample++) {
    const members = membersIn(batch, sample);
    const fields: string[] = [];
    for (const member of members) {
      const name = lowerField(member);
      const field = counts.get(name) ?? counts.set(name, { samples: 0, bytes: 0 }).get(name)!;
      field.samples++;
      field.bytes += member.size;
      fields.push(name);
    }
    onSample?.(batch.bytes, members, fields);
  }
}

/** `loss` is the summary's `damage` without the shard's name, or else what Python's readers would lose. */
export async function summarize(shard: Shard, settings: InspectSettings): Promise<[ShardSummary, loss?: string]> {
  const ignored = noneIgnored();
  const fields: FieldCounts = new Map();
  let samples = 0;
  let found: Damage | undefined;
  let quirk: string | undefined;
  // Origins are not needed, and those of the first shard are small integers.
  const reader = new ShardReader(
    { ...shard, index: 0 },
    { ...settings, ignored, onDamage: (damage) => (found = damage), onQuirk: (one) => (quirk ??= one) },
  );
  for await (const batch of reader) {
    countBatch(batch, fields, settings.onSample);
    samples += batch.ends.length;
    await settings.onBatch?.(batch);
  }
  const bytes = sumOf([...fields.values()], (field) => field.bytes);
  const named = Object.fromEntries([...fields].map(([name, field]) => [fromBytesText(name), field]));
  const compression = reader.compression ?? null;
  const damage = found ? describeDamage(found) : null;
  return [
    { source: shard.label, samples, fields: named, bytes, ignored, compression, damage },
    found ? describeLoss(found) : quirk && `Python's webdataset ${quirk}; "shardmill cat" writes a shard that it reads`,
  ];
}

/** Samples with one set of fields. */
interface Shape {
  fields: string[];
  samples: number;
  firstKey: string;
}

export interface ShardCheck extends ShardSummary {
  problems: string[];
  shapes: Shape[];
  /** The hashes of its keys, under `uniqueKeys`. */
  keyHashes?: string;
  /** The classes that its samples both number and name, one on each line. */
  classes?: string;
}

const describeFirst = (examples: readonly string[], words: (example: string) => string): string[] =>
  examples.slice(0, 1).map((first) => words(fromBytesText(first)) + andMore(examples.length));

/** The most undecodable fields that are named for one shard. The rest are counted. */
const MAX_UNDECODABLE = 100;

async function findUndecodable({ bytes, ends }: Batch, decoder: Decoder): Promise<string[]> {
  const found: string[] = [];
  for (const member of membersOf(bytes, 0, ends.at(-1)!)) {
    const fault = await decoder.findFault(bytes, member);
    if (fault !== undefined) found.push(`${fromBytesText(member.name)} cannot be decoded: ${fault}`);
  }
  release(bytes, 0, ends.at(-1)!);
  return found;
}

/** Finds what can be told from one shard alone. It keeps the shard's keys in memory. */
export async function checkShard(
  shard: Shard,
  settings: InspectSettings & { uniqueKeys?: boolean },
  decoder?: Decoder,
): Promise<ShardCheck> {
  const hashes: string[] = [];
  const undecodable: string[] = [];
  const seen = new Set<string>();
  const shapes = new Map<string, Shape>();
  const classes = new Set<string>();
  const returning: string[] = [];
  const doubled: string[] = [];
  let previous: { key: string; fields: string[]; shape: Shape } | undefined;
  const shapeOf = (all: readonly string[], key: string): Shape => {
    const fields = all.filter((field) => field !== SOURCE_FIELD).sort();
    const id = fields.join('/');
    if (!shapes.has(id))
      shapes.set(id, { fields: fields.map(fromBytesText), samples: 0, firstKey: fromBytesText(key) });
    return shapes.get(id)!;
  };
  const keys: string[] = [];
  const onSample = (bytes: Buffer, members: Member[], fields: string[]): void => {
    const { name } = members[0];
    const key = name.slice(0, keyLength(name));
    if (settings.uniqueKeys) keys.push(key);
    const [cls, json] = [fields.indexOf('cls'), fields.indexOf('json')];
    const named = cls >= 0 && json >= 0 && classOf(bytes, members[cls], members[json]);
    if (named) classes.add(named);
    const twice = previous?.key === key ? fields.find((field) => previous!.fields.includes(field)) : undefined;
    if (twice !== undefined) doubled.push(`${key}.${twice}`);
    else if (seen.has(key)) returning.push(key);
    seen.add(key);
    const isAsBefore =
      previous?.fields.length === fields.length && previous.fields.every((one, i) => one === fields[i]);
    previous = { key, fields, shape: isAsBefore ? previous!.shape : shapeOf(fields, key) };
    previous.shape.samples++;
  };
  const onBatch = async (batch: Batch): Promise<void> => {
    if (settings.uniqueKeys) hashes.push(hashKeys(keys.splice(0)));
    if (decoder) undecodable.push(...(await findUndecodable(batch, decoder)));
  };
  const [summary, loss] = await summarize(shard, { ...settings, spool: decoder?.spool, onSample, onBatch });
  const unnamed = undecodable.splice(MAX_UNDECODABLE).length;
  const problems = [
    ...(loss ? [loss] : summary.samples === 0 ? ['it has no samples'] : []),
    ...describeFirst(doubled, (name) => `a sample has the same extension twice: ${name}`),
    ...describeFirst(
      returning,
      (key) => `the key ${key} comes back after other samples; "cat --sort" gathers scattered members`,
    ),
    ...undecodable,
    ...(unnamed > 0 ? [`${countOf(unnamed, 'more fields')} cannot be decoded`] : []),
  ];
  const keyHashes = settings.uniqueKeys ? hashes.join('') : undefined;
  return {
    ...summary,
    problems,
    shapes: [...shapes.values()],
    keyHashes,
    classes: [...classes].join('\n') || undefined,
  };
}

/** Samples that lack a field which more than half of all the samples have. */
export function findMissingFields(checks: readonly ShardCheck[], optional: readonly string[] = []): Failure[] {
  const counts = new Map<string, number>();
  for (const { fields, samples } of checks.flatMap(({ shapes }) => shapes)) {
    for (const field of fields) counts.set(field, (counts.get(field) ?? 0) + samples);
  }
  const total = sumOf(checks, ({ samples }) => samples);
  const usual = [...counts]
    .filter(([field, count]) => count > total / 2 && !optional.includes(field))
    .map(([field]) => field);
  return checks.flatMap(({ source, shapes }) =>
    usual.flatMap((field) => {
      const lacking = shapes.filter(({ fields }) => !fields.includes(field));
      const count = sumOf(lacking, ({ samples }) => samples);
      if (count === 0) return [];
      return {
        source,
        cause: `the field ${field} is missing from ${count} of its samples, first ${lacking[0].firstKey}`,
      };
    }),
  );
}

/** Throws if the shard is damaged, or Python would not find what is counted. `caveat` says why wids cannot read it as it is. */
export async function measureShard(
  shard: Shard,
  settings: InspectSettings,
): Promise<IndexEntry & { caveat?: string; features: string }> {
  const hash = createHash('md5');
  let fileBytes = 0;
  let isLong = false;
  const features = new Features();
  const [{ samples, compression, ignored }, loss] = await summarize(shard, {
    ...settings,
    onRawBytes(chunk): void {
      hash.update(chunk);
      fileBytes += chunk.length;
    },
    onSample(bytes, members): void {
      isLong ||= members.some(({ name }) => name.length > 100);
      features.addMembers(bytes, members);
    },
  });
  if (loss) throw badInput(loss);
  const caveats = [
    compression && CAVEATS.compressed,
    isLong && CAVEATS.longNames,
    ignored.dotFiles + ignored.other > 0 && CAVEATS.strays,
  ];
  const caveat = caveats.find((one) => typeof one === 'string');
  return { samples, fileBytes, md5: hash.digest('hex'), caveat, features: features.store() };
}

export const summarizeErrand = async (given: Reading, { signal }: Line): Promise<ShardSummary> =>
  (await summarize(given.shard, { ...given, signal }))[0];

export const measureErrand = (given: Reading, { signal }: Line): ReturnType<typeof measureShard> =>
  measureShard(given.shard, { ...given, signal });

export async function checkErrand(
  given: Reading & { uniqueKeys?: boolean; deep?: boolean },
  { signal }: Line,
): Promise<ShardCheck> {
  const decoder = given.deep ? (await import('./field-decoder.js')).threadDecoder : undefined;
  return checkShard(given.shard, { ...given, signal }, decoder);
}
