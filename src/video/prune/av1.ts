// Reads AV1's headers as far as the references that a frame replaces. Section numbers are those of its specification.
import { BitReader } from './bits.js';
import { Flag, type Inspector, type PacketFacts, ParameterSets, Unprunable } from './packet.js';

export const Unit = { Sequence: 1, FrameHeader: 3, Frame: 6 };
const FrameType = { Key: 0, Inter: 1, Switch: 3 };
/** A sequence's value for a tool that each frame switches for itself. */
const PER_FRAME = 2;

export interface Sequence {
  screenContentTools: number;
  integerVectors: number;
  orderBits: number;
}

interface FrameHeader {
  isShown: boolean;
  /** A keyframe that is shown at once replaces every reference. */
  isRestart: boolean;
  /** The reference slot of a frame that is shown again. If that is a keyframe, showing it replaces every reference too. */
  earlierSlot?: number;
  isKey: boolean;
  /** One bit for each reference slot that it fills. */
  refreshes: number;
  /** The low bits of its place in the order of showing. A frame that is shown again states none. */
  orderHint?: number;
}

// 5.3
export function* unitsOf(packet: Uint8Array): Generator<{ type: number; start: number; data: Uint8Array }> {
  for (let at = 0; at < packet.length;) {
    const start = at;
    const header = packet[at++];
    if (header & 4 && packet[at++] !== 0) throw new Unprunable('it has layers');
    let size = header & 2 ? 0 : packet.length - at;
    for (let factor = 1, byte = header & 2 ? 128 : 0; byte & 128; factor *= 128)
      size += ((byte = packet[at++]) & 127) * factor;
    if (header & 128 || !(at + size <= packet.length)) throw new Unprunable('a packet is malformed');
    yield { type: (header >> 3) & 15, start, data: packet.subarray(at, (at += size)) };
  }
}

// 5.5
export function readSequence(bits: BitReader): Sequence {
  if (bits.bits(5) & 1) throw new Unprunable('it is a still picture');
  if (bits.bit()) {
    bits.bits(64); // the tick
    if (bits.bit()) bits.unsigned(); // num_ticks_per_picture_minus_1
    if (bits.bit()) throw new Unprunable('it has a decoder model');
  }
  const hasDelays = bits.bit();
  if (bits.bits(5 + 12) !== 0) throw new Unprunable('it has layers');
  if (bits.bits(5) > 7) bits.bit(); // level and tier
  if (hasDelays && bits.bit()) bits.bits(4);
  bits.bits(bits.bits(4) + bits.bits(4) + 2); // the largest size
  if (bits.bit()) throw new Unprunable('its frames have ids');
  bits.bits(7); // coding tools
  const hasOrder = bits.bit();
  if (hasOrder) bits.bits(2);
  const screenContentTools = bits.bit() ? PER_FRAME : bits.bit();
  const integerVectors = screenContentTools === 0 || bits.bit() ? PER_FRAME : bits.bit();
  return { screenContentTools, integerVectors, orderBits: hasOrder ? bits.bits(3) + 1 : 0 };
}

// 5.9.2
export function readFrame(bits: BitReader, sequence: Sequence): FrameHeader {
  if (bits.bit()) return { isShown: true, isRestart: false, isKey: false, earlierSlot: bits.bits(3), refreshes: 0 };
  const type = bits.bits(2);
  const isShown = bits.bit() === 1;
  const isKey = type === FrameType.Key;
  const refreshesAll = type === FrameType.Switch || (isKey && isShown);
  if (!isShown) bits.bit(); // showable_frame
  const isResilient = refreshesAll || bits.bit();
  bits.bit(); // disable_cdf_update
  const hasScreenTools = sequence.screenContentTools === PER_FRAME ? bits.bit() : sequence.screenContentTools;
  if (hasScreenTools && sequence.integerVectors === PER_FRAME) bits.bit();
  if (type !== FrameType.Switch) bits.bit(); // frame_size_override_flag
  const orderHint = bits.bits(sequence.orderBits);
  if (type === FrameType.Inter && !isResilient) bits.bits(3); // primary_ref_frame
  return { isShown, isKey, isRestart: isKey && isShown, orderHint, refreshes: refreshesAll ? 255 : bits.bits(8) };
}

/** A frame passes nothing on but through the reference slots, so a packet that fills none is droppable. */
export class Av1Inspector implements Inspector {
  private readonly headers = new ParameterSets();
  private sequence: Sequence | undefined;
  /** One bit for each slot that holds a keyframe. */
  private keySlots = 0;
  private order = 0;

  inspect(packet: Uint8Array): PacketFacts {
    const frames: FrameHeader[] = [];
    let hasSequence = false;
    let lastStart = 0;
    for (const { type, start, data } of unitsOf(packet)) {
      if (type === Unit.Sequence) {
        hasSequence = true;
        if (this.headers.add(data)) this.sequence = readSequence(new BitReader(data, 0, false));
        this.headers.seal();
      } else if (type === Unit.Frame || type === Unit.FrameHeader) {
        if (!this.sequence) throw new Unprunable('it does not start with a keyframe');
        lastStart = start;
        frames.push(this.track(readFrame(new BitReader(data, 0, false), this.sequence)));
      }
    }
    if (frames.filter(({ isShown }) => isShown).length !== 1) throw new Unprunable('a packet is not one picture');
    const order = this.order++;
    if (hasSequence && frames[0].isRestart) return { flags: Flag.Restart, order };
    if (frames.some(({ isKey }) => isKey)) return { flags: Flag.MaybeKey, order };
    if (frames.every(({ refreshes }) => refreshes === 0)) return { flags: Flag.Droppable, order };
    const { isShown, refreshes } = frames.at(-1)!;
    return { flags: 0, order, neededBytes: isShown && refreshes === 0 ? lastStart : undefined };
  }

  private track(frame: FrameHeader): FrameHeader {
    const showsKey = frame.earlierSlot !== undefined && (this.keySlots >> frame.earlierSlot) & 1;
    const { isKey, refreshes } = showsKey ? Object.assign(frame, { isKey: true, refreshes: 255 }) : frame;
    this.keySlots = isKey ? this.keySlots | refreshes : this.keySlots & ~refreshes;
    return frame;
  }
}
