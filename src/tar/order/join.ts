// Makes one sample of neighbours with one key.
import { createHash } from 'node:crypto';
import {
  type Batch,
  type Batches,
  dataOf,
  keyOf,
  lowerField,
  type Member,
  membersIn,
  release,
  shardOf,
} from '../batch/batch.js';
import { BatchBuilder } from '../batch/builder.js';
import { fromBytesText } from '../format/header.js';
import { SOURCE_FIELD } from '../format/names.js';
import { addKeys, type CatTotals, type Keys } from '../totals.js';

export interface JoinSettings {
  join?: boolean;
  joinType?: 'inner' | 'left' | 'outer';
  /** Each shard's name, and the number of the input argument that it came from. */
  labels: readonly string[];
  sides: readonly number[];
}

/** The sample that is being made. */
interface Gathered {
  key: string;
  origin: number;
  /** Its fields so far. In a join each has its content's hash, to compare with a repeat. */
  fields: Map<string, string>;
  shards: Set<number>;
}

/** A hash of the fields' names and data. The key, the order of members and `__source__` do not count. */
export function contentHash(bytes: Buffer, members: readonly Member[]): string {
  const hash = createHash('sha256');
  for (const member of members.toSorted((a, b) => (lowerField(a) < lowerField(b) ? -1 : 1))) {
    if (lowerField(member) === SOURCE_FIELD) continue;
    hash.update(`${lowerField(member)}\0${member.size}\0`);
    for (const piece of dataOf(bytes, member)) hash.update(piece);
  }
  return hash.digest().toString('latin1');
}

/** Decides which keys a join keeps, from the input arguments that have each. */
class Partners {
  private readonly count: number;
  private hasWhole = false;
  /** Keys that some argument lacks, and keys that only one shard has. */
  private partial: Keys | undefined;
  private alone: Keys | undefined;

  constructor(private readonly settings: JoinSettings) {
    this.count = settings.sides.at(-1)! + 1;
  }

  keeps({ key, shards }: Gathered): boolean {
    const sides = new Set([...shards].map((shard) => this.settings.sides[shard]));
    const isWhole = sides.size === this.count;
    this.hasWhole ||= isWhole;
    if (!isWhole) this.partial = addKeys(this.partial, [fromBytesText(key)]);
    if (shards.size === 1) this.alone = addKeys(this.alone, [fromBytesText(key)]);
    return { inner: isWhole, left: sides.has(0), outer: true }[this.settings.joinType ?? 'outer'];
  }

  /** The keys with no partner. If no key is in all arguments, the shell probably expanded a pattern into them. */
  conclude(): Keys {
    const { joinType = 'outer' } = this.settings;
    if (!this.hasWhole && (joinType === 'inner' || (joinType === 'left' && this.count > 2)))
      throw new Error(
        `no key is in all ${this.count} inputs; give each side of the join as one folder or quoted pattern`,
      );
    return (this.hasWhole && this.count > 1 ? this.partial : this.alone) ?? addKeys(undefined, []);
  }
}

/**
 * A sort merges only pieces from one shard that share no field: others are different samples. A join merges them all,
 * and a field that comes twice must have the same data.
 */
export async function* gather(samples: Batches, settings: JoinSettings, tally: CatTotals): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  const partners = settings.join ? new Partners(settings) : undefined;
  let open: Gathered | undefined;
  const endSample = (): void => {
    if (!open) return;
    if (partners?.keeps(open) ?? true) return builder.endSample(open.origin);
    tally.dropped.joinType++;
    builder.dropSample();
  };
  for await (const batch of samples) {
    const { bytes } = batch;
    for (const [sample, origin] of batch.origins.entries()) {
      const members = membersIn(batch, sample);
      const key = keyOf(batch, sample);
      const isNew = (member: Member): boolean =>
        lowerField(member) === SOURCE_FIELD || !open!.fields.has(lowerField(member));
      if (open?.key === key && (partners || (shardOf(open.origin) === shardOf(origin) && members.every(isNew))))
        tally.merged++;
      else {
        endSample();
        open = { key, origin, fields: new Map(), shards: new Set() };
      }
      open.shards.add(shardOf(origin));
      for (const member of members) {
        const content = partners ? contentHash(bytes, [member]) : '';
        const earlier = open.fields.get(lowerField(member));
        if (earlier === undefined) builder.copyMember(bytes, member);
        else if (earlier === content) release(bytes, member.start, member.end);
        else {
          const sources = [open.origin, origin].map((from) => settings.labels[shardOf(from)]).join(' and ');
          throw new Error(
            `cannot join ${fromBytesText(member.name)}: it differs between ${sources}; rename one with --fields first`,
          );
        }
        open.fields.set(lowerField(member), content);
      }
    }
    if (!builder.isEmpty) yield builder.take();
  }
  endSample();
  if (partners) tally.unmatched.join = partners.conclude();
  if (!builder.isEmpty) yield builder.take();
}
