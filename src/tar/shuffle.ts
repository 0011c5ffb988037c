import { type Batch, BatchBuilder, type Samples, startOf } from './batch.js';
import { shuffled } from './random.js';

/** A copy of one sample, so that no batch is pinned. */
interface Slot {
  bytes: Buffer;
  length: number;
  origin: number;
}

/** Each sample takes the place of a random one in the buffer. Nothing comes out until the buffer is full. */
export async function* shuffleThroughBuffer(
  samples: Samples,
  size: number,
  draw: (bound: number) => number,
): AsyncGenerator<Batch> {
  const builder = new BatchBuilder();
  const slots: Slot[] = [];
  const emit = ({ bytes, length, origin }: Slot): void => {
    builder.append(bytes, 0, length);
    builder.endSample(origin);
  };
  for await (const batch of samples) {
    for (let sample = 0; sample < batch.ends.length; sample++) {
      const start = startOf(batch, sample);
      const length = batch.ends[sample] - start;
      let slot: Slot;
      if (slots.length < size) slots.push((slot = { bytes: Buffer.allocUnsafeSlow(length), length, origin: 0 }));
      else emit((slot = slots[draw(size)]));
      // A slot keeps its memory unless that is too small, or so large that all slots would grow to the largest sample.
      if (slot.bytes.length < length || slot.bytes.length > 2 * length + (64 << 10))
        slot.bytes = Buffer.allocUnsafeSlow(length);
      slot.length = batch.bytes.copy(slot.bytes, 0, start, start + length);
      slot.origin = batch.origins[sample];
      if (builder.isFull) yield builder.take();
    }
    if (!builder.isEmpty) yield builder.take();
  }
  for (const slot of shuffled(slots, draw)) {
    emit(slot);
    if (builder.isFull) yield builder.take();
  }
  if (!builder.isEmpty) yield builder.take();
}
