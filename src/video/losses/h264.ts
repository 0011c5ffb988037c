// H.264 numbers its reference pictures (frame_num), so a lost one leaves a gap.
import { type H264Sequence, readH264Sequence } from '../prune/h264-sequence.js';
import { Unit } from '../prune/h264.js';
import { Sei, splitSei, widenOrder } from '../prune/nal.js';
import { type Follower, Habit } from './follower.js';
import { type PictureSet, readPictureSet, readSlice, type Slice } from './h264-slice.js';

const MAX_SEQUENCE_ID = 31;

export class H264Follower implements Follower {
  private readonly sequences = new Map<number, H264Sequence>();
  private readonly sets = new Map<number, PictureSet>();
  /** A P picture is shown after all the pictures before it. This finds a lost keyframe where frame_num wraps. */
  private readonly rising = new Habit();
  private gapAt: number | undefined;
  private pictures = 0;
  private hasRecoveryPoint = false;
  private hasLongTerm = false;
  /** The number and order count of the last reference picture. The number is undefined until a keyframe comes. */
  private lastNumber: number | undefined;
  private lastOrder = 0;
  private latestOrder = 0;
  /** The open keyframe at which the stream starts or was joined, until a picture comes that is shown after it. */
  private entry: { order: number; isJoin: boolean } | undefined;

  get lostAt(): number | undefined {
    return this.gapAt ?? this.rising.lostAt;
  }

  restart(): void {
    this.lastNumber = undefined;
  }

  read(unit: Uint8Array, isHidden: boolean): void {
    const type = unit[0] & 31;
    if (type === Unit.Sps) {
      const sequence = readH264Sequence(unit);
      if (sequence.id <= MAX_SEQUENCE_ID) this.sequences.set(sequence.id, sequence);
    } else if (type === Unit.Pps) {
      const set = readPictureSet(unit);
      this.sets.set(set.id, set);
    } else if (type === Unit.Sei) {
      this.hasRecoveryPoint ||= splitSei(unit, 1).some((message) => message.type === Sei.RecoveryPoint);
    } else if (type === Unit.Slice || type === Unit.Idr) {
      const slice = readSlice(unit, this.sets, this.sequences);
      if (!slice) return;
      this.follow(slice, isHidden);
      this.hasRecoveryPoint = false;
      this.pictures += slice.isField ? 0.5 : 1;
    }
  }

  private follow(slice: Slice, isHidden: boolean): void {
    const { sequence, isIdr, type, orderLowBits } = slice;
    const at = Math.floor(this.pictures);
    const order = orderLowBits === undefined ? NaN : widenOrder(orderLowBits, sequence.orderBits!, this.lastOrder);
    const isFirst = this.lastNumber === undefined;
    if (isFirst && type !== 'I' && !this.hasRecoveryPoint) return;
    if (isIdr) {
      this.entry = undefined;
      this.hasLongTerm = false;
      this.latestOrder = order;
    } else if (isFirst || (type === 'I' && this.hasRecoveryPoint && this.followsGap(slice))) {
      this.entry = { order, isJoin: !isFirst };
      this.latestOrder = order;
    } else if (this.entry && order < this.entry.order) {
      // It refers to the group before. Decoders leave it out at the start, but after a join they show it smeared.
      if (this.entry.isJoin && !isHidden) this.gapAt ??= at;
    } else {
      // Whoever cut the stream at an open keyframe may have dropped the pictures that lead it.
      const mayFollowCut = this.entry && type !== 'B';
      if (!mayFollowCut && this.followsGap(slice)) this.gapAt ??= at;
      if (!slice.isField || slice.frameNumber !== this.lastNumber) this.entry = undefined;
      const isRising = !(order <= this.latestOrder);
      if (type === 'P' && !slice.isField && (isRising || slice.frameNumber === 1)) this.rising.note(isRising, at);
    }
    this.latestOrder = slice.resets ? 0 : Math.max(this.latestOrder, order);
    this.hasLongTerm ||= slice.marksLongTerm;
    if (slice.isReference) this.lastOrder = slice.resets ? 0 : order || 0;
    if (slice.isReference) this.lastNumber = slice.resets ? 0 : slice.frameNumber;
    else if (sequence.allowsGaps && slice.frameNumber !== this.lastNumber) this.lastNumber = slice.frameNumber - 1;
  }

  private followsGap({ sequence, frameNumber, isField, isReference }: Slice): boolean {
    const period = 2 ** sequence.frameNumberBits;
    const step = (frameNumber - this.lastNumber! + period) % period;
    // A second field repeats the number, and so do some careless encoders. Twice 1 is a lost keyframe.
    if (step === 0) return frameNumber === 1 && isReference && !isField;
    // A gap that the stream allows is still a loss if it pushes out every reference.
    return step > 1 && (!sequence.allowsGaps || (step > sequence.maxReferences && !this.hasLongTerm));
  }
}
