// Reads the headers of MPEG-4 part 2 (Xvid, DivX) as far as each picture's time. Section numbers are those of the standard.
import { BitReader, splitAtStartCodes, START_CODE } from './bits.js';
import { Flag, type Inspector, type PacketFacts, ParameterSets, Unprunable } from './packet.js';

export const Code = { FirstLayer: 0x20, LastLayer: 0x2f, UserData: 0xb2, Group: 0xb3, Picture: 0xb6 };
export const PictureType = { Intra: 0, Predicted: 1, Bidirectional: 2, Sprite: 3 };
export const NONE_HELD = -1;
/** libav passes over a packed picture that is shorter than this. */
const MIN_HELD_BYTES = 8;
const IRREGULAR = 'its packed B-frames are irregular';

/** 6.2.3: reads a layer's header as far as its ticks per second. */
export function readLayer(bits: BitReader): number {
  if ([14, 15].includes(bits.bits(9) & 255)) throw new Unprunable('it has a studio profile');
  if (bits.bit()) bits.bits(7); // version and priority
  if (bits.bits(4) === 15) bits.bits(16); // aspect ratio
  if (bits.bit() && bits.bits(4) & 1) bits.bits(79); // buffer sizes
  if (bits.bits(3) !== 1) throw new Unprunable('its pictures are not plain rectangles');
  return bits.bits(16);
}

/** 6.2.4 */
export const readGroupSeconds = (bits: BitReader): number =>
  3600 * bits.bits(5) + 60 * bits.bits(6) + (bits.bits(7) & 63);

/** 6.2.5: `seconds` count from those of a reference picture, or of the group's header. */
export function readPictureStart(
  bits: BitReader,
  ticksPerSecond: number,
): { type: number; seconds: number; ticks: number; isCoded: boolean } {
  if (ticksPerSecond === 0) throw new Unprunable('it has no header before its first picture');
  const type = bits.bits(2);
  let seconds = 0;
  while (bits.bit()) seconds++;
  const hasMarker = bits.bit();
  const ticks = bits.bits(Math.max(1, 32 - Math.clz32(ticksPerSecond - 1)));
  if (!hasMarker || !bits.bit()) throw new Unprunable('a header is malformed');
  return { type, seconds, ticks, isCoded: bits.bit() === 1 };
}

export class Mpeg4Inspector implements Inspector {
  /** By packet: where its picture starts that waits for the next packet's turn. See `packed.ts`. */
  readonly heldFrom: number[] = [];
  private held: PacketFacts | undefined;
  /** Whether the encoder has said that it packs B-frames. Only then does the decoder look for them. */
  private isPacked = false;
  private readonly headers = new ParameterSets();
  private ticksPerSecond = 0;
  /** The whole seconds of the last two reference pictures. */
  private seconds = 0;
  private secondsBefore = 0;
  private followsIntra = false;
  private isFirst = true;

  /** `config` is the container's copy of the headers, if it has one. */
  constructor(config: Uint8Array) {
    for (const unit of splitAtStartCodes(config)) this.addHeader(unit);
  }

  /** The facts are those of the picture that is decoded in the packet's turn. */
  inspect(packet: Uint8Array): PacketFacts {
    const units = splitAtStartCodes(packet);
    let facts = this.held;
    this.held = undefined;
    this.heldFrom.push(NONE_HELD);
    if (facts) {
      if (units.length !== 1 || units[0][0] !== Code.Picture) throw new Unprunable(IRREGULAR);
      if (!this.isPlaceholder(units[0], packet)) this.hold(units[0], packet);
      return facts;
    }
    for (const [i, unit] of units.entries()) {
      if (unit[0] !== Code.Picture) this.addHeader(unit);
      else if (!facts) facts = this.readPicture(new BitReader(unit, 1, false));
      else if (i === units.length - 1 && units[i - 1][0] === Code.Picture) this.hold(unit, packet);
      else throw new Unprunable(IRREGULAR);
    }
    if (!facts) throw new Unprunable('a packet has no picture');
    // The first packet may name the encoder, whose faults and inverse DCT the decoder then copies.
    if (this.isFirst) facts.flags |= Flag.Lasting;
    this.isFirst = false;
    this.headers.seal();
    return facts;
  }

  /** The decoder would hold a long one of type I or B, in place of the picture after it. */
  private isPlaceholder(unit: Uint8Array, packet: Uint8Array): boolean {
    const { type, isCoded } = readPictureStart(new BitReader(unit, 1, false), this.ticksPerSecond);
    return (
      !isCoded && (type === PictureType.Predicted || type === PictureType.Sprite || packet.length < MIN_HELD_BYTES)
    );
  }

  /** `unit` is the packet's last. */
  private hold(unit: Uint8Array, packet: Uint8Array): void {
    const bytes = START_CODE.length + unit.length;
    this.held = this.readPicture(new BitReader(unit, 1, false));
    if (!this.isPacked || !(this.held.flags & Flag.Droppable) || bytes < MIN_HELD_BYTES)
      throw new Unprunable(IRREGULAR);
    this.heldFrom[this.heldFrom.length - 1] = packet.length - bytes;
  }

  private addUserData(unit: Uint8Array): void {
    this.headers.add(unit);
    const encoder = /^DivX\d+(?:Build|b)\d+(p?)/.exec(String.fromCharCode(...unit.subarray(1, 64)));
    if (encoder) this.isPacked = encoder[1] === 'p';
  }

  private addHeader(unit: Uint8Array): void {
    const bits = new BitReader(unit, 1, false);
    if (unit[0] === Code.Group) this.seconds = readGroupSeconds(bits);
    else if (unit[0] === Code.UserData) this.addUserData(unit);
    else if (unit[0] >= Code.FirstLayer && unit[0] <= Code.LastLayer && this.headers.add(unit)) {
      if (this.ticksPerSecond > 0) throw new Unprunable('its parameter sets change');
      this.ticksPerSecond = readLayer(bits);
    }
  }

  private readPicture(bits: BitReader): PacketFacts {
    const { type, seconds, ticks, isCoded } = readPictureStart(bits, this.ticksPerSecond);
    if (!isCoded) throw new Unprunable('it has pictures that are not coded');
    if (type === PictureType.Bidirectional) {
      const order = (this.secondsBefore + seconds) * this.ticksPerSecond + ticks;
      return { flags: Flag.Droppable | (this.followsIntra ? Flag.Leading : 0), order };
    }
    this.followsIntra = type === PictureType.Intra;
    this.secondsBefore = this.seconds;
    this.seconds += seconds;
    return { flags: this.followsIntra ? Flag.Restart : 0, order: this.seconds * this.ticksPerSecond + ticks };
  }
}
