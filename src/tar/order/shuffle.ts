import { type Batch, type Batches, startOf } from '../batch/batch.js';
import { BatchBuilder, type Collector } from '../batch/builder.js';
import { shuffled } from './random.js';

/** A copy of one sample, since the batch that held it is reused. */
interface Slot {
  bytes: Buffer;
  length: number;
  origin: number;
}

/** The most memory that freed slots keep for later samples. */
const MAX_SPARE_BYTES = 32 << 20;

/** Rounds up by at most a quarter, to one of few sizes, so that a slot's memory soon fits another sample. */
function slotBytes(length: number): number {
  const step = 2 ** (29 - Math.clz32(length));
  return Math.ceil(length / step) * step;
}

/** Each sample takes the place of a random one in the buffer. Nothing comes out until the buffer is full. */
export class ShuffleBuffer implements Collector {
  private readonly out = new BatchBuilder();
  private readonly slots: Slot[] = [];
  private readonly spares = new Map<number, Buffer[]>();
  private spareBytes = 0;

  constructor(
    private readonly size: number,
    private readonly draw: (bound: number) => number,
  ) {}

  get isFull(): boolean {
    return this.out.isFull;
  }

  get isEmpty(): boolean {
    return this.out.isEmpty;
  }

  take(): Batch {
    return this.out.take();
  }

  copySample(batch: Batch, sample: number): void {
    const start = startOf(batch, sample);
    const length = batch.ends[sample] - start;
    let slot: Slot;
    if (this.slots.length < this.size) this.slots.push((slot = { bytes: this.allocate(length), length, origin: 0 }));
    else {
      this.emit((slot = this.slots[this.draw(this.size)]));
      if (slot.bytes.length !== slotBytes(length)) slot.bytes = this.allocate(length, slot.bytes);
    }
    slot.length = batch.bytes.copy(slot.bytes, 0, start, start + length);
    slot.origin = batch.origins[sample];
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
      this.emit(slot);
      if (this.isFull) yield this.take();
    }
    if (!this.isEmpty) yield this.take();
  }

  private emit({ bytes, length, origin }: Slot): void {
    this.out.append(bytes, 0, length);
    this.out.endSample(origin);
  }

  private allocate(length: number, old?: Buffer): Buffer {
    if (old && this.spareBytes + old.length <= MAX_SPARE_BYTES) {
      if (!this.spares.has(old.length)) this.spares.set(old.length, []);
      this.spares.get(old.length)!.push(old);
      this.spareBytes += old.length;
    }
    const spare = this.spares.get(slotBytes(length))?.pop();
    this.spareBytes -= spare?.length ?? 0;
    return spare ?? Buffer.allocUnsafeSlow(slotBytes(length));
  }
}
