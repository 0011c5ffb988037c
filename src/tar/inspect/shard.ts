// What one shard holds, and what is wrong with it.
import { createHash } from 'node:crypto';
import { countOf } from '../../io/counts.js';
import { badInput } from '../../io/faults.js';
import type { Failure } from '../../job/types.js';
import { type Batch, fieldOf, hasLongNames, keyAt, membersOf, release, startOf } from '../batch/batch.js';
import type { FieldDecoder } from './field-decoder.js';
import { type Ignored, noneIgnored } from '../batch/grouper.js';
import { fromBytesText } from '../format/header.js';
import { SOURCE_FIELD } from '../format/names.js';
import {
  type Damage,
  describeDamage,
  describeLoss,
  type ReadSettings,
  type Shard,
  ShardReader,
} from '../batch/reader.js';
import { hashKeys } from './shared-keys.js';
import { CAVEATS, type IndexEntry } from './index-files.js';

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

export interface InspectSettings extends Pick<ReadSettings, 'allowUnterminated' | 'signal' | 'onRawBytes' | 'spool'> {
  onBatch?: (batch: Batch) => Promise<void> | void;
  onDamage?: (damage: Damage) => void;
}

export async function summarize(shard: Shard, settings: InspectSettings): Promise<ShardSummary> {
  const ignored = noneIgnored();
  const fields = new Map<string, { samples: number; bytes: number }>();
  let samples = 0;
  let bytes = 0;
  let damage: string | null = null;
  const reader = new ShardReader(shard, {
    ...settings,
    addsSource: false,
    ignored,
    onDamage(found): void {
      damage = describeDamage(found);
      settings.onDamage?.(found);
    },
  });
  for await (const batch of reader) {
    for (const member of membersOf(batch.bytes, 0, batch.ends.at(-1)!)) {
      const name = fieldOf(member).toLowerCase();
      const field = fields.get(name) ?? { samples: 0, bytes: 0 };
      fields.set(name, field);
      field.samples++;
      field.bytes += member.size;
      bytes += member.size;
    }
    samples += batch.ends.length;
    await settings.onBatch?.(batch);
  }
  const named = Object.fromEntries([...fields].map(([name, field]) => [fromBytesText(name), field]));
  return {
    source: shard.label,
    samples,
    fields: named,
    bytes,
    ignored,
    compression: reader.compression ?? null,
    damage,
  };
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
}

/** The first example of a problem, and how often it occurs. */
class Occurrences {
  private count = 0;
  private first = '';

  add(example: string): void {
    if (this.count++ === 0) this.first = fromBytesText(example);
  }

  describe(words: (example: string) => string): string[] {
    return this.count === 0
      ? []
      : [words(this.first) + (this.count > 1 ? ` (and ${this.count - 1} more like it)` : '')];
  }
}

/** The most undecodable fields that are named for one shard. The rest are counted. */
const MAX_UNDECODABLE = 100;

async function findUndecodable({ bytes, ends }: Batch, decoder: FieldDecoder): Promise<string[]> {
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
  decoder?: FieldDecoder,
): Promise<ShardCheck> {
  const hashes: string[] = [];
  const undecodable: string[] = [];
  const seen = new Set<string>();
  const shapes = new Map<string, Shape>();
  const returning = new Occurrences();
  const doubled = new Occurrences();
  let previous: { key: string; fields: string[] } | undefined;
  const onBatch = async (batch: Batch): Promise<void> => {
    if (settings.uniqueKeys)
      hashes.push(hashKeys(batch.ends.map((_, sample) => keyAt(batch.bytes, startOf(batch, sample)))));
    if (decoder) undecodable.push(...(await findUndecodable(batch, decoder)));
    for (let sample = 0; sample < batch.ends.length; sample++) {
      const key = keyAt(batch.bytes, startOf(batch, sample));
      const all = membersOf(batch.bytes, startOf(batch, sample), batch.ends[sample]).map((member) =>
        fieldOf(member).toLowerCase(),
      );
      const twice = previous?.key === key ? all.find((field) => previous!.fields.includes(field)) : undefined;
      if (twice !== undefined) doubled.add(`${key}.${twice}`);
      else if (seen.has(key)) returning.add(key);
      seen.add(key);
      previous = { key, fields: all };
      const fields = all.filter((field) => field !== SOURCE_FIELD).sort();
      const shape = shapes.get(fields.join('/')) ?? {
        fields: fields.map(fromBytesText),
        samples: 0,
        firstKey: fromBytesText(key),
      };
      shapes.set(fields.join('/'), shape);
      shape.samples++;
    }
  };
  const losses: string[] = [];
  const summary = await summarize(shard, {
    ...settings,
    spool: decoder?.spool,
    onBatch,
    onDamage: (found) => losses.push(describeLoss(found)),
  });
  const problems = [
    ...(losses.length === 0 && summary.samples === 0 ? ['it has no samples'] : losses),
    ...doubled.describe((name) => `a sample has the same extension twice: ${name}`),
    ...returning.describe(
      (key) => `the key ${key} comes back after other samples; "cat --sort" gathers scattered members`,
    ),
    ...undecodable.slice(0, MAX_UNDECODABLE),
    ...(undecodable.length > MAX_UNDECODABLE
      ? [`${countOf(undecodable.length - MAX_UNDECODABLE, 'more fields')} cannot be decoded`]
      : []),
  ];
  return {
    ...summary,
    problems,
    shapes: [...shapes.values()],
    keyHashes: settings.uniqueKeys ? hashes.join('') : undefined,
  };
}

/** Samples that lack a field which more than half of all the samples have. */
export function findMissingFields(checks: readonly ShardCheck[], optional: readonly string[] = []): Failure[] {
  const counts = new Map<string, number>();
  for (const { fields, samples } of checks.flatMap(({ shapes }) => shapes)) {
    for (const field of fields) counts.set(field, (counts.get(field) ?? 0) + samples);
  }
  const total = checks.reduce((sum, { samples }) => sum + samples, 0);
  const usual = [...counts]
    .filter(([field, count]) => count > total / 2 && !optional.includes(field))
    .map(([field]) => field);
  return checks.flatMap(({ source, shapes }) =>
    usual.flatMap((field) => {
      const lacking = shapes.filter(({ fields }) => !fields.includes(field));
      const count = lacking.reduce((sum, { samples }) => sum + samples, 0);
      return count === 0
        ? []
        : [
            {
              source,
              cause: `the field ${field} is missing from ${count} of its samples, first ${lacking[0].firstKey}`,
            },
          ];
    }),
  );
}

/** Throws if the shard is damaged. `caveat` says why wids cannot read it as it is. */
export async function measureShard(shard: Shard, settings: InspectSettings): Promise<IndexEntry & { caveat?: string }> {
  const hash = createHash('md5');
  let fileBytes = 0;
  let isLong = false;
  const { samples, compression, ignored } = await summarize(shard, {
    ...settings,
    onDamage(found): never {
      throw badInput(describeLoss(found));
    },
    onRawBytes(chunk): void {
      hash.update(chunk);
      fileBytes += chunk.length;
    },
    onBatch({ bytes, ends }): void {
      isLong ||= hasLongNames(bytes, 0, ends.at(-1)!);
    },
  });
  const caveats = [
    compression && CAVEATS.compressed,
    isLong && CAVEATS.longNames,
    ignored.dotFiles + ignored.other > 0 && CAVEATS.strays,
  ];
  return { samples, fileBytes, md5: hash.digest('hex'), caveat: caveats.find((caveat) => typeof caveat === 'string') };
}
