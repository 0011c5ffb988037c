// AV1's frames name their references only by slot, but most streams count the frames that they show (order_hint).
import { readFrame, readSequence, type Sequence, Unit, unitsOf } from '../prune/av1.js';
import { BitReader } from '../prune/bits.js';
import { type Follower, Habit } from './follower.js';

interface Held {
  orderHint: number;
  isKey: boolean;
}

export class Av1Follower implements Follower {
  /** Frames are shown in order. A lost keyframe breaks that, and so does a lost frame that is to be shown later. */
  private readonly ordered = new Habit();
  /** No frame is left out. That matters only in a stream in which every frame is kept as a reference. */
  private readonly gapless = new Habit();
  private hasDroppable = false;
  private sequence: Sequence | undefined;
  private readonly slots = Array.from({ length: 8 }, (): Held => ({ orderHint: 0, isKey: false }));
  private pictures = 0;
  /** The hint of the frame that was shown last. Undefined until a keyframe comes. */
  private last: number | undefined;

  get lostAt(): number | undefined {
    return this.ordered.lostAt ?? (this.hasDroppable ? undefined : this.gapless.lostAt);
  }

  restart(): void {
    this.last = undefined;
  }

  read(packet: Uint8Array): void {
    for (const { type, data } of unitsOf(packet)) {
      if (type === Unit.Sequence) {
        this.sequence = undefined; // in case this one cannot be read
        this.sequence = readSequence(new BitReader(data, 0, false));
      } else if ((type === Unit.Frame || type === Unit.FrameHeader) && this.sequence?.orderBits) {
        this.follow(readFrame(new BitReader(data, 0, false), this.sequence), 2 ** this.sequence.orderBits);
      }
    }
  }

  private follow(header: ReturnType<typeof readFrame>, period: number): void {
    const { slots, last } = this;
    const { earlierSlot, refreshes, isShown } = header;
    const isNew = earlierSlot === undefined;
    const frame = isNew ? { orderHint: header.orderHint!, isKey: header.isKey } : slots[earlierSlot];
    const isHeld = (hint: number): boolean => slots.some(({ orderHint }) => orderHint === hint);
    if (isShown && last !== undefined && !(frame.isKey && (isNew || frame.orderHint !== last))) {
      const step = (frame.orderHint - last + period) % period;
      // A frame that was decoded before is only shown, or touched up, by the packet in its place.
      const isWhole = step === 1 || (step === 2 && isHeld((last + 1) % period));
      const startsAgain = frame.orderHint === 1 && step > 2;
      this.ordered.note(step > 0 && step < period / 2 && !startsAgain, this.pictures);
      this.gapless.note(isWhole, this.pictures);
      this.hasDroppable ||= isNew && refreshes === 0 && !isHeld(frame.orderHint);
    }
    if (!isNew && frame.isKey) slots.fill(frame);
    for (let slot = 0; slot < slots.length; slot++) if ((refreshes >> slot) & 1) slots[slot] = frame;
    if (!isShown) return;
    if (last !== undefined || frame.isKey) this.last = frame.orderHint;
    this.pictures++;
  }
}
