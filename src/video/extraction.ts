// What the two ways of decoding a video, pruned and full, have in common.
import type { Container, VideoSource } from './container/open.js';
import type { FrameInfo } from './decoder-log.js';
import type { DecoderTools } from './decoder.js';
import type { Conversion, Picture } from './picture.js';
import type { Selection } from './selection.js';

/** One video on its way to images. */
export interface Extraction {
  source: VideoSource;
  container: Container;
  selection: Selection;
  tools: DecoderTools;
  conversionFor(picture: Picture, varies: boolean): Promise<Conversion>;
  /** Takes a wanted frame. `pixels` are valid until the promise settles. */
  emit(frame: number, seconds: number, pixels: Buffer, conversion: Conversion, source: FrameInfo): Promise<void>;
  /** Forgets what was emitted, before another attempt. */
  restart(): Promise<void>;
}

export interface Decoded {
  /** The first frame that was seen. */
  first: FrameInfo;
  /** Frames in the video, or up to the selection's end; and how many of them were decoded. */
  sourceFrames: number;
  decodedFrames: number;
  varies: boolean;
  damage?: string;
  harmlessError?: string;
}

export function sameConversion(a: Conversion, b: Conversion): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

export function sameLayout(a: FrameInfo, b: FrameInfo): boolean {
  return a.width === b.width && a.height === b.height && a.pixelFormat === b.pixelFormat;
}
