// Writes samples to one archive, or to a series of shards.
import { BufferedWriter, type Loan } from '../../io/bytes/buffered-writer.js';
import type { ByteSink } from '../../io/bytes/sink.js';
import {
  type Batch,
  type Batches,
  hasLongNames,
  keyAt,
  membersOf,
  readSpan,
  referenceOf,
  release,
  shardOf,
  splitOf,
  startOf,
  tarBytesOf,
} from '../batch/batch.js';
import { ScatteredBatch } from '../batch/scattered.js';
import { BLOCK, fromBytesText, padded } from '../format/header.js';
import { Features } from '../inspect/features.js';
import { LastKey } from './last-key.js';

const END_MARKER = Buffer.alloc(2 * BLOCK);

export interface Limits {
  maxCount?: number;
  /** The most bytes in a tar, end marker included. A sample that is larger gets a shard to itself. */
  maxSize?: number;
  /** Shares `total` samples evenly among this many shards. */
  even?: { shards: number; total: number };
  /** The number of the shard that the first sample starts. Default: 0. */
  firstShard?: number;
  /** Each split gets shards of its own. */
  hasSplits?: boolean;
}

/** The shards of split N are numbered from N times this. */
export const SHARDS_PER_SPLIT = 1e9;

/** Decides, from sizes alone, where shards end. */
export class Splitter {
  /** The open shard of each split. */
  private readonly open: { shard: number; samples: number; bytes: number }[] = [];

  constructor(private readonly limits: Limits) {}

  splitOf(origin: number): number {
    return this.limits.hasSplits ? splitOf(origin) : 0;
  }

  /** Takes the next sample, and gives the number of the shard that it starts, if it starts one. */
  shardStartedBy(tarBytes: number, origin: number): number | undefined {
    const { even, maxCount = Infinity, maxSize = Infinity, firstShard = 0 } = this.limits;
    const split = this.splitOf(origin);
    const open = this.open.at(split);
    if (open) {
      const most = even
        ? Math.floor(even.total / even.shards) + Number(open.shard < even.total % even.shards)
        : maxCount;
      open.bytes += tarBytes;
      if (++open.samples <= most && open.bytes <= maxSize) return undefined;
    }
    const shard = open ? open.shard + 1 : Math.max(firstShard, split * SHARDS_PER_SPLIT);
    this.open[split] = { shard, samples: 1, bytes: END_MARKER.length + tarBytes };
    return shard;
  }
}

/** What only an index needs to know of a shard's samples. */
export interface IndexFacts {
  /** Set if the shard has names of over 100 bytes, which wids cannot read. */
  hasLongNames?: true;
  /** What `Features.store` gave. It is for the dataset card, and stays out of reports. */
  features?: string;
}

/** Where one archive goes. */
export interface Target {
  sink: ByteSink;
  /** Called once the sink is committed. `next` is the origin of the sample that starts the next shard. */
  done(samples: number, next: number | undefined, facts: IndexFacts): Promise<void> | void;
}

export interface WriteSettings {
  limits: Limits;
  open(shard: number, firstOrigin: number): Promise<Target>;
  /** An index needs MD5 sums and `IndexFacts`. */
  isForIndex?: boolean;
  /** Writes an archive even for no samples. */
  writesEmpty?: boolean;
  /** Flushes after each batch, for a reader that is waiting. It has no effect through a compressor. */
  isEager?: boolean;
  /** The input shards' names, by index, for messages. */
  labels?: readonly string[];
  onSamples?: (written: number) => void;
  signal?: AbortSignal;
}

class Archive {
  samples = 0;
  readonly writer: BufferedWriter;
  private readonly lastKey = new LastKey();
  private lastOrigin = 0;
  private hasLongNames = false;
  private readonly features: Features | undefined;

  constructor(
    private readonly target: Target,
    private readonly settings: WriteSettings,
  ) {
    this.writer = new BufferedWriter(target.sink, settings.signal);
    this.features = settings.isForIndex ? new Features() : undefined;
  }

  /** Gives a promise only if the caller must wait. A `loan` holds the same bytes. */
  add(
    bytes: Buffer,
    start: number,
    end: number,
    origin: number,
    tarBytes: number,
    loan?: Loan,
  ): Promise<void> | undefined {
    const { writer } = this;
    this.admit(bytes, start, end, origin);
    if (tarBytes !== end - start) return this.writeWithReferences(bytes, start, end);
    if (loan) return writer.tryBorrow(loan) ? undefined : writer.borrow(loan);
    return writer.tryWrite(bytes, start, end) ? undefined : writer.write(bytes, start, end);
  }

  /** Counts a sample in, and refuses one that a reader would merge with the one before. */
  private admit(bytes: Buffer, start: number, end: number, origin: number): void {
    if (this.lastKey.repeats(bytes, start)) {
      const labels = [this.lastOrigin, origin].map((one) => this.settings.labels?.[shardOf(one)]);
      const sources = [...new Set(labels)];
      const from = sources[0] === undefined ? '' : ` (from ${sources.join(' and ')})`;
      throw new Error(
        `two samples with the key "${fromBytesText(keyAt(bytes, start))}"${from} would be neighbours, and a reader would merge them; ` +
          '--rekey gives every sample a new key',
      );
    }
    if (this.settings.isForIndex) this.hasLongNames ||= hasLongNames(bytes, start, end);
    this.features?.addSamples(bytes, start, end);
    this.lastOrigin = origin;
    this.samples++;
  }

  private async writeWithReferences(bytes: Buffer, start: number, end: number): Promise<void> {
    for (const member of membersOf(bytes, start, end)) {
      const reference = referenceOf(bytes, member);
      await this.writer.write(bytes, member.start, reference ? member.dataAt : member.end);
      if (!reference) continue;
      for (const piece of readSpan(reference)) await this.writer.write(piece);
      await this.writer.write(END_MARKER, 0, padded(member.size) - member.size);
    }
    release(bytes, start, end);
  }

  async close(next?: number): Promise<void> {
    await this.writer.write(END_MARKER);
    await this.writer.commit();
    const facts = this.features && {
      ...(this.hasLongNames && { hasLongNames: true as const }),
      features: this.features.store(),
    };
    await this.target.done(this.samples, next, facts ?? {});
  }
}

const addOnceOpen = async (opening: Promise<Archive>, ...sample: Parameters<Archive['add']>): Promise<void> =>
  (await opening).add(...sample);

/** On an error, the open archive gets no end marker and is not published. */
export async function writeArchives(samples: Batches | Iterable<Batch>, settings: WriteSettings): Promise<void> {
  const splitter = new Splitter(settings.limits);
  /** The open archive of each split. */
  const archives = new Map<number, Archive>();
  let written = 0;

  async function startShard(shard: number, origin: number): Promise<Archive> {
    const split = splitter.splitOf(origin);
    await archives.get(split)?.close(origin);
    archives.delete(split);
    return archives.set(split, new Archive(await settings.open(shard, origin), settings)).get(split)!;
  }

  function write(batch: Batch, sample: number): Promise<void> | undefined {
    const loan = batch instanceof ScatteredBatch ? batch.samples[sample] : undefined;
    const bytes = loan ? loan.bytes : batch.bytes;
    const start = loan ? 0 : startOf(batch, sample);
    const end = loan ? bytes.length : batch.ends[sample];
    const origin = batch.origins[sample];
    const tarBytes = tarBytesOf(bytes, start, end);
    const shard = splitter.shardStartedBy(tarBytes, origin);
    if (shard === undefined)
      return archives.get(splitter.splitOf(origin))!.add(bytes, start, end, origin, tarBytes, loan);
    return addOnceOpen(startShard(shard, origin), bytes, start, end, origin, tarBytes, loan);
  }

  try {
    for await (const batch of samples) {
      for (let sample = 0; sample < batch.ends.length; sample++) {
        const waiting = write(batch, sample);
        if (waiting) await waiting;
      }
      if (settings.isEager) await archives.get(0)?.writer.flush();
      written += batch.ends.length;
      settings.onSamples?.(written);
    }
    if (settings.writesEmpty && archives.size === 0) archives.set(0, new Archive(await settings.open(0, 0), settings));
    for (const [split, archive] of archives) {
      await archive.close();
      archives.delete(split);
    }
  } catch (error) {
    for (const archive of archives.values()) await archive.writer.abort();
    throw error;
  }
}
