import { type Batch, type Batches, startOf } from '../batch/batch.js';
import { BATCH_BYTES, type Collector } from '../batch/builder.js';
import { ScatteredBatch } from '../batch/scattered.js';
import { type Slot, Slots } from '../batch/slots.js';
import { shuffled } from './random.js';

/** Each sample takes the place of a random one in the buffer. Nothing comes out until the buffer is full. */
export class ShuffleBuffer implements Collector {
  private readonly memory = new Slots();
  private readonly slots: Slot[] = [];
  private gathering = Buffer.alloc(0);
  private out = this.newBatch();
  /** The batch that was taken last, which still holds its slots. */
  private taken: ScatteredBatch | undefined;

  constructor(
    private readonly size: number,
    private readonly draw: (bound: number) => number,
  ) {}

  get isFull(): boolean {
    return this.out.length >= BATCH_BYTES;
  }

  get isEmpty(): boolean {
    return this.out.length === 0;
  }

  take(): Batch {
    this.freeTaken();
    this.taken = this.out;
    this.out = this.newBatch();
    return this.taken;
  }

  copySample(batch: Batch, sample: number): void {
    this.freeTaken();
    const slot = this.memory.copy(batch.bytes, startOf(batch, sample), batch.ends[sample], batch.origins[sample]);
    if (this.slots.length < this.size) return void this.slots.push(slot);
    const place = this.draw(this.size);
    this.out.add(this.slots[place], this.slots[place].origin);
    this.slots[place] = slot;
  }

  async *shuffle(samples: Batches): AsyncGenerator<Batch> {
    for await (const batch of samples) {
      for (let sample = 0; sample < batch.ends.length; sample++) {
        this.copySample(batch, sample);
        if (this.isFull) yield this.take();
      }
      if (!this.isEmpty) yield this.take();
    }
    yield* this.drain();
  }

  /** What is still in the buffer when the input ends. */
  *drain(): Generator<Batch> {
    for (const slot of shuffled(this.slots, this.draw)) {
      this.out.add(slot, slot.origin);
      if (this.isFull) yield this.take();
    }
    if (!this.isEmpty) yield this.take();
  }

  private freeTaken(): void {
    if (this.taken) for (const sample of this.taken.samples) sample.letGo();
    this.taken = undefined;
  }

  private newBatch(): ScatteredBatch {
    return new ScatteredBatch((length) => {
      if (this.gathering.length < length) this.gathering = Buffer.allocUnsafeSlow(length + BATCH_BYTES);
      return this.gathering;
    });
  }
}
