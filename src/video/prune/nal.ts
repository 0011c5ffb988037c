// What H.264 and HEVC have in common: NAL units, SEI messages and picture order counts.
import type { ColourTags } from '../convert/picture.js';
import { BitReader, splitAtStartCodes } from './bits.js';
import { Flag, type Inspector, type PacketFacts, ParameterSets, Unprunable } from './packet.js';

/** The `pixelLayout` of 8-bit 4:2:0. */
export const PLAIN_LAYOUT = '1,0,0';

export type SeiMessage = { type: number; head: Buffer };

/** The size of the length before each NAL unit, as the container's record states it, or 0 if they have start codes. */
export function lengthBytesOf(config: Buffer, codec: NalInspector['codec']): number {
  const isRecord = config.length > 3 && (config[0] !== 0 || config[1] !== 0 || config[2] > 1);
  return isRecord ? (config[codec === 'h264' ? 4 : 21] & 3) + 1 : 0;
}

export abstract class NalInspector implements Inspector {
  abstract readonly codec: 'h264' | 'hevc';
  readonly parameterSets = new ParameterSets();
  /** The chroma format, and the bits over 8 of luma and chroma. Known once a packet was inspected. */
  pixelLayout = PLAIN_LAYOUT;
  colourTags: ColourTags | undefined;
  private firstCurve: number | undefined;

  constructor(readonly lengthBytes: number) {}

  abstract inspect(packet: Uint8Array): PacketFacts;

  protected endPacket(facts: PacketFacts | undefined, messages: SeiMessage[]): PacketFacts {
    if (!facts) throw new Unprunable('a packet has no picture');
    // A message that overrides the transfer curve lasts, so pruning is safe only if every keyframe repeats it.
    const curve = messages.find(({ type }) => type === Sei.Transfer)?.head[0] ?? -1;
    if (curve !== (this.firstCurve ??= curve) && (facts.flags & Flag.Restart || curve >= 0))
      throw new Unprunable('only some packets state its transfer curve');
    this.parameterSets.seal();
    return facts;
  }
}

/** A 16-bit field of a decoder configuration record. */
export function readConfigWord(config: Buffer, at: number): number {
  if (at + 2 > config.length) throw new Unprunable('a header is cut short');
  return config.readUInt16BE(at);
}

/** Adds the `count` units that a decoder configuration has at `at`, and gives the offset after them. */
export function readUnitList(config: Buffer, at: number, count: number, take: (unit: Uint8Array) => void): number {
  for (let i = 0; i < count; i++) {
    const end = at + 2 + readConfigWord(config, at);
    take(config.subarray(at + 2, end));
    at = end;
  }
  return at;
}

export const Sei = { Registered: 4, Unregistered: 5, RecoveryPoint: 6, FilmGrain: 19, Orientation: 47, Transfer: 147 };
/** The start of AOM's film grain among the registered messages. */
const AOM_GRAIN = 0xb55890;

/** Gives each message's type and first bytes. */
export function splitSei(unit: Uint8Array, at: number): SeiMessage[] {
  const bits = new BitReader(unit, at);
  const number = (): number => {
    for (let sum = 0; ; sum += 255) {
      const byte = bits.bits(8);
      if (byte < 255) return sum + byte;
    }
  };
  const messages: SeiMessage[] = [];
  try {
    while (bits.hasMore) {
      const type = number();
      const size = number();
      const head = Buffer.alloc(Math.min(size, 32));
      messages.push({ type, head });
      for (let i = 0; i < size; i++) head[i] = bits.byte();
    }
  } catch (error) {
    if (!(error instanceof Unprunable)) throw error;
    // Decoders forgive a malformed message. It may hide a recovery point, so we assume that it does.
    messages.push({ type: Sei.RecoveryPoint, head: Buffer.alloc(0) });
  }
  return messages;
}

/** Like `splitSei`, but throws at a message that changes the pictures after it. */
export function readSei(unit: Uint8Array, at: number): SeiMessage[] {
  const messages = splitSei(unit, at);
  for (const { type, head } of messages) {
    if (type === Sei.Orientation) throw new Unprunable('its bitstream asks for a rotation');
    if (type === Sei.FilmGrain || (type === Sei.Registered && head.length >= 3 && head.readUIntBE(0, 3) === AOM_GRAIN))
      throw new Unprunable('it has film grain');
  }
  return messages;
}

export function splitUnits(packet: Uint8Array, lengthBytes: number): Uint8Array[] {
  if (lengthBytes === 0)
    return splitAtStartCodes(packet).map((unit) => unit.subarray(0, unit.findLastIndex((byte) => byte !== 0) + 1));
  const units: Uint8Array[] = [];
  for (let at = 0; at < packet.length;) {
    let length = 0;
    for (let i = 0; i < lengthBytes; i++) length = length * 256 + packet[at++];
    if (!(length > 0 && at + length <= packet.length) || packet[at] & 0x80)
      throw new Unprunable('a packet is malformed');
    units.push(packet.subarray(at, at + length));
    at += length;
  }
  return units;
}

/** Slices carry the low bits of the order count. The whole is the nearest such number to the anchor picture's. */
export function widenOrder(lowBits: number, bitCount: number, anchor: number): number {
  const period = 2 ** bitCount;
  return lowBits + period * Math.floor((anchor - lowBits + period / 2) / period);
}
