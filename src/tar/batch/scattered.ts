import type { Loan } from '../../io/bytes/buffered-writer.js';
import type { Batch } from './batch.js';

/** A batch whose samples lie apart. A writer takes them from there, and they are gathered only if `bytes` is read. */
export class ScatteredBatch implements Batch {
  readonly samples: Loan[] = [];
  readonly ends: number[] = [];
  readonly origins: number[] = [];
  length = 0;
  private gathered: Buffer | undefined;

  /** `room` gives a buffer of at least that length to gather in. */
  constructor(private readonly room: (length: number) => Buffer) {}

  get bytes(): Buffer {
    if (this.gathered) return this.gathered;
    const gathered = (this.gathered = this.room(this.length));
    this.samples.forEach(({ bytes }, sample) => gathered.set(bytes, this.ends[sample] - bytes.length));
    return gathered;
  }

  add(sample: Loan, origin: number): void {
    this.samples.push(sample);
    this.ends.push((this.length += sample.bytes.length));
    this.origins.push(origin);
  }
}
