// Reading a bitstream's headers.
import { Unprunable } from './packet.js';

export class BitReader {
  private current = 0;
  private bitsLeft = 0;
  private zeros = 0;
  private escapes = 0;

  /** With `isEscaped`, it passes over the bytes that H.264 and HEVC put in to hide start codes. */
  constructor(
    private readonly unit: Uint8Array,
    private at: number,
    private readonly isEscaped = true,
  ) {}

  bit(): number {
    if (this.bitsLeft === 0) {
      this.current = this.byte();
      this.bitsLeft = 8;
    }
    return (this.current >> --this.bitsLeft) & 1;
  }

  /** The next whole byte. */
  byte(): number {
    if (this.isEscaped && this.zeros >= 2 && this.unit[this.at] === 3) {
      this.at++;
      this.escapes++;
      this.zeros = 0;
    }
    if (this.at >= this.unit.length) throw new Unprunable('a header is cut short');
    const byte = this.unit[this.at++];
    this.zeros = byte === 0 ? this.zeros + 1 : 0;
    return byte;
  }

  bits(count: number): number {
    let value = 0;
    let { current, bitsLeft } = this;
    for (; count > bitsLeft; bitsLeft = 8) {
      value = value * (1 << bitsLeft) + (current & ((1 << bitsLeft) - 1));
      count -= bitsLeft;
      this.bitsLeft = 0; // in case the next line throws
      current = this.byte();
    }
    this.current = current;
    this.bitsLeft = bitsLeft -= count;
    return value * (1 << count) + ((current >> bitsLeft) & ((1 << count) - 1));
  }

  /** An unsigned Exp-Golomb number. */
  unsigned(): number {
    let width = 0;
    while (this.bit() === 0) if (++width > 31) throw new Unprunable('a header is malformed');
    return width === 0 ? 0 : 2 * (1 << (width - 1)) - 1 + this.bits(width);
  }

  /** Passes over Exp-Golomb numbers of either kind. */
  skipNumbers(count: number): void {
    for (let i = 0; i < count; i++) this.unsigned();
  }

  signed(): number {
    const code = this.unsigned();
    return code % 2 === 1 ? (code + 1) / 2 : -code / 2;
  }

  /** How many bits of the unit come before the next, less those that hide start codes. */
  get position(): number {
    return 8 * (this.at - this.escapes) - this.bitsLeft;
  }

  /** Whether anything but the closing byte is left. */
  get hasMore(): boolean {
    return this.at < this.unit.length - 1;
  }
}

export const START_CODE = Buffer.of(0, 0, 1);

/** It searches any Uint8Array. */
const indexOf = (Buffer.prototype as { indexOf: (this: Uint8Array, bytes: Uint8Array, from: number) => number })
  .indexOf;

/** What lies between the start codes. */
export function splitAtStartCodes(data: Uint8Array): Uint8Array[] {
  const units: Uint8Array[] = [];
  for (let at = indexOf.call(data, START_CODE, 0); at >= 0;) {
    const start = at + START_CODE.length;
    at = indexOf.call(data, START_CODE, start);
    units.push(data.subarray(start, at < 0 ? data.length : at));
  }
  return units;
}
