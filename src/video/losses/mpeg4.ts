// MPEG-4 part 2 states each picture's time. A gap alone may be a frame that the encoder skipped.
import { BitReader } from '../prune/bits.js';
import { Code, PictureType, readGroupSeconds, readLayer, readPictureStart } from '../prune/mpeg4.js';
import { type Follower, Habit } from './follower.js';

const MIN_GAP_STEPS = 1.5;

/** An anchor is an I or P picture. The B pictures that follow it are shown between it and the anchor before. */
export class Mpeg4Follower implements Follower {
  private readonly ordered = new Habit();
  /** Most encoders flip the rounding from one P picture to the next. If it stays the same over a gap, one is lost. */
  private readonly flipping = new Habit();
  private flipsAlways = true;
  private rounding: number | undefined;
  private shortestStep = Infinity;
  private ticksPerSecond = 0;
  private pictures = 0;
  /** The whole seconds from which the next anchor counts, and from which B pictures do. */
  private seconds = 0;
  private secondsBefore = 0;
  /** The time of the last anchor, in ticks. Undefined until a keyframe comes. */
  private anchor: number | undefined;
  private followsB = false;
  /** The P pictures that came straight after a B picture, since the last placeholder. Undefined until there is one. */
  private lapses: { count: number; first?: number } | undefined;
  private swallowedAt: number | undefined;

  get lostAt(): number | undefined {
    return this.swallowedAt ?? this.ordered.lostAt ?? (this.flipsAlways ? this.flipping.lostAt : undefined);
  }

  restart(): void {
    this.anchor = this.lapses = undefined;
  }

  read(unit: Uint8Array): void {
    const bits = new BitReader(unit, 1, false);
    if (unit[0] === Code.Group) this.seconds = readGroupSeconds(bits);
    else if (unit[0] >= Code.FirstLayer && unit[0] <= Code.LastLayer) this.ticksPerSecond = readLayer(bits);
    else if (unit[0] === Code.Picture) this.follow(bits);
  }

  private follow(bits: BitReader): void {
    const { anchor, ticksPerSecond } = this;
    const { type, seconds, ticks, isCoded } = readPictureStart(bits, ticksPerSecond);
    // Where two pictures share a packet, a placeholder follows that repeats the anchor's time.
    if (!isCoded && anchor !== undefined && ticks === anchor % ticksPerSecond) return this.notePlaceholder();
    const picture = this.pictures++;
    const isB = type === PictureType.Bidirectional;
    const time = ((isB ? this.secondsBefore : this.seconds) + seconds) * ticksPerSecond + ticks;
    if (anchor !== undefined && isCoded && type !== PictureType.Intra)
      this.ordered.note(isB ? time < anchor : time > anchor, picture);
    if (this.lapses && this.followsB && !isB && type !== PictureType.Intra) {
      this.lapses.count++;
      this.lapses.first ??= picture;
    }
    this.followsB = isB;
    if (isB) return;
    const rounding = type === PictureType.Predicted && isCoded ? bits.bit() : undefined;
    if (anchor !== undefined && time > anchor) this.checkRounding(rounding, time - anchor, picture);
    this.rounding = rounding;
    this.secondsBefore = this.seconds;
    this.seconds += seconds;
    if (anchor !== undefined || type === PictureType.Intra) this.anchor = time;
  }

  /** If one is lost, the decoder takes the next P picture for it. Many in a row are a stretch that is not packed. */
  private notePlaceholder(): void {
    if (this.lapses?.count === 1) this.swallowedAt ??= this.lapses.first;
    this.lapses = { count: 0 };
    this.followsB = false;
  }

  private checkRounding(rounding: number | undefined, step: number, picture: number): void {
    this.shortestStep = Math.min(this.shortestStep, step);
    if (rounding === undefined || this.rounding === undefined) return;
    this.flipping.note(rounding !== this.rounding, picture);
    if (rounding === this.rounding && step < MIN_GAP_STEPS * this.shortestStep) this.flipsAlways = false;
  }
}
