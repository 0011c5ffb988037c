// Reads VP9's uncompressed headers. Section numbers are those of its specification.
import { BitReader } from './bits.js';
import { Flag, type Inspector, type PacketFacts, Unprunable } from './packet.js';

const SYNC_CODE = 0x498342;
const RGB = 7;

/** Annex B: a packet may hold several frames, with an index of their sizes at its end. */
function splitSuperframe(packet: Uint8Array): Uint8Array[] {
  const marker = packet[packet.length - 1];
  const count = (marker & 7) + 1;
  const width = ((marker >> 3) & 3) + 1;
  const index = packet.length - 2 - count * width;
  if (marker >> 5 !== 6 || packet[index] !== marker) return [packet];
  let at = 0;
  return Array.from({ length: count }, (_, frame) => {
    const size = packet
      .subarray(index + 1 + frame * width, index + 1 + (frame + 1) * width)
      .reduceRight((sum, byte) => sum * 256 + byte, 0);
    if (at + size > index) throw new Unprunable('a packet is malformed');
    return packet.subarray(at, (at += size));
  });
}

/** Any frame may leave probabilities and motion vectors for the next, so none is droppable. */
export class Vp9Inspector implements Inspector {
  private picture: string | undefined;
  private order = 0;

  // 6.2
  inspect(packet: Uint8Array): PacketFacts {
    let shown = 0;
    let flags = 0;
    for (const [index, frame] of splitSuperframe(packet).entries()) {
      const bits = new BitReader(frame, 0, false);
      if (bits.bits(2) !== 2) throw new Unprunable('a packet is malformed');
      const profile = bits.bit() + 2 * bits.bit();
      if (profile === 3) bits.bit();
      const showsEarlier = bits.bit() === 1;
      const isKey = !showsEarlier && bits.bit() === 0;
      const isShown = showsEarlier || bits.bit() === 1;
      if (isShown) shown++;
      if (showsEarlier) flags |= Flag.MaybeKey;
      if (isKey) this.readPicture(bits, profile);
      if (isKey) flags |= index === 0 && isShown ? Flag.Restart : Flag.MaybeKey;
    }
    if (shown !== 1) throw new Unprunable('a packet is not one picture');
    return { flags, order: this.order++ };
  }

  private readPicture(bits: BitReader, profile: number): void {
    bits.bit(); // error_resilient_mode
    if (bits.bits(24) !== SYNC_CODE) throw new Unprunable('a header is malformed');
    const depth = profile >= 2 ? bits.bit() : 0;
    const colours = bits.bits(3);
    const layout = bits.bits((colours === RGB ? 0 : 1) + (profile % 2 === 0 ? 0 : colours === RGB ? 1 : 3));
    const picture = [profile, depth, colours, layout, bits.bits(32)].join();
    if ((this.picture ??= picture) !== picture) throw new Unprunable('its size or its colours change');
  }
}
