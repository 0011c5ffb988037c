import type { Picture } from '../convert/picture.js';

/** `data` is valid only until the call is over. Return a promise only when there is something to wait for. */
export type PacketVisitor = (index: number, data: Uint8Array, ticks: number) => Promise<void> | undefined;

/** A video track, as its container's header describes it. */
export interface Track {
  picture: Picture;
  pixelAspect: number;
  /** Absent for codecs that are never pruned. */
  coding?: { codec: 'h264' | 'hevc'; config: Buffer };
  ticksPerSecond: number;
  /** Whether the header lists every packet, so that none can be missed. */
  isIndexed: boolean;
  /** Where the header says that the track ends. */
  statedSeconds?: number;
  /** Visits packets in decoding order: all, or those for which `uses` is not 0. */
  visit(visitor: PacketVisitor, uses?: Uint8Array): Promise<void>;
  close(): void;
}

/** The packet that is shown last. Times are in seconds. */
export interface LastPacket {
  start: number;
  seconds: number;
  /** The end that the file states, if it has no other track. */
  statedEnd: number | undefined;
}
