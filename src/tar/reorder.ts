// Shuffle, sort, join and removing duplicates. Each is a pass: order the samples by some key, then look at neighbours.
import { createHash } from 'node:crypto';
import {
  type Batch,
  BatchBuilder,
  dataOf,
  fieldOf,
  keyAt,
  type Member,
  membersOf,
  release,
  type Batches,
  shardOf,
  startOf,
} from './batch.js';
import { fromBytesText } from './header.js';
import { SOURCE_FIELD } from './names.js';
import { hash32, Lane } from './random.js';
import type { SortKey } from './sorter.js';

export interface Pass {
  sortKey: SortKey;
  /** What is done to the ordered samples. Without it, the pass gives as many as it takes. */
  reduce?: (samples: Batches) => Batches;
}

export interface ReorderSettings {
  /** The seed of an exact shuffle. */
  shuffleSeed: number | undefined;
  sort?: boolean;
  join?: boolean;
  unique?: 'key' | 'content';
}

export interface ReorderTally {
  duplicates: number;
  /** Pieces that became part of an earlier sample. */
  merged: number;
}

function bytesOf(word: number): string {
  return String.fromCharCode(word >>> 24, (word >>> 16) & 255, (word >>> 8) & 255, word & 255);
}

const numberKey = (number: number): string => bytesOf(Math.floor(number / 2 ** 32)) + bytesOf(number);
const byOrigin: SortKey = (_bytes, _start, _end, origin) => numberKey(origin);
const byKey: SortKey = (bytes, start, _end, origin) => `${keyAt(bytes, start)}\0${numberKey(origin)}`;

function byChance(seed: number): SortKey {
  return (_bytes, _start, _end, origin) =>
    bytesOf(hash32(seed, Lane.Order, origin)) + bytesOf(hash32(seed, Lane.Order + 1, origin)) + numberKey(origin);
}

export const inInputOrder: Pass = { sortKey: byOrigin };

/** Keeps the order of arrival. */
export function inArrivalOrder(): Pass {
  let count = 0;
  return { sortKey: () => numberKey(count++) };
}

const lowerField = (member: Member): string => fieldOf(member).toLowerCase();

/** Of the fields' names and data. The key, the order of members and `__source__` do not count. */
function contentHash(bytes: Buffer, members: readonly Member[]): string {
  const hash = createHash('sha256');
  for (const member of members.toSorted((a, b) => (lowerField(a) < lowerField(b) ? -1 : 1))) {
    if (lowerField(member) === SOURCE_FIELD) continue;
    hash.update(`${lowerField(member)}\0${member.size}\0`);
    for (const piece of dataOf(bytes, member)) hash.update(piece);
  }
  return hash.digest().toString('latin1');
}

const contentOf = (bytes: Buffer, start: number, end: number): string =>
  contentHash(bytes, membersOf(bytes, start, end));

async function* dropRepeats(samples: Batches, identify: typeof contentOf, tally: ReorderTally): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  let previous: string | undefined;
  for await (const batch of samples) {
    for (let sample = 0; sample < batch.ends.length; sample++) {
      const identity = identify(batch.bytes, startOf(batch, sample), batch.ends[sample]);
      if (identity === previous) {
        tally.duplicates++;
        release(batch.bytes, startOf(batch, sample), batch.ends[sample]);
      } else builder.copySample(batch, sample);
      previous = identity;
    }
    if (!builder.isEmpty) yield builder.take();
  }
}

/**
 * Makes one sample of neighbours with one key. A sort merges only pieces from one shard that share no field: others are
 * different samples. A join merges them all, and a field that comes twice must have the same data.
 */
async function* gather(
  samples: Batches,
  isJoin: boolean,
  labels: readonly string[],
  tally: ReorderTally,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  let open: { key: string; origin: number; fields: Map<string, string> } | undefined;
  for await (const batch of samples) {
    const { bytes } = batch;
    for (let sample = 0; sample < batch.ends.length; sample++) {
      const start = startOf(batch, sample);
      const origin = batch.origins[sample];
      const members = membersOf(bytes, start, batch.ends[sample]);
      const key = keyAt(bytes, start);
      const isNew = (member: Member): boolean =>
        lowerField(member) === SOURCE_FIELD || !open!.fields.has(lowerField(member));
      if (open?.key === key && (isJoin || (shardOf(open.origin) === shardOf(origin) && members.every(isNew))))
        tally.merged++;
      else {
        if (open) builder.endSample(open.origin);
        open = { key, origin, fields: new Map() };
      }
      for (const member of members) {
        const content = isJoin ? contentHash(bytes, [member]) : '';
        const earlier = open.fields.get(lowerField(member));
        if (earlier === undefined) builder.copyMember(bytes, member);
        else if (earlier === content) release(bytes, member.start, member.end);
        else {
          const sources = [open.origin, origin].map((from) => labels[shardOf(from)]).join(' and ');
          throw new Error(
            `cannot join ${fromBytesText(member.name)}: it differs between ${sources}; rename one with --fields first`,
          );
        }
        open.fields.set(lowerField(member), content);
      }
    }
    if (!builder.isEmpty) yield builder.take();
  }
  if (open) builder.endSample(open.origin);
  if (!builder.isEmpty) yield builder.take();
}

/** The passes that the settings need; none if the samples stay in order. `labels` name the shards. */
export function planPasses(settings: ReorderSettings, labels: readonly string[], tally: ReorderTally): Pass[] {
  const { shuffleSeed, sort, join = false, unique } = settings;
  const passes: Pass[] = [];
  if (sort || join || unique === 'key') {
    const reduce = (samples: Batches): Batches => {
      const gathered = gather(samples, join, labels, tally);
      return unique === 'key' ? dropRepeats(gathered, keyAt, tally) : gathered;
    };
    passes.push({ sortKey: byKey, reduce });
  }
  if (unique === 'content') {
    passes.push({
      sortKey: (bytes, start, end, origin) => contentOf(bytes, start, end) + numberKey(origin),
      reduce: (samples) => dropRepeats(samples, contentOf, tally),
    });
  }
  if (shuffleSeed !== undefined) passes.push({ sortKey: byChance(shuffleSeed) });
  else if (unique && !sort && !join) passes.push(inInputOrder);
  else if (unique === 'content') passes.push({ sortKey: byKey });
  return passes;
}
