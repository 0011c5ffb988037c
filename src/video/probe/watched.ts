// Looks on while an extractor works on one video, and notes what its result leaves out.
import type { ImageTarget } from '../convert/conversion.js';
import type { DecodeNotes, Decoder, Frame, OpenVideo, VideoBytes } from '../decoder.js';
import type { PacketTable } from '../prune/plan.js';
import { toMicrosecond } from '../select/clips.js';
import { FrameStarts } from '../select/frame-starts.js';
import { withLastFrame } from '../select/last-frame.js';
import type { Selection } from '../select/selection.js';

const WHOLE_AS_CLIP: Selection = { sampling: { by: 'clips', count: 1, short: 'pad' }, startSeconds: 0 };

async function lastFrameSecondsOf(source: VideoBytes, video: OpenVideo): Promise<number | undefined> {
  const { sampling } = await withLastFrame(WHOLE_AS_CLIP, source, video);
  return sampling.by === 'clips' ? sampling.lastFrameSeconds : undefined;
}

/** When the frames of a video with this table begin, and when it ends, as `clips` has it. */
export async function startsInTable(decoder: Decoder, source: VideoBytes, table: PacketTable): Promise<FrameStarts> {
  const video = await decoder.open(source);
  try {
    return new FrameStarts(table.ticks, table.tickSeconds, await lastFrameSecondsOf(source, video));
  } finally {
    video.close();
  }
}

export class WatchedDecoder {
  /** Set if the packets prove the frames. */
  table: PacketTable | undefined;
  /** The numbers of the keyframes that the last full decode met. */
  keyframes: number[] = [];
  /** For the extractor. */
  readonly decoder: Decoder;
  private tickSeconds = 0;
  private lastFrameSeconds: number | undefined;

  constructor(inner: Decoder) {
    const open = async (source: VideoBytes): Promise<OpenVideo> => {
      const video = await inner.open(source);
      try {
        this.lastFrameSeconds = await lastFrameSecondsOf(source, video);
      } catch (error) {
        video.close();
        throw error;
      }
      return {
        shape: video.shape,
        lastPacket: () => video.lastPacket(),
        scan: async () => (this.table = await video.scan()),
        decodePlanned: (...plan) => video.decodePlanned(...plan),
        decodeAll: (notes, target) => this.decodeAll(video, notes, target),
        close: () => video.close(),
      };
    };
    this.decoder = Object.assign(Object.create(inner) as Decoder, { open });
  }

  /** When each frame begins and the video ends, as `clips` has it. Without a table, it needs every frame's timestamp. */
  starts(timestamps: readonly number[]): FrameStarts {
    const { table, tickSeconds, lastFrameSeconds } = this;
    if (table) return new FrameStarts(table.ticks, table.tickSeconds, lastFrameSeconds);
    // The extractor has rounded them.
    const ticks = timestamps.map((seconds) => {
      const whole = Math.round(seconds / tickSeconds);
      return toMicrosecond(whole * tickSeconds) === seconds ? whole : seconds / tickSeconds;
    });
    return new FrameStarts(ticks, tickSeconds, lastFrameSeconds);
  }

  private async *decodeAll(video: OpenVideo, notes: DecodeNotes, target?: ImageTarget): AsyncGenerator<Frame> {
    this.keyframes = [];
    let count = 0;
    for await (const frame of video.decodeAll(notes, target)) {
      this.tickSeconds = notes.clock.tickSeconds;
      if (frame.isKey) this.keyframes.push(count);
      count++;
      yield frame;
    }
  }
}
