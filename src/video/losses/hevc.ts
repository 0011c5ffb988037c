// Each HEVC picture lists the pictures that it refers to. Section numbers are those of the standard.
import { BitReader } from '../prune/bits.js';
import { END_UNITS, isBaseLayer, typeOf, Unit } from '../prune/hevc.js';
import { widenOrder } from '../prune/nal.js';
import { Unprunable } from '../prune/packet.js';
import type { Follower } from './follower.js';
import { atMost, type HevcSequence, readHevcSequence, readReferenceSet, type ReferenceSet } from './hevc-references.js';

const MAX_PICTURE_SET_ID = 63;

export class HevcFollower implements Follower {
  lostAt: number | undefined;
  private readonly sequences = new Map<number, HevcSequence>();
  private readonly sets = new Map<number, { sequenceId: number; hasOutputFlag: boolean; extraBits: number }>();
  private pictures = 0;
  /** The order counts of the pictures that a decoder holds. Undefined until a keyframe comes. */
  private held: number[] | undefined;
  private anchorOrder = 0;
  /** Whether decoders leave out the pictures that lead the last keyframe and refer to the group before. */
  private skipsLeading = false;

  restart(): void {
    this.held = undefined;
  }

  read(unit: Uint8Array, isHidden: boolean): void {
    const type = typeOf(unit);
    if (!isBaseLayer(unit)) return;
    if (END_UNITS.includes(type)) this.restart();
    else if (type === Unit.Sps) {
      const sequence = readHevcSequence(unit);
      this.sequences.set(sequence.id, sequence);
    } else if (type === Unit.Pps) {
      const bits = new BitReader(unit, 2);
      const [id, sequenceId] = [atMost(MAX_PICTURE_SET_ID, bits.unsigned()), bits.unsigned()];
      this.sets.set(id, { sequenceId, hasOutputFlag: bits.bits(2) % 2 === 1, extraBits: bits.bits(3) });
    } else if ((type <= Unit.RaslR || (type >= Unit.Bla && type <= Unit.Cra)) && unit[2] >= 0x80) {
      this.follow(unit, type, isHidden);
      this.pictures++;
    }
  }

  // 8.3.1 and 8.3.2
  private follow(unit: Uint8Array, type: number, isHidden: boolean): void {
    const isKey = type >= Unit.Bla;
    const startsAfresh = isKey && (type !== Unit.Cra || !this.held);
    const isLeading = type === Unit.RaslN || type === Unit.RaslR;
    if (isKey) this.skipsLeading = startsAfresh;
    if (startsAfresh) this.held = [];
    const { held } = this;
    if (!held || (isLeading && this.skipsLeading)) return;
    const { order, references } = this.readSlice(unit, type);
    const isSound = isKey || (isLeading && isHidden);
    this.held = [order];
    for (const { distance, isUsed } of references) {
      if (held.includes(order + distance)) this.held.push(order + distance);
      else if (isUsed && !isSound) this.lostAt ??= this.pictures;
    }
    if ((unit[1] & 7) === 1 && (isKey || (type % 2 === 1 && type < Unit.RadlN))) this.anchorOrder = order;
  }

  // 7.3.6.1
  private readSlice(unit: Uint8Array, type: number): { order: number; references: ReferenceSet } {
    if (type === Unit.Idr || type === Unit.IdrWithLeading) return { order: 0, references: [] };
    const bits = new BitReader(unit, 2);
    bits.bits(type >= Unit.Bla ? 2 : 1); // first_slice_segment_in_pic_flag, no_output_of_prior_pics_flag
    const set = this.sets.get(bits.unsigned());
    const sequence = set && this.sequences.get(set.sequenceId);
    if (!sequence) throw new Unprunable('it has no sequence parameter set');
    const { orderBits, sets } = sequence;
    bits.bits(set.extraBits);
    bits.unsigned(); // slice_type
    bits.bits((set.hasOutputFlag ? 1 : 0) + (sequence.hasSeparatePlanes ? 2 : 0));
    const order = widenOrder(bits.bits(orderBits), orderBits, this.anchorOrder);
    if (!bits.bit()) return { order, references: readReferenceSet(bits, sets, true) };
    return { order, references: sets[atMost(sets.length - 1, bits.bits(32 - Math.clz32(sets.length - 1)))] };
  }
}
