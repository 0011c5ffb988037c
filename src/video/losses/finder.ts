// Finds lost reference pictures by what a bitstream counts. Decoders paint over most of them without a word.
import { splitAtStartCodes } from '../prune/bits.js';
import { readH264Config } from '../prune/h264.js';
import { readHevcConfig } from '../prune/hevc.js';
import { lengthBytesOf, splitUnits } from '../prune/nal.js';
import { Unprunable } from '../prune/packet.js';
import { Av1Follower } from './av1.js';
import type { Follower } from './follower.js';
import { H264Follower } from './h264.js';
import { HevcFollower } from './hevc.js';
import { Mpeg2Follower } from './mpeg2.js';
import { Mpeg4Follower } from './mpeg4.js';

/** By libav's name for the codec. VP8 and VP9 count nothing. */
const FOLLOWERS: Record<string, (new () => Follower) | undefined> = {
  h264: H264Follower,
  hevc: HevcFollower,
  mpeg1video: Mpeg2Follower,
  mpeg2video: Mpeg2Follower,
  mpeg4: Mpeg4Follower,
  av1: Av1Follower,
};

/** A header that it cannot read is left to the decoder, and the search goes on from the next keyframe. */
export class LossFinder {
  private readonly follower: Follower | undefined;
  private lengthBytes = 0;

  constructor(
    private readonly codec: string,
    config?: Buffer | null,
  ) {
    const Kind = FOLLOWERS[codec];
    this.follower = Kind && new Kind();
    if (config) this.configure(config);
  }

  get knowsCodec(): boolean {
    return this.follower !== undefined;
  }

  /** The damage, in words. Ask after the last packet, since some verdicts rest on the whole stream. */
  get loss(): string | undefined {
    const picture = this.follower?.lostAt;
    return picture === undefined ? undefined : `a frame that others refer to is missing, near frame ${picture}`;
  }

  /** Takes the container's copy of the headers. */
  configure(config: Buffer): void {
    const { codec, follower } = this;
    if (codec !== 'h264' && codec !== 'hevc') return this.read(codec === 'av1' ? config.subarray(4) : config);
    this.lengthBytes = lengthBytesOf(config, codec);
    try {
      (codec === 'h264' ? readH264Config : readHevcConfig)(config, (unit) => follower!.read(unit, false));
    } catch (error) {
      this.recover(error);
    }
  }

  /** Takes a packet, or any run of whole units with start codes. */
  read(packet: Uint8Array, isHidden = false): void {
    if (!this.follower) return;
    try {
      for (const unit of this.split(packet)) this.follower.read(unit, isHidden);
    } catch (error) {
      this.recover(error);
    }
  }

  /** Call it where packets are passed over on purpose. */
  restart(): void {
    this.follower?.restart();
  }

  private split(packet: Uint8Array): Uint8Array[] {
    if (this.codec === 'av1') return [packet];
    return this.lengthBytes > 0 ? splitUnits(packet, this.lengthBytes) : splitAtStartCodes(packet);
  }

  private recover(error: unknown): void {
    if (!(error instanceof Unprunable)) throw error;
    this.restart();
  }
}
