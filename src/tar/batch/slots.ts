// Memory for samples that outlive their batch.
import type { Loan } from '../../io/bytes/buffered-writer.js';

/** The most memory that freed slots keep for later samples, unless it is one slot's. */
const MAX_SPARE_BYTES = 32 << 20;

/** Rounds up by at most a quarter, to one of few sizes, so that a slot's memory soon fits another sample. */
function slotBytes(length: number): number {
  const step = 1 << (29 - Math.clz32(length));
  return Math.ceil(length / step) * step;
}

/** A copy of one sample. Its memory is used again once all who hold it have let go. */
export class Slot implements Loan {
  bytes: Buffer;
  origin = 0;
  private holders = 0;

  constructor(
    readonly memory: Buffer,
    private readonly slots: Slots,
  ) {
    this.bytes = memory;
  }

  hold(): void {
    this.holders++;
  }

  letGo(): void {
    if (--this.holders === 0) this.slots.takeBack(this);
  }
}

export class Slots {
  private readonly spares = new Map<number, Slot[]>();
  private spareBytes = 0;

  /** The caller holds the slot. */
  copy(source: Buffer, start: number, end: number, origin: number): Slot {
    const size = slotBytes(end - start);
    let slot = this.spares.get(size)?.pop();
    if (slot) this.spareBytes -= size;
    else slot = new Slot(Buffer.allocUnsafeSlow(size), this);
    if (slot.bytes.length !== end - start) slot.bytes = slot.memory.subarray(0, end - start);
    source.copy(slot.bytes, 0, start, end);
    slot.origin = origin;
    slot.hold();
    return slot;
  }

  takeBack(slot: Slot): void {
    const size = slot.memory.length;
    // So many spares are of sizes that no longer come.
    if ((this.spareBytes += size) > MAX_SPARE_BYTES) {
      this.spares.clear();
      this.spareBytes = size;
    }
    const spares = this.spares.get(size);
    if (spares) spares.push(slot);
    else this.spares.set(size, [slot]);
  }
}
