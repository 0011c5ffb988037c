// Finds lost reference pictures by what a bitstream counts. Decoders paint over most of them without a word.

/** Follows one stream's headers, in decoding order. Its methods throw `Unprunable` at a header that they cannot read. */
export interface Follower {
  /** What the pictures so far prove, or undefined. */
  readonly loss: string | undefined;
  /** `isHidden` says that the picture is decoded only for the sake of others. */
  read(unit: Uint8Array, isHidden: boolean): void;
  /** Forgets the pictures so far, and waits for a keyframe. */
  restart(): void;
}

export const lostBefore = (picture: number): string =>
  `a frame that others refer to is missing, near frame ${picture}`;
