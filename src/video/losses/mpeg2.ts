// MPEG-1 and MPEG-2 number the pictures of each group in the order of showing (temporal_reference).
import { BitReader } from '../prune/bits.js';
import { widenOrder } from '../prune/nal.js';
import { type Follower, Habit } from './follower.js';

const Code = { Picture: 0, Extension: 0xb5, SequenceEnd: 0xb7, Group: 0xb8 };
const PictureType = { Intra: 1, Bidirectional: 3 };
const CODING_EXTENSION = 8;
const WHOLE_FRAME = 3;
const NUMBER_BITS = 10;

/** An anchor is an I or P picture. The B pictures that follow it are shown between it and the anchor before. */
export class Mpeg2Follower implements Follower {
  private readonly ordered = new Habit();
  /** By the distance between two anchors: how often it comes, and where first. */
  private readonly distances = new Map<number, { count: number; picture: number }>();
  /** The last anchor's distance. It counts once the next comes, since reading may stop before its B pictures. */
  private pending: { distance: number; picture: number } | undefined;
  /** The most B pictures in a row, and those since the last anchor. */
  private longestRun = 0;
  private run = 0;
  private pictures = 0;
  /** The numbers of the last two anchors. `anchor` is undefined until a keyframe comes. */
  private anchor: number | undefined;
  private anchorBefore = -1;
  private startsGroup = false;
  private awaitsSecondField = false;

  get lostAt(): number | undefined {
    return this.ordered.lostAt ?? this.findLongDistance();
  }

  restart(): void {
    this.anchor = undefined;
    this.pending = undefined;
    this.awaitsSecondField = false;
  }

  read(unit: Uint8Array): void {
    if (unit[0] === Code.Group) this.startsGroup = true;
    else if (unit[0] === Code.SequenceEnd) this.restart();
    else if (unit[0] === Code.Extension && unit[1] >> 4 === CODING_EXTENSION)
      this.awaitsSecondField = (unit[3] & 3) !== WHOLE_FRAME && !this.awaitsSecondField;
    else if (unit[0] === Code.Picture && !this.awaitsSecondField) {
      const bits = new BitReader(unit, 1, false);
      this.follow(bits.bits(NUMBER_BITS), bits.bits(3));
      this.pictures++;
    }
  }

  private follow(lowBits: number, type: number): void {
    const { anchor, pictures } = this;
    if (type !== PictureType.Bidirectional) this.countPending();
    if (type === PictureType.Intra && (this.startsGroup || anchor === undefined)) {
      this.startsGroup = false;
      this.anchorBefore = -Infinity;
      this.anchor = lowBits;
      this.run = 0;
      return;
    }
    if (anchor === undefined) return;
    const number = widenOrder(lowBits, NUMBER_BITS, anchor);
    if (type === PictureType.Bidirectional) {
      this.ordered.note(number > this.anchorBefore && number < anchor, pictures);
      this.longestRun = Math.max(this.longestRun, ++this.run);
      return;
    }
    // An I picture that lacks its group's header may still start one.
    if (type !== PictureType.Intra) this.ordered.note(number > anchor, pictures);
    if (type !== PictureType.Intra && number > anchor) this.pending = { distance: number - anchor, picture: pictures };
    this.anchorBefore = number > anchor ? anchor : -Infinity;
    this.anchor = number;
    this.run = 0;
  }

  private countPending(): void {
    if (!this.pending) return;
    const { distance, picture } = this.pending;
    const seen = this.distances.get(distance) ?? { count: 0, picture };
    seen.count++;
    this.distances.set(distance, seen);
    this.pending = undefined;
  }

  /** Anchors further apart than the stream's B pictures can fill, in a stream where that is rare. */
  private findLongDistance(): number | undefined {
    const usual = this.distances.get(this.longestRun + 1)?.count ?? 0;
    const long = [...this.distances].filter(([distance]) => distance > this.longestRun + 1).map(([, seen]) => seen);
    return usual > 2 * long.reduce((sum, { count }) => sum + count, 0) ? long[0]?.picture : undefined;
  }
}
