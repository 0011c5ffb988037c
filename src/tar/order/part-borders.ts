// Settles where shards begin among samples that keep their order, a part at a time, and from their sizes alone.
import type { Span } from '../../io/bytes/ranges.js';
import { type Limits, Splitter } from '../output/writer.js';
import type { Stretch } from './borders.js';

/** A stretch has at least this much, unless it is the last, so that small shards do not each cost a step. */
const MIN_STRETCH_BYTES = 16 << 20;

export interface PartStretch extends Omit<Stretch, 'from' | 'to' | 'samples'> {
  /** Its records. */
  spans: Span[];
  /** The origin of the next stretch's first sample. */
  nextOrigin?: number;
  /** The parts that no later stretch needs. */
  spent: string[];
}

export class PartSettler {
  private readonly splitter: Splitter;
  private open: PartStretch | undefined;
  private bytes = 0;
  private sample: number;
  private spent: string[] = [];

  /** It passes over the first `skip` samples, and those whose origins are outside the range. */
  constructor(
    limits: Limits,
    skip: number,
    private readonly range: { from: number; to?: number } = { from: 0 },
  ) {
    this.splitter = new Splitter(limits);
    this.sample = 0 - skip;
  }

  /**
   * Gives the stretches that this part ends. `table` has each sample's origin, length and end in the file. `onShard` gets
   * the origin of each sample that begins a shard, and of the first one after the range.
   */
  add(
    { path, table }: { path: string; table: Float64Array },
    onShard: (origin: number) => void,
  ): { ended: PartStretch[]; isUsed: boolean } {
    const { from, to = Infinity } = this.range;
    const ended: PartStretch[] = [];
    let span: Span | undefined;
    for (let i = 0; i < table.length; i += 3) {
      const origin = table[i];
      if (origin >= to) {
        onShard(origin);
        break;
      }
      if (origin < from || this.sample++ < 0) continue;
      const shard = this.splitter.shardStartedBy(table[i + 1], origin);
      if (shard !== undefined) onShard(origin);
      if (shard !== undefined && (!this.open || this.bytes >= MIN_STRETCH_BYTES)) {
        ended.push(...this.end(origin));
        const start = { firstShard: shard, firstSample: this.sample - 1, firstOrigin: origin };
        this.open = { ...start, lastOrigin: origin, spans: [], spent: [] };
        this.bytes = 0;
        span = undefined;
      }
      if (!span) this.open!.spans.push((span = { path, offset: i === 0 ? 0 : table[i - 1], size: 0 }));
      span.size = table[i + 2] - span.offset;
      this.open!.lastOrigin = origin;
      this.bytes += table[i + 1];
    }
    if (span) this.spent.push(path);
    return { ended, isUsed: span !== undefined };
  }

  /** Gives the open stretch, if there is one. */
  end(nextOrigin?: number): PartStretch[] {
    return this.open ? [{ ...this.open, nextOrigin, spent: this.spent.splice(0) }] : [];
  }
}
