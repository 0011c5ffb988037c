// Reads HEVC headers as far as the picture order count. Section numbers are those of the standard.
import { BitReader } from './bits.js';
import {
  lengthBytesOf,
  NalInspector,
  readConfigWord,
  readSei,
  readUnitList,
  type SeiMessage,
  splitUnits,
  widenOrder,
} from './nal.js';
import { Flag, type PacketFacts, Unprunable } from './packet.js';

export const Unit = {
  RadlN: 6,
  RaslN: 8,
  RaslR: 9,
  Bla: 16,
  IdrWithLeading: 19,
  Idr: 20,
  Cra: 21,
  Vps: 32,
  Sps: 33,
  Pps: 34,
};
const SEI_UNITS = [39, 40];
export const END_UNITS = [36, 37];

export const typeOf = (unit: Uint8Array): number => unit[0] >> 1;
export const isBaseLayer = (unit: Uint8Array): boolean => (unit[0] & 1) === 0 && unit[1] >> 3 === 0;

/** The first header byte that makes a unit start a sequence: an open keyframe becomes a splice point (BLA). */
export function asSplicePoint(unit: Uint8Array): number {
  return typeOf(unit) === Unit.Cra ? (Unit.Bla << 1) | (unit[0] & 1) : unit[0];
}

// 7.3.3
export function skipProfile(bits: BitReader, subLayers: number): void {
  bits.bits(96);
  const sizes = Array.from({ length: subLayers }, () => bits.bit() * 88 + bits.bit() * 8);
  if (subLayers > 0) bits.bits(2 * (8 - subLayers));
  for (const size of sizes) bits.bits(size);
}

/** The units in a container's record. */
export function readHevcConfig(config: Buffer, take: (unit: Uint8Array) => void): void {
  if (lengthBytesOf(config, 'hevc') === 0) return splitUnits(config, 0).forEach(take);
  for (let list = 0, at = 23; list < config[22]; list++)
    at = readUnitList(config, at + 3, readConfigWord(config, at + 1), take);
}

export class HevcInspector extends NalInspector {
  readonly codec = 'hevc';
  private sequence: { topLayer: number; orderBits: number } | undefined;
  private anchorOrder: number | undefined;

  constructor(config: Buffer) {
    super(lengthBytesOf(config, 'hevc'));
    readHevcConfig(config, (unit) => {
      if (SEI_UNITS.includes(typeOf(unit))) readSei(unit, 2);
      else this.addParameterSet(unit);
    });
  }

  inspect(packet: Uint8Array): PacketFacts {
    let facts: PacketFacts | undefined;
    const messages: SeiMessage[] = [];
    for (const unit of splitUnits(packet, this.lengthBytes)) {
      const type = typeOf(unit);
      if (END_UNITS.includes(type)) throw new Unprunable('it is several sequences joined');
      if (SEI_UNITS.includes(type)) messages.push(...readSei(unit, 2));
      else if (type >= Unit.Vps) this.addParameterSet(unit);
      else if (isBaseLayer(unit)) {
        const startsPicture = unit[2] >= 0x80; // first_slice_segment_in_pic_flag
        if (startsPicture === (facts !== undefined)) throw new Unprunable('a packet is not one picture');
        facts ??= this.readSlice(unit, type);
      }
    }
    return this.endPacket(facts, messages);
  }

  private addParameterSet(unit: Uint8Array): void {
    const type = typeOf(unit);
    if (type < Unit.Vps || type > Unit.Pps || !this.parameterSets.add(unit) || !isBaseLayer(unit)) return;
    const bits = new BitReader(unit, 2);
    if (type === Unit.Sps) this.readSequence(bits);
    if (type === Unit.Pps) {
      bits.unsigned(); // pps_pic_parameter_set_id
      bits.unsigned(); // pps_seq_parameter_set_id
      bits.bit(); // dependent_slice_segments_enabled_flag
      if (bits.bits(4) !== 0) throw new Unprunable('its slices may hide pictures');
    }
  }

  // 7.3.2.2
  private readSequence(bits: BitReader): void {
    if (this.sequence) throw new Unprunable('it has several sequence parameter sets');
    const topLayer = (bits.bits(8) >> 1) & 7;
    skipProfile(bits, topLayer);
    bits.unsigned(); // sps_seq_parameter_set_id
    const chromaFormat = bits.unsigned();
    if (chromaFormat === 3 && bits.bit()) throw new Unprunable('its colour planes are coded apart');
    bits.unsigned(); // width
    bits.unsigned(); // height
    if (bits.bit()) for (let side = 0; side < 4; side++) bits.unsigned(); // conformance window
    this.pixelLayout = [chromaFormat, bits.unsigned(), bits.unsigned()].join();
    this.sequence = { topLayer, orderBits: bits.unsigned() + 4 };
  }

  // 7.3.6.1 and 8.3.1
  private readSlice(unit: Uint8Array, type: number): PacketFacts {
    if (!this.sequence) throw new Unprunable('it has no sequence parameter set');
    const isIdr = type === Unit.Idr || type === Unit.IdrWithLeading;
    const isRestart = isIdr || type === Unit.Cra;
    if (type > Unit.RaslR && !isRestart) throw new Unprunable('it was spliced');
    const bits = new BitReader(unit, 2);
    bits.bit(); // first_slice_segment_in_pic_flag
    if (isRestart && bits.bit() && this.anchorOrder !== undefined) throw new Unprunable('a keyframe discards pictures');
    if (isIdr) {
      this.anchorOrder = 0;
      return { flags: Flag.Restart | Flag.NewSequence, order: 0 };
    }
    bits.unsigned(); // slice_pic_parameter_set_id
    bits.unsigned(); // slice_type
    const { orderBits, topLayer } = this.sequence;
    const lowBits = bits.bits(orderBits);
    const order = widenOrder(lowBits, orderBits, this.anchorOrder ?? lowBits);
    const layer = (unit[1] & 7) - 1;
    const isReference = isRestart || type % 2 === 1;
    if (layer === 0 && isReference && (isRestart || type < Unit.RadlN)) this.anchorOrder = order;
    const flags =
      (isRestart ? Flag.Restart : 0) |
      (!isReference && layer === topLayer ? Flag.Droppable : 0) |
      (type === Unit.RaslN || type === Unit.RaslR ? Flag.Leading : 0);
    return { flags, order };
  }
}
