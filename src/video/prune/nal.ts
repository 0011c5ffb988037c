// What H.264 and HEVC have in common: NAL units, their bits, and the facts that pruning needs about a packet.
import { FaultError } from '../../io/faults.js';
import type { ColourTags } from '../picture.js';

/** The stream does something that breaks the proof that packets and frames match one to one. */
export class Unprunable extends FaultError {
  constructor(message: string) {
    super({ blame: 'input', message });
  }
}

export const Flag = {
  /** Decoding can start here. */
  Restart: 1,
  /** Picture order counts start afresh here. */
  NewSequence: 2,
  /** No other picture refers to it. */
  Droppable: 4,
  /** An open group's leading picture: it refers to the group before, and only its like refer to it. */
  Leading: 8,
  /** The decoder may call it a keyframe though it is no restart. */
  MaybeKey: 16,
} as const;

/** The `pixelLayout` of 8-bit 4:2:0. */
export const PLAIN_LAYOUT = '1,0,0';

export interface PacketFacts {
  flags: number;
  /** The picture order count: the place in which the decoder gives the picture out. */
  order: number;
}

/** Reads one stream's packets, in decoding order. Its methods throw `Unprunable`. */
export interface Inspector {
  readonly codec: 'h264' | 'hevc';
  /** The size of the length before each NAL unit. */
  readonly lengthBytes: number;
  readonly parameterSets: ParameterSets;
  /** The chroma format, and the bits over 8 of luma and chroma. Known once a packet was inspected. */
  readonly pixelLayout: string;
  readonly colourTags?: ColourTags;
  inspect(packet: Uint8Array): PacketFacts;
}

/** A 16-bit field of a decoder configuration record. */
export function readConfigWord(config: Buffer, at: number): number {
  if (at + 2 > config.length) throw new Unprunable('a header is cut short');
  return config.readUInt16BE(at);
}

/** A stream's parameter sets. They must stay the same throughout, so that skipping a packet cannot lose one. */
export class ParameterSets {
  readonly units: Buffer[] = [];
  private sealed = false;

  /** Gives whether the unit is new. */
  add(unit: Uint8Array): boolean {
    const bytes = unit.subarray(0, unit.findLastIndex((byte) => byte !== 0) + 1);
    if (this.units.some((known) => known.equals(bytes))) return false;
    if (this.sealed) throw new Unprunable('its parameter sets change');
    this.units.push(Buffer.from(bytes));
    return true;
  }

  seal(): void {
    this.sealed = true;
  }

  /** Adds the `count` units that a decoder configuration has at `at`, and gives the offset after them. */
  static readList(config: Buffer, at: number, count: number, take: (unit: Uint8Array) => void): number {
    for (let i = 0; i < count; i++) {
      const end = at + 2 + readConfigWord(config, at);
      take(config.subarray(at + 2, end));
      at = end;
    }
    return at;
  }
}

export function splitUnits(packet: Uint8Array, lengthBytes: number): Uint8Array[] {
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

/** Reads a NAL unit's fields, passing over the bytes that were put in to hide start codes. */
export class BitReader {
  private byte = 0;
  private bitsLeft = 0;
  private zeros = 0;

  constructor(
    private readonly unit: Uint8Array,
    private at: number,
  ) {}

  bit(): number {
    if (this.bitsLeft === 0) {
      if (this.zeros >= 2 && this.unit[this.at] === 3) {
        this.at++;
        this.zeros = 0;
      }
      if (this.at >= this.unit.length) throw new Unprunable('a header is cut short');
      this.byte = this.unit[this.at++];
      this.zeros = this.byte === 0 ? this.zeros + 1 : 0;
      this.bitsLeft = 8;
    }
    return (this.byte >> --this.bitsLeft) & 1;
  }

  bits(count: number): number {
    let value = 0;
    for (let i = 0; i < count; i++) value = value * 2 + this.bit();
    return value;
  }

  /** An unsigned Exp-Golomb number. */
  unsigned(): number {
    let width = 0;
    while (this.bit() === 0) if (++width > 31) throw new Unprunable('a header is malformed');
    return 2 ** width - 1 + this.bits(width);
  }

  signed(): number {
    const code = this.unsigned();
    return code % 2 === 1 ? (code + 1) / 2 : -code / 2;
  }

  /** Whether anything but the closing byte is left. */
  get hasMore(): boolean {
    return this.at < this.unit.length - 1;
  }
}

/** Slices carry the low bits of the order count. The whole is the nearest such number to the anchor picture's. */
export function widenOrder(lowBits: number, bitCount: number, anchor: number): number {
  const period = 2 ** bitCount;
  return lowBits + period * Math.floor((anchor - lowBits + period / 2) / period);
}
