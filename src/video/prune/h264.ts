// Reads H.264 headers as far as the picture order count. Section numbers are those of the standard.
import type { ColourTags } from '../convert/picture.js';
import { BitReader } from './bits.js';
import { NalInspector, readSei, readUnitList, Sei, type SeiMessage, splitUnits, widenOrder } from './nal.js';
import { Flag, type PacketFacts, Unprunable } from './packet.js';

const Unit = { Slice: 1, Idr: 5, Sei: 6, Sps: 7, Pps: 8 };
const LOSSLESS_PROFILE = 244;
const PROFILES_WITH_FORMAT = new Set([44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244]);

const isParameterSet = (unit: Uint8Array): boolean => [Unit.Sps, Unit.Pps].includes(unit[0] & 31);

function skipScalingLists(bits: BitReader): void {
  for (let list = 0; list < 8; list++) {
    if (!bits.bit()) continue;
    for (let i = 0, scale = 8; i < (list < 6 ? 16 : 64) && scale !== 0; i++) scale = (scale + bits.signed()) & 255;
  }
}

// E.1.1
function readColourTags(bits: BitReader): ColourTags | undefined {
  if (bits.bit() && bits.bits(8) === 255) bits.bits(32); // aspect ratio
  if (bits.bit()) bits.bit(); // overscan
  if (!bits.bit()) return undefined;
  const fullRange = bits.bits(4) % 2 === 1;
  const [, transfer = 2, matrix = 2] = bits.bit() ? [bits.bits(8), bits.bits(8), bits.bits(8)] : [];
  return { transfer, matrix, fullRange };
}

export class H264Inspector extends NalInspector {
  readonly codec = 'h264';
  private sequence: { frameNumberBits: number; orderBits: number | undefined } | undefined;
  private anchorOrder = 0;
  private profile = 0;

  constructor(config: Buffer) {
    super(config, 4);
    const take = (unit: Uint8Array): void => this.addParameterSet(unit);
    if (this.lengthBytes === 0) splitUnits(config, 0).filter(isParameterSet).forEach(take);
    else {
      const at = readUnitList(config, 6, config[5] & 31, take);
      readUnitList(config, at + 1, config[at], take);
    }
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

  // 7.3.2.1.1
  private readSequence(unit: Uint8Array): void {
    if (this.sequence) throw new Unprunable('it has several sequence parameter sets');
    const bits = new BitReader(unit, 4);
    bits.unsigned(); // seq_parameter_set_id
    this.profile = unit[1];
    if (PROFILES_WITH_FORMAT.has(this.profile)) {
      const chromaFormat = bits.unsigned();
      // For 4:4:4, ffmpeg decodes by the x264 version that the first packet names, and pruning may skip that packet.
      if (chromaFormat === 3) throw new Unprunable('it is H.264 4:4:4');
      this.pixelLayout = [chromaFormat, bits.unsigned(), bits.unsigned()].join();
      bits.bit(); // qpprime_y_zero_transform_bypass_flag
      if (bits.bit()) skipScalingLists(bits);
    }
    const frameNumberBits = bits.unsigned() + 4;
    const orderType = bits.unsigned();
    if (orderType !== 0 && orderType !== 2) throw new Unprunable('it orders pictures by a cycle');
    const orderBits = orderType === 0 ? bits.unsigned() + 4 : undefined;
    bits.unsigned(); // max_num_ref_frames
    bits.bit(); // gaps_in_frame_num_value_allowed_flag
    bits.unsigned(); // width
    bits.unsigned(); // height
    if (!bits.bit()) throw new Unprunable('it may be coded as fields');
    this.sequence = { frameNumberBits, orderBits };
    bits.bit(); // direct_8x8_inference_flag
    if (bits.bit()) for (let side = 0; side < 4; side++) bits.unsigned(); // cropping
    if (bits.bit()) this.colourTags = readColourTags(bits);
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
