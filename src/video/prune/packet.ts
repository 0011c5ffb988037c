// The facts that pruning needs about a packet, whatever its codec.
import { FaultError } from '../../io/faults.js';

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
  /** An open group's leading picture: it refers to the group before, and only other leading pictures refer to it. */
  Leading: 8,
  /** The decoder may call it a keyframe though it is no restart. */
  MaybeKey: 16,
  /** It is decoded for the sake of others, and is no frame of the video. */
  Hidden: 32,
  /** A restart that carries something which all later pictures depend on. */
  Lasting: 64,
} as const;

export interface PacketFacts {
  flags: number;
  /** The picture order count: the place in which the decoder gives the picture out. */
  order: number;
  /** If others need only the packet's start, and not the frame that it shows: how long that start is. */
  neededBytes?: number;
}

/** Reads one stream's packets, in decoding order. It throws `Unprunable`. */
export interface Inspector {
  inspect(packet: Uint8Array): PacketFacts;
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
}
