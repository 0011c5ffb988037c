// What the extractor hands a video's selected frames to.
import type { ImageTarget } from '../convert/conversion.js';
import type { Picture } from '../convert/picture.js';
import type { Pixels } from '../decoder.js';
import type { Size } from '../../image/geometry.js';

export interface FrameFacts extends Size {
  /** Its number in the video. */
  frame: number;
  /** From the video's first frame, to the microsecond. */
  seconds: number;
}

export interface SelectedFrame extends FrameFacts {
  /** The decoded picture's format and colour tags. */
  picture: Picture;
  isKey: boolean;
  /** Valid only until `take` is done, since they may be the decoder's own planes. */
  pixels: Pixels;
}

/** Takes the frames of one pass over a video, in order, and makes something of them. */
export interface FrameConsumer<Made> {
  /** The pixels that it wants. Planes at the video's own size are not copied. */
  readonly target: ImageTarget;
  take(frame: SelectedFrame): void | Promise<void>;
  /** Called after the last frame. What it gives joins the video's result, so it must be plain data. */
  finish(): Made | Promise<Made>;
  /** Called in place of `finish` when the pass fails. */
  abort?(): void;
}

/** A pruned pass may fail midway and be redone in full, so each pass starts a consumer of its own, from nothing. */
export type StartConsumer<Made> = () => FrameConsumer<Made>;

export const discardFrames = (target: ImageTarget): FrameConsumer<{ bytes: number }> => ({
  target,
  take: () => undefined,
  finish: () => ({ bytes: 0 }),
});
