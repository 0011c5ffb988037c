// Writes samples to one archive, or to a series of shards.
import { BufferedWriter } from '../io/buffered-writer.js';
import type { ByteSink } from '../io/sink.js';
import {
  type Batch,
  keyAt,
  membersOf,
  readSpan,
  referenceOf,
  release,
  type Batches,
  shardOf,
  startOf,
  tarBytesOf,
} from './batch.js';
import { BLOCK, fromBytesText, padded } from './header.js';

const END_MARKER = Buffer.alloc(2 * BLOCK);

export interface Limits {
  maxCount?: number;
  /** Of the tar, end marker included. A sample that is larger gets a shard to itself. */
  maxSize?: number;
  /** Shares `total` samples evenly among this many shards. */
  even?: { shards: number; total: number };
  /** The number of the shard that the first sample starts. Default: 0. */
  firstShard?: number;
}

/** Decides, from sizes alone, where shards end. */
export class Splitter {
  private shard: number;
  private samples = 0;
  private bytes = 0;

  constructor(private readonly limits: Limits) {
    this.shard = (limits.firstShard ?? 0) - 1;
  }

  /** Takes the next sample, and gives whether it starts a shard. */
  startsShard(tarBytes: number): boolean {
    const { even, maxSize = Infinity } = this.limits;
    const quota = even && Math.floor(even.total / even.shards) + (this.shard < even.total % even.shards ? 1 : 0);
    const starts =
      this.samples === 0 ||
      this.samples >= (quota ?? this.limits.maxCount ?? Infinity) ||
      this.bytes + tarBytes > maxSize;
    if (starts) [this.shard, this.samples, this.bytes] = [this.shard + 1, 0, END_MARKER.length];
    this.samples++;
    this.bytes += tarBytes;
    return starts;
  }
}

/** Where one archive goes. */
export interface Target {
  sink: ByteSink;
  /** Called once the sink is committed. `next` is the origin of the sample that starts the next shard. */
  done(samples: number, next: number | undefined): Promise<void> | void;
}

export interface WriteSettings {
  limits: Limits;
  open(shard: number, firstOrigin: number): Promise<Target>;
  /** Writes an archive even for no samples. */
  writesEmpty?: boolean;
  /** For a reader that waits: each batch is handed on at once. The bytes must not be compressed on the way. */
  isEager?: boolean;
  /** Names the shard that a sample came from. */
  labels?: readonly string[];
  onSamples?: (written: number) => void;
  signal?: AbortSignal;
}

class Archive {
  samples = 0;
  readonly writer: BufferedWriter;
  private lastKey: string | undefined;
  private lastOrigin = 0;

  constructor(
    private readonly target: Target,
    private readonly settings: WriteSettings,
  ) {
    this.writer = new BufferedWriter(target.sink, settings.signal);
  }

  /** Counts a sample in, and refuses one that a reader would merge with the one before. */
  admit(batch: Batch, sample: number): void {
    const key = keyAt(batch.bytes, startOf(batch, sample));
    if (key === this.lastKey) {
      const sources = [
        ...new Set([this.lastOrigin, batch.origins[sample]].map((origin) => this.settings.labels?.[shardOf(origin)])),
      ];
      const from = sources[0] === undefined ? '' : ` (from ${sources.join(' and ')})`;
      throw new Error(
        `two samples with the key "${fromBytesText(key)}"${from} would be neighbours, and a reader would merge them; ` +
          '--rekey gives every sample a new key',
      );
    }
    this.lastKey = key;
    this.lastOrigin = batch.origins[sample];
    this.samples++;
  }

  async writeWithReferences(bytes: Buffer, start: number, end: number): Promise<void> {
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
    await this.target.done(this.samples, next);
  }
}

/** On an error, the open archive gets no end marker and is not published. */
export async function writeArchives(samples: Batches | Iterable<Batch>, settings: WriteSettings): Promise<void> {
  const splitter = new Splitter(settings.limits);
  let archive: Archive | undefined;
  let shard = settings.limits.firstShard ?? 0;
  let written = 0;
  try {
    for await (const batch of samples) {
      const { bytes, ends } = batch;
      for (let sample = 0, start = 0; sample < ends.length; start = ends[sample++]) {
        const end = ends[sample];
        const tarBytes = tarBytesOf(bytes, start, end);
        if (splitter.startsShard(tarBytes)) {
          await archive?.close(batch.origins[sample]);
          archive = undefined;
          archive = new Archive(await settings.open(shard++, batch.origins[sample]), settings);
        }
        archive!.admit(batch, sample);
        if (tarBytes !== end - start) await archive!.writeWithReferences(bytes, start, end);
        else if (!archive!.writer.tryWrite(bytes, start, end)) await archive!.writer.write(bytes, start, end);
      }
      if (settings.isEager) await archive?.writer.flush();
      written += ends.length;
      settings.onSamples?.(written);
    }
    if (settings.writesEmpty) archive ??= new Archive(await settings.open(0, 0), settings);
    await archive?.close();
  } catch (error) {
    await archive?.writer.abort();
    throw error;
  }
}
