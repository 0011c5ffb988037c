// Reads H.264's slice headers as far as the marking of references. Section numbers are those of the standard.
import { BitReader } from '../prune/bits.js';
import type { H264Sequence } from '../prune/h264-sequence.js';
import { Unit } from '../prune/h264.js';
import { Unprunable } from '../prune/packet.js';

/** By the number of a marking operation, how many numbers follow it. */
const OPERANDS = [0, 1, 1, 2, 1, 0, 1];
const Marking = { ToLongTerm: 3, Reset: 5, AsLongTerm: 6 };

export interface PictureSet {
  id: number;
  sequenceId: number;
  hasBottomOrder: boolean;
  /** By list: the default count of references. */
  references: number[];
  weighsP: boolean;
  weighsB: boolean;
  hasRedundantSlices: boolean;
}

export interface Slice {
  sequence: H264Sequence;
  type: 'P' | 'B' | 'I';
  isIdr: boolean;
  isReference: boolean;
  isField: boolean;
  frameNumber: number;
  /** The low bits of its order count, if it states them. */
  orderLowBits: number | undefined;
  /** It drops all references, and the counts start again, as after a keyframe. */
  resets: boolean;
  marksLongTerm: boolean;
}

// 7.3.2.2
export function readPictureSet(unit: Uint8Array): PictureSet {
  const bits = new BitReader(unit, 1);
  const [id, sequenceId] = [bits.unsigned(), bits.unsigned()];
  const hasBottomOrder = bits.bits(2) % 2 === 1;
  if (id > 255 || bits.unsigned() > 0) throw new Unprunable('it has slice groups');
  const references = [bits.unsigned() + 1, bits.unsigned() + 1];
  const [weighsP, weighsB] = [bits.bit() === 1, bits.bits(2) === 1];
  bits.skipNumbers(3); // quantisers
  return { id, sequenceId, hasBottomOrder, references, weighsP, weighsB, hasRedundantSlices: bits.bits(3) % 2 === 1 };
}

// 7.3.3 to 7.3.3.2
function skipPrediction(bits: BitReader, { type, sequence }: Slice, set: PictureSet): void {
  const lists = type === 'B' ? 2 : 1;
  if (type === 'B') bits.bit(); // direct_spatial_mv_pred_flag
  const overrides = bits.bit();
  let references = 0;
  for (let list = 0; list < lists; list++) references += overrides ? bits.unsigned() + 1 : set.references[list];
  for (let list = 0; list < lists; list++) if (bits.bit()) while (bits.unsigned() !== 3) bits.unsigned();
  if (!(type === 'B' ? set.weighsB : set.weighsP)) return;
  const hasChroma = sequence.chromaFormat !== 0 && !sequence.hasSeparatePlanes;
  bits.skipNumbers(hasChroma ? 2 : 1);
  for (let i = 0; i < references; i++) {
    if (bits.bit()) bits.skipNumbers(2);
    if (hasChroma && bits.bit()) bits.skipNumbers(4);
  }
}

/** 7.3.3. Undefined unless the slice starts a picture. */
export function readSlice(
  unit: Uint8Array,
  sets: ReadonlyMap<number, PictureSet>,
  sequences: ReadonlyMap<number, H264Sequence>,
): Slice | undefined {
  const bits = new BitReader(unit, 1);
  if (bits.unsigned() !== 0) return undefined; // first_mb_in_slice
  const type = (['P', 'B', 'I', 'P', 'I'] as const)[bits.unsigned() % 5];
  const set = sets.get(bits.unsigned());
  const sequence = set && sequences.get(set.sequenceId);
  if (!sequence) throw new Unprunable('it has no sequence parameter set');
  if (sequence.hasSeparatePlanes && bits.bits(2) !== 0) return undefined;
  const isIdr = (unit[0] & 31) === Unit.Idr;
  const isReference = (unit[0] & 0x60) !== 0;
  const frameNumber = bits.bits(sequence.frameNumberBits);
  const isField = sequence.mayHaveFields && bits.bit() === 1;
  if (isField) bits.bit(); // bottom_field_flag
  if (isIdr) bits.unsigned(); // idr_pic_id
  const orderLowBits = sequence.orderBits && bits.bits(sequence.orderBits);
  if (sequence.hasOrderDeltas) bits.unsigned();
  if ((sequence.orderBits || sequence.hasOrderDeltas) && set.hasBottomOrder && !isField) bits.unsigned();
  if (set.hasRedundantSlices && bits.unsigned() > 0) return undefined;
  const slice = {
    sequence,
    type,
    isIdr,
    isReference,
    isField,
    frameNumber,
    orderLowBits,
    resets: false,
    marksLongTerm: false,
  };
  if (isIdr) slice.marksLongTerm = bits.bits(2) % 2 === 1;
  if (isIdr || !isReference) return slice;
  if (type !== 'I') skipPrediction(bits, slice, set);
  if (!bits.bit()) return slice;
  for (let operation; (operation = bits.unsigned()) !== 0;) {
    if (operation >= OPERANDS.length) throw new Unprunable('a header is malformed');
    bits.skipNumbers(OPERANDS[operation]);
    slice.resets ||= operation === Marking.Reset;
    slice.marksLongTerm ||= operation === Marking.ToLongTerm || operation === Marking.AsLongTerm;
  }
  return slice;
}
