// Packed B-frames. Xvid and DivX put a B picture into the packet of the reference picture that it waits for. A decoder
// holds it until the next packet, whose own picture is then held in turn, until a placeholder ends the delay. So each
// packet's turn still decodes one picture. A pruned decode sends those pictures one by one, and so can drop any.
import { Mpeg4Inspector, NONE_HELD } from './mpeg4.js';
import { Flag, type Inspector, Unprunable } from './packet.js';
import type { PacketTable, ScannedPackets } from './plan.js';

/** What a table needs if the stream is packed. `scanned` has the container's own times, with none inferred. */
export function packingOf(
  inspector: Inspector,
  { flags, ticks }: ScannedPackets,
  decodeTicks: ArrayLike<number>,
): Pick<PacketTable, 'heldFrom'> {
  if (!(inspector instanceof Mpeg4Inspector) || inspector.heldFrom.every((start) => start === NONE_HELD)) return {};
  if (ticks.length < 3) throw new Unprunable('it is too short to show how long its last frame is');
  // A time of showing may be meant for a packet's own picture or for its turn's, and the decoder guesses which.
  if (ticks.some((tick, i) => !Number.isNaN(tick) && !(flags[i] & Flag.Droppable && tick === decodeTicks[i])))
    throw new Unprunable('it has packed B-frames, and other timestamps than an AVI');
  return { heldFrom: Int32Array.from(inspector.heldFrom) };
}

/** Cuts the pictures out of a packed stream's packets. */
export class Unpacker {
  /** The last packet that was read, since it may have two pictures. */
  private last: { index: number; data: Buffer } | undefined;

  /** The picture of a packet's turn, or undefined if that is just the packet. */
  pictureOf(heldFrom: Int32Array, turn: number, read: (index: number) => Buffer): Buffer | undefined {
    const isHeld = turn > 0 && heldFrom[turn - 1] !== NONE_HELD;
    if (!isHeld && heldFrom[turn] === NONE_HELD) return undefined;
    const index = isHeld ? turn - 1 : turn;
    if (this.last?.index !== index) this.last = { index, data: Buffer.from(read(index)) };
    return isHeld ? this.last.data.subarray(heldFrom[index]) : this.last.data.subarray(0, heldFrom[index]);
  }
}
