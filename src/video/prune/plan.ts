// Decides, without I/O, which packets the decoder must see.
import { selectFrames, type Selection } from '../select/selection.js';
import { Flag, Unprunable } from './packet.js';

/** What the scan learned of each packet, in decoding order. */
export interface ScannedPackets {
  flags: number[];
  orders: number[];
  ticks: number[];
}

/** A stream whose packets are proven to match its frames one to one. */
export interface PacketTable {
  /** Each packet's flags. */
  flags: Uint8Array;
  /** Each packet's frame number, or -1 if it is hidden. */
  frameOf: Int32Array;
  /** Where the decoder that made the table finds each packet again, if it can seek. */
  places?: { positions: Float64Array; seekTicks: Float64Array };
  /** By packet: the length of its start if other frames need only that, and else 0. */
  neededBytes?: Uint32Array;
  /** Only for packed B-frames (`packed.ts`). By packet: where its picture starts that the next one's turn decodes. */
  heldFrom?: Int32Array;
  /** What it takes to copy packets of H.264: the parameter sets, and the size of the length before each unit. */
  h264?: { sets: Uint8Array[]; lengthBytes: number };
  /** Each frame's packet and time. Ticks count from the first frame. */
  packetOf: Uint32Array;
  ticks: Float64Array;
  tickSeconds: number;
}

export class MisorderedTimes extends Unprunable {
  /** If the container holds only the times of decoding, the frames are shown at those, in order. */
  constructor(readonly seconds: number[] | undefined) {
    super('its timestamps disagree with its picture order');
  }
}

/** Numbers the frames by timestamp, and checks that the decoder, which goes by the bitstream, will agree. */
export function numberFrames({ flags, orders, ticks }: ScannedPackets, tickSeconds: number): PacketTable {
  if (ticks.some(Number.isNaN)) throw new Unprunable('it lacks timestamps');
  if (!(flags[0] & Flag.Restart)) throw new Unprunable('it does not start with a keyframe');
  const sequenceOf = new Uint32Array(flags.length);
  for (let packet = 1, restarts = 1; packet < flags.length; packet++) {
    sequenceOf[packet] = sequenceOf[packet - 1] + (flags[packet] & Flag.NewSequence ? 1 : 0);
    if (flags[packet] & Flag.Restart) restarts++;
    if (flags[packet] & Flag.Leading && restarts === 1) throw new Unprunable('it starts with an open group');
  }
  const inOrder = flags.map((_, packet) => packet).sort((a, b) => ticks[a] - ticks[b]);
  for (let place = 1; place < inOrder.length; place++) {
    const before = inOrder[place - 1];
    const packet = inOrder[place];
    if (!(ticks[packet] > ticks[before])) throw new Unprunable('it repeats a timestamp');
    if ((sequenceOf[packet] - sequenceOf[before] || orders[packet] - orders[before]) <= 0) {
      const areOfDecoding = inOrder.every((each, i) => each === i && !(flags[i] & Flag.Hidden));
      throw new MisorderedTimes(areOfDecoding ? ticks.map((tick) => tick * tickSeconds) : undefined);
    }
  }
  const packetOf = inOrder.filter((packet) => !(flags[packet] & Flag.Hidden));
  const frameOf = new Int32Array(flags.length).fill(-1);
  for (let frame = 0; frame < packetOf.length; frame++) frameOf[packetOf[frame]] = frame;
  return {
    tickSeconds,
    flags: new Uint8Array(flags),
    frameOf,
    packetOf: new Uint32Array(packetOf),
    ticks: new Float64Array(packetOf.map((packet) => ticks[packet] - ticks[packetOf[0]])),
  };
}

export function refuseGaps({ ticks }: PacketTable): void {
  const step = ticks[ticks.length - 1] / Math.max(1, ticks.length - 1);
  if (ticks.some((tick, frame) => frame > 0 && tick - ticks[frame - 1] > 1.4 * step))
    throw new Unprunable('its timestamps have gaps');
}

/** Of the frames that others refer to, none is further than this from the next. */
const MAX_GAP_SECONDS = 0.14;

/** With the last frame, and the one before each keyframe, since encoders put keyframes at cuts. */
function referenceFrames({ flags, packetOf, ticks, tickSeconds }: PacketTable): number[] {
  const frames: number[] = [];
  for (const [frame, packet] of packetOf.entries()) {
    const isNear = (ticks[frame + 1] - ticks[frames.at(-1)!]) * tickSeconds <= MAX_GAP_SECONDS;
    if (!(flags[packet] & Flag.Droppable && isNear) || flags[packetOf[frame + 1]] & Flag.Restart) frames.push(frame);
  }
  return frames;
}

/** The numbers of the selected frames. Undefined if only the decoder can tell which frames are keyframes. */
export function wantedFrames(selection: Selection, table: PacketTable): number[] | undefined {
  if (selection.sampling.by === 'references') return referenceFrames(table);
  if (selection.sampling.by === 'keyframes' && table.flags.some((flags) => flags & Flag.MaybeKey)) return undefined;
  const isKey = (frame: number): boolean => (table.flags[table.packetOf[frame]] & Flag.Restart) !== 0;
  return selectFrames(selection, table.ticks, table.tickSeconds, isKey);
}

/** What to do with a packet. 0 drops it. */
export const Use = {
  Decode: 1,
  Wanted: 2,
  /** Decoding starts afresh here; what came before may have been dropped. */
  Splice: 4,
  /** The caller is given the packet itself. */
  Copy: 8,
  /** No pixels are needed of it or of any that refers to it, so it is decoded only to find damage. */
  Rough: 16,
} as const;

/** Goes backwards, so that each packet knows whether a wanted frame still depends on it. */
export function planPackets(table: PacketTable, wanted: readonly number[]): Uint8Array {
  const uses = new Uint8Array(table.flags.length);
  for (const frame of wanted) uses[table.packetOf[frame]] = Use.Decode | Use.Wanted;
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
    if (flags & Flag.Lasting && wanted.length > 0) uses[packet] |= Use.Decode | Use.Splice;
    if (flags & Flag.Restart) {
      if (needed && !leadingNeeded) uses[packet] |= Use.Splice;
      needed = leadingNeeded;
      leadingNeeded = false;
    }
  }
  return uses;
}
