// Reads H.264's sequence parameter set (section 7.3.2.1.1 of the standard).
import type { Size } from '../../image/geometry.js';
import type { ColourTags } from '../convert/picture.js';
import { BitReader } from './bits.js';
import { Unprunable } from './packet.js';

const MAX_ID = 31;
const PROFILES_WITH_FORMAT = new Set([44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244]);

export interface H264Sequence {
  id: number;
  chromaFormat: number;
  hasSeparatePlanes: boolean;
  /** The bits over 8 of luma and chroma. */
  extraBits: number[];
  frameNumberBits: number;
  orderType: number;
  /** The width of the order count in a slice, if `orderType` is 0. */
  orderBits: number | undefined;
  hasOrderDeltas: boolean;
  maxReferences: number;
  allowsGaps: boolean;
  mayHaveFields: boolean;
  /** These read on. Call one of them, once at most. */
  readColourTags(): ColourTags | undefined;
  readRest(): SequenceRest;
}

interface SequenceRest {
  /** After cropping, if the pictures are 4:2:0 frames. */
  size: Size;
  /** The bit at which the usability information begins, with the flag that says whether there is any. */
  usabilityAt: number;
  /** How many pictures a decoder must hold back, and hold in all. */
  limits?: { reordering: number; buffered: number };
}

function skipScalingLists(bits: BitReader, count: number): void {
  for (let list = 0; list < count; list++) {
    if (!bits.bit()) continue;
    for (let i = 0, scale = 8; i < (list < 6 ? 16 : 64) && scale !== 0; i++) scale = (scale + bits.signed()) & 255;
  }
}

/** Gives what is cropped from the left, right, top and bottom. */
function readCropping(bits: BitReader, mayHaveFields: boolean): number[] {
  bits.bits(mayHaveFields ? 2 : 1); // mb_adaptive_frame_field_flag, direct_8x8_inference_flag
  const isCropped = bits.bit();
  return Array.from({ length: 4 }, () => (isCropped ? bits.unsigned() : 0));
}

function readColourTags(bits: BitReader): ColourTags | undefined {
  if (bits.bit() && bits.bits(8) === 255) bits.bits(32); // aspect ratio
  if (bits.bit()) bits.bit(); // overscan
  if (!bits.bit()) return undefined;
  const fullRange = bits.bits(4) % 2 === 1;
  const [, transfer = 2, matrix = 2] = bits.bit() ? [bits.bits(8), bits.bits(8), bits.bits(8)] : [];
  return { transfer, matrix, fullRange };
}

/** The usability information after the colours (section E.1.1). */
function readLimits(bits: BitReader): SequenceRest['limits'] {
  if (bits.bit()) bits.skipNumbers(2); // the place of chroma
  if (bits.bit()) bits.bits(65); // timing
  let hasReferenceDecoder = false;
  for (let kind = 0; kind < 2; kind++) {
    if (!bits.bit()) continue;
    hasReferenceDecoder = true;
    const buffers = bits.unsigned() + 1;
    bits.bits(8);
    for (let i = 0; i < buffers; i++) {
      bits.skipNumbers(2);
      bits.bit();
    }
    bits.bits(20);
  }
  bits.bits(hasReferenceDecoder ? 2 : 1); // low_delay_hrd_flag, pic_struct_present_flag
  if (!bits.bit()) return undefined;
  bits.bit();
  bits.skipNumbers(4);
  return { reordering: bits.unsigned(), buffered: bits.unsigned() };
}

function readRest(bits: BitReader, coded: Size, mayHaveFields: boolean): SequenceRest {
  const [left, right, top, bottom] = readCropping(bits, mayHaveFields);
  const size = { width: coded.width - 2 * (left + right), height: coded.height - 2 * (top + bottom) };
  const usabilityAt = bits.position;
  if (!bits.bit()) return { size, usabilityAt };
  readColourTags(bits);
  return { size, usabilityAt, limits: readLimits(bits) };
}

export function readH264Sequence(unit: Uint8Array): H264Sequence {
  const bits = new BitReader(unit, 4);
  const id = bits.unsigned();
  if (id > MAX_ID) throw new Unprunable('a header is malformed');
  const hasFormat = PROFILES_WITH_FORMAT.has(unit[1]);
  const chromaFormat = hasFormat ? bits.unsigned() : 1;
  const hasSeparatePlanes = chromaFormat === 3 && bits.bit() === 1;
  const extraBits = hasFormat ? [bits.unsigned(), bits.unsigned()] : [0, 0];
  if (hasFormat && bits.bits(2) & 1) skipScalingLists(bits, chromaFormat === 3 ? 12 : 8);
  const frameNumberBits = bits.unsigned() + 4;
  const orderType = bits.unsigned();
  const orderBits = orderType === 0 ? bits.unsigned() + 4 : undefined;
  const hasOrderDeltas = orderType === 1 && bits.bit() === 0;
  if (orderType === 1) {
    bits.skipNumbers(2);
    bits.skipNumbers(bits.unsigned()); // the cycle
  }
  const maxReferences = bits.unsigned();
  const allowsGaps = bits.bit() === 1;
  const coded = { width: 16 * (bits.unsigned() + 1), height: 16 * (bits.unsigned() + 1) };
  const mayHaveFields = bits.bit() === 0;
  const format = { chromaFormat, hasSeparatePlanes, extraBits, mayHaveFields };
  const counts = { frameNumberBits, orderType, orderBits, hasOrderDeltas, maxReferences, allowsGaps };
  return {
    id,
    ...format,
    ...counts,
    readColourTags() {
      readCropping(bits, mayHaveFields);
      return bits.bit() ? readColourTags(bits) : undefined;
    },
    readRest: () => readRest(bits, coded, mayHaveFields),
  };
}
