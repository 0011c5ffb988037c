// MPEG-4 part 2 states each picture's time. A gap may be a skipped frame, so only times out of order show a loss.
import { BitReader } from '../prune/bits.js';
import { Code, PictureType, readGroupSeconds, readLayer, readPictureStart } from '../prune/mpeg4.js';
import { type Follower, Habit } from './follower.js';

/** An anchor is an I or P picture. The B pictures that follow it are shown between it and the anchor before. */
export class Mpeg4Follower implements Follower {
  private readonly ordered = new Habit();
  private ticksPerSecond = 0;
  private pictures = 0;
  /** The whole seconds from which the next anchor counts, and from which B pictures do. */
  private seconds = 0;
  private secondsBefore = 0;
  /** The time of the last anchor, in ticks. Undefined until a keyframe comes. */
  private anchor: number | undefined;

  get lostAt(): number | undefined {
    return this.ordered.lostAt;
  }

  restart(): void {
    this.anchor = undefined;
  }

  read(unit: Uint8Array): void {
    const bits = new BitReader(unit, 1, false);
    if (unit[0] === Code.Group) this.seconds = readGroupSeconds(bits);
    else if (unit[0] >= Code.FirstLayer && unit[0] <= Code.LastLayer) this.ticksPerSecond = readLayer(bits);
    else if (unit[0] === Code.Picture) this.follow(readPictureStart(bits, this.ticksPerSecond));
  }

  private follow({ type, seconds, ticks, isCoded }: ReturnType<typeof readPictureStart>): void {
    const { anchor, ticksPerSecond } = this;
    // Where two pictures share a packet, a placeholder follows that repeats the anchor's time.
    if (!isCoded && anchor !== undefined && ticks === anchor % ticksPerSecond) return;
    const picture = this.pictures++;
    const isB = type === PictureType.Bidirectional;
    const time = ((isB ? this.secondsBefore : this.seconds) + seconds) * ticksPerSecond + ticks;
    if (anchor !== undefined && isCoded && type !== PictureType.Intra)
      this.ordered.note(isB ? time < anchor : time > anchor, picture);
    if (isB) return;
    this.secondsBefore = this.seconds;
    this.seconds += seconds;
    if (anchor !== undefined || type === PictureType.Intra) this.anchor = time;
  }
}
