// What the search for lost reference pictures needs for each codec.

/** Follows one stream's headers, in decoding order. */
export interface Follower {
  /** If the headers so far show a loss: how many pictures came before it. */
  readonly lostAt: number | undefined;
  /** Throws `Unprunable` at a header that it cannot read. A hidden picture is decoded only for the sake of others. */
  read(unit: Uint8Array, isHidden: boolean): void;
  /** Forgets the pictures so far, and waits for a keyframe. */
  restart(): void;
}

/** A rule that encoders need not keep. A breach counts as a loss only in a stream that keeps it as a rule. */
export class Habit {
  private kept = 0;
  private broken = 0;
  private firstBreach: number | undefined;

  get lostAt(): number | undefined {
    return this.kept > 2 * this.broken ? this.firstBreach : undefined;
  }

  note(isKept: boolean, picture: number): void {
    if (isKept) this.kept++;
    else {
      this.broken++;
      this.firstBreach ??= picture;
    }
  }
}
