// Decides, without I/O, which packets the decoder must see.
import { Flag, Unprunable } from './nal.js';

/** What the scan learned of each packet, in decoding order. */
export interface ScannedPackets {
  flags: number[];
  orders: number[];
  ticks: number[];
}

/** A stream whose packets are proven to match its frames one to one. */
export interface PacketTable {
  /** By packet. */
  flags: Uint8Array;
  frameOf: Uint32Array;
  /** By frame. Ticks count from the first frame. */
  packetOf: Uint32Array;
  ticks: Float64Array;
}

/** Numbers the frames by timestamp, and checks that the decoder, which goes by the bitstream, will agree. */
export function numberFrames({ flags, orders, ticks }: ScannedPackets): PacketTable {
  if (!(flags[0] & Flag.Restart)) throw new Unprunable('it does not start with a keyframe');
  const sequenceOf = new Uint32Array(flags.length);
  for (let packet = 1, restarts = 1; packet < flags.length; packet++) {
    sequenceOf[packet] = sequenceOf[packet - 1] + (flags[packet] & Flag.NewSequence ? 1 : 0);
    if (flags[packet] & Flag.Restart) restarts++;
    if (flags[packet] & Flag.Leading && restarts === 1) throw new Unprunable('it starts with an open group');
  }
  const packetOf = Uint32Array.from(flags.keys()).sort((a, b) => ticks[a] - ticks[b]);
  const frameOf = new Uint32Array(flags.length);
  for (let frame = 1; frame < packetOf.length; frame++) {
    const before = packetOf[frame - 1];
    const packet = packetOf[frame];
    if (!(ticks[packet] > ticks[before])) throw new Unprunable('it repeats a timestamp');
    if ((sequenceOf[packet] - sequenceOf[before] || orders[packet] - orders[before]) <= 0) {
      throw new Unprunable('its timestamps disagree with its picture order');
    }
    frameOf[packet] = frame;
  }
  return {
    flags: Uint8Array.from(flags),
    frameOf,
    packetOf,
    ticks: Float64Array.from(packetOf, (packet) => ticks[packet] - ticks[packetOf[0]]),
  };
}

/** What to do with a packet. 0 drops it. */
export const Use = {
  Decode: 1,
  Wanted: 2,
  /** Decoding starts afresh here; what came before may have been dropped. */
  Splice: 4,
} as const;

/** Goes backwards, so that each packet knows whether a wanted frame still depends on it. */
export function planPackets(table: PacketTable, wantedFrames: readonly number[]): Uint8Array {
  const uses = new Uint8Array(table.flags.length);
  for (const frame of wantedFrames) uses[table.packetOf[frame]] = Use.Decode | Use.Wanted;
  let needed = false;
  let leadingNeeded = false;
  for (let packet = uses.length - 1; packet >= 0; packet--) {
    const flags = table.flags[packet];
    if (uses[packet]) {
      needed = true;
      leadingNeeded ||= (flags & Flag.Leading) !== 0;
    } else if (!(flags & Flag.Droppable) && (flags & Flag.Leading ? leadingNeeded : needed)) {
      uses[packet] = Use.Decode;
    }
    if (flags & Flag.Restart) {
      if (needed && !leadingNeeded) uses[packet] |= Use.Splice;
      needed = leadingNeeded;
      leadingNeeded = false;
    }
  }
  return uses;
}
