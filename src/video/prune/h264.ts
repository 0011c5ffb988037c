// Reads H.264 headers as far as the picture order count. Section numbers are those of the standard.
import { BitReader } from './bits.js';
import { type H264Sequence, readH264Sequence } from './h264-sequence.js';
import {
  lengthBytesOf,
  NalInspector,
  readSei,
  readUnitList,
  Sei,
  type SeiMessage,
  splitUnits,
  widenOrder,
} from './nal.js';
import { Flag, type Inspector, type PacketFacts, Unprunable } from './packet.js';
import type { PacketTable } from './plan.js';

export const Unit = { Slice: 1, Idr: 5, Sei: 6, Sps: 7, Pps: 8 };
const LOSSLESS_PROFILE = 244;

const isParameterSet = (unit: Uint8Array): boolean => [Unit.Sps, Unit.Pps].includes(unit[0] & 31);

/** The parameter sets in a container's record. */
export function readH264Config(config: Buffer, take: (unit: Uint8Array) => void): void {
  if (lengthBytesOf(config, 'h264') === 0) return splitUnits(config, 0).filter(isParameterSet).forEach(take);
  const at = readUnitList(config, 6, config[5] & 31, take);
  readUnitList(config, at + 1, config[at], take);
}

/** A table's `h264`, once all packets were inspected. */
export const h264FactsOf = (inspector: Inspector): Pick<PacketTable, 'h264'> =>
  inspector instanceof H264Inspector
    ? { h264: { sets: inspector.parameterSets.units, lengthBytes: inspector.lengthBytes } }
    : {};

export class H264Inspector extends NalInspector {
  readonly codec = 'h264';
  private sequence: H264Sequence | undefined;
  private anchorOrder = 0;
  private profile = 0;

  constructor(config: Buffer) {
    super(lengthBytesOf(config, 'h264'));
    readH264Config(config, (unit) => this.addParameterSet(unit));
  }

  inspect(packet: Uint8Array): PacketFacts {
    let facts: PacketFacts | undefined;
    const messages: SeiMessage[] = [];
    for (const unit of splitUnits(packet, this.lengthBytes)) {
      const type = unit[0] & 31;
      if (type === Unit.Sps || type === Unit.Pps) this.addParameterSet(unit);
      else if (type === Unit.Sei) messages.push(...readSei(unit, 1));
      else if (type === Unit.Slice || type === Unit.Idr) {
        const startsPicture = unit[1] >= 0x80; // first_mb_in_slice is 0
        if (startsPicture === (facts !== undefined)) throw new Unprunable('a packet is not one picture');
        facts ??= this.readSlice(unit, type === Unit.Idr);
      } else if (type < Unit.Idr) throw new Unprunable('it uses data partitioning');
    }
    facts = this.endPacket(facts, messages);
    for (const { type, head } of messages) if (type === Sei.Unregistered) this.checkEncoder(head);
    if (messages.some(({ type }) => type === Sei.RecoveryPoint) && !(facts.flags & Flag.Restart))
      facts.flags |= Flag.MaybeKey;
    return facts;
  }

  /** The decoder copies the faults of an old x264 that a packet names, and pruning may skip that packet. */
  private checkEncoder(message: Buffer): void {
    const build = Number(/^x264 - core (\d+)/.exec(message.toString('latin1', 16))?.[1]);
    if (build <= 33 || (build < 151 && this.profile === LOSSLESS_PROFILE))
      throw new Unprunable('it is from an old x264');
  }

  private addParameterSet(unit: Uint8Array): void {
    if (this.parameterSets.add(unit) && (unit[0] & 31) === Unit.Sps) this.readSequence(unit);
  }

  private readSequence(unit: Uint8Array): void {
    if (this.sequence) throw new Unprunable('it has several sequence parameter sets');
    const sequence = readH264Sequence(unit);
    this.profile = unit[1];
    // For 4:4:4, ffmpeg decodes by the x264 version that the first packet names, and pruning may skip that packet.
    if (sequence.chromaFormat === 3) throw new Unprunable('it is H.264 4:4:4');
    this.pixelLayout = [sequence.chromaFormat, ...sequence.extraBits].join();
    if (sequence.orderType !== 0 && sequence.orderType !== 2) throw new Unprunable('it orders pictures by a cycle');
    if (sequence.mayHaveFields) throw new Unprunable('it may be coded as fields');
    this.sequence = sequence;
    this.colourTags = sequence.readColourTags();
  }

  // 7.3.3 and 8.2.1
  private readSlice(unit: Uint8Array, isIdr: boolean): PacketFacts {
    if (!this.sequence) throw new Unprunable('it has no sequence parameter set');
    const { frameNumberBits, orderBits } = this.sequence;
    const isReference = (unit[0] & 0x60) !== 0;
    const flags = isIdr ? Flag.Restart | Flag.NewSequence : isReference ? 0 : Flag.Droppable;
    if (isIdr) this.anchorOrder = 0;
    if (orderBits === undefined) return { flags, order: this.anchorOrder++ };
    const bits = new BitReader(unit, 1);
    for (let i = 0; i < 3; i++) bits.unsigned(); // first_mb_in_slice, slice_type, pic_parameter_set_id
    bits.bits(frameNumberBits);
    if (isIdr) bits.unsigned(); // idr_pic_id
    const order = widenOrder(bits.bits(orderBits), orderBits, this.anchorOrder);
    if (isReference) this.anchorOrder = order;
    return { flags, order };
  }
}
